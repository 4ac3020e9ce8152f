"""Runs the benchmark's three-way join and grouping on Pathway, over the CSV files in a folder."""

import sys
from importlib import import_module
from typing import Any


def main(folder: str) -> None:
    pw: Any = import_module("pathway")  # only the benchmark installs it

    def read(name: str, *columns: str) -> Any:
        schema = pw.schema_from_types(**dict.fromkeys(columns, int))
        return pw.io.csv.read(f"{folder}/{name}.csv", schema=schema, mode="static")

    customers = read("customers", "pk", "region")
    orders = read("orders", "pk", "customer")
    lines = read("lines", "order_id", "cents")
    ordered = lines.join(orders, lines.order_id == orders.pk).select(
        lines.cents, orders.customer
    )
    placed = ordered.join(customers, ordered.customer == customers.pk).select(
        ordered.cents, customers.region
    )
    result = placed.groupby(placed.region).reduce(
        placed.region, lines=pw.reducers.count(), cents=pw.reducers.sum(placed.cents)
    )
    pw.io.csv.write(result, f"{folder}/result.csv")
    pw.set_monitoring_config(server_endpoint=None)
    pw.run(monitoring_level=pw.MonitoringLevel.NONE)


if __name__ == "__main__":
    main(sys.argv[1])

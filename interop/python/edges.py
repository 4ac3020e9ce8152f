"""Writes and filters tables with PyIceberg, for edges_test.go.

Usage: edges.py WAREHOUSE <REQUESTS

Each line is a JSON object with "table" and either "rows" to append, whose values
are text, or a "column", an "op" and a "value" to filter by. Each gets a line in
answer, a JSON string: "done", the ids of the rows that pass, or "error" and the cause.
"""

import json
import sys
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from typing import Any
from uuid import UUID

import pyarrow as pa  # type: ignore[import-untyped]
from pyiceberg import expressions
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table

READERS: dict[str, Callable[[str], object]] = {
    "float": float,
    "double": float,
    "decimal": Decimal,
    "string": str,
    "binary": bytes.fromhex,
    "uuid": lambda text: UUID(text).bytes,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timestamp": datetime.fromisoformat,
    "timestamptz": lambda text: datetime.fromisoformat(text).replace(tzinfo=UTC),
}

FILTERS: dict[str, Any] = {
    "=": expressions.EqualTo,
    "<": expressions.LessThan,
    ">": expressions.GreaterThan,
    "IS NAN": expressions.IsNaN,
    "IS NULL": expressions.IsNull,
    "IS NOT NULL": expressions.NotNull,
}


@cache
def load(name: str) -> Table:
    uri = f"sqlite:///{sys.argv[1]}/catalog.db"
    return SqlCatalog("local", uri=uri).load_table(name)


def value(table: Table, column: str, text: str) -> object:
    kind = str(table.schema().find_type(column)).partition("(")[0]
    return READERS[kind](text) if kind in READERS else json.loads(text)


def append(table: Table, rows: list[dict[str, str]]) -> str:
    typed = [{name: value(table, name, row[name]) for name in row} for row in rows]
    table.append(pa.Table.from_pylist(typed, schema=table.schema().as_arrow()))
    return "done"


def select(table: Table, column: str, op: str, text: str) -> str:
    if op.startswith("IS"):
        condition = FILTERS[op](column)
    elif text == "NaN":
        condition = FILTERS["IS NAN"](column)
    else:
        condition = FILTERS[op](column, value(table, column, text))
    ids = table.scan(condition, selected_fields=("id",)).to_arrow()["id"].to_pylist()
    return "".join(map(str, sorted(ids)))


def answer(request: dict[str, Any]) -> str:
    table = load(request["table"])
    if "rows" in request:
        return append(table, request["rows"])
    return select(table, request["column"], request["op"], request["value"])


def main() -> None:
    for line in sys.stdin:
        try:
            print(json.dumps(answer(json.loads(line))))
        except Exception as error:  # noqa: BLE001
            print(json.dumps(f"error {error!r}"))


if __name__ == "__main__":
    main()

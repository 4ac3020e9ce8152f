"""Reads tables of a warehouse with PyIceberg, for the tests in interop/.

Usage: read_table.py WAREHOUSE SCAN...

A scan is a JSON object with "table" and, optionally, "filter" and "columns".
For each one it prints a JSON line with the rows, as sorted text, the number of
files that the scan planned, the partition fields and the newest summary.
"""

import json
import sys
from datetime import datetime
from typing import Any

from pyiceberg.catalog import Catalog
from pyiceberg.catalog.sql import SqlCatalog


def text(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value)


def read(catalog: Catalog, request: dict[str, Any]) -> dict[str, object]:
    table = catalog.load_table(request["table"])
    scan = table.scan(
        row_filter=request.get("filter", "true"),
        selected_fields=tuple(request.get("columns", ["*"])),
    )
    rows = scan.to_arrow().to_pylist()
    head = table.current_snapshot()
    return {
        "rows": sorted(" ".join(map(text, row.values())) for row in rows),
        "files": len(list(scan.plan_files())),
        "partitions": [f"{f.name} {f.transform}" for f in table.spec().fields],
        "summary": head.summary.additional_properties if head and head.summary else {},
    }


def main() -> None:
    warehouse, *requests = sys.argv[1:]
    catalog = SqlCatalog("local", uri=f"sqlite:///{warehouse}/catalog.db")
    for request in requests:
        print(json.dumps(read(catalog, json.loads(request))))


if __name__ == "__main__":
    main()

"""Reads whole tables of a REST catalog with PyIceberg, as read_table.py does.

Usage: read_rest.py PROPERTIES SCAN...

The properties are the catalog's, as a JSON object.
"""

import json
import sys

from pyiceberg.catalog.rest import RestCatalog
from read_table import read


def main() -> None:
    properties, *requests = sys.argv[1:]
    catalog = RestCatalog("local", **json.loads(properties))
    for request in requests:
        print(json.dumps(read(catalog, json.loads(request))))


if __name__ == "__main__":
    main()

"""DuckDB's types and values, as BigQuery describes and encodes them."""

import base64
import json
import math
from datetime import datetime, timedelta
from decimal import Decimal

from support.bigquery.errors import invalid_query

INTEGERS = ("tinyint", "smallint", "integer", "bigint", "hugeint")
TYPES = {
    **{sign + name: "INTEGER" for name in INTEGERS for sign in ("", "u")},
    "float": "FLOAT",
    "double": "FLOAT",
    "boolean": "BOOLEAN",
    "varchar": "STRING",
    "blob": "BYTES",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "DATETIME",
    "timestamp with time zone": "TIMESTAMP",
    "null": "INTEGER",
}


def field(name, kind):
    """The `TableFieldSchema` for a column of this DuckDB type."""
    if kind.id == "list":
        element = field(name, kind.children[0][1])
        if element["mode"] == "REPEATED":
            raise invalid_query("Cannot construct array with element type ARRAY")
        return element | {"mode": "REPEATED"}
    described = {"name": name, "mode": "NULLABLE"}
    if kind.id == "struct":
        return described | {"type": "RECORD", "fields": [field(*each) for each in kind.children]}
    if kind.id == "decimal":
        precision, scale = (value for _, value in kind.children)
        fits = scale <= 9 and precision - scale <= 29
        return described | {"type": "NUMERIC" if fits else "BIGNUMERIC"}
    return described | {"type": "JSON" if str(kind) == "JSON" else TYPES[kind.id]}


def require_storable(values, fields):
    """A result is written to a table, whose arrays cannot hold a null."""
    for value, field in zip(values, fields, strict=True):
        items = (value or []) if field["mode"] == "REPEATED" else [value]
        if field["mode"] == "REPEATED" and None in items:
            name = field["name"]
            raise invalid_query(f"Array cannot have a null element; error in writing field {name}")
        if field["type"] == "RECORD":
            for item in filter(None, items):
                require_storable(item.values(), field["fields"])


def row(values, fields, timestamps):
    """`timestamps` is a `timestampOutputFormat`."""
    cells = zip(values, fields, strict=True)
    return {"f": [{"v": _cell(value, field, timestamps)} for value, field in cells]}


def _cell(value, field, timestamps):
    if field["mode"] == "REPEATED":
        return [{"v": _value(item, field, timestamps)} for item in value or []]
    return _value(value, field, timestamps)


def _value(value, field, timestamps):
    if value is None:
        return None
    match field["type"]:
        case "RECORD":
            return row(value.values(), field["fields"], timestamps)
        case "BOOLEAN":
            return "true" if value else "false"
        case "FLOAT":
            return _float(value)
        case "NUMERIC" | "BIGNUMERIC":
            return _trimmed(f"{value:f}")
        case "BYTES":
            return base64.b64encode(value).decode()
        case "DATE" | "DATETIME" | "TIME":
            return value.isoformat()
        case "TIMESTAMP":
            return _timestamp(value, timestamps)
        case "JSON":
            compact = {"separators": (",", ":"), "sort_keys": True, "ensure_ascii": False}
            return json.dumps(json.loads(value), **compact)
    return str(value)


def _timestamp(value, form):
    microseconds = (value - datetime(1970, 1, 1)) // timedelta(microseconds=1)
    if form == "INT64":
        return str(microseconds)
    if form == "ISO8601_STRING":
        return value.isoformat(timespec="microseconds") + "Z"
    return _float(microseconds / 1e6)


def _float(value):
    """As Java prints a double."""
    if not math.isfinite(value):
        return json.dumps(value)
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(value)
    digits, exponent = f"{Decimal(repr(value)).normalize():E}".split("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"


def _trimmed(number):
    return number.rstrip("0").rstrip(".") if "." in number else number

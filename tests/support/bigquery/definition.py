"""Checks requests and replies against Google's own definition of the API."""

import functools
import json
import re
from importlib.resources import files
from urllib.parse import unquote

from support.bigquery.errors import Violation, require

PREFIX = "/bigquery/v2/"
JSON_TYPES = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}
RANGES = {
    "int32": range(-(2**31), 2**31),
    "uint32": range(2**32),
    "int64": range(-(2**63), 2**63),
    "uint64": range(2**64),
}


@functools.cache
def definition():
    file = files("googleapiclient") / "discovery_cache/documents/bigquery.v2.json"
    return json.loads(file.read_bytes())


def find_method(verb, path):
    """The method's definition, and the parameters in its path."""
    for resource in definition()["resources"].values():
        for method in resource["methods"].values():
            pattern = re.sub(r"\{\+?(\w+)\}", r"(?P<\1>[^/]+)", PREFIX + method["path"])
            if method["httpMethod"] == verb and (found := re.fullmatch(pattern, path)):
                return method, {name: unquote(value) for name, value in found.groupdict().items()}
    raise Violation("the API has no such method")


def read_parameters(method, pairs):
    """The query's parameters, with booleans and integers as such."""
    known, read = definition()["parameters"] | method["parameters"], {}
    for name, value in pairs:
        schema = known.get(name, {})
        require(schema.get("location") == "query", f"unknown parameter {name}")
        require(name not in read or schema.get("repeated"), f"{name} is given twice")
        if schema["type"] == "boolean":
            value = {"true": True, "false": False}.get(value.lower(), value)
        elif schema["type"] == "integer" and _is_whole(value):
            value = int(value)
        check(value, schema, name)
        read[name] = value
    return read


def check(value, schema, where, *, is_request=False):
    if "$ref" in schema:
        schema = definition()["schemas"][schema["$ref"]]
    kind = schema["type"]
    if kind == "any":
        return
    if type(value) not in JSON_TYPES[kind]:
        raise Violation(f"{where} must be of type {kind}, not {json.dumps(value)}")
    if "enum" in schema:
        require(value in schema["enum"], f"{where} cannot be {value}")
    if bounds := RANGES.get(schema.get("format")):
        fits = _is_whole(str(value)) and int(value) in bounds
        require(fits, f"{where} must be of format {schema['format']}, not {value}")
    if kind == "array":
        for index, item in enumerate(value):
            check(item, schema["items"], f"{where}[{index}]", is_request=is_request)
    elif kind == "object":
        for name, item in value.items():
            field = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
            if field is None:
                raise Violation(f"unknown field {where}.{name}")
            if is_request and field.get("readOnly"):
                raise Violation(f"{where}.{name} is only for replies")
            check(item, field, f"{where}.{name}", is_request=is_request)


def only(given, served, where):
    """Refuses what the API has but the mock would ignore."""
    unserved = sorted(set(given) - set(served))
    require(not unserved, f"the mock does not serve {', '.join(unserved)} in {where}")


def _is_whole(text):
    return re.fullmatch(r"-?[0-9]+", text) is not None

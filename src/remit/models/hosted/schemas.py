"""Output schemas in the narrow form that providers can enforce. Every answer is validated locally too."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

Schema = dict[str, Any]

_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_STRUCTURE = {"type", "enum", "const", "description", "$ref", "properties", "items", "anyOf", "$defs"}


def needs_wrapping(schema: Schema | None) -> bool:
    """Providers want an object at the top, so anything else is asked for as {"value": ...}."""
    return schema is not None and schema.get("type") != "object"


def wrapped(schema: Schema) -> Schema:
    if not needs_wrapping(schema):
        return schema
    inner = {key: value for key, value in schema.items() if key != "$defs"}
    outer = {"type": "object", "properties": {"value": inner}, "required": ["value"]}
    return outer | ({"$defs": schema["$defs"]} if "$defs" in schema else {})


def unwrapped(text: str) -> str:
    with suppress(ValueError):
        answer = json.loads(text)
        if isinstance(answer, dict) and answer.keys() == {"value"}:
            return text[text.index(":") + 1 : text.rindex("}")].strip()  # a slice keeps a number's digits
    return text


def strict(schema: Schema) -> Schema | None:
    """Every field required and no other allowed, or None if the type is too open to be written that way."""
    if any(_is_open(part) for part in _parts(schema)):
        return None
    return _narrowed(schema)


def is_recursive(schema: Schema) -> bool:
    uses = {
        name: {p["$ref"].rpartition("/")[2] for p in _parts(s) if "$ref" in p}
        for name, s in schema.get("$defs", {}).items()
    }
    while leaves := [name for name, used in uses.items() if not used & uses.keys()]:
        del uses[leaves[0]]
    return bool(uses)


def _parts(schema: Schema) -> Iterator[Schema]:
    yield schema
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for child in [*named, *schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")]:
        if isinstance(child, dict):
            yield from _parts(child)


def _is_open(schema: Schema) -> bool:
    if schema.get("type") == "object":
        return bool(schema.get("additionalProperties", "properties" not in schema))
    if schema.get("type") == "array":
        return "items" not in schema
    return not schema.keys() & {"type", "enum", "const", "$ref", "anyOf", "oneOf"}


def _narrowed(schema: Schema) -> Schema:
    if "$ref" in schema:
        return {"$ref": schema["$ref"]}
    schema = {"anyOf" if key == "oneOf" else key: value for key, value in schema.items()}
    narrow = {key: value for key, value in schema.items() if key in _STRUCTURE}
    if schema.get("format") in _FORMATS:
        narrow["format"] = schema["format"]
    limits = {
        key: value for key, value in schema.items() if key.startswith(("min", "max", "exclusive", "pattern"))
    }
    if limits:
        narrow["description"] = f"{narrow.get('description', '')} {json.dumps(limits)}".strip()
    for key in ("properties", "$defs"):
        if key in narrow:
            narrow[key] = {name: _narrowed(child) for name, child in narrow[key].items()}
    if "items" in narrow:
        narrow["items"] = _narrowed(narrow["items"])
    if "anyOf" in narrow:
        narrow["anyOf"] = [_narrowed(child) for child in narrow["anyOf"]]
    if "properties" in narrow:
        narrow |= {"required": list(narrow["properties"]), "additionalProperties": False}
    return narrow

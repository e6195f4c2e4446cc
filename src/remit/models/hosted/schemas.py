"""Schemas in the forms that providers take. Every answer and call is validated locally too."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from remit.models.hosted.profiles import Profile
from remit.models.messages import ModelRequest
from remit.models.replies import json_in

Schema = dict[str, Any]

_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_STRUCTURE = {"type", "enum", "const", "description", "$ref", "properties", "items", "anyOf", "$defs"}


class Output(NamedTuple):
    """How a typed output is asked for."""

    enforced: Schema | None = None
    """For the protocol's own field."""
    is_strict: bool = False
    prompt: str = ""
    """For the end of the instructions."""


def output(request: ModelRequest, profile: Profile, *, takes_open_schemas: bool) -> Output:
    if request.output_schema is None:
        return Output()
    schema = wrapped(request.output_schema)
    narrow = strict(schema)
    opening = "When you need no more tools, answer" if request.tools else "Answer"
    prompt = f"{opening} with only JSON that matches this schema: {json.dumps(schema)}"
    if names := ", ".join(f"{json.dumps(name)}: ..." for name in schema.get("properties", ())):
        prompt += f"\nDo not repeat the schema. Fill in: {{{names}}}"  # a small model copies what it saw last
    unions = sum("anyOf" in part or isinstance(part.get("type"), list) for part in _parts(narrow or schema))
    if (
        not profile.enforces_schema
        or (request.tools and not profile.schema_with_tools)
        or (profile.max_unions is not None and unions > profile.max_unions)
        or (is_recursive(schema) and not (profile.recursive_schemas and takes_open_schemas))
        or not (narrow or takes_open_schemas)
    ):
        return Output(prompt=prompt)
    return Output(
        narrow or _with_items(schema), narrow is not None, prompt if profile.schema_in_prompt else ""
    )


def for_tool(schema: Schema) -> Schema:
    """A tool's parameters. Providers want a plain object at the top, and `items` in every array."""
    schema = _with_items(schema)
    choices = {key: schema[key] for key in ("allOf", "anyOf", "oneOf", "not", "enum") if key in schema}
    plain = {key: value for key, value in schema.items() if key not in choices}
    properties = schema.get("properties", {})
    if choices:
        for key in ("allOf", "anyOf", "oneOf"):
            for choice in schema.get(key, ()):
                properties = (choice.get("properties", {}) if isinstance(choice, dict) else {}) | properties
        rule = f"The arguments must also match {json.dumps(choices)}"
        plain["description"] = f"{schema.get('description', '')} {rule}".strip()
    return plain | {"type": "object", "properties": properties}


def _with_items(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    for key in schema.keys() & {"properties", "$defs", "definitions", "patternProperties"}:
        schema[key] = {name: _with_items(child) for name, child in schema[key].items()}
    for key in schema.keys() & {"anyOf", "oneOf", "allOf", "prefixItems"}:
        schema[key] = [_with_items(child) for child in schema[key]]
    if isinstance(schema.get("items"), list):  # a tuple before draft 2020-12
        schema["prefixItems"] = [_with_items(child) for child in schema.pop("items")]
    for key in schema.keys() & {"items", "additionalProperties"}:
        schema[key] = _with_items(schema[key])
    types = schema.get("type")
    if (types == "array" or (isinstance(types, list) and "array" in types)) and "items" not in schema:
        places = schema.get("prefixItems", [])
        kinds = [each for index, each in enumerate(places) if each not in places[:index]]
        schema["items"] = {"anyOf": kinds} if len(kinds) > 1 else next(iter(kinds), {})
    return schema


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
    with suppress(ValueError, RecursionError):
        answer = json.loads(bare := json_in(text))
        if isinstance(answer, dict) and answer.keys() == {"value"}:
            return bare[bare.index(":") + 1 : bare.rindex("}")].strip()  # a slice keeps a number's digits
    return text


def strict(schema: Schema) -> Schema | None:
    """Every field required and no other allowed, or None if the type is too open to be written that way."""
    if any(_is_open(part) for part in _parts(schema)):
        return None
    return _narrowed(schema, {} if is_recursive(schema) else schema.get("$defs", {}))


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


def _narrowed(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    """Nothing may stand beside a `$ref`, so one that has a description is written out or wrapped."""
    if "$ref" in schema:
        reference, target = {"$ref": schema["$ref"]}, definitions.get(schema["$ref"].rpartition("/")[2])
        if "description" not in schema:
            return reference
        description = f"{schema['description']} {(target or {}).get('description', '')}".strip()
        return _narrowed((target or {"anyOf": [reference]}) | {"description": description}, definitions)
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
            narrow[key] = {name: _narrowed(child, definitions) for name, child in narrow[key].items()}
    if "items" in narrow:
        narrow["items"] = _narrowed(narrow["items"], definitions)
    if "anyOf" in narrow:
        narrow["anyOf"] = [_narrowed(child, definitions) for child in narrow["anyOf"]]
    if "properties" in narrow:
        narrow |= {"required": list(narrow["properties"]), "additionalProperties": False}
    return narrow

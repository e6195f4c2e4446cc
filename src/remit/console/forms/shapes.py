"""What kind of field a JSON Schema calls for."""

from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any, Final

Schema = dict[str, Any]

MAX_REFERENCES = 20


class _Missing:
    def __bool__(self) -> bool:
        return False


MISSING: Final[Any] = _Missing()
"""No value at all, as opposed to None."""

_ANY_SCALAR: list[Schema] = [{"type": "string"}, {"type": "number"}, {"type": "boolean"}]
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


@dataclass(frozen=True)
class Shape:
    """A schema with its references followed and its unions laid flat."""

    variants: list[Schema]
    """Each has a `type` or an `enum`. The type "decimal" is a number that is sent as text."""
    nullable: bool
    default: Any
    description: str


def shape_of(schema: Any, root: Schema, value: Any) -> Shape:
    """`value` is what the field holds now. It gives the type where the schema does not."""
    schema = _resolved(schema, root)
    found = _variants(schema, root, 0)
    nullable = any(each.get("type") == "null" or None in each.get("enum", ()) for each in found)
    variants: list[Schema] = []
    for each in found:
        if "enum" in each or "type" in each:
            variants += [each] if each.get("type") != "null" else []
        else:
            variants += [{"type": _TYPES[type(value)]}] if type(value) in _TYPES else _ANY_SCALAR
    if not any("enum" in each or "type" in each for each in found):
        nullable = value is None
    elif _is_a_decimal(variants, value):
        variants = [variants[0] | {"type": "decimal"}]
    if len(variants) > 1 and all("enum" in each for each in variants):
        variants = [{"enum": [member for each in variants for member in each["enum"]]}]
    return Shape(variants, nullable, schema.get("default", MISSING), str(schema.get("description", "")))


def fits(variant: Schema, value: Any) -> bool:
    """Whether a value is of this member of a union, as far as its outside shows."""
    if "enum" in variant:
        return value in variant["enum"]
    kind = _TYPES.get(type(value))
    if variant["type"] == "integer":
        return type(value) is int
    if variant["type"] == "decimal":
        return kind in ("number", "string")
    if variant["type"] != kind:
        return False
    if kind != "object" or not (properties := variant.get("properties")):
        return True
    tags = {
        name: each["const"] for name, each in properties.items() if isinstance(each, dict) and "const" in each
    }
    has_its_fields = set(variant.get("required", ())) <= value.keys() <= properties.keys()
    return has_its_fields and all(value.get(name, tag) == tag for name, tag in tags.items())


def _resolved(schema: Any, root: Schema) -> Schema:
    for _ in range(MAX_REFERENCES):
        if not isinstance(schema, dict):
            break
        rest = {key: each for key, each in schema.items() if key not in ("$ref", "allOf")}
        if isinstance(schema.get("$ref"), str):
            schema = _target(schema["$ref"], root) | rest
        elif len(schema.get("allOf", ())) == 1 and isinstance(schema["allOf"][0], dict):
            schema = schema["allOf"][0] | rest
        else:
            return schema
    return {}


def _target(reference: str, root: Schema) -> Schema:
    found: Any = root if reference.startswith("#") else None
    for part in reference.split("/")[1:]:
        found = found.get(part.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}


def _variants(schema: Schema, root: Schema, depth: int) -> list[Schema]:
    if "const" in schema:
        return [schema | {"enum": [schema["const"]]}]
    if "properties" in schema and "type" not in schema:
        return [schema | {"type": "object"}]
    if isinstance(schema.get("type"), list) and "enum" not in schema:
        return [schema | {"type": each} for each in schema["type"]]
    members = schema.get("anyOf") or schema.get("oneOf")
    if not members or "type" in schema or depth > 3:
        return [schema]
    return [each for member in members for each in _variants(_resolved(member, root), root, depth + 1)]


def _is_a_decimal(variants: list[Schema], value: Any) -> bool:
    """Pydantic describes a `Decimal` as a number or text, and stores it as text."""
    if [each.get("type") for each in variants] != ["number", "string"] or "format" in variants[1]:
        return False
    if value is MISSING or value is None:
        return True
    try:
        return isinstance(value, str) and Decimal(value).is_finite()
    except InvalidOperation:
        return False

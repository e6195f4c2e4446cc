"""A JSON Schema in two forms: one for the decoder to enforce, and a short one for the model to read."""

import json
import re
from typing import Any

# With whitespace left free, a small model can spend its whole output on it.
_DECODER_OPTIONS = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,
}
_DATA_KEYWORDS = {"const", "default", "enum", "examples"}
_NAME_MAPS = {"$defs", "definitions", "patternProperties", "properties"}
_UNSUPPORTED_REGEX = re.compile(r"\(\?<?[=!]|\(\?P=|\\[1-9bBZ]")
_PYDANTIC_DECIMAL = "^(?!^[-+.]*$)"


def rule(schema: dict[str, Any]) -> str:
    """A grammar rule for the schema. What the decoder cannot enforce is left to the caller's validation."""
    return "%json " + json.dumps({**_enforceable(schema), "x-guidance": _DECODER_OPTIONS})


def _enforceable(node: Any) -> Any:
    if isinstance(node, list):
        return [_enforceable(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema: dict[str, Any] = {}
    for key, value in node.items():
        if key in _NAME_MAPS:
            schema[key] = {name: _enforceable(child) for name, child in value.items()}
        elif key != "pattern" or not _UNSUPPORTED_REGEX.search(value):
            schema[key] = value if key in _DATA_KEYWORDS else _enforceable(value)
        elif value.startswith(_PYDANTIC_DECIMAL):
            schema[key] = r"^-?[0-9]+(\.[0-9]+)?$"
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    return schema


def sketch(schema: dict[str, Any]) -> str:
    """The schema in few tokens, such as `{"queue": "billing" | "other", "tags"?: [string]}`."""
    definitions = schema.get("$defs", {})

    def show(node: Any, inside: tuple[str, ...]) -> str:
        if not isinstance(node, dict):
            return "any"
        if "$ref" in node:
            name = node["$ref"].rpartition("/")[2]
            return name if name in inside else show(definitions.get(name), (*inside, name))
        if "const" in node or "enum" in node:
            values = node["enum"] if "enum" in node else [node["const"]]
            return " | ".join(json.dumps(value, ensure_ascii=False) for value in values)
        if options := node.get("anyOf") or node.get("oneOf") or node.get("allOf"):
            return " | ".join(dict.fromkeys(show(option, inside) for option in options))
        if "properties" in node:
            fields = []
            for name, field in node["properties"].items():
                optional = "" if name in node.get("required", ()) else "?"
                note = field.get("description") if isinstance(field, dict) else None
                fields.append(f'"{name}"{optional}: {show(field, inside)}' + (f" ({note})" if note else ""))
            return "{" + ", ".join(fields) + "}"
        if node.get("type") == "object":
            keys = show(node.get("propertyNames", {"type": "string"}), inside)
            return f"{{{keys}: {show(node.get('additionalProperties'), inside)}}}"
        if node.get("type") == "array":
            items = node.get("prefixItems") or [node.get("items")]
            return "[" + ", ".join(show(item, inside) for item in items) + "]"
        kind = node.get("format") or node.get("type", "any")
        return kind if isinstance(kind, str) else " | ".join(kind)

    return show(schema, ())

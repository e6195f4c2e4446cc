"""A made-up value of a type, for a write that is not run or a question that nobody is there to answer."""

from typing import Any

_FORMATS = {
    "date": "2026-01-01",
    "date-time": "2026-01-01T00:00:00Z",
    "time": "00:00:00",
    "duration": "P1D",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uri": "https://example.com/",
    "email": "someone@example.com",
}


def sample(schema: dict[str, Any], defs: dict[str, Any] | None = None, depth: int = 0) -> Any:
    """JSON that fits a simple schema. A pattern or a validator may still refuse it."""
    defs = schema.get("$defs", defs) or {}

    def of(inner: dict[str, Any]) -> Any:
        return sample(inner, defs, depth + 1) if depth < 20 else None

    if "$ref" in schema:
        return of(defs[schema["$ref"].rpartition("/")[2]])
    if "const" in schema or "enum" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    if forms := schema.get("anyOf") or schema.get("oneOf"):
        return of(forms[0])
    match schema.get("type", "string"):
        case "object":
            return {name: of(schema["properties"][name]) for name in schema.get("required", ())}
        case "array":
            return list(
                map(of, schema.get("prefixItems") or [schema.get("items", {})] * schema.get("minItems", 0))
            )
        case "integer" | "number":
            return min(
                schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1), schema.get("maximum", 2**53)
            )
        case "string":
            text = "simulated".ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]
            return _FORMATS.get(schema.get("format", ""), text)
        case kind:
            return True if kind == "boolean" else None

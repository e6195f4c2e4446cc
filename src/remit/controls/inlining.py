"""A part of a JSON Schema that can stand alone."""

from typing import Any


def inlined(part: Any, root: Any, within: tuple[str, ...] = ()) -> Any:
    """With no `$ref`. Where a definition refers to itself, any value is described."""
    if isinstance(part, list):
        return [inlined(each, root, within) for each in part]
    if not isinstance(part, dict):
        return part
    if not isinstance(reference := part.get("$ref"), str):
        return {key: inlined(each, root, within) for key, each in part.items()}
    target = (root.get("definitions", {}) | root.get("$defs", {})).get(reference.rpartition("/")[2], {})
    rest = {key: each for key, each in part.items() if key != "$ref"}
    return inlined(rest | ({} if reference in within else target), root, (*within, reference))

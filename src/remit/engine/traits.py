"""What pydantic's schema of a type says about how safely its values pass through JSON."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

_EMPTY_FACTORIES = (list, dict, set, tuple, frozenset, str, int)
_HOLDS_NO_SCHEMA = ("metadata", "default", "expected", "members", "config")


@dataclass(slots=True)
class Traits:
    runs_code: bool = False
    """Validating the same JSON twice may not give the same value: it has a validator, a default factory or a
    limit that depends on the time."""
    reshapes: bool = False
    """Its JSON does not simply hold its fields: it has an alias, an excluded field or a serializer."""
    has_defaults: bool = False
    has_times: bool = False
    """Equality does not show whether a datetime has kept its time zone."""
    classes: dict[type, None] = field(default_factory=dict)
    """The models, dataclasses and enums that it is made of."""
    validators: list[Any] = field(default_factory=list)
    """The user's functions that validate a part of it."""


def traits_of(schema: Any) -> Traits:
    traits = Traits()
    for node in _nodes(schema):
        kind = node.get("cls")
        if isinstance(kind, type):
            traits.classes[kind] = None
        if node["type"] == "literal":
            traits.classes |= dict.fromkeys(map(type, node["expected"]))
        if node["type"] == "call" and isinstance(node["function"], type):  # a named tuple
            traits.classes[node["function"]] = None
        if node["type"] == "default":
            traits.has_defaults = True
        if node["type"] == "datetime":
            traits.has_times = True
        if _runs_code(node):
            traits.runs_code = True
            if isinstance(node.get("function"), dict):
                traits.validators.append(node["function"]["function"])
        if node.keys() & {"serialization", "serialization_exclude_if"} or node.get("serialization_exclude"):
            traits.reshapes = True
        if node.get("validation_alias") != node.get("serialization_alias"):
            traits.reshapes = True
    return traits


def _runs_code(node: dict[str, Any]) -> bool:
    if node.get("now_op") or node.get("default_factory", list) not in _EMPTY_FACTORIES:
        return True
    if node.get("custom_init") or node.get("post_init"):
        return not _is_built_in(node["cls"])
    validator = node.get("function")
    return isinstance(validator, dict) and not _is_built_in(validator["function"])


def _is_built_in(code: Any) -> bool:
    """Pydantic makes types such as `Path` out of validators. Those, and Remit's, change no valid value."""
    inner = code.func if isinstance(code, partial) else code
    return (getattr(inner, "__module__", None) or "").partition(".")[0] in ("pydantic", "remit")


def _nodes(schema: Any) -> Iterator[dict[str, Any]]:
    waiting = [schema]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list | tuple):
            waiting += item
        elif isinstance(item, dict) and isinstance(item.get("type"), str):
            yield item
            waiting += [part for name, part in item.items() if name not in _HOLDS_NO_SCHEMA]
        elif isinstance(item, dict):  # fields by name
            waiting += item.values()

"""Comparing a call's arguments with those that were stored or shown before a deploy."""

import re
from collections.abc import Callable, Iterator, Mapping, Set
from decimal import Context, Decimal
from typing import Any

from remit.controls.definition import Proposal
from remit.engine.parts import walk


def is_same_call(call: Proposal, stored: dict[str, Any]) -> bool:
    """Whether they differ only by parameters and fields that are now left at a default, or are gone."""
    schema = call.tool.spec.parameters
    nodes = list(_nodes(schema))
    declared = {name for node in nodes if isinstance(names := node.get("properties"), dict) for name in names}
    has_free_keys = any(node.get("additionalProperties") for node in nodes) or _holds(call, Mapping)

    def is_gone(name: str, depth: int) -> bool:
        return name not in schema["properties"] if depth == 0 else not (has_free_keys or name in declared)

    return _matches(stored, call.json, call.json_without_defaults(), is_gone, 0)


def json_tells_calls_apart(call: Proposal) -> bool:
    """It does not if it hides a secret or a field, or if two classes could have the same JSON."""
    if call.tool.arguments.traits.reshapes:
        return False
    unions = (node.get("anyOf") or node.get("oneOf") for node in _nodes(call.tool.spec.parameters))
    return all(sum("$ref" in each for each in union) < 2 for union in unions if isinstance(union, list))


def differs_from_shown(call: Proposal, shown: dict[str, Any]) -> bool:
    """Whether an approver would see a difference between the call and these arguments."""
    return _differs(call.json, shown, has_sets=_holds(call, Set))


def has_other_defaults(call: Proposal, stored: dict[str, Any]) -> bool:
    """For stored arguments with the call's own key, which leaves defaults out and takes 20.00 as 20."""
    return _differs(_as_numbers(call.json), _as_numbers(stored), has_sets=_holds(call, Set))


def _as_numbers(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _as_numbers(each) for name, each in data.items()}
    if isinstance(data, list):
        return list(map(_as_numbers, data))
    if isinstance(data, str) and re.fullmatch(r"-?\d{1,100}(\.\d{1,100})?(E[-+]\d{1,2})?", data):
        return Decimal(data).normalize(Context(prec=200))
    return data


def _holds(call: Proposal, kind: Any) -> bool:
    return any(isinstance(part, kind) for value in call.values.values() for _, part in walk(value))


def _differs(now: Any, shown: Any, *, has_sets: bool) -> bool:
    if isinstance(now, dict) and isinstance(shown, dict):
        # A new parameter may be False or 0, which is how one is switched off. One that is gone may not.
        return (
            any(now[name] for name in now.keys() - shown.keys())
            or any(shown[name] not in (None, "", [], {}) for name in shown.keys() - now.keys())
            or any(_differs(now[n], shown[n], has_sets=has_sets) for n in now.keys() & shown.keys())
        )
    if isinstance(now, list) and isinstance(shown, list) and len(now) == len(shown):
        if has_sets and sorted(map(ascii, now)) == sorted(map(ascii, shown)):  # a set has no fixed order
            return False
        return any(_differs(*pair, has_sets=has_sets) for pair in zip(now, shown, strict=True))
    return bool(now != shown and ascii(now) != ascii(shown))  # NaN is not equal to itself


def _matches(stored: Any, now: Any, given: Any, is_gone: Callable[[str, int], bool], depth: int) -> bool:
    """`given` is `now` without its defaults."""
    if isinstance(stored, dict) and isinstance(now, dict) and isinstance(given, dict):
        shared = stored.keys() & now.keys()
        return (
            given.keys() <= shared
            and all(is_gone(name, depth) for name in stored.keys() - shared)
            and all(_matches(stored[n], now[n], given.get(n, {}), is_gone, depth + 1) for n in shared)
        )
    if isinstance(stored, list) and isinstance(now, list) and isinstance(given, list):
        items = zip(stored, now, given, strict=False)
        return len(stored) == len(now) and all(_matches(*each, is_gone, depth + 1) for each in items)
    return type(stored) is type(now) and bool(stored == now) if type(now) is bool else bool(stored == now)


def _nodes(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _nodes(part)

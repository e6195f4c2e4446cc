"""Comparing a call's arguments with those that were stored or shown before a deploy."""

from collections.abc import Callable, Iterator
from typing import Any

from remit.controls.definition import Proposal


def is_same_call(call: Proposal, stored: dict[str, Any]) -> bool:
    """Whether they differ only by parameters and fields that are now left at a default, or are gone."""
    schema = call.tool.spec.parameters
    nodes = list(_nodes(schema))
    declared = {name for node in nodes if isinstance(names := node.get("properties"), dict) for name in names}
    has_free_keys = any(node.get("additionalProperties") for node in nodes)

    def is_gone(name: str, depth: int) -> bool:
        return name not in schema["properties"] if depth == 0 else not (has_free_keys or name in declared)

    return _matches(stored, call.json, call.json_without_defaults(), is_gone, 0)


def json_tells_calls_apart(call: Proposal) -> bool:
    """It does not if it hides a secret or a field, or if two classes could have the same JSON."""
    if call.tool.arguments.traits.reshapes:
        return False
    unions = (node.get("anyOf") or node.get("oneOf") for node in _nodes(call.tool.spec.parameters))
    return all(sum("$ref" in each for each in union) < 2 for union in unions if isinstance(union, list))


def differs_from_shown(now: Any, shown: Any) -> bool:
    """Whether an approver would see a difference. An empty value, such as None, is as good as none."""
    if isinstance(now, dict) and isinstance(shown, dict):
        only_in_one = [(now | shown)[name] for name in now.keys() ^ shown.keys()]
        return any(only_in_one) or any(
            differs_from_shown(now[n], shown[n]) for n in now.keys() & shown.keys()
        )
    if isinstance(now, list) and isinstance(shown, list) and len(now) == len(shown):
        if any(isinstance(each, dict | list) for each in now):
            return any(map(differs_from_shown, now, shown))
        return sorted(map(ascii, now)) != sorted(map(ascii, shown))  # a set has no fixed order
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

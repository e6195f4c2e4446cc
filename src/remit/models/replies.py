"""Reading text as models really write it. Nothing here changes a value or guesses at a missing one."""

import json
import re
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any

_OPEN, _CLOSE = "<think>", "</think>"
_FENCE = re.compile(r"```[A-Za-z0-9]*[ \t]*\n(.*?)```", re.DOTALL)
_START = re.compile(r"\{|^[ \t]*(?=\[)", re.MULTILINE)
_CALL_MARKUP = re.compile(
    r"<\|?tool_call|<function[= ]|<invoke |\[TOOL_CALLS\]|<\|python_tag\|>|tool\u2581call|to=functions\."
)


class Thinking:
    """Takes the thinking off the start of a reply that arrives in pieces."""

    def __init__(self, show: Callable[[str], object], *, may_lack_opening: bool = False) -> None:
        self._show, self._may_lack_opening = show, may_lack_opening
        self._held: list[str] = []
        self._tail = ""
        self._state = "start"

    def feed(self, piece: str) -> None:
        if self._state == "start":
            self._held.append(piece)
            piece = "".join(self._held)
            if _OPEN.startswith(piece.lstrip()):
                return
            self._held = []
            is_thinking = self._may_lack_opening or piece.lstrip().startswith(_OPEN)
            self._state = "thinking" if is_thinking else "answer"
        if self._state == "thinking":
            self._held.append(piece)
            _, closed, piece = (searched := self._tail + piece).partition(_CLOSE)
            self._tail = searched[-len(_CLOSE) :]
            if not closed:
                return
            self._held, self._state = [], "gap"
        if self._state == "gap" and (piece := piece.lstrip()):
            self._state = "answer"
        if piece:
            self._show(piece)

    def end(self) -> None:
        """Show what was held back in case it was thinking."""
        if (held := "".join(self._held)) and not held.lstrip().startswith(_OPEN):
            self._show(held)


def without_thinking(text: str, *, may_lack_opening: bool = False) -> str:
    shown: list[str] = []
    thinking = Thinking(shown.append, may_lack_opening=may_lack_opening)
    thinking.feed(text)
    thinking.end()
    return "".join(shown)


def json_in(text: str) -> str:
    """The one JSON value in a fence or among prose. With none or several, the text is returned as it is."""
    text = text.strip()
    if _is_json(text):
        return text
    text = without_thinking(text)
    found = {each.strip() for each in _FENCE.findall(text)}
    try:
        found |= _values_in(_FENCE.sub("", text))
    except (ValueError, RecursionError):  # a part of a broken value must not pass for the whole
        return text
    return found.pop() if len(found) == 1 and _is_json(*found) else text


def _values_in(prose: str) -> set[str]:
    """Objects anywhere, and lists that start a line, as "[1]" within a sentence is a citation."""
    found, at = set(), 0
    while match := _START.search(prose, at):
        start = match.start() if match[0] == "{" else match.end()
        if prose[:start].rstrip().endswith("["):
            raise ValueError("a list within a sentence")
        _, at = json.JSONDecoder().raw_decode(prose, start)
        found.add(prose[start:at])
        if len(found) > 1:
            break
    return found


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def holds_a_call(text: str, tools: Collection[str]) -> bool:
    """Whether text is a call to one of these tools, in one of the forms that models are trained to write."""
    if (markup := _CALL_MARKUP.search(text)) and any(name in text[markup.start() :] for name in tools):
        return True
    try:
        said = json.loads(json_in(text))
    except (ValueError, RecursionError):
        return False
    call = said[0] if isinstance(said, list) and said else said
    if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
        return False
    return call["name"] in tools and call.keys() - {"name", "type"} in ({"arguments"}, {"parameters"})


class LongNumber(float):
    """A number in JSON that has more digits than a float keeps."""

    text: str


def parse(text: str | bytes) -> Any:
    """JSON in which each number that a float would change is a `LongNumber`."""
    return json.loads(text, parse_float=_number)


def parse_strictly(text: str) -> Any:
    """Like `parse`, but a name that an object gives twice, with two values, is a `ValueError`."""
    return json.loads(text, parse_float=_number, object_pairs_hook=_without_repeats)


def _number(text: str) -> float:
    value = float(text)
    if len(text) < 16 or Decimal(repr(value)) == Decimal(text):
        return value
    long = LongNumber(text)
    long.text = text
    return long


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for name, value in pairs:
            if found[name] != value:
                raise ValueError(f"{name} is given twice, with different values")
    return found


def has_long_numbers(value: Any) -> bool:
    left = [value]
    while left:
        if isinstance(each := left.pop(), LongNumber):
            return True
        if isinstance(each, dict | list):
            left += each.values() if isinstance(each, dict) else each
    return False


def as_written(value: Any) -> str:
    """Parsed JSON as text again, with every digit of its numbers."""
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{json.dumps(name)}: {as_written(each)}" for name, each in value.items()) + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(as_written, value)) + "]"
    return value.text if isinstance(value, LongNumber) else json.dumps(value)


def arguments_from(given: Any) -> dict[str, Any] | str:
    """A call's arguments, which may come as an object, as JSON text or as nothing.

    They stay text if they are not an object, or if a dict would lose something of them.
    """
    if given is None:
        return {}
    try:
        value = parse_strictly(given.strip() or "{}") if isinstance(given, str) else given
        if isinstance(value, dict) and not has_long_numbers(value):
            return value
        return given if isinstance(given, str) else as_written(given)
    except (ValueError, RecursionError):
        return given if isinstance(given, str) else "(arguments that are nested too deeply)"

"""Reading text as models really write it. Nothing here changes a value or guesses at a missing one."""

import json
import re
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any

_OPEN, _CLOSE = "<think>", "</think>"
_FENCE = re.compile(r"```[A-Za-z0-9]*[ \t]*\n(.*?)```", re.DOTALL)
_START = re.compile(r"\{|^[ \t]*(?=\[)", re.MULTILINE)
_END_OF_THINKING = re.compile(r"</think(?:ing)?>")
_CITATION = re.compile(r"\[\d{1,3}\]")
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
    text = _END_OF_THINKING.split(text)[-1].strip()
    if _is_json(text) or text.startswith("<think"):
        return text
    found = {each.strip() for each in _FENCE.findall(text)}
    try:
        values, prose = _values_in(_FENCE.sub("", text))
    except (ValueError, RecursionError):  # a part of a broken value must not pass for the whole
        return text
    found |= values
    if len(found) != 1 or not _is_json(value := found.pop()):
        return text
    return text if _may_hold_a_rival(prose, value) else value


def _values_in(text: str) -> tuple[set[str], str]:
    """Objects anywhere and lists on lines of their own, and the prose that is left."""
    found, prose, at = set[str](), [], 0
    while len(found) < 2 and (match := _START.search(text, at)):
        start = match.start() if match[0] == "{" else match.end()
        prose.append(text[at:start])
        value, at = json.JSONDecoder().raw_decode(text, start)
        if not value or (isinstance(value, list) and text[at:].partition("\n")[0].strip()):
            raise ValueError("it is a checkbox, a footnote or a part of a sentence")
        found.add(text[start:at])
    return found, "".join([*prose, text[at:]])


def _may_hold_a_rival(prose: str, value: str) -> bool:
    """Whether the words around a value could be another answer, or the rest of a broken one."""
    if value.startswith("{"):
        return any(bracket in _CITATION.sub("", prose) for bracket in "[]}")
    if value.startswith("["):
        return any(bracket in prose for bracket in "[]}")
    return bool(re.search(r'[\d"]|\b(true|false|null)\b', prose, re.IGNORECASE))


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


class Repeats(dict[str, Any]):
    """An object in JSON that gives a name twice."""

    pairs: list[tuple[str, Any]]


def parse(text: str | bytes) -> Any:
    """JSON that keeps what a float or a dict would lose, in a `LongNumber` or in `Repeats`."""
    return json.loads(text, parse_float=_number, object_pairs_hook=_with_repeats)


def _with_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) == len(pairs):
        return found
    repeats = Repeats(found)
    repeats.pairs = pairs
    return repeats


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


def _is_more_than_plain(value: Any) -> bool:
    left = [value]
    while left:
        if isinstance(each := left.pop(), LongNumber | Repeats):
            return True
        if isinstance(each, dict | list):
            left += each.values() if isinstance(each, dict) else each
    return False


def as_written(value: Any) -> str:
    """Parsed JSON as text again, with every digit of its numbers."""
    if isinstance(value, dict):
        pairs = value.pairs if isinstance(value, Repeats) else value.items()
        return "{" + ", ".join(f"{json.dumps(name)}: {as_written(each)}" for name, each in pairs) + "}"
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
        if isinstance(value, dict) and not _is_more_than_plain(value):
            return value
        return given if isinstance(given, str) else as_written(given)
    except (ValueError, RecursionError):
        return given if isinstance(given, str) else "(arguments that are nested too deeply)"

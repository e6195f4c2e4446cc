"""Telling an approver where a value with no source came from."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from remit.controls.provenance.values import Value, as_text, values_in

_LONGEST_SHOWN = 200


def origin_of(value: Value, texts: Iterable[tuple[str, Any]]) -> str:
    """A sentence, without its full stop.

    Args:
        value: What a call was given.
        texts: The untrusted JSON that the run has seen, oldest first, each with a name for it.
    """
    text, places = as_text(value), list[str]()
    for name, data in texts:
        field = next(_fields_with(text, data), None)
        if field is not None:
            places.append(f"the {_shown(field)} of {name}" if field else name)
        if len(places) > 1:
            return f"{_shown(text)} appears first in {places[0]}"
    if places:
        return f"{_shown(text)} appears only in {places[0]}"
    return (
        f"{_shown(text)} was not given by the user or the application in this form, and no tool returned it"
    )


def _fields_with(text: str, data: Any) -> Iterator[str]:
    """The name of each field that contains the text, which is empty outside any object."""
    left = [("", data)]
    while left:
        field, each = left.pop()
        if isinstance(each, dict):
            left += reversed([*((field, key) for key in each), *each.items()])
        elif isinstance(each, list):
            left += ((field, item) for item in reversed(each))
        elif any(text in as_text(part) for part in values_in(each)):
            yield field


def _shown(text: str) -> str:
    """Anything but one plain word is quoted, with escapes that show a letter which only looks Latin."""
    short = text[:_LONGEST_SHOWN] + "..." * (len(text) > _LONGEST_SHOWN)
    return short if re.fullmatch(r"[!-~]+", short) else ascii(short)

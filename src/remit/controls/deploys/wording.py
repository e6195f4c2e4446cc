"""Telling a text that was reworded from one that is about something else.

"Refund {order}?" may become "Shall we refund {order}?". If the order differs, it is another question, and
an answer must never pass from one to the other. The wording is what today's code has as constant text, and
the rest is data.
"""

import re
from enum import Enum, auto

from remit.controls.source import Source

MAX_LENGTH = 200_000

_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?[sdrf]")
_ALWAYS_DATA = re.compile(r"\d+|(?<![\w.+-])[\w.+-]+@[\w.-]*\w|https?://\S*\w|[$€£¥₹]|\b[A-Z]{3}\b")
"""Numbers, addresses and currencies, even where the code has them as constants."""


class Likeness(Enum):
    DIFFERENT = auto()
    REWORDED = auto()
    UNSURE = auto()
    """It looks reworded, but the code still has the old words, so it may only have taken another branch."""


def compare(now: str, stored: str, source: Source, speaker: object) -> Likeness:
    """Whether `now` is `stored` in other words.

    Args:
        now: What today's code says.
        stored: What the journal has in its place.
        source: The code of the steps around this point.
        speaker: The function or agent that the code gives the text to.
    """
    if max(len(now), len(stored)) > MAX_LENGTH:
        return Likeness.DIFFERENT
    # A variable that is only a part of the text is a value, such as the name of a payee.
    templates = {text for text in source.named_texts if _is_template_of(text, now)}
    phrases = _phrases(source.texts | templates)
    used = sorted((each for each in phrases if each in now), key=len, reverse=True)
    if not any(map(_has_letters, used)):
        return Likeness.DIFFERENT
    pieces = re.split(f"({'|'.join(map(re.escape, used))})", now)
    wording, data = pieces[1::2], [piece.strip() for piece in pieces[::2] if piece.strip()]
    if _ALWAYS_DATA.findall(now) != _ALWAYS_DATA.findall(stored) or not _holds_in_order(stored, data):
        return Likeness.DIFFERENT
    if data and _has_wording(stored, wording, opens=not pieces[0], closes=not pieces[-1]):
        return Likeness.DIFFERENT
    unused = (each for each in _phrases(source.texts | source.named_texts) if each not in now)
    if not any(stored.startswith(each) or stored.endswith(each) for each in filter(_has_letters, unused)):
        return Likeness.REWORDED
    # With more than one place that speaks, this may be a new question that was put before the old one.
    return Likeness.UNSURE if source.uses_of(speaker) == 1 else Likeness.DIFFERENT


def _phrases(texts: set[str]) -> set[str]:
    """A single word is as likely to be a value, such as the name of a department."""
    return {
        piece
        for text in texts
        for piece in _PLACEHOLDER.split(text)
        if piece.strip() and not piece.replace("_", "").isalnum()
    }


def _is_template_of(template: str, text: str) -> bool:
    pieces = _PLACEHOLDER.split(template)
    return template == text if len(pieces) == 1 else _has_wording(text, pieces, opens=True, closes=True)


def _has_letters(text: str) -> bool:
    return any(each.isalpha() for each in text)


def _holds_in_order(text: str, data: list[str]) -> bool:
    start = 0
    for piece in data:
        if not (found := re.compile(rf"(?<!\w){re.escape(piece)}(?!\w)").search(text, start)):
            return False
        start = found.end()
    return True


def _has_wording(text: str, wording: list[str], *, opens: bool, closes: bool) -> bool:
    """Whether the text is today's wording with other data in it."""
    if (opens and not text.startswith(wording[0])) or (closes and not text.endswith(wording[-1])):
        return False
    start = 0
    for phrase in wording:
        if (at := text.find(phrase, start)) < 0:
            return False
        start = at + len(phrase)
    return True

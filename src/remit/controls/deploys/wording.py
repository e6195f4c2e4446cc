"""Telling a text that was reworded from one that is about something else.

"Refund {order}?" may become "Shall we refund {order}?". If the order differs, it is another question, and
an answer must never pass from one to the other. The wording is what today's code has as constant text, and
the rest is data.
"""

import re

from remit.controls.source import Source

MAX_LENGTH = 200_000

_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?[sdrf]")


def is_reworded(now: str, stored: str, source: Source, speaker: object) -> bool:
    """Whether `now` is `stored` in other words.

    Args:
        now: What today's code says.
        stored: What the journal has in its place.
        source: The code of the steps around this point.
        speaker: The function or agent that the code gives the text to.
    """
    # A single word is as likely to be a value, such as the name of a department.
    phrases = {
        piece
        for text in source.texts
        for piece in _PLACEHOLDER.split(text)
        if piece.strip() and not piece.replace("_", "").isalnum()
    }
    used = sorted((each for each in phrases if each in now), key=len, reverse=True)
    if max(len(now), len(stored)) > MAX_LENGTH or not any(map(_has_letters, used)):
        return False
    pieces = re.split(f"({'|'.join(map(re.escape, used))})", now)
    wording, data = pieces[1::2], [piece.strip() for piece in pieces[::2] if piece.strip()]
    if re.findall(r"\d+", now) != re.findall(r"\d+", stored) or not _holds_in_order(stored, data):
        return False
    if data and _has_wording(stored, wording, opens=not pieces[0], closes=not pieces[-1]):
        return False
    # If the old words are still in the code, this may be a new question that was put before the old one.
    unused = (each for each in phrases if _has_letters(each) and each not in now)
    is_still_said = any(stored.startswith(each) or stored.endswith(each) for each in unused)
    return not (is_still_said and source.uses_of(speaker) != 1)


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

"""Whether a value stands whole in a text, and not as a part of a longer word, address or number.

In doubt the answer is no, which costs a request to a person.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property

_SEPARATORS = frozenset(
    '()[]{}<>";|\u201c\u201d\u201e\u00ab\u00bb\u2014\uff0c\u3002\u3001\uff1b\uff1a\uff01\uff1f'
)
_OPENING = frozenset("'`*#\u2018\u00bf\u00a1")
_CLOSING = frozenset("'`*.:!?%/\u2019\u2026")
_MOST_MARKS = 8
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI")

_LABEL = re.compile(r"(?:^|[\s(\[{\";,|])[^\W\d]{1,30}[:=#$]$")
"""As in "IBAN:" or "account=", but not the end of a URL."""
_SPACED_NUMBER = re.compile(
    r"(?:(?<![\w.-])(?<!\d,)\d{1,4}[ \u00a0\u2009\u202f](?=\d{2,4}(?!\w))"
    r"|\b[A-Z]{2}\d\d(?: [A-Z0-9]{4}){0,8} (?=[A-Z0-9]{4}\b))"
)
"""Ends after a space inside a phone number, a card number or an IBAN."""
_NUMBER = re.compile(r"-?[0-9]+(?:[.,'][0-9]+)*")
_WITH_A_POINT = re.compile(r"-?(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:[,'][0-9]{3})+)(?:\.[0-9]+)?")
_WITH_A_COMMA = re.compile(r"-?(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:\.[0-9]{3})+),[0-9]{2}")
_EITHER = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
"""As in "1.250", which is over a thousand in much of the world."""
_MULTIPLIER = re.compile(
    r"(?i) ?(?:(?:k|m|mn|bn|mio|thousand|million|billion|lakh|crore)\b|[\u5343\u4e07\u5104\u4ebf])"
)
_WORD = re.compile("[A-Za-z0-9]+")

_SEARCHES_BEFORE_AN_INDEX = 50
_LONGEST_NUMBER = 100


class Text:
    def __init__(self, text: str) -> None:
        self._text, self._searches = text, 0

    def holds(self, value: str) -> bool:
        text = self._text
        return any(
            _starts_at(text, start) and _ends_at(text, start + len(value)) for start in self._places_of(value)
        )

    @cached_property
    def numbers(self) -> set[Decimal]:
        """By value, so that "$1,500.00" is 1500. With a zero in front, digits are a code and not a number."""
        text = self._text
        whole = [
            found[0]
            for found in _NUMBER.finditer(text)
            if _starts_at(text, found.start())
            and _ends_at(text, found.end())
            and not _MULTIPLIER.match(text, found.end())
        ]
        return {number for number in map(_number_in, whole) if number is not None}

    def _places_of(self, value: str) -> Iterator[int]:
        self._searches += 1
        if self._searches > _SEARCHES_BEFORE_AN_INDEX and (words := list(_WORD.finditer(value))):
            rarest = min(words, key=lambda word: len(self._index.get(word[0], ())))
            starts = (place - rarest.start() for place in self._index.get(rarest[0], ()))
            yield from (start for start in starts if start >= 0 and self._text.startswith(value, start))
            return
        start = -1
        while (start := self._text.find(value, start + 1)) >= 0:
            yield start

    @cached_property
    def _index(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for word in _WORD.finditer(self._text):
            places[word[0]].append(word.start())
        return places


def _number_in(text: str) -> Decimal | None:
    if len(text) > _LONGEST_NUMBER or _EITHER.fullmatch(text):
        return None
    if _WITH_A_POINT.fullmatch(text):
        return Decimal(re.sub("[,']", "", text))
    return Decimal(text.replace(".", "").replace(",", ".")) if _WITH_A_COMMA.fullmatch(text) else None


def _starts_at(text: str, start: int) -> bool:
    if _follows_a_space_in_a_number(text, start):
        return False
    first, at = text[start], start
    while at and start - at < _MOST_MARKS and (text[at - 1] in _OPENING or _is_currency(text[at - 1])):
        at -= 1
    if not at or _separates(text, at - 1, first):
        return True
    before = text[max(start - 32, 0) : start]
    is_labelled = _LABEL.search(before if start <= 32 else f".{before}")
    return bool(is_labelled) and (first.isdigit() if before[-1] in "#$" else first.isalnum())


def _ends_at(text: str, end: int) -> bool:
    if _follows_a_space_in_a_number(text, end + 1):
        return False
    at = end + 2 if text[end : end + 2] in ("'s", "\u2019s") else end
    while at < len(text) and at - end < _MOST_MARKS and (text[at] in _CLOSING or _is_currency(text[at])):
        at += 1
    return at == len(text) or _separates(text, at, text[end - 1])


def _separates(text: str, at: int, edge: str) -> bool:
    """Whether this character ends a word. `edge` is the value's own character on that side."""
    character = text[at]
    if character == ",":
        return not (text[at - 1 : at].isdigit() and text[at + 1 : at + 2].isdigit())
    if character.isspace() or character in _SEPARATORS or unicodedata.category(character) in ("Ps", "Pe"):
        return True
    is_a_letter = unicodedata.category(character) == "Lo"
    return edge.isascii() and is_a_letter and unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)


def _follows_a_space_in_a_number(text: str, at: int) -> bool:
    if not (1 < at < len(text) and text[at - 1].isspace() and text[at].isalnum()):
        return False
    starts = range(max(at - 45, 0), at - 1)
    return any((found := _SPACED_NUMBER.match(text, each, at + 5)) and found.end() == at for each in starts)


def _is_currency(character: str) -> bool:
    return unicodedata.category(character) == "Sc"

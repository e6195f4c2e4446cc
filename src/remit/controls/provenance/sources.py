"""What a run may take as the source of a value. Nothing that a model wrote is ever added to it."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any

from remit.controls.provenance.text import Text
from remit.controls.provenance.values import Value, as_text, values_in
from remit.engine.values import digest
from remit.journal.events import Created

_NOT_THE_USER = ("assistant", "tool", "model", "function", "ai")
"""The roles of messages that a model or a tool wrote, here and in other libraries' histories."""


class Sources:
    """Replay builds it up again."""

    def __init__(self, created: Created) -> None:
        self._created = created
        self._exact: set[str] = set()
        """Values that are sources only as a whole."""
        self._numbers: set[Decimal] = set()
        self._answers: list[Text] = []

    def add_values(self, values: Iterable[Value]) -> None:
        """Those that a tool has vouched for, or that a person has put in by an edit."""
        for text in map(as_text, values):
            self._exact.add(text)
            if re.fullmatch(r"-?(0|[1-9][0-9]*)\.[0-9]+", text):  # money is often text
                self._numbers.add(Decimal(text))

    def add_answer(self, answer: Any, *, by_the_user: bool) -> None:
        self._answers.append(_joined(values_in(answer)))
        if by_the_user:
            self.said += tuple(texts_in(answer, keys=False))

    def add_message(self, message: Any) -> None:
        """One from earlier in the run's chat."""
        self._answers.append(_joined(_parts_of(message, keys=True)))

    def has(self, value: Value) -> bool:
        text = as_text(value)
        if text in self._exact or str(value) in self._exact:
            return True
        texts = [self._given, *self._answers]
        if isinstance(value, Decimal):
            found = value in self._numbers or any(value in each.numbers for each in texts)
        else:
            found = _APART not in text and any(each.holds(text) for each in texts)
        if found and isinstance(value, str):
            self._exact.add(text)
        return found

    @cached_property
    def said(self) -> tuple[str, ...]:
        """The user's own messages."""
        return tuple(texts_in(self._created.input, keys=False)) if self._created.trust_input else ()

    @cached_property
    def _given(self) -> Text:
        created = self._created
        given = [created.input if created.trust_input else None, created.context, created.subject]
        return _joined(_parts_of(given, keys=True))


_APART = "\n\x1e\n"
"""Goes between texts that are searched as one."""


def _joined(values: Iterable[Value]) -> Text:
    return Text(_APART.join(map(as_text, values)))


def texts_in(data: Any, *, keys: bool) -> Iterator[str]:
    return (each for each in _parts_of(data, keys=keys) if isinstance(each, str))


def _parts_of(data: Any, *, keys: bool) -> Iterator[Value]:
    """The values in JSON, without files, and with only the user's part of any conversation."""
    left = [data]
    while left:
        each = left.pop()
        if isinstance(each, list):
            left += reversed(each)
        elif not isinstance(each, dict):
            yield from values_in(each)
        elif isinstance(each.get("setup"), str) and isinstance(each.get("messages"), list):
            yield from users_messages(each["messages"], each["setup"])
        elif each.get("kind") != "remit.file" and each.get("role") not in _NOT_THE_USER:
            left += reversed([*(each if keys else ()), *each.values()])


def users_messages(messages: list[Any], setup: str) -> list[str]:
    """The user's own words in a stored `Conversation`.

    Summaries and corrections have the user's role too. So these are the messages that `setup` has a mark for,
    and those that have been added since the last reply.
    """
    marks = set(setup.split())
    texts = [
        each.get("text") if isinstance(each, dict) and each.get("role") == "user" else None
        for each in messages
    ]
    answered = max((number for number, text in enumerate(texts, 1) if text is None), default=0)
    return [
        text
        for number, text in enumerate(texts)
        if isinstance(text, str) and (number >= answered or mark_of(text) in marks)
    ]


def mark_of(message: str) -> str:
    return digest(message)

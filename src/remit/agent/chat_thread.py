"""An agent's place in a chat: what it reads of the other runs, and what it leaves for them."""

from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any

from remit.agent.chat_messages import Reader, encoded
from remit.agent.content import as_parts, user_message
from remit.agent.settings import setup_of
from remit.controls.chat_past import ChatPast
from remit.controls.scope import Scope
from remit.engine.values import digest
from remit.journal.chat_content import Acted, Asked, Compacted, Content, InDoubt, Wrote
from remit.journal.chat_entries import FOR_MODELS
from remit.journal.events import Posted
from remit.models import Message, Reply

MAX_LISTED_WRITES = 200
"""How many of the other runs' writes a summary lists. The rest are in the history that it sets aside."""


class ChatThread:
    def __init__(self, scope: Scope, past: ChatPast, former_names: Collection[str]) -> None:
        self._scope, self._past = scope, past
        self._reader = Reader({scope.name, *former_names}, {name for name, *_ in setup_of(scope).tools})
        self._read_to = self._writes_posted = 0
        self._covered: int | None = None
        """The position up to which a summary stands for the chat."""

    def news(self) -> list[Message]:
        """What it has not yet read. At first, that is the whole history."""
        if self._past.position == self._read_to:
            return []
        entries = [each for each in self._past.history() if each.seq > self._read_to]
        if entries and isinstance(first := entries[0].content, Compacted):
            self._covered = first.covers
        self._read_to = self._past.position
        return self._reader.messages(entries, self._read_to)

    def answers(self) -> list[Message]:
        """What the user has been asked by this run, which the chat's other runs get as history."""
        said = self._past.answers
        return [
            each for question, answer in said for each in (Reply(question), user_message(as_parts(answer)))
        ]

    def pending(self) -> list[Message]:
        entries = [each for each in self._past.history() if isinstance(each.content, Asked | InDoubt)]
        return self._reader.messages(
            [each for each in entries if each.stands_at(self._read_to)], self._read_to
        )

    @property
    def starts_from_a_summary(self) -> bool:
        return self._covered is not None

    def set_aside(self) -> list[Message]:
        """The messages that the summary stands for."""
        position = self._covered or 0
        return self._reader.messages(self._past.standing(FOR_MODELS, position), position)

    def earlier_writes(self) -> list[dict[str, Any]]:
        entries = self._past.standing([Wrote], self._past.position, MAX_LISTED_WRITES)
        writes = (each.content for each in entries if isinstance(each.content, Wrote))
        return [{"tool": each.tool, "arguments": each.arguments, "result": each.result} for each in writes]

    def post_turn(self, number: int, messages: Sequence[Message]) -> None:
        """`messages` are a reply with calls, and its results."""
        block = self._scope.block
        new = list(islice(block.writes, self._writes_posted, None))
        self._writes_posted += len(new)
        own = [each.started.id for each in new if each.started.block is block]
        self._post(f"turn {number}", Acted(self._scope.name, encoded(messages), own))

    def post_summary(self, number: int, parts: list[str]) -> None:
        self._post(f"summary {number}", Compacted(parts, self._read_to))

    def _post(self, name: str, content: Content) -> None:
        execution = self._scope.run.execution
        execution.emit(Posted(key=digest(execution.run_id, self._scope.id, name)[:12], content=content))

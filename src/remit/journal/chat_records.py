"""Reading a chat for one of its runs. What stood at a position never changes, so workflow code may do it."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from remit.journal import chat_entries
from remit.journal.batches import Connection, Database
from remit.journal.chat_content import Compacted, DidRead
from remit.journal.chat_entries import FOR_MODELS, Entry, Kinds
from remit.journal.events import CaughtUp, Event
from remit.journal.rows import RunRow

T = TypeVar("T")

READING_A_CHAT = ContextVar("remit_reading_a_chat", default=False)
"""This I/O is Remit's own, and gives the same on replay."""


class ChatRecord(Protocol):
    run: int
    """The number that the run has in the entries."""

    def history(self, first: int, last: int) -> list[Entry]:
        """As for `chat_entries.history`, though it may go on past `last`."""

    def of_kinds(self, kinds: Kinds, upto: int, newest: int) -> list[Entry]: ...


class StoredChat:
    """The history is read when the run is claimed. Anything else is read when it is needed, and blocks."""

    def __init__(self, db: Database, run: RunRow) -> None:
        self._db, self._id, self.run = db, run.chat, run.num
        self._history = run.turn.history if run.turn else []
        self._read_to = run.turn.position if run.turn else -1

    def history(self, first: int, last: int) -> list[Entry]:
        if last > self._read_to:
            self._history = self._read(lambda db, chat: chat_entries.history(db, chat, first, last))
            self._read_to = last
        return self._history

    def of_kinds(self, kinds: Kinds, upto: int, newest: int) -> list[Entry]:
        return self._read(lambda db, chat: chat_entries.of_kinds(db, chat, kinds, upto=upto, newest=newest))

    def _read(self, work: Callable[[Connection, int], list[T]]) -> list[T]:
        token = READING_A_CHAT.set(True)
        try:
            return self._db.read_blocking(lambda db: work(db, chat_entries.number_of(db, self._id or "")))
        finally:
            READING_A_CHAT.reset(token)


class ExportedChat:
    """The chat that comes with an exported journal."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.run: int = data["run"]
        self._entries = [Entry.from_json(each) for each in data["entries"]]
        self._history = set(data["history"])

    @staticmethod
    def export(db: Connection, run: RunRow, events: list[Event]) -> dict[str, Any]:
        first = next((event.position for event in events if isinstance(event, CaughtUp)), 0)
        chat = chat_entries.number_of(db, run.chat or "")
        kinds = [*FOR_MODELS, Compacted, DidRead]
        return {
            "run": run.num,
            "entries": [each.to_json() for each in chat_entries.of_kinds(db, chat, kinds)],
            "history": [each.seq for each in chat_entries.history(db, chat, first, chat_entries.END)],
        }

    def history(self, first: int, last: int) -> list[Entry]:
        found = [each for each in self._entries if each.seq in self._history]
        return sorted(found, key=lambda each: not isinstance(each.content, Compacted))

    def of_kinds(self, kinds: Kinds, upto: int, newest: int) -> list[Entry]:
        return [each for each in self._entries if type(each.content) in kinds and each.seq <= upto][-newest:]

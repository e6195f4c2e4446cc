"""A chat as a log of entries, which its runs add to in the same commits as their events.

Each change takes the chat one position on. An entry stands from its own position until the one at which it is
closed, so the chat as it was at any position can be read again, and a run's journal needs only that number.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from remit.journal import clock, large
from remit.journal.batches import LOCKED, Connection, lock_name
from remit.journal.chat_content import (
    BY_KIND,
    Acted,
    Answered,
    Asked,
    Compacted,
    Content,
    InDoubt,
    Replied,
    StaffSaid,
    Undone,
    UserSaid,
    Wrote,
)
from remit.journal.encoding import dumps, parse

END = 2**62
"""Later than any position."""

FOR_MODELS = (UserSaid, Answered, Replied, StaffSaid, Asked, Wrote, InDoubt, Undone, Acted)
Kinds = Collection[type[Content]]


@dataclass(frozen=True, slots=True)
class Entry:
    seq: int
    """Its position."""
    run: int | None
    """The number of the run that it belongs to. None for a message from staff."""
    closed: int | None
    at: float
    content: Content

    def stands_at(self, position: int) -> bool:
        return self.seq <= position < (self.closed or END)

    def to_json(self) -> list[Any]:
        return [self.seq, self.run, self.closed, self.at, self.content.KIND, _fields_of(self.content)]

    @classmethod
    def from_json(cls, data: list[Any]) -> "Entry":
        seq, run, closed, at, kind, fields = data
        return cls(seq, run, closed, at, BY_KIND[kind](**fields))


class OpenChat:
    """A chat whose row is locked, inside one transaction. `save` ends the changes."""

    def __init__(self, db: Connection, id: str) -> None:
        [row] = db.execute(f"SELECT * FROM chats WHERE id = ?{LOCKED}", (id,)).fetchall()
        self._db, self.id = db, id
        self.num: int = row["num"]
        self.subject: str | None = row["subject"]
        self.position: int = row["position"]
        self.floor: int | None = row["floor"]
        """The number of the run whose turn it is, or last was."""
        self.taken_by: str | None = row["taken_by"]
        self.latest: int | None = row["latest"]
        """The number of its latest message's run."""
        self.spent: dict[str, str] = parse(row["spent"])

    def add(self, content: Content, run: int | None, key: str | None = None) -> None:
        self.position += 1
        fields = _fields_of(content)
        body = (
            large.pack(fields, in_a_chat=True, whole=range(1, 3)).save(self._db, run)
            if run
            else dumps(fields)
        )
        # Those that are expected to close are then in the index of open entries.
        closed = END if isinstance(content, Asked | InDoubt) else None
        self._db.execute(
            "INSERT INTO chat_entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (self.num, self.position, run, content.KIND, key, closed, clock.now(), body),
        )

    def close(self, entry: Entry) -> None:
        self.position += 1
        query = "UPDATE chat_entries SET closed = ? WHERE chat = ? AND seq = ?"
        self._db.execute(query, (self.position, self.num, entry.seq))

    def move_to_the_end(self, seq: int, kind: type[Content]) -> None:
        self.position += 1
        query = "UPDATE chat_entries SET seq = ?, kind = ? WHERE chat = ? AND seq = ?"
        self._db.execute(query, (self.position, kind.KIND, self.num, seq))

    def save(self) -> None:
        self._db.execute(
            "UPDATE chats SET subject = ?, position = ?, floor = ?, taken_by = ?, latest = ?, spent = ?,"
            " updated_at = ? WHERE num = ?",
            (
                self.subject,
                self.position,
                self.floor,
                self.taken_by,
                self.latest,
                dumps(self.spent),
                clock.now(),
                self.num,
            ),
        )


def lock_id(db: Connection, chat: str) -> None:
    """Hold up whoever else would add a run to this chat or prune it, even if it has no row yet."""
    lock_name(db, f"chat {chat}")


def number_of(db: Connection, chat: str) -> int:
    """0 if there is no such chat."""
    row = db.execute("SELECT num FROM chats WHERE id = ?", (chat,)).fetchone()
    return int(row[0]) if row else 0


def of_kinds(
    db: Connection, chat: int, kinds: Kinds, *, after: int = 0, upto: int = END, newest: int = END
) -> list[Entry]:
    """Entries in order, closed ones too. With `newest`, only that many, from the end."""
    query = "SELECT * FROM chat_entries WHERE chat = ? AND seq > ? AND seq <= ? AND "
    # The first form reads the table in order, and the second its index of kinds.
    query += f"kind || '' IN ({', '.join('?' * len(kinds))})" if len(kinds) > 1 else "kind = ?"
    values = (chat, after, upto, *(each.KIND for each in kinds), newest)
    return _entries(db, db.execute(f"{query} ORDER BY seq DESC LIMIT ?", values).fetchall()[::-1])


def with_key(db: Connection, chat: int, key: str) -> list[Entry]:
    """Those that stand now."""
    found = db.execute("SELECT * FROM chat_entries WHERE chat = ? AND key = ?", (chat, key)).fetchall()
    return _entries(
        db, sorted((row for row in found if row["closed"] in (None, END)), key=lambda row: row["seq"])
    )


def pending(db: Connection, chat: int, position: int = END - 1) -> list[Entry]:
    """The requests and the writes in doubt that stand at a position, or now."""
    found = db.execute(
        "SELECT * FROM chat_entries WHERE chat = ? AND closed > ?", (chat, position)
    ).fetchall()
    wanted = (row for row in found if row["seq"] <= position and row["kind"] in (Asked.KIND, InDoubt.KIND))
    return _entries(db, sorted(wanted, key=lambda row: row["seq"]))


def history(db: Connection, chat: int, first: int, last: int) -> list[Entry]:
    """What models are to be sent, from the last compaction before position `first` up to position `last`."""
    compactions = of_kinds(db, chat, [Compacted], upto=first, newest=1)
    if not compactions:
        return of_kinds(db, chat, FOR_MODELS, upto=last)
    [start] = compactions
    assert isinstance(start.content, Compacted)
    query = "SELECT seq FROM chat_entries WHERE chat = ? AND kind = ? AND run = ? ORDER BY seq DESC LIMIT 1"
    [(message,)] = db.execute(query, (chat, UserSaid.KIND, start.run)).fetchall()
    later = [
        each
        for each in of_kinds(db, chat, FOR_MODELS, after=min(start.content.covers, message - 1), upto=last)
        if not _is_summarised(each, start, start.content.covers)
    ]
    known = {each.seq for each in later}
    return [start, *(each for each in pending(db, chat, first) if each.seq not in known), *later]


def _is_summarised(entry: Entry, summary: Entry, covers: int) -> bool:
    if entry.run != summary.run:
        return entry.seq <= covers
    return entry.seq < summary.seq and isinstance(entry.content, Acted | Wrote)


def _entries(db: Connection, rows: Iterable[Any]) -> list[Entry]:
    known: dict[str, str] = {}
    return [
        Entry(
            row["seq"],
            row["run"],
            row["closed"],
            row["at"],
            BY_KIND[row["kind"]](**large.unpack(db, row["body"], known)),
        )
        for row in rows
    ]


def _fields_of(content: Content) -> dict[str, Any]:
    """Without those that hold their default."""
    kind = type(content)
    return {name: value for name, value in vars(content).items() if getattr(kind, name, ...) is not value}

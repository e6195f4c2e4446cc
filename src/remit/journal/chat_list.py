"""Chats as staff look for them. Another framework's conversations hold no messages, and are left out."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from remit.errors import NotFound
from remit.journal.batches import Connection
from remit.journal.search import containing, runs_for

GUARDED = "guarded/"
"""How the id of such a conversation begins."""


@dataclass(frozen=True)
class ChatSummary:
    id: str
    subject: str | None
    taken_by: str | None
    """The member of staff who has taken it over."""
    updated_at: datetime


@dataclass(frozen=True)
class Filter:
    search: str = ""
    """A part of its id or subject."""
    taken_over: bool = False
    audiences: Collection[str] | None = None
    """Only the chats with a run that has asked one of these."""


def latest(db: Connection, wanted: Filter, limit: int, before: str | None) -> list[ChatSummary]:
    """Those in which something happened last come first."""
    condition, values = _condition(wanted)
    if before:
        last = _row(db, Filter(), before)
        condition += " AND (updated_at, num) < (?, ?)"
        values += [last["updated_at"], last["num"]]
    query = f"SELECT id, subject, taken_by, updated_at FROM chats WHERE {condition}"
    found = db.execute(f"{query} ORDER BY updated_at DESC, num DESC LIMIT ?", (*values, limit))
    return [_summary(row) for row in found.fetchall()]


def one(db: Connection, wanted: Filter, id: str) -> ChatSummary:
    return _summary(_row(db, wanted, id))


def _row(db: Connection, wanted: Filter, id: str) -> Any:
    condition, values = _condition(wanted)
    query = f"SELECT * FROM chats WHERE id = ? AND {condition}"
    if not (row := id.isprintable() and db.execute(query, (id, *values)).fetchone()):
        raise NotFound(f"There is no chat {id!r} in this store.")
    return row


def _summary(row: Any) -> ChatSummary:
    return ChatSummary(
        row["id"], row["subject"], row["taken_by"], datetime.fromtimestamp(row["updated_at"], UTC)
    )


def _condition(wanted: Filter) -> tuple[str, list[Any]]:
    conditions, values = [f"substr(id, 1, {len(GUARDED)}) <> ?"], [GUARDED]
    if wanted.search:
        condition, patterns = containing(["id", "subject"], wanted.search)
        conditions.append(condition)
        values += patterns
    if wanted.taken_over:
        conditions.append("taken_by IS NOT NULL")
    if wanted.audiences is not None:
        conditions.append(f"id IN (SELECT chat FROM runs WHERE num IN ({runs_for(wanted.audiences)}))")
        values += wanted.audiences
    return " AND ".join(conditions), values

"""Who cancelled or resumed a run, and who took a chat over or handed it back. A retry is in its journal."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from remit.journal import clock
from remit.journal.batches import Connection

Kind = Literal["cancel", "cancel_without_undo", "resume", "take_over", "hand_back"]


@dataclass(frozen=True)
class StaffAction:
    kind: Kind
    by: str
    at: datetime


def record(db: Connection, kind: Kind, by: str, *, run: int | None = None, chat: int | None = None) -> None:
    query = "INSERT INTO staff_actions (run, chat, kind, name, at) VALUES (?, ?, ?, ?, ?)"
    db.execute(query, (run, chat, kind, by, clock.now()))


def on_run(db: Connection, run: int) -> list[StaffAction]:
    return _read(db, "run = ?", run)


def on_chat(db: Connection, chat: int) -> list[StaffAction]:
    return _read(db, "run IS NULL AND chat = ?", chat)


def _read(db: Connection, condition: str, value: int) -> list[StaffAction]:
    found = db.execute(f"SELECT kind, name, at FROM staff_actions WHERE {condition} ORDER BY +num", (value,))
    return [StaffAction(kind, name, datetime.fromtimestamp(at, UTC)) for kind, name, at in found.fetchall()]

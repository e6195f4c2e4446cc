"""The runs of a chat take turns, so that a guard or a budget sees all that the others have done.

A run has the floor from when it is claimed until it ends or waits. One whose process has died keeps it.
"""

from dataclasses import dataclass

from remit.journal import chat_entries, clock
from remit.journal.batches import UNLESS_LOCKED, Connection
from remit.journal.chat_content import Queued, UserSaid
from remit.journal.chat_entries import Entry, OpenChat
from remit.journal.events import CaughtUp, Event, creation_of
from remit.journal.signals import signal

LOOK_AGAIN_SECONDS = 5
"""A run in line is woken when the floor is free. It looks this often too, in case that one was set aside."""

UNFINISHED = "chat = ? AND status IN ('running', 'waiting')"
CAN_RUN = "(status = 'running' AND lacks_code = 0)"


@dataclass
class Turn:
    """The chat as a run finds it when it gets the floor."""

    chat: int
    position: int
    spent: dict[str, str]
    taken_over: bool
    history: list[Entry]


def holder(db: Connection, floor: int | None) -> int | None:
    """The number of the run that has the floor."""
    query = f"SELECT 1 FROM runs WHERE num = ? AND (owner IS NOT NULL OR {CAN_RUN})"
    return floor if floor and db.execute(query, (floor,)).fetchone() else None


def has_to_wait(db: Connection, chat: OpenChat, run: int) -> bool:
    if holder(db, chat.floor) not in (None, run):
        return True
    earlier = f"SELECT 1 FROM runs WHERE {UNFINISHED} AND num < ? AND takes_turns = 1 AND {CAN_RUN} LIMIT 1"
    return bool(_queued(db, chat, run) and db.execute(earlier, (chat.id, run)).fetchone())


def join_line(db: Connection, run: int) -> None:
    now = clock.now()
    query = "UPDATE runs SET in_line = 1, owner = NULL, wake_at = ?, updated_at = ? WHERE num = ?"
    db.execute(query, (now + LOOK_AGAIN_SECONDS, now, run))


def take_turn(db: Connection, chat: OpenChat, run: int, events: list[Event], *, alone: bool) -> Turn:
    """A cancelled run need not be `alone`, and so does not take the floor from another."""
    if alone:
        chat.floor = run
    if seq := _queued(db, chat, run):
        chat.move_to_the_end(seq, UserSaid)
    chat.save()
    first = next((event.position for event in events if isinstance(event, CaughtUp)), chat.position)
    history = (
        [] if creation_of(events).is_guarded else chat_entries.history(db, chat.num, first, chat.position)
    )
    return Turn(chat.num, chat.position, chat.spent, chat.taken_by is not None, history)


def wake_next(db: Connection, chat: str) -> None:
    """One that is locked is being claimed, and will find the floor free."""
    OpenChat(db, chat)  # locks its row
    query = f"SELECT num FROM runs WHERE {UNFINISHED} AND in_line = 1 ORDER BY num LIMIT 1{UNLESS_LOCKED}"
    for (run,) in db.execute(query, (chat,)).fetchall():
        signal(db, run)


def _queued(db: Connection, chat: OpenChat, run: int) -> int | None:
    query = "SELECT seq FROM chat_entries WHERE chat = ? AND kind = ? AND run = ?"
    row = db.execute(query, (chat.num, Queued.KIND, run)).fetchone()
    return row[0] if row else None

"""Finding the run that another framework's call already has. It has the call's key until that is freed."""

from typing import NamedTuple

from remit.journal import chat_entries, chats
from remit.journal.batches import Connection, lock_name
from remit.journal.chat_content import Queued, UserSaid
from remit.journal.new_runs import NewRun


class Posted(NamedTuple):
    run_id: str
    is_new: bool
    can_start: bool = False
    """Whether it is new, and has no other run to wait for."""


def post(db: Connection, run: NewRun, key: str, *, writes: bool, remote: bool) -> Posted:
    """A read takes its key only through `hold`, so that no other read gets its result."""
    chat = run.created.chat
    assert chat
    lock_name(db, f"chat {chat}")
    query = "SELECT runs.id FROM chat_entries e JOIN runs ON runs.num = e.run WHERE e.chat = ? AND key = ?"
    if same := db.execute(query, (chat_entries.number_of(db, chat), key)).fetchone():
        return Posted(same[0], is_new=False)
    can_start = not (writes and any(each.takes_turns for each in chats.movers(db, chat)))
    chats.add_run(db, run, Queued("", None, trusted=False), key if writes else None, remote=remote)
    if not writes:
        db.execute("UPDATE runs SET takes_turns = 0 WHERE id = ?", (run.id,))
    return Posted(run.id, is_new=True, can_start=can_start)


def hold(db: Connection, chat: str, run: int, key: str) -> None:
    """A read is waiting for a person, and the same call is to get its outcome."""
    query = "UPDATE chat_entries SET key = ? WHERE chat = ? AND kind = ? AND run = ?"
    db.execute(query, (key, chat_entries.number_of(db, chat), UserSaid.KIND, run))


def free(db: Connection, chat: str, run: int, key: str) -> bool:
    """Let the same call be made anew. Returns False if another caller has already done that."""
    query = "UPDATE chat_entries SET key = NULL WHERE chat = ? AND key = ? AND run = ?"
    return bool(db.execute(query, (chat_entries.number_of(db, chat), key, run)).rowcount)

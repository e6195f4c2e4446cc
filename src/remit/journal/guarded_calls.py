"""Finding the run that another framework's call already has. It has the call's keys until they are freed."""

from typing import NamedTuple

from remit.journal import chat_entries, chats
from remit.journal.batches import Connection
from remit.journal.chat_content import Queued, UserSaid, Wrote
from remit.journal.chat_entries import OpenChat
from remit.journal.new_runs import NewRun


class Identity(NamedTuple):
    keys: list[str]
    arguments: dict[str, str]
    """A hash of each."""
    given: list[str]
    """The names of those that the caller did not leave to a default."""


class PostedCall(NamedTuple):
    run_id: str
    keys: list[str]
    """Those that the run has. A read has none until `hold`, so that no other read gets its result."""
    is_new: bool
    can_start: bool = False
    """Whether it is new, and has no other run to wait for."""


def post(db: Connection, run: NewRun, call: Identity, *, writes: bool, remote: bool) -> PostedCall:
    chat = run.created.chat
    assert chat
    if same := _find(db, chat, call):
        return same
    can_start = not (writes and any(each.takes_turns for each in chats.movers(db, chat)))
    keys = call.keys if writes else []
    entry = Queued("", _marker(call) if keys else None, trusted=False)
    num = chats.add_run(db, run, entry, keys[0] if keys else None, remote=remote)
    _add_keys(db, chat, num, call, keys[1:])
    if not writes:
        db.execute("UPDATE runs SET takes_turns = 0 WHERE num = ?", (num,))
    return PostedCall(run.id, keys, is_new=True, can_start=can_start)


def hold(db: Connection, chat: str, run: int, call: Identity) -> bool:
    """Let the same call get the outcome of a read that is waiting. False if another such is waiting too."""
    if _find(db, chat, call):
        return False
    _add_keys(db, chat, run, call, call.keys)
    return True


def free(db: Connection, chat: str, run: int, keys: list[str]) -> bool:
    """Let the same call be made anew. Returns False if another caller has already done that."""
    num = chat_entries.number_of(db, chat)
    query = "UPDATE chat_entries SET key = NULL WHERE chat = ? AND key = ? AND run = ?"
    freed: int = sum(db.execute(query, (num, key, run)).rowcount for key in keys)
    return freed > 0


def has_written_since(db: Connection, chat: str, run: int) -> bool:
    latest = chat_entries.of_kinds(db, chat_entries.number_of(db, chat), [Wrote], newest=1)
    return any(each.run != run for each in latest)


def _find(db: Connection, chat: str, call: Identity) -> PostedCall | None:
    chat_entries.lock_id(db, chat)
    num = chat_entries.number_of(db, chat)
    for entry in (each for key in call.keys for each in chat_entries.with_key(db, num, key)):
        assert isinstance(entry.content, UserSaid)
        keys, arguments = entry.content.input
        if all(arguments.get(name, call.arguments[name]) == call.arguments[name] for name in call.given):
            [(id,)] = db.execute("SELECT id FROM runs WHERE num = ?", (entry.run,)).fetchall()
            return PostedCall(id, keys, is_new=False)
    return None


def _marker(call: Identity) -> list[object]:
    return [call.keys, call.arguments]


def _add_keys(db: Connection, id: str, run: int, call: Identity, keys: list[str]) -> None:
    for key in keys:
        chat = OpenChat(db, id)
        chat.add(UserSaid("", _marker(call), trusted=False), run, key)
        chat.save()

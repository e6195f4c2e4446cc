"""What the application does to a chat. A function that takes a connection needs a transaction."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from remit.errors import Conflict, UsageError
from remit.journal import chat_entries, chat_line, clock, decisions, rows, staff_actions, waits
from remit.journal.batches import Connection, Database
from remit.journal.chat_content import Answered, Queued, StaffSaid, UserSaid
from remit.journal.chat_entries import OpenChat
from remit.journal.events import Created, creation_of
from remit.journal.new_runs import NewRun
from remit.journal.requests import USER, Request

MAX_QUEUED = 200
"""How many of a chat's messages may be waiting for their turn."""


@dataclass(frozen=True)
class Address:
    """A chat's id, and whom the caller takes it to be about. With None, that is not checked."""

    id: str
    subject: str | None


def find(db: Connection, chat: Address) -> Any:
    """Its row, or None. Raises `Conflict` if it is about somebody else."""
    row = db.execute("SELECT * FROM chats WHERE id = ?", (chat.id,)).fetchone()
    if row:
        _check_subject(chat, row["subject"], has_runs=row["latest"] is not None)
    return row


def latest_settings(db: Connection, chat: Address) -> Created | None:
    """The first event of its latest message's run."""
    if not ((row := find(db, chat)) and row["latest"]):
        return None
    return creation_of(rows.read_events(db, row["latest"], upto=0))


@dataclass(frozen=True)
class Message:
    """From the user."""

    id: str
    value: Any
    """As plain JSON, for when it answers a question."""
    run: NewRun | UsageError
    """The run that it starts otherwise, or why it cannot start one."""
    runnable: Collection[tuple[str, str]]
    """The workflows, with their versions, whose questions its sender can take on."""


def post(db: Connection, address: Address, message: Message, *, remote: bool) -> str:
    """Store a user's message, and return the id of its run. An answer has the run that asked for it."""
    run, key = message.run, decisions.message_key(message.id)
    chat_entries.lock_id(db, address.id)
    if row := find(db, address):
        if same := chat_entries.with_key(db, row["num"], key):
            return _run_of(db, same[0], message)
        if not row["taken_by"] and (asking := _answer(db, address, row["subject"], message)):
            return asking
        count = "SELECT count(*) FROM chat_entries WHERE chat = ? AND kind = ?"
        if db.execute(count, (row["num"], Queued.KIND)).fetchone()[0] >= MAX_QUEUED:
            raise Conflict(
                f"Chat {address.id} has {MAX_QUEUED} messages waiting, which is the limit. Send this one "
                "again once some of them have been answered."
            )
    if isinstance(run, UsageError):
        raise run
    add_run(db, run, Queued(message.id, run.created.input, run.created.trust_input), key, remote=remote)
    return run.id


def add_run(db: Connection, run: NewRun, entry: Queued, key: str | None, *, remote: bool) -> int:
    assert run.created.chat
    num = run.insert(db, remote=remote)
    assert num
    chat = _open(db, Address(run.created.chat, run.created.subject))
    chat.add(entry, num, key)
    chat.latest = num
    chat.save()
    return num


def runs_of_messages(db: Connection, address: Address, ids: list[str]) -> dict[str, str]:
    """The id of the run of each of these messages that is stored."""
    if not (row := find(db, address)):
        return {}
    query = "SELECT runs.id FROM chat_entries e JOIN runs ON runs.num = e.run WHERE e.chat = ? AND key = ?"
    found = {id: db.execute(query, (row["num"], decisions.message_key(id))).fetchone() for id in ids}
    return {id: run[0] for id, run in found.items() if run}


def say(db: Connection, address: Address, said: StaffSaid, id: str | None) -> None:
    chat, key = _open(db, address), None if id is None else f"staff {id}"
    if key and (same := chat_entries.with_key(db, chat.num, key)):
        if same[0].content != said:
            raise Conflict(f"The chat has another message with the id {id!r}. Give a new message a new id.")
        return
    chat.add(said, None, key)
    chat.save()


def take_over(db: Connection, address: Address, by: str) -> None:
    chat = _open(db, address)
    if chat.taken_by != by:
        staff_actions.record(db, "take_over", by, chat=chat.num)
    chat.taken_by, chat.position = by, chat.position + 1
    chat.save()


def hand_back(db: Connection, address: Address, by: str | None) -> list[str]:
    """Returns the ids of the runs that can now go on."""
    chat = _open(db, address)
    if chat.taken_by and by:
        staff_actions.record(db, "hand_back", by, chat=chat.num)
    chat.taken_by, chat.position = None, chat.position + 1
    chat.save()
    return waits.hand_back(db, chat.id, chat.position)


async def is_taken_over(database: Database, chat: str) -> bool:
    query = "SELECT 1 FROM chats WHERE id = ? AND taken_by IS NOT NULL"
    return bool(await database.run(lambda db: db.execute(query, (chat,)).fetchone(), writes=False))


def requests_of(db: Connection, address: Address) -> list[Request]:
    return open_requests(db, address.id) if find(db, address) else []


def open_requests(db: Connection, chat: str) -> list[Request]:
    query = (
        "SELECT id, body FROM requests WHERE state = 'open' AND run IN"
        f" (SELECT num FROM runs WHERE {chat_line.UNFINISHED}) ORDER BY +num"
    )
    return rows.as_requests(db, db.execute(query, (chat,)).fetchall())


class Mover(NamedTuple):
    id: str
    owner: str | None
    status: str
    takes_turns: bool


def movers(db: Connection, chat: str) -> list[Mover]:
    """The runs that can move, in the order of their turns."""
    row = db.execute("SELECT floor FROM chats WHERE id = ?", (chat,)).fetchone()
    floor = row and chat_line.holder(db, row["floor"])
    is_ready = "owner IS NOT NULL OR status = 'running' OR in_line = 1 OR wake_at <= ?"
    query = (
        f"SELECT num, id, owner, status, takes_turns FROM runs WHERE {chat_line.UNFINISHED} AND ({is_ready})"
    )
    found = db.execute(query, (chat, clock.now())).fetchall()
    found = sorted(found, key=lambda run: (run["num"] != floor, run["num"]))
    return [Mover(run["id"], run["owner"], run["status"], bool(run["takes_turns"])) for run in found]


def _open(db: Connection, address: Address) -> OpenChat:
    db.execute(
        "INSERT INTO chats (id, position, spent, updated_at) VALUES (?, 0, '{}', ?) ON CONFLICT DO NOTHING",
        (address.id, clock.now()),
    )
    chat = OpenChat(db, address.id)
    _check_subject(address, chat.subject, has_runs=chat.latest is not None)
    chat.subject = chat.subject or address.subject
    return chat


def _check_subject(address: Address, stored: str | None, *, has_runs: bool) -> None:
    if address.subject not in (None, stored) and (stored or has_runs):
        raise Conflict(
            f"Chat {address.id} is not about the subject {address.subject!r}. A chat's subject cannot "
            "change, so use another chat id."
        )


def _run_of(db: Connection, entry: chat_entries.Entry, message: Message) -> str:
    said, run = entry.content, message.run
    assert isinstance(said, UserSaid | Answered)
    forms = [message.value, *([run.created.input] if isinstance(run, NewRun) else [])]
    if (said.input if isinstance(said, UserSaid) else said.value) not in forms:
        raise Conflict(
            f"The chat has another message with the id {message.id!r}. Give a new message a new id."
        )
    return str(db.execute("SELECT id FROM runs WHERE num = ?", (entry.run,)).fetchone()[0])


def _answer(db: Connection, address: Address, subject: str | None, message: Message) -> str | None:
    """Take the message as the answer to the latest open question for the user, if there is one."""
    for request in reversed(open_requests(db, address.id)):
        if request.kind != "question" or request.audience != USER:
            continue
        run = db.execute("SELECT workflow, version FROM runs WHERE id = ?", (request.run_id,)).fetchone()
        if (run["workflow"], run["version"]) in message.runnable:
            decision = {"choice": "answer", "by": subject or USER, "value": message.value, "at": clock.now()}
            with suppress(Conflict):  # its deadline has passed
                decisions.decide(db, request.id, decision, message.id)
                return request.run_id
    return None

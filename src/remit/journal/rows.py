"""Reading and writing rows, inside a transaction that someone else holds."""

import hashlib
import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from remit.errors import Conflict, NotFound, StoreError, UsageError
from remit.journal import caps, clock, large, request_index, waits
from remit.journal.batches import LOCKED, Connection
from remit.journal.books import Books, Entries
from remit.journal.calls import EventWait, is_an_event_wait
from remit.journal.chat_line import Turn
from remit.journal.deflate import deflate
from remit.journal.encoding import decode, dumps, encode, encode_memory, parse
from remit.journal.events import (
    Call,
    Cancelled,
    Dropped,
    Event,
    Forgot,
    Remembered,
    Result,
    Retry,
    Settled,
    Wake,
)
from remit.journal.requests import DEADLINE, Request, is_for_a_chats_user
from remit.journal.summary import Summary

_UNREADABLE = (
    StoreError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


# The values of `RunRow.cancelling`, other than 0.
CANCELLING = 1
UNDOING = 2
"""The run has an open saga, so it takes its code to end it."""
WITHOUT_UNDO = 3
"""Its sagas' writes are to be left as they are."""

ANY_WORKER_CAN_CANCEL = f"cancelling IN ({CANCELLING}, {WITHOUT_UNDO})"

FOR_THE_USER = "\tuser"
"""The stored audience of a request that appears in its chat. No member of staff can have it."""


@dataclass
class RunRow:
    num: int
    id: str
    workflow: str
    version: str
    fingerprint: str
    status: str
    created_at: float
    updated_at: float
    summary: Summary
    context: Any
    subject: str | None
    requests: list[Request]
    """The open ones."""
    owner: str | None = None
    wake_at: float | None = None
    cancelling: int = 0
    crashes: int = 0
    """How many of its owners in a row have died with no call finished."""
    relay_at: float | None = None
    ticket: str = ""
    """The latest that Temporal has given for it."""
    ticketed: bool = False
    """Whether its owner claimed it with a ticket."""
    lacks_code: bool = False
    """Whether a worker has said that it does not have the run's workflow."""
    chat: str | None = None
    """The id of the chat of which it answers a message."""
    in_line: bool = False
    takes_turns: bool = True
    """False for a guarded read, which goes on beside the other runs of its chat."""
    books: Books | None = None
    """Never stored. Set for its owner."""
    turn: Turn | None = None
    """Never stored. Set for the owner of a chat's run."""
    exception: BaseException | None = None
    """Never stored. Set by the owner that saw the run fail."""

    @property
    def needs_its_code(self) -> bool:
        """False if it is cancelled, and any worker can end it."""
        return self.cancelling in (0, UNDOING)


@dataclass(frozen=True)
class KnownRun:
    """A run and its journal, as they were when this process let go of it."""

    run: RunRow
    events: list[Event]

    def is_current(self, db: Connection, run: RunRow) -> bool:
        """Whether the store has just these events.

        A store that was restored from a backup may have come to the same length by another way, so the time
        of the last input must match too.
        """
        last = next((each for each in reversed(self.events) if isinstance(each, Result | Wake)), None)
        if last is None or run.num != self.run.num:
            return False
        [(newest,)] = db.execute("SELECT max(seq) FROM events WHERE run = ?", (run.num,))
        if newest != len(self.events) - 1:
            return False
        stored = read_events(db, run.num, last.seq - 1)[0]
        return isinstance(stored, Result | Wake) and stored.at == last.at


@dataclass(slots=True)
class Commit:
    """Events that are stored together. It is made outside the transaction, which may be tried again."""

    events: list[Event]
    body: large.Packed
    entries: Entries


def where(filters: dict[str, Any]) -> tuple[str, list[Any]]:
    given = {clause: value for clause, value in filters.items() if value}
    return " AND ".join(given) or "TRUE", list(given.values())


def checked_id(id: object, of: str) -> str:
    if not isinstance(id, str):
        raise UsageError(f"Expected a {of}'s id, such as `{of}.id`, and not a {type(id).__name__}.")
    return id


def find_run(db: Connection, id: str) -> RunRow:
    query = f"SELECT * FROM runs WHERE id = ?{LOCKED}"
    row = checked_id(id, "run").isprintable() and db.execute(query, (id,)).fetchone()
    if not row:
        raise NotFound(f"There is no run {id!r} in this store.")
    return as_run(db, row)


def owned_run(db: Connection, id: str, owner: str) -> int:
    """The run's number. Raises `Conflict` unless it has this owner."""
    row = db.execute(f"SELECT num FROM runs WHERE id = ? AND owner = ?{LOCKED}", (id, owner)).fetchone()
    if not row:
        raise lost_run(id)
    return int(row[0])


def lost_run(id: str) -> Conflict:
    return Conflict(f"Run {id} now has another owner, so this process has stopped working on it.")


def as_run(db: Connection, row: Any) -> RunRow:
    """A run whose row is damaged says so in its error, so that it can still be listed and cancelled."""
    try:
        summary = Summary.from_json(large.unpack(db, row["summary"]))
        context = large.unpack(db, row["context"])
    except _UNREADABLE:
        summary, context = Summary(error="The store's record of this run is corrupt."), None
    parsed = {"summary": summary, "context": context, "requests": open_requests(db, row["num"])}
    return RunRow(**{**row, **parsed})


def open_requests(db: Connection, run: int) -> list[Request]:
    query = "SELECT id, body FROM requests WHERE run = ? AND state = 'open' ORDER BY +num"
    return as_requests(db, db.execute(query, (run,)).fetchall())


def as_requests(db: Connection, found: Iterable[Any]) -> list[Request]:
    """Rows with an `id`, a `body` and any `decision`. One that cannot be read is logged and left out."""
    requests = []
    for row in found:
        try:
            decision = parse(dict(row).get("decision") or "null")
            requests.append(Request.from_json(large.unpack(db, row["body"]) | {"decision": decision}))
        except _UNREADABLE:
            logging.getLogger("remit").error(
                "Request %s is corrupt in the store, and is left out.", row["id"]
            )
    return requests


def read_events(db: Connection, run: int, after: int = -1, upto: int = 2**62) -> list[Event]:
    rows = db.execute(
        "SELECT body FROM events WHERE run = ? AND seq > ? AND seq <= ? ORDER BY seq", (run, after, upto)
    ).fetchall()
    with suppress(*_UNREADABLE):
        known: dict[str, str] = {}
        stored = (data for (body,) in rows for data in large.unpack(db, body, known))
        events = [decode(data) for data in stored if data["seq"] > after]
        if not events or events[-1].seq == after + len(events):
            return events
    [(id,)] = db.execute("SELECT id FROM runs WHERE num = ?", (run,))
    raise StoreError(
        f"The store is corrupt: the journal of run {id} has a gap or is not JSON. Restore a backup."
    )


def body_of(events: list[Event]) -> str:
    """One commit's events, as the text of one row."""
    return dumps([encode(event) for event in events])


def packed_events(events: list[Event], chat: str | None) -> large.Packed:
    """As `body_of`. A whole value is a field of an event, or of one of those, as an agent's tools are."""
    packed = large.pack([encode(event) for event in events], in_a_chat=bool(chat), whole=range(2, 4))
    if chat:
        packed.text = deflate(packed.text)
    return packed


def packed_summary(run: RunRow) -> large.Packed:
    return large.pack(run.summary.to_json(), in_a_chat=bool(run.chat), whole=range(1, 3))


def insert(db: Connection, run: RunRow, commit: Commit) -> None:
    """Store events, and with them their effect on the ledger, spend, requests, locks and memory."""
    if commit.events:
        body = commit.body.save(db, run.num)
        db.execute("INSERT INTO events VALUES (?, ?, ?)", (run.num, commit.events[-1].seq, body))
    commit.entries.save(db, run.num, run.id, run.subject)
    for event in commit.events:
        apply(db, run, event)


def apply(db: Connection, run: RunRow, event: Event) -> None:
    match event:
        case Call(reused=False):
            if request := event.request:
                _open_request(db, run, event.id, request)
            elif isinstance(wait := event.action, EventWait):
                if wait.is_for_hand_back and run.chat:
                    waits.start_for_hand_back(db, run.num, event.id, run.chat)
                else:
                    waits.start(db, run.num, event.id, wait)
            elif (intent := event.intent) and intent.locked:
                db.execute("UPDATE locks SET started = 1 WHERE run = ? AND holder = ?", (run.num, intent.key))
        case Result(frees=str() as key) | Settled(key=key):
            db.execute("DELETE FROM locks WHERE run = ? AND holder = ?", (run.num, key))
            caps.release(db, run.num, key)
        case Dropped():
            close_call(db, run.num, event.call)
        case Remembered():
            _forget(db, run, event.key)
            db.execute(
                "INSERT INTO memories VALUES (?, ?, ?, ?) ON CONFLICT (subject, key)"
                " DO UPDATE SET expires_at = excluded.expires_at, body = excluded.body",
                (run.subject, event.key, event.expires_at, dumps(encode_memory(event))),
            )
        case Forgot():
            _forget(db, run, event.key)
        case Cancelled():
            mark_as_undoing(db, run.num)
        case Retry():
            db.execute("UPDATE runs SET cancelling = 0 WHERE num = ?", (run.num,))


def mark_as_undoing(db: Connection, run: int) -> None:
    db.execute("UPDATE runs SET cancelling = ? WHERE num = ? AND cancelling = ?", (UNDOING, run, CANCELLING))


def _open_request(db: Connection, run: RunRow, call: str, request: Request) -> None:
    body = large.pack(request.to_json(), whole=range(1, 2)).save(db, run.num)
    is_for_staff = not is_for_a_chats_user(request)
    audience = (request.audience or "") if is_for_staff else FOR_THE_USER
    notify_at = 0 if is_for_staff else None
    db.execute(
        "INSERT INTO requests (id, run, call, state, body, audience, notify_at, kind, due, words)"
        " VALUES (?, ?, ?, 'open', ?, ?, ?, ?, ?, ?)",
        (request.id, run.num, call, body, audience, notify_at, *request_index.columns(request, run.subject)),
    )


def _forget(db: Connection, run: RunRow, key: str) -> None:
    """Delete one of the subject's memories, and with it those that have expired."""
    query = "DELETE FROM memories WHERE subject = ? AND (key = ? OR expires_at <= ?)"
    db.execute(query, (run.subject, key, clock.now()))


def close_call(db: Connection, run: int, call: str) -> None:
    """The run no longer waits for this call, which may be a request or a wait for an event."""
    if is_an_event_wait(call):
        waits.drop(db, run, call)
        return
    query = "UPDATE requests SET state = 'closed' WHERE run = ? AND call = ? AND state = 'open'"
    db.execute(query, (run, call))


def withdraw(db: Connection, run: int) -> None:
    db.execute("UPDATE requests SET state = 'closed' WHERE run = ? AND state = 'open'", (run,))


def reopen(db: Connection, run: int, calls: list[str]) -> None:
    query = "UPDATE requests SET state = 'open' WHERE run = ? AND call = ? AND state = 'closed'"
    for call in calls:
        db.execute(query, (run, call))


def find_request(db: Connection, id: str) -> Any:
    query = "SELECT * FROM requests WHERE id = ?"
    row = checked_id(id, "request").isprintable() and db.execute(query, (id,)).fetchone()
    if not row:
        raise NotFound(f"There is no request {id!r} in this store.")
    return row


def standing(db: Connection, row: Any) -> dict[str, Any] | None:
    """The request's decision. Once its deadline has passed, that is its fallback."""
    if row["decision"]:
        return dict(parse(row["decision"]))
    request = large.unpack(db, row["body"])
    if row["state"] == "open" and request.get("deadline") and request["deadline"] <= clock.now():
        return record(
            db, row["id"], {"choice": request["fallback"], "by": DEADLINE, "at": request["deadline"]}
        )
    return None


def record(db: Connection, id: str, decision: dict[str, Any]) -> dict[str, Any]:
    db.execute("UPDATE requests SET state = 'decided', decision = ? WHERE id = ?", (dumps(decision), id))
    request_index.add_decision(db, id, decision)
    return decision


def tombstone(id: str) -> str:
    """An id may itself say whom its run was about, so only its hash outlives the run."""
    return hashlib.sha256(id.encode()).hexdigest()[:32]

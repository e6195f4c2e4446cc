"""Outside events, and the calls that wait for them. Each event goes to one call, and the oldest go first.

Sending an event and starting to wait both lock the key, so that neither can miss the other.
"""

import hashlib
from typing import Any

from remit.journal import clock
from remit.journal.batches import LOCKED, Connection, lock_name
from remit.journal.calls import EventWait
from remit.journal.encoding import dumps, parse
from remit.journal.signals import signal

MAX_BYTES = 1_000_000
"""Of an event's value as JSON."""

KEPT_SECONDS = 30 * 86_400
"""For how long an event can be claimed, and its id is remembered."""


def send(db: Connection, key: str, value: Any, id: str | None) -> tuple[bool, str | None]:
    """Returns whether the event is new, and the id of the run that it went to."""
    hashed, now = _hash(key), clock.now()
    lock_name(db, hashed)
    insert = "INSERT INTO outside_events (key, id, at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING num"
    if id is not None:
        id = _hash(key, id)
        db.execute("DELETE FROM outside_events WHERE id = ? AND at < ?", (id, now - KEPT_SECONDS))
    if not (new := db.execute(insert, (hashed, id, now)).fetchone()):
        return False, None
    return True, _offer(db, hashed, new[0], dumps({"value": value, "at": now}))


def start(db: Connection, run: int, call: str, wait: EventWait) -> None:
    hashed = _hash(wait.key)
    lock_name(db, hashed)
    early = db.execute(
        "SELECT num, body FROM outside_events WHERE key = ? AND body IS NOT NULL AND at + 0 >= ?"
        " ORDER BY num LIMIT 1",
        (hashed, clock.now() - KEPT_SECONDS),
    ).fetchone()
    event, answer = early or (None, None)
    db.execute(
        "INSERT INTO waits (run, call, key, deadline, event, answer) VALUES (?, ?, ?, ?, ?, ?)",
        (run, call, hashed, wait.deadline, event, answer),
    )
    if early:
        db.execute("UPDATE outside_events SET body = NULL WHERE num = ?", (event,))
        signal(db, run)


def start_for_hand_back(db: Connection, run: int, call: str, chat: str) -> None:
    query = f"SELECT position, taken_by FROM chats WHERE id = ?{LOCKED}"
    [(position, taken_by)] = db.execute(query, (chat,)).fetchall()
    db.execute("INSERT INTO waits (run, call, key) VALUES (?, ?, ?)", (run, call, _hash("", chat)))
    if taken_by is None:
        hand_back(db, chat, position)


def hand_back(db: Connection, chat: str, position: int) -> list[str]:
    answer = dumps({"value": position, "at": clock.now()})
    update = "UPDATE waits SET answer = ? WHERE key = ? AND answer IS NULL RETURNING run"
    runs = [row[0] for row in db.execute(update, (answer, _hash("", chat))).fetchall()]
    for run in runs:
        signal(db, run)
    return [db.execute("SELECT id FROM runs WHERE num = ?", (run,)).fetchone()[0] for run in runs]


def answers(db: Connection, run: int, calls: list[str]) -> dict[str, dict[str, Any]]:
    """Those that these calls have by now. Each has its time as "at", and a "value" unless it is too late."""
    found = {}
    for call in calls:
        query = "SELECT num, deadline, answer FROM waits WHERE run = ? AND call = ?"
        for num, deadline, answer in db.execute(query, (run, call)).fetchall():
            if answer is None and deadline is not None and deadline <= clock.now():
                answer = dumps({"at": deadline})
                db.execute("UPDATE waits SET answer = ? WHERE num = ?", (answer, num))
            if answer is not None:
                found[call] = parse(answer)
    return found


def drop(db: Connection, run: int, call: str) -> None:
    """The code stopped waiting, and has not seen any event that the call claimed. That one is free again."""
    delete = "DELETE FROM waits WHERE run = ? AND call = ? RETURNING key, event, answer"
    for key, event, answer in db.execute(delete, (run, call)).fetchall():
        if event is not None:
            lock_name(db, key)
            _offer(db, key, event, answer)


def keep_claimed(db: Connection, run: int) -> None:
    """The events that a run has claimed are to be erased with it, and must not go to another."""
    db.execute("UPDATE waits SET event = NULL WHERE run = ?", (run,))


def forget_expired(db: Connection) -> None:
    claimed = "SELECT event FROM waits WHERE event IS NOT NULL"
    query = f"DELETE FROM outside_events WHERE at < ? AND num NOT IN ({claimed})"
    db.execute(query, (clock.now() - KEPT_SECONDS,))


def _offer(db: Connection, key: str, event: int, body: str) -> str | None:
    """Give an event to the call that has waited longest, and return its run's id. With none, keep it."""
    query = (
        "SELECT num, run FROM waits WHERE key = ? AND answer IS NULL AND (deadline IS NULL OR deadline > ?)"
        " ORDER BY num LIMIT 1"
    )
    while wait := db.execute(query, (key, clock.now())).fetchone():
        # The run's row comes first, as it does for its owner.
        run = db.execute(f"SELECT id FROM runs WHERE num = ?{LOCKED}", (wait["run"],)).fetchone()
        claim = "UPDATE waits SET event = ?, answer = ? WHERE num = ? AND answer IS NULL"
        if db.execute(claim, (event, body, wait["num"])).rowcount:
            signal(db, wait["run"])
            return str(run[0])
    db.execute("UPDATE outside_events SET body = ? WHERE num = ?", (body, event))
    return None


def _hash(*parts: str) -> str:
    """A key may say whom its event is about, and it outlives that subject's runs."""
    return hashlib.sha256(dumps(parts).encode()).hexdigest()[:32]

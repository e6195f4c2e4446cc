"""Locks across runs: a tool's `lock`, and the claim on a `once` key.

A check takes a lock for one write, whose idempotency key is the lock's holder. The write's intent marks the
lock as started, and from then on it is freed only when the write's outcome is known or its run is cancelled.
"""

from dataclasses import dataclass

from remit.journal import large, ledger, rows
from remit.journal.batches import Connection
from remit.journal.calls import Succeeded
from remit.journal.store import Store


@dataclass(frozen=True)
class Taken:
    """The caller holds the lock."""


@dataclass(frozen=True)
class Busy:
    """Another write has it, and should be over soon."""

    run_id: str | None = None


@dataclass(frozen=True)
class InDoubt:
    """Another write has it, and that write's outcome is unknown."""

    run_id: str


@dataclass(frozen=True)
class Used:
    """A write with this `once` key is done, or may be."""

    entry: ledger.LedgerEntry
    call_key: str | None
    result: Succeeded


async def take(store: Store, run_id: str, name: str, holder: str) -> Taken | Busy | InDoubt:
    """Try once to take a tool's lock."""
    if len(name) > 200 or not name.isprintable():  # Postgres cannot index every text
        name = rows.tombstone(ascii(name))
    # A remote owner that seems dead may yet commit its intent, so its lock waits for that run's next owner.
    return await store.db.run(lambda db: _take(db, store, run_id, name, holder, steal=not store.db.remote))


async def claim_once(store: Store, run_id: str, once: str, holder: str) -> Taken | Busy | Used:
    """Try once to claim a `once` key. Should two claims ever cross, the ledger's unique index refuses one."""

    def work(db: Connection) -> Taken | Busy | Used:
        # A tool's lock has a printable name, so it can never be this one.
        lock = _take(db, store, run_id, f"\tonce {once}", holder, steal=True)
        row = db.execute("SELECT * FROM writes WHERE once = ? AND state <> 'not_done'", (once,)).fetchone()
        if row is None:
            return lock if isinstance(lock, Taken) else Busy()
        if row["state"] != "done" and _is_being_settled(db, store, row["run_id"]):
            return Busy(row["run_id"])
        entry = ledger.as_entry(db, row)
        exact = large.unpack(db, row["exact_result"] or "null")
        return Used(entry, row["call_key"], Succeeded(entry.result, row["result"] is not None, exact=exact))

    return await store.db.run(work)


def _take(
    db: Connection, store: Store, run_id: str, name: str, holder: str, *, steal: bool
) -> Taken | Busy | InDoubt:
    """With `steal`, a dead owner's lock is taken over unless its write has started."""
    run = rows.find_run(db, run_id)
    store.fence(db, run)
    insert = "INSERT INTO locks VALUES (?, ?, ?, 0) ON CONFLICT DO NOTHING"
    if db.execute(insert, (name, run.num, holder)).rowcount:
        return Taken()
    query = "SELECT holder, started, num, id, owner, wake_at FROM locks JOIN runs ON run = num WHERE name = ?"
    held = db.execute(query, (name,)).fetchone()
    if not held:
        return Busy()
    if held["holder"] != holder:
        if store.owners.is_alive(held["owner"]):
            return Busy(held["id"])
        if held["started"]:
            is_set_aside = held["owner"] is None and held["wake_at"] is None
            return (
                InDoubt(held["id"]) if is_set_aside or _asks_a_person(db, held["num"]) else Busy(held["id"])
            )
        if not steal:
            return Busy(held["id"])
    update = "UPDATE locks SET run = ?, holder = ?, started = 0 WHERE name = ? AND holder = ? AND started = ?"
    moved = db.execute(update, (run.num, holder, name, held["holder"], held["started"])).rowcount
    return Taken() if moved else Busy()


def _is_being_settled(db: Connection, store: Store, run_id: str | None) -> bool:
    """Whether a live process is working on the run, and has not had to ask a person about a write."""
    run = db.execute("SELECT num, owner FROM runs WHERE id = ?", (run_id,)).fetchone()
    return bool(run) and store.owners.is_alive(run["owner"]) and not _asks_a_person(db, run["num"])


def _asks_a_person(db: Connection, run: int) -> bool:
    return any(request.kind == "unknown_outcome" for request in rows.open_requests(db, run))

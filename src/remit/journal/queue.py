"""What a worker asks of the store: which runs are ready, which lost their owner, and who is owed a notice."""

import time
from collections.abc import Callable, Collection
from typing import Any

from remit.journal import rows
from remit.journal.batches import LOCKED, Connection
from remit.journal.events import ENDED
from remit.journal.requests import Request
from remit.journal.rows import RunRow
from remit.journal.search import marks
from remit.journal.store import Store

SUSPECT = 2
"""A run that has seen this many owners die is not run beside another such run, so that blame falls on one."""

MAX_CRASHES = 4


async def ready(
    store: Store, known: Collection[tuple[str, str]], limit: int, *, suspects: bool
) -> list[tuple[str, int]]:
    """The ids and crash counts of runs that can move and that need one of these workflows, or none."""
    has_code = f" OR workflow || '@' || version IN ({marks(known)})"
    query = (
        f"SELECT id, crashes FROM runs WHERE wake_at <= ? AND owner IS NULL"
        f" AND ({rows.ANY_WORKER_CAN_CANCEL}{has_code}) AND crashes < ? ORDER BY wake_at LIMIT ?"
    )
    values = (time.time(), *map("@".join, known), 2**30 if suspects else SUSPECT, limit)
    return await store.db.run(
        lambda db: [(row[0], row[1]) for row in db.execute(query, values)], writes=False
    )


async def ready_lock_holders(store: Store, known: Collection[tuple[str, str]]) -> list[str]:
    """The runs that can move, and that hold a lock for a write whose outcome they have yet to find out."""
    query = (
        "SELECT DISTINCT id FROM locks CROSS JOIN runs WHERE num = run AND started = 1 AND wake_at <= ?"
        f" AND owner IS NULL AND crashes < ? AND workflow || '@' || version IN ({marks(known)})"
    )
    values = (time.time(), SUSPECT, *map("@".join, known))
    return await store.db.run(lambda db: [row[0] for row in db.execute(query, values)], writes=False)


async def catch_up_with_clock(store: Store) -> None:
    """Make due the runs that were ready by a clock that has since been set back, or by a faster one."""
    ahead, now = "wake_at <= updated_at AND wake_at > ?", time.time()
    query = f"SELECT 1 FROM runs WHERE {ahead} LIMIT 1"
    if await store.db.run(lambda db: db.execute(query, (now,)).fetchone(), writes=False):
        await store.db.run(
            lambda db: db.execute(f"UPDATE runs SET wake_at = ? WHERE {ahead}", (now, now)).rowcount
        )


async def mark_lacking_code(
    store: Store, known: Collection[tuple[str, str]], overdue: float, why: Callable[[RunRow], str]
) -> list[str]:
    """Give an error to each run that has been ready for `overdue` seconds and needs an unknown workflow.

    The runs stay ready, for any worker that has the code. Returns the errors that are new.
    """
    unknown = f"workflow || '@' || version NOT IN ({marks(known)})" if known else "TRUE"
    stranded = f"wake_at <= ? AND owner IS NULL AND lacks_code = 0 AND cancelling = 0 AND {unknown}"
    values = (time.time() - overdue, *map("@".join, known))

    def find(db: Connection) -> list[Any]:
        return list(db.execute(f"SELECT * FROM runs WHERE {stranded} LIMIT 500{LOCKED}", values).fetchall())

    def mark(db: Connection) -> list[str]:
        errors = []
        for row in find(db):
            run = rows.as_run(db, row)
            run.summary.error = why(run)
            errors.append(run.summary.error)
            query = "UPDATE runs SET lacks_code = 1, summary = ? WHERE num = ?"
            db.execute(query, (rows.packed_summary(run).save(db, run.num), run.num))
        return errors

    return await store.db.run(mark) if await store.db.run(find, writes=False) else []


async def orphans(store: Store) -> list[tuple[str, str]]:
    """The id and owner of each run whose owner is dead."""

    def work(db: Connection) -> list[tuple[str, str]]:
        found = db.execute("SELECT id, owner FROM runs WHERE owner IS NOT NULL").fetchall()
        alive = {owner for owner in {row[1] for row in found} if store.owners.is_alive(owner)}
        return [(row[0], row[1]) for row in found if row[1] not in alive]

    return await store.db.run(work, writes=False)


async def recover(store: Store, id: str, owner: str) -> str | None:
    """Disown a run that this owner has left behind."""

    def work(db: Connection) -> str | None:
        run = rows.find_run(db, id)
        return disown(db, run) if run.owner == owner else None

    return await store.db.run(work)


def disown(db: Connection, run: RunRow) -> str | None:
    """Make a run ready for another owner, or set it aside and say why."""
    crashes, why = run.crashes + 1, None
    if crashes >= MAX_CRASHES and run.needs_its_code:
        why = run.summary.error = (
            f"Set aside: its process died {crashes} times in a row with no call finished. "
            "Remove the cause, and then resume or cancel it."
        )
    now = time.time()
    status, wake_at = ("waiting", None) if why else ("running", now)
    db.execute(
        "UPDATE runs SET owner = NULL, crashes = ?, status = ?, wake_at = ?, updated_at = ?, summary = ?"
        " WHERE num = ?",
        (crashes, status, wake_at, now, rows.packed_summary(run).save(db, run.num), run.num),
    )
    db.execute("DELETE FROM locks WHERE run = ? AND started = 0", (run.num,))
    return why


async def put_off(store: Store, id: str, why: str, seconds: float) -> None:
    def work(db: Connection) -> None:
        run = rows.find_run(db, id)
        if not (run.owner or run.status in ENDED):
            run.summary.error = why
            now = time.time()
            db.execute(
                "UPDATE runs SET status = 'waiting', in_line = 0, wake_at = ?, updated_at = ?, summary = ?"
                " WHERE num = ?",
                (now + seconds, now, rows.packed_summary(run).save(db, run.num), run.num),
            )

    await store.db.run(work)


async def due_notices(
    store: Store, run_id: str | None, limit: int, lease: float
) -> list[tuple[Request, int]]:
    """Open requests that nobody has been told of, with the tries so far. Each is due again after `lease`."""

    def due(db: Connection) -> list[Any]:
        clause, values = rows.where({"run = ?": run_id and rows.find_run(db, run_id).num})
        query = f"SELECT num FROM requests WHERE state = 'open' AND notify_at <= ? AND {clause}"
        order = "" if run_id else " ORDER BY notify_at"
        return [row[0] for row in db.execute(f"{query}{order} LIMIT ?", (time.time(), *values, limit))]

    def take(db: Connection) -> list[tuple[Request, int]]:
        taken = db.execute(
            "UPDATE requests SET notify_at = ?, tries = tries + 1"
            f" WHERE num IN ({marks(nums)}) AND notify_at <= ? RETURNING id, body, tries",
            (time.time() + lease, *nums, time.time()),
        )
        return [
            (request, row["tries"]) for row in taken.fetchall() for request in rows.as_requests(db, [row])
        ]

    nums = await store.db.run(due, writes=False)
    return await store.db.run(take) if nums else []


async def notify_at(store: Store, request_id: str, when: float | None) -> None:
    query = "UPDATE requests SET notify_at = ? WHERE id = ? AND notify_at IS NOT NULL"
    await store.db.run(lambda db: db.execute(query, (when, request_id)).rowcount)

"""What a worker asks of the store: which runs are ready, which lost their owner, and who is owed a notice."""

import time
from collections.abc import Callable, Collection
from typing import Any

from remit.journal import rows
from remit.journal.batches import Connection
from remit.journal.encoding import dumps
from remit.journal.events import ENDED
from remit.journal.requests import Request
from remit.journal.rows import RunRow
from remit.journal.store import Store

SUSPECT = 2
"""A run that has seen this many owners die is not run beside another such run, so that blame falls on one."""

MAX_CRASHES = 4


async def ready(
    store: Store, known: Collection[tuple[str, str]], limit: int, *, suspects: bool
) -> list[tuple[str, int]]:
    """The ids and crash counts of runs that can move and that need one of these workflows, or none."""
    has_code = f" OR workflow || '@' || version IN ({rows.marks(known)})"
    query = (
        f"SELECT id, crashes FROM runs WHERE wake_at <= ? AND owner IS NULL AND (cancelling = 1{has_code})"
        " AND crashes < ? ORDER BY wake_at LIMIT ?"
    )
    values = (time.time(), *map("@".join, known), 2**30 if suspects else SUSPECT, limit)
    return await store.db.run(
        lambda db: [(row[0], row[1]) for row in db.execute(query, values)], writes=False
    )


async def orphans(store: Store) -> list[tuple[str, str]]:
    """The id and owner of each run whose owner is dead."""

    def work(db: Connection) -> list[tuple[str, str]]:
        found = db.execute("SELECT id, owner FROM runs WHERE owner IS NOT NULL").fetchall()
        alive = {owner for owner in {row[1] for row in found} if store.owners.is_alive(owner)}
        return [(row[0], row[1]) for row in found if row[1] not in alive]

    return await store.db.run(work, writes=False)


async def recover(store: Store, id: str, owner: str, *, unless: Callable[[], bool] = bool) -> str | None:
    """Disown a run that this owner has left behind."""

    def work(db: Connection) -> str | None:
        run = rows.find_run(db, id)
        return disown(db, run) if run.owner == owner and not unless() else None

    return await store.db.run(work)


def disown(db: Connection, run: RunRow) -> str | None:
    """Make a run ready for another owner, or set it aside and say why."""
    crashes, why = run.crashes + 1, None
    if crashes >= MAX_CRASHES and not run.cancelling:
        why = run.summary.error = (
            f"Set aside: its process died {crashes} times in a row with no call finished. "
            "Remove the cause, and then resume or cancel it."
        )
    db.execute(
        "UPDATE runs SET owner = NULL, crashes = ?, status = ?, wake_at = ?, summary = ? WHERE num = ?",
        (
            crashes,
            *(("waiting", None) if why else ("running", time.time())),
            dumps(run.summary.to_json()),
            run.num,
        ),
    )
    db.execute("DELETE FROM locks WHERE run = ? AND started = 0", (run.num,))
    return why


async def put_off(store: Store, id: str, why: str, seconds: float) -> None:
    def work(db: Connection) -> None:
        run = rows.find_run(db, id)
        if not (run.owner or run.status in ENDED):
            run.summary.error = why
            values = (time.time() + seconds, dumps(run.summary.to_json()), run.num)
            db.execute("UPDATE runs SET status = 'waiting', wake_at = ?, summary = ? WHERE num = ?", values)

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
            f" WHERE num IN ({rows.marks(nums)}) AND notify_at <= ? RETURNING body, tries",
            (time.time() + lease, *nums, time.time()),
        )
        return [(Request.from_json(rows.parse(row[0])), row[1]) for row in taken.fetchall()]

    nums = await store.db.run(due, writes=False)
    return await store.db.run(take) if nums else []


async def notify_at(store: Store, request_id: str, when: float | None) -> None:
    query = "UPDATE requests SET notify_at = ? WHERE id = ? AND notify_at IS NOT NULL"
    await store.db.run(lambda db: db.execute(query, (when, request_id)).rowcount)

"""The store's side of dispatch by Temporal: what it has yet to hear of, and who may take a run."""

import time
from collections.abc import Collection

from remit.journal import queue, rows
from remit.journal.batches import LOCKED, Connection
from remit.journal.rows import RunRow
from remit.journal.search import marks
from remit.journal.store import Store

LEASE_SECONDS = 5
"""A relay that dies with news in hand delays it by this long."""


async def take(store: Store, known: Collection[tuple[str, str]], limit: int) -> tuple[list[str], float]:
    """The ids of runs with news, and the lease to give to `sent`."""
    now = time.time()
    due = f"FROM runs WHERE relay_at <= ? AND workflow || '@' || version IN ({marks(known)})"
    values = (now, *map("@".join, known), limit)

    def work(db: Connection) -> list[str]:
        found = f"SELECT num {due} ORDER BY relay_at LIMIT ?{LOCKED} SKIP LOCKED"
        query = f"UPDATE runs SET relay_at = ? WHERE num = ANY(ARRAY({found})) RETURNING id"
        return [row[0] for row in db.execute(query, (now + LEASE_SECONDS, *values))]

    if not await store.db.run(
        lambda db: db.execute(f"SELECT 1 {due} LIMIT ?", values).fetchone(), writes=False
    ):
        return [], 0
    return await store.db.run(work), now + LEASE_SECONDS


async def sent(store: Store, ids: list[str], lease: float) -> None:
    """News that came since `take` has replaced the lease, and stays due."""
    query = "UPDATE runs SET relay_at = NULL WHERE id = ANY(?) AND relay_at = ?"
    await store.db.run(lambda db: db.execute(query, (ids, lease)).rowcount)


async def rescue(store: Store, overdue: float) -> None:
    """Tell Temporal again of the runs that should have moved this many seconds ago."""
    query = (
        "UPDATE runs SET relay_at = ? WHERE num = ANY(ARRAY(SELECT num FROM runs WHERE relay_at IS NULL"
        f" AND (wake_at < ? OR (owner IS NOT NULL AND updated_at < ?)){LOCKED} SKIP LOCKED))"
    )
    now = time.time()
    await store.db.run(lambda db: db.execute(query, (now, now - overdue, now - overdue)).rowcount)


async def admit(store: Store, id: str, ticket: str) -> RunRow | None:
    """Make this the only ticket that can claim the run, and put out an earlier one's holder.

    Temporal orders the tickets, so a frozen worker that wakes with an old one gets None.
    """

    def work(db: Connection) -> RunRow | None:
        run = rows.find_run(db, id)
        if ticket < run.ticket:
            return None
        db.execute("UPDATE runs SET ticket = ? WHERE num = ?", (ticket, run.num))
        if run.owner and (run.ticketed or not store.owners.is_alive(run.owner)):
            queue.disown(db, run)
            return rows.find_run(db, id)
        return run

    return await store.db.run(work)

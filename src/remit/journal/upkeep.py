"""Going through many runs, and deleting them."""

import time
from collections.abc import AsyncIterator
from typing import Any

from remit.errors import Conflict
from remit.journal import rows
from remit.journal.batches import LOCKED, Connection
from remit.journal.events import ENDED, Event
from remit.journal.rows import RunRow
from remit.journal.store import Store

PAGE = 100
"""Runs to a transaction, so that other work gets its turn."""

_ENDED = ", ".join(f"'{status}'" for status in sorted(ENDED))


async def journals(
    store: Store, *, unfinished: bool = False, since: float = 0
) -> AsyncIterator[tuple[RunRow, list[Event]]]:
    """Runs with their events, newest first."""
    status = f"status NOT IN ({_ENDED})" if unfinished else "TRUE"
    query = f"SELECT * FROM runs WHERE num < ? AND created_at >= ? AND {status} ORDER BY num DESC LIMIT ?"
    before = 2**62

    def work(db: Connection) -> list[tuple[RunRow, list[Event]]]:
        found = db.execute(query, (before, since, PAGE)).fetchall()
        return [(rows.as_run(db, row), rows.read_events(db, row["num"])) for row in found]

    while page := await store.db.run(work, writes=False):
        before = page[-1][0].num
        for each in page:
            yield each


async def erase(store: Store, subject: str) -> int:
    def work(db: Connection) -> int:
        found = db.execute(
            f"SELECT num, id, status, owner FROM runs WHERE subject = ?{LOCKED}", (subject,)
        ).fetchall()
        for row in found:
            if row["status"] not in ENDED or row["owner"]:
                raise Conflict(
                    f"Run {row['id']} is still finishing a write, so nothing was erased. Try again."
                )
        for table in ("memories", "pools"):
            db.execute(f"DELETE FROM {table} WHERE subject = ?", (subject,))
        return _bury(db, found)

    count = await store.db.run(work)
    await store.db.scrub()
    return count


async def prune(store: Store, before: float) -> int:
    after = total = 0

    def work(db: Connection) -> list[Any]:
        found = db.execute(
            f"SELECT num, id FROM runs WHERE num > ? AND status || '' IN ({_ENDED}) AND owner IS NULL"
            f" AND updated_at < ? ORDER BY num LIMIT ?{LOCKED}",
            (after, before, PAGE),
        ).fetchall()
        _bury(db, found)
        return list(found)

    while page := await store.db.run(work):
        after, total = page[-1]["num"], total + len(page)
    await store.db.run(
        lambda db: db.execute("DELETE FROM memories WHERE expires_at <= ?", (time.time(),)).rowcount
    )
    return total


def _bury(db: Connection, runs: list[Any]) -> int:
    for run in runs:
        for table in ("events", "requests", "locks"):
            db.execute(f"DELETE FROM {table} WHERE run = ?", (run["num"],))
        db.execute("DELETE FROM runs WHERE num = ?", (run["num"],))
        db.execute("INSERT INTO tombstones VALUES (?) ON CONFLICT DO NOTHING", (rows.tombstone(run["id"]),))
    return len(runs)

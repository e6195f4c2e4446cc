"""Going through many runs, and deleting them."""

import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from remit.errors import Conflict, StoreError
from remit.journal import caps, chat_entries, chat_line, large, ledger, rows, spend_tables, waits
from remit.journal.batches import LOCKED, Connection
from remit.journal.events import ENDED, Event
from remit.journal.rows import RunRow
from remit.journal.store import Store

PAGE = 100
"""Runs to a transaction, so that other work gets its turn."""

_ENDED = ", ".join(f"'{status}'" for status in sorted(ENDED))


async def unfinished(store: Store) -> AsyncIterator[tuple[RunRow, list[Event] | StoreError]]:
    """The runs that have not ended, newest first, each with its events or why those cannot be read."""
    query = f"SELECT * FROM runs WHERE num < ? AND status NOT IN ({_ENDED}) ORDER BY num DESC LIMIT ?"
    before = 2**62

    def work(db: Connection) -> list[tuple[RunRow, list[Event] | StoreError]]:
        found = db.execute(query, (before, PAGE)).fetchall()
        return [(rows.as_run(db, row), _journal(db, row["num"])) for row in found]

    while page := await store.db.run(work, writes=False):
        before = page[-1][0].num
        for each in page:
            yield each


def _journal(db: Connection, run: int) -> list[Event] | StoreError:
    try:
        return rows.read_events(db, run)
    except StoreError as error:
        return error


async def erase(store: Store, subject: str, terms: dict[str, caps.Terms]) -> int:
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
        for chat in db.execute(f"SELECT num FROM chats WHERE subject = ?{LOCKED}", (subject,)).fetchall():
            _delete_chat(db, chat["num"])
        count = _bury(db, found)
        caps.forget_expired(db, terms)
        return count

    count = await store.db.run(work)
    await store.db.scrub()
    return count


async def prune(store: Store, before: float, terms: dict[str, caps.Terms]) -> int:
    after = total = 0

    def work(db: Connection, most: int) -> list[Any]:
        found = db.execute(
            f"SELECT num, id FROM runs WHERE num > ? AND status || '' IN ({_ENDED}) AND owner IS NULL"
            f" AND chat IS NULL AND updated_at < ? ORDER BY num LIMIT ?{LOCKED}",
            (after, before, most),
        ).fetchall()
        _bury(db, found)
        return list(found)

    async def next_page() -> list[Any]:
        try:
            return await store.db.run(partial(work, most=PAGE))
        except StoreError:
            if store.db.remote:
                raise
        # The disk may be full. Each run that is deleted then makes room to delete more.
        await store.db.make_room()
        page = await store.db.run(partial(work, most=1))
        await store.db.shrink()
        return page

    while page := await next_page():
        after, total = page[-1]["num"], total + len(page)
    total += await _prune_chats(store, before)
    await store.db.run(waits.forget_expired)
    await store.db.run(
        lambda db: db.execute("DELETE FROM memories WHERE expires_at <= ?", (time.time(),)).rowcount
    )
    await store.db.run(partial(caps.forget_expired, today=terms))
    await store.db.shrink()
    return total


async def _prune_chats(store: Store, before: float) -> int:
    """A chat goes whole, once nothing has happened in it since then. Until then it keeps all its runs."""
    idle = "SELECT num, id FROM chats WHERE updated_at < ?"

    def work(db: Connection, id: str) -> int:
        chat_entries.lock_id(db, id)
        chat = db.execute(f"{idle} AND id = ?{LOCKED}", (before, id)).fetchone()
        if not chat or db.execute(f"SELECT 1 FROM runs WHERE {chat_line.UNFINISHED}", (id,)).fetchone():
            return 0
        query = "SELECT num, id, owner FROM runs WHERE num IN (SELECT run FROM chat_entries WHERE chat = ?)"
        runs = db.execute(query + LOCKED, (chat["num"],)).fetchall()
        if any(run["owner"] for run in runs):  # it is being retried
            return 0
        _delete_chat(db, chat["num"])
        return _bury(db, runs)

    chats = await store.db.run(lambda db: db.execute(idle, (before,)).fetchall(), writes=False)
    return sum([await store.db.run(partial(work, id=chat["id"])) for chat in chats])


def _delete_chat(db: Connection, chat: int) -> None:
    db.execute("DELETE FROM chat_entries WHERE chat = ?", (chat,))
    db.execute("DELETE FROM staff_actions WHERE run IS NULL AND chat = ?", (chat,))
    db.execute("DELETE FROM chats WHERE num = ?", (chat,))


def _bury(db: Connection, runs: list[Any]) -> int:
    for run in runs:
        for table in ("events", "requests", "locks", "staff_actions", "waits"):
            db.execute(f"DELETE FROM {table} WHERE run = ?", (run["num"],))
        spend_tables.forget(db, run["num"])
        caps.redact(db, run["num"])
        ledger.redact(db, run["id"])
        db.execute("DELETE FROM runs WHERE num = ?", (run["num"],))
        db.execute("INSERT INTO tombstones VALUES (?) ON CONFLICT DO NOTHING", (rows.tombstone(run["id"]),))
    large.release(db, [run["num"] for run in runs])
    return len(runs)

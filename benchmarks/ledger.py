"""The ledger on a large SQLite store: `python benchmarks/ledger.py [--writes N]`."""

import argparse
import asyncio
import secrets
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from remit import Runtime, tool
from remit.journal import ledger, locks
from remit.journal.calls import Succeeded
from remit.journal.write_log import WriteRecord

PAGE = 50


@tool(effect="read")
async def look_up(order: str) -> str:
    return "shipped"


async def seconds(work):
    began = time.perf_counter()
    await work()
    return time.perf_counter() - began


def add_rows(db, count):
    """The oldest `PAGE` rows are the same in both stores, so each filter below fills a page in both."""
    now = time.time()
    for n in range(count):
        rare, at = n < PAGE, now - (count - n)
        record = WriteRecord(
            secrets.token_hex(12),
            "rare" if rare else "refund",
            {"order": n},
            "",
            secrets.token_hex(12),
            (),
            at,
        )
        record.state, record.result = ("unknown", None) if rare else ("done", Succeeded("Refunded."))
        ledger.save(
            db, "rare" if rare else f"run {n}", "rare" if rare else f"C-{n % 50_000}", record, is_new=True
        )


async def lookups(runtime, rows):
    store = runtime._store
    await store.db.run(lambda db: add_rows(db, rows))
    await runtime.start(look_up, "A-1", id="owner", queue=True)
    await store.claim("owner")
    last_day = datetime.now(UTC) - timedelta(days=1)
    return {
        "the newest page": lambda: runtime.writes(limit=PAGE),
        "a page by subject": lambda: runtime.writes(subject="rare", limit=PAGE),
        "a page by run": lambda: runtime.writes(run_id="rare", limit=PAGE),
        "a page by tool": lambda: runtime.writes(tool="rare", limit=PAGE),
        "a page by state": lambda: runtime.writes(state="unknown", limit=PAGE),
        "a page by time": lambda: runtime.writes(since=last_day, limit=PAGE),
        "a `once` check": lambda: locks.claim_once(store, "owner", secrets.token_hex(12), "holder"),
    }


async def writes(folder, rows):
    async with Runtime(folder / "small.db") as small, Runtime(folder / "large.db") as large:
        both = [await lookups(small, PAGE), await lookups(large, rows)]
        for name in both[0]:
            rounds = [[await seconds(each[name]) for each in both] for _ in range(201)]
            few, many = map(median, zip(*rounds, strict=True))
            print(f"{name}: {many * 1000:.2f} ms with {rows:,} rows, {many / few:.2f} times that with {PAGE}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--writes", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        asyncio.run(writes(Path(name), options.writes))

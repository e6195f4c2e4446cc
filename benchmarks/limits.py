"""What a cap and a source check add to a write on SQLite: `python benchmarks/limits.py [--rows N]`."""

import argparse
import asyncio
import secrets
import tempfile
import time
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from statistics import median

from remit import Cap, Runtime, tool, workflow
from remit.controls.gate.capping import hashed
from remit.journal import caps, ledger
from remit.journal.calls import CapUse, Succeeded
from remit.journal.write_log import WriteRecord

WRITES, ROUNDS = 50, 101
DAILY = Cap("payouts", 10**12, amount="amount", per="subject", window=timedelta(days=1))
PAGE = [{"account": f"GB{n:04}", "memo": "word " * 200} for n in range(WRITES)]
"""About 50 KB."""
paid_at = []


@tool(effect="read", vouches=lambda result: [each["account"] for each in result])
async def invoices(page: int) -> list[dict]:
    return PAGE


async def pay(recipient: str, amount: Decimal) -> str:
    paid_at.append(time.perf_counter())
    return "Paid."


def desk_for(name, **limits):
    write = tool(pay, name=name, effect="write", needs_approval=False, **limits)

    async def desk(pages: int) -> None:
        for page in range(pages):
            await invoices(page)
        for each in PAGE:
            await write(each["account"], 40)

    return workflow(desk, name=name)


def add_rows(db, count):
    """All are under the cap and the key that the writes use, and inside its window."""
    use, now = CapUse(DAILY.name, hashed("C-1"), "C-1", Decimal(40)), time.time()
    for n in range(count):
        at = now - 3600 + n / 1000
        record = WriteRecord(secrets.token_hex(12), "limited", {"n": n}, "", None, (), at)
        record.state, record.result, record.caps, record.ended_at = "done", Succeeded("Paid."), (use,), at
        ledger.save(db, f"run {n}", "C-1", record, is_new=True)
        caps.save(db, n - count, record)


async def seconds_a_write(runtime, desk, pages):
    """From the first payment to the last, so that the run's start and its reads are left out."""
    paid_at.clear()
    run = await runtime.run(desk, pages, subject="C-1")
    assert run.status == "done", run
    return (paid_at[-1] - paid_at[0]) / (WRITES - 1)


async def compare(path, rows, pages):
    desks = [desk_for("plain"), desk_for("limited", caps=[DAILY], needs_source=["recipient"])]
    async with Runtime(path, desks) as runtime:
        await runtime._store.db.run(lambda db: add_rows(db, rows))
        rounds = [[await seconds_a_write(runtime, desk, pages) for desk in desks] for _ in range(ROUNDS)]
    plain, limited = (median(each) * 1000 for each in zip(*rounds, strict=True))
    ratio = median(limited / plain for plain, limited in rounds)
    print(f"{rows:,} rows, {pages * 50:,} KB read: {plain:.2f} and {limited:.2f} ms, {ratio:.2f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(compare(Path(folder, "small.db"), 0, 1))
        asyncio.run(compare(Path(folder, "large.db"), parser.parse_args().rows, 20))

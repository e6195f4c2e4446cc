"""Upgrading a store of format 1."""

import asyncio
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from remit import Runtime, StoreError
from remit.journal import books
from remit.journal.owners import Owners
from tests.faults.harness import Child, Killed
from tests.formats import version_1, version_1_writes
from tests.formats.stores import copy_of
from tests.helpers import answer


@pytest.fixture
def old(request, tmp_path):
    return copy_of(version_1_writes.FOLDER, request, tmp_path)


async def ledger(runtime):
    return [
        (w.run_id, w.arguments["amount"], w.state, w.result, w.approved_by) for w in await runtime.writes()
    ]


LEDGER = [
    ("retried", 9, "done", "Paid.", []),
    ("orphan", 8, "done", "Paid.", []),
    ("orphan", 8, "done", "Paid.", []),
    ("cancelled", 7, "unknown", None, []),
    ("refused", 6, "not_done", None, []),
    ("second time", 5, "done", "Paid.", []),
    ("confirmed", 4, "done", "Seen.", []),
    ("reconciled", 3, "done", "Found.", []),
    ("chosen", 2, "done", "Paid.", ["lee"]),
    ("edited", 100, "done", "Paid.", ["dana"]),
]


async def test_the_ledger_is_built_from_the_journals(old):
    async with Runtime(old) as runtime:
        assert await ledger(runtime) == LEDGER


async def open_and_die_half_way(store):
    save = books.Entries.save

    def save_and_die(entries, db, run, *others):
        save(entries, db, run, *others)
        if run == 5:
            os.kill(os.getpid(), signal.SIGKILL)

    books.Entries.save = save_and_die
    await Runtime(store).runs()


async def test_an_upgrade_that_is_killed_can_be_run_again_by_several_at_once(old):
    with pytest.raises(Killed):
        Child(open_and_die_half_way, old).result()
    runtimes = [Runtime(old) for _ in range(3)]
    assert await asyncio.gather(*map(ledger, runtimes)) == [LEDGER] * 3
    for each in runtimes:
        await each.close()


async def test_a_run_that_format_1_let_pay_twice_still_replays(old):
    version_1_writes.paid.clear()
    async with Runtime(old, version_1_writes.WORKFLOWS) as runtime:
        run = await answer(runtime, await runtime.get("orphan"), "answer", value="")
    assert (run.status, version_1_writes.paid) == ("done", [])


async def test_a_run_of_format_1_asks_where_it_would_have_paid_twice(old):
    version_1_writes.paid.clear()
    async with Runtime(old, version_1_writes.WORKFLOWS) as runtime:
        [request] = (await runtime.resume("queued")).requests
    assert request.details["done_by_an_earlier_try"][0]["arguments"] == request.arguments
    assert version_1_writes.paid == [8]


async def test_a_file_is_not_upgraded_under_an_older_process_that_owns_a_run(tmp_path):
    path = shutil.copytree(version_1.FOLDER, tmp_path / "old") / "runs.db"
    older = Owners(path)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE runs SET owner = ? WHERE id = 'crashed'", (older.register(),))
    async with Runtime(path) as runtime:
        with pytest.raises(StoreError, match="an older version of Remit is using it"):
            await runtime.runs()
        older.leave()
        assert len(await runtime.runs()) == 11


async def test_one_corrupt_journal_does_not_stop_the_upgrade_and_prune_can_shrink_the_file(tmp_path, caplog):
    path = shutil.copytree(version_1_writes.FOLDER, tmp_path / "old") / "runs.db"
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE events SET body = ? WHERE run = 1 AND seq = 0", ("x" * 500_000,))
    async with Runtime(path) as runtime:
        assert await ledger(runtime) == LEDGER[:-1]
        await runtime.prune(timedelta(0))
    assert "leave out run edited" in caplog.text
    assert path.stat().st_size < 500_000

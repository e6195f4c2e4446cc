import sqlite3
from contextlib import closing

import pytest

from remit import Runtime, StoreError, tool
from tests.helpers import answer, payer


@pytest.fixture
def store(tmp_path):
    """These are about a file."""
    return tmp_path / "runs.db"


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(statement)


async def refused(path, message):
    async with Runtime(path) as runtime:
        with pytest.raises(StoreError, match=message):
            await runtime.run(str, "x")


async def test_a_store_in_a_missing_folder_is_a_plain_error(tmp_path):
    await refused(tmp_path / "nowhere" / "s.db", "folder exists")


async def test_a_corrupt_file_and_another_programs_database_are_left_alone(tmp_path):
    (tmp_path / "junk.db").write_bytes(b"not a database" * 100)
    run_sql(tmp_path / "other.db", "CREATE TABLE orders (id)")
    for name, message in [("junk.db", "corrupt"), ("other.db", "another program's")]:
        before = (tmp_path / name).read_bytes()
        await refused(tmp_path / name, message)
        assert (tmp_path / name).read_bytes() == before


async def test_a_store_from_a_newer_version_asks_for_an_upgrade(runtime, tmp_path):
    await runtime.runs()
    run_sql(tmp_path / "runs.db", "PRAGMA user_version = 99")
    await refused(tmp_path / "runs.db", "newer version")


async def test_a_read_only_store_loses_no_run(runtime):
    pay, _ = payer(needs_approval=True)
    run = await runtime.run(pay, 1)
    runtime._store.db._connection.execute("PRAGMA query_only = ON")
    with pytest.raises(StoreError, match="read-only"):
        await answer(runtime, run, "approve")
    assert (await runtime.get(run.id)).requests == run.requests


async def test_a_full_disk_starts_no_write_and_the_run_goes_on_once_there_is_room(runtime):
    pay, paid = payer()

    @tool(effect="read")
    def report() -> str:
        return "x" * 200_000

    async def flow(_):
        await report()
        return await pay(1)

    await runtime.runs()
    runtime._store.db._connection.execute("PRAGMA max_page_count = 30")
    with pytest.raises(StoreError, match="disk is full"):
        await runtime.run(flow, None, id="r")
    assert paid == []
    runtime._store.db._connection.execute("PRAGMA max_page_count = 100000")
    assert ((await runtime.resume("r")).output, paid) == ("paid 1", [1])

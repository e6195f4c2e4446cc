import asyncio
import shutil
from pathlib import Path

import psycopg
import pytest

from remit import Conflict, Runtime, StoreError, UsageError
from remit.journal import outbox
from remit.journal import postgres as adapter
from remit.journal.schema import VERSION
from tests.cluster import bank
from tests.cluster.servers import PASSWORD, free_port
from tests.formats import version_1
from tests.formats.stores import load_into_postgres
from tests.helpers import answer, payer, until

pytestmark = pytest.mark.cluster


async def test_many_that_start_together_migrate_once_and_a_newer_format_is_refused(store):
    runtimes = [Runtime(store) for _ in range(8)]
    assert await asyncio.gather(*(each.runs() for each in runtimes)) == [[]] * 8
    await asyncio.gather(*(each.close() for each in runtimes))
    with psycopg.connect(store) as db:
        assert db.execute("UPDATE remit.format SET version = version + 1 RETURNING version").fetchall() == [
            (VERSION + 1,)
        ]
    with pytest.raises(StoreError, match="Upgrade Remit"):
        await runtimes[0].runs()


async def test_a_store_is_not_upgraded_while_an_older_worker_has_it_open(store, tmp_path):
    load_into_postgres(shutil.copy(version_1.FOLDER / "runs.db", tmp_path), store)
    async with Runtime(store) as runtime:
        with (
            psycopg.connect(store, application_name="remit 0123456789abcdef"),
            pytest.raises(StoreError, match="Stop every such process"),
        ):
            await runtime.runs()
        assert len(await runtime.runs()) == 11


def test_a_bad_address_is_named_and_its_password_is_not(cli, postgres, store):
    urls = {
        f"postgresql://remit:{PASSWORD}@127.0.0.1:{free_port()}/x": "refused",
        store.replace(PASSWORD, f"{PASSWORD}x"): "authentication failed",
        f"host=127.0.0.1 password={PASSWORD}": "postgresql:// URL",
        store.replace("//", "/"): "postgresql:// URL",
        postgres.url("missing"): "does not exist",
        store.replace(PASSWORD, f"a@{PASSWORD}"): "percent-encoded",
        store.replace(PASSWORD, f"{PASSWORD}/a"): "percent-encoded",
        store.replace(PASSWORD, f"{PASSWORD}%zz"): "percent-encoded",
    }
    for url, cause in urls.items():
        result = cli("runs", "--store", url)
        assert result.code == 1 and result.says(cause) and "quokka" not in result.out + result.err
    Path("app.py").write_text(f"import remit\nruntime = remit.Runtime({store!r}, [str])")
    result = cli("worker", "app:runtime", "--temporal", f"127.0.0.1:{free_port()}")
    assert result.code == 1 and result.says("Cannot reach Temporal")


async def test_with_the_database_away_no_write_starts_and_the_run_goes_on_later(
    runtime, postgres, monkeypatch
):
    stops = [postgres.stop]
    pay, paid = payer(guard=lambda: stops.pop()() if stops else None)
    try:
        with monkeypatch.context() as patch, pytest.raises(StoreError):
            patch.setattr(adapter, "RETRY_SECONDS", 1)
            await runtime.run(pay, 5, id="run")
        assert paid == []
    finally:
        postgres.start()
    while (await runtime._store.get("run")).owner:  # so that any other process can take it
        await asyncio.sleep(0.05)
    assert ((await runtime.resume("run")).status, paid) == ("done", [5])


async def test_an_old_ticket_displaces_nobody_and_its_holder_can_store_nothing(store):
    async with Runtime(store) as frozen, Runtime(store) as healthy:
        await frozen.start(bank.slow, None, id="run", queue=True)
        await outbox.admit(frozen._store, "run", "1")
        stale, _ = await frozen._store.claim("run", ticket="1")
        await outbox.admit(healthy._store, "run", "2")
        assert (await frozen._store.claim("run", ticket="1"))[1] is None
        row, _ = await healthy._store.claim("run", ticket="2")
        assert await outbox.admit(frozen._store, "run", "1") is None
        with pytest.raises(Conflict):
            await frozen._store.append(stale, [])
        await healthy._store.append(row, [])


async def test_migrate_keeps_everything_and_leaves_the_source_unable_to_act(cli, postgres, store):
    async with Runtime("old.db") as old:
        waiting = await old.run(bank.claim, "A\t\\N é", subject="a")
        await answer(old, await old.run(bank.claim, "B"), "approve")
        before = await old.runs(), await old.export(waiting.id), await old.writes(), await old.costs()
    result = await asyncio.to_thread(cli, "migrate", "old.db", store)
    assert result.code == 0 and result.says("2 runs") and not result.says(PASSWORD)
    assert (await asyncio.to_thread(cli, "migrate", "old.db", store)).says("already holds")
    other = await asyncio.to_thread(cli, "migrate", "old.db", postgres.fresh_store())
    assert other.code == 1 and other.says("was migrated to")
    async with Runtime("old.db") as old, Runtime(store, [bank.claim]) as new:
        assert (
            await new.runs(),
            await new.export(waiting.id),
            await new.writes(),
            await new.costs(),
        ) == before
        with pytest.raises(StoreError, match="migrated"):
            await old.decide(waiting.requests[0].id, "approve", by="dana")
        await answer(new, waiting, "approve")
        await until(new, waiting.id, "done")
        assert (await new.run(bank.claim, "C")).status == "waiting"
        with pytest.raises(UsageError, match="pg_dump"):
            await new.backup("copy.db")

import asyncio
from datetime import timedelta

import pytest

from remit import Conflict, NotFound, Runtime, UsageError, ask, tool, workflow
from remit.memory import remember
from tests.helpers import answer, payer


@workflow
async def keep(text: str):
    await remember("said", text, source="test", expires=None)
    return await ask(f"Is it {text}?")


async def test_erased_text_is_in_none_of_the_stores_files(tmp_path):
    async with Runtime(tmp_path / "runs.db") as runtime, Runtime(tmp_path / "runs.db") as other:
        done = await runtime.run(keep, "quokka " * 3000, subject="wombat", id="wombat-1")
        await answer(runtime, done, "answer", value="numbat")
        await runtime.run(keep, "quokka", subject="wombat")
        await other.run(keep, "dingo", subject="someone else")
        assert await runtime.erase("wombat") == 2
        stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        assert [word for word in (b"quokka", b"wombat", b"numbat", b"dingo") if word in stored] == [b"dingo"]


async def test_an_erased_or_pruned_id_cannot_act_again(runtime):
    pay, paid = payer()
    await runtime.run(pay, 1, id="erased", subject="a")
    await runtime.run(pay, 2, id="pruned")
    waiting = await runtime.run(keep, "x", subject="b")
    assert [
        await runtime.erase("a"),
        await runtime.prune(timedelta(1)),
        await runtime.prune(timedelta(0)),
    ] == [1, 0, 1]
    for id in ("erased", "pruned"):
        with pytest.raises(NotFound):
            await runtime.get(id)
        with pytest.raises(Conflict, match="cannot be used again"):
            await runtime.run(pay, 1, id=id)
    assert (paid, await runtime.runs()) == ([1, 2], [waiting])


async def test_a_backup_made_under_load_resumes(tmp_path):
    async with Runtime(tmp_path / "runs.db") as runtime:
        run = await runtime.run(keep, "x", subject="a")
        load = [runtime.run(keep, "y", subject="b") for _ in range(20)]
        await asyncio.gather(*load[:10], runtime.backup(tmp_path / "copy.db"), *load[10:])
        with pytest.raises(UsageError, match="new file"):
            await runtime.backup(tmp_path / "copy.db")
    async with Runtime(tmp_path / "copy.db", [keep]) as copy:
        assert (await answer(copy, run, "answer", value="yes")).output == "yes"


async def test_check_names_the_runs_that_new_code_would_break_and_has_no_effect(runtime, store):
    pay, paid = payer()

    async def changed(text: str):
        await pay(1)

    run = await runtime.run(keep, "x", subject="a")
    await runtime.decide(run.requests[0].id, "answer", by="dana", value="yes")
    before = await runtime.get(run.id)
    assert await runtime.check() == {run.id: None}
    for workflows, problem in [([keep.replace(fn=changed)], "check pay"), ([], "needs version 1")]:
        async with Runtime(store, workflows) as new:
            assert problem in (await new.check())[run.id]
    assert (paid, await runtime.get(run.id)) == ([], before)


async def test_check_sees_a_queued_input_that_no_longer_fits(runtime, store):
    run = await runtime.start(keep, "x", queue=True)
    async with Runtime(store, [keep.replace(input=int)]) as new:
        assert "no longer takes" in (await new.check())[run.id]


async def test_erasure_does_not_bury_a_write_of_unknown_outcome(runtime):
    @tool(effect="write", needs_approval=False)
    def pay(amount: int) -> None:
        raise OSError

    await runtime.run(pay, 1, subject="a")
    with pytest.raises(Conflict, match="unknown outcome"):
        await runtime.erase("a")
    assert len(await runtime.requests()) == 1

"""One odd run never breaks anything for the rest, and a run that cannot go on says why."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel, field_validator

import remit
from remit import Runtime, Stopped, ask, escalate, tool, workflow
from remit.memory import remember
from remit.runtime import worker
from remit.testing import Call
from tests.helpers import payer, scripted, until
from tests.runtime.test_worker import question, working


async def look_at_everything(runtime):
    for run in await runtime.runs():
        await runtime.trace(run.id)
    await runtime.costs(), await runtime.check(), await runtime.writes(), await runtime.memories("C-1")
    return await runtime.requests()


@pytest.mark.parametrize(
    ("odd", "error"),
    [
        (lambda _: ask("?", deadline=datetime.max.replace(tzinfo=UTC)), "too far off"),
        (lambda _: ask("?", deadline=1e15), "too far off"),
        (lambda _: ask("?", deadline=float("nan")), "too far off"),
        (lambda _: asyncio.sleep(1_798_000_000_000), "past the year 9999"),
        (lambda _: remember("a", 1, source="b", expires=timedelta.max), "too far off"),
        (lambda _: 10**5000, "could not be read back"),
    ],
)
async def test_what_could_not_be_read_back_is_refused_when_it_is_stored(runtime, odd, error):
    await runtime.run(question, None)
    assert error in (await runtime.run(odd, None, subject="C-1")).error
    assert len(await look_at_everything(runtime)) == 1


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize("value", [10**5000, nested(5000)], ids=["huge", "deep"])
async def test_a_value_that_is_only_shown_is_described_if_it_cannot_be_stored(runtime, value):
    async def flow(stops):
        remit.note("Look.", value=value)
        if stops:
            raise Stopped("unfinished", partial=value)
        await escalate("Well?", ["ok"], facts={"value": value, "plain": 1})

    assert [(await runtime.run(flow, stops)).status for stops in (True, False)] == ["stopped", "waiting"]
    [request] = await look_at_everything(runtime)
    assert request.details["facts"]["plain"] == 1


async def test_a_very_deep_run_has_a_trace_and_a_cost(runtime):
    clerk = scripted("clerk", ["ok"])

    @workflow
    async def page(n: int) -> str:
        return (await asyncio.gather(page(n - 1)))[0] if n else await clerk("go")

    await runtime.run(page, 1200)
    await look_at_everything(runtime)
    assert (await runtime.costs()).total.model_calls == 1


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE events SET body = 'x' WHERE run = 1 AND seq > 0",
        """UPDATE events SET body = '[{"seq": 1}]' WHERE run = 1 AND seq > 0""",
        "UPDATE runs SET summary = 'x' WHERE num = 1",
        "UPDATE requests SET body = '{}' WHERE run = 1",
    ],
)
async def test_one_damaged_run_leaves_the_lists_the_costs_and_the_check_working(runtime, damage):
    damaged, sound = [await runtime.run(question, None) for _ in range(2)]
    await runtime._store.db.run(lambda db: db.execute(damage).rowcount)
    assert [run.id for run in await runtime.runs()] == [sound.id, damaged.id]
    assert sound.requests[0] in await runtime.requests()
    assert (await runtime.costs()).runs == 2
    found = await runtime.check()
    assert found[sound.id] is None
    assert bool(found[damaged.id]) == ("events" in damage)


async def test_a_decided_run_is_taken_on_after_the_clock_is_set_back(runtime, store, monkeypatch):
    run = await runtime.run(question, None)
    await runtime.decide(run.requests[0].id, "answer", by="dana", value="yes")
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() - 3600)
    async with working(store, question), asyncio.timeout(5):
        assert (await until(runtime, run.id, "done")).output == "yes"


async def test_a_run_whose_workflow_no_worker_has_says_so_until_one_has_it(
    runtime, store, monkeypatch, caplog
):
    monkeypatch.setattr(worker, "UNCLAIMED_SECONDS", 0)
    run = await runtime.run(question, None)
    await runtime.decide(run.requests[0].id, "answer", by="dana", value="yes")
    for _ in range(2):
        async with working(store, question.replace(version=2)), asyncio.timeout(5):
            while not (error := (await runtime.get(run.id)).error):
                await asyncio.sleep(0.01)
    assert "needs version 1 of the workflow question" in error
    assert caplog.text.count(error) == 1
    async with working(store, question):
        assert (await until(runtime, run.id, "done")).error is None


async def test_an_errors_wording_does_not_change_what_it_is(runtime):
    def totals(_):
        raise RuntimeError("got different totals in the retry loop")

    assert (await runtime.run(totals, 0)).error == "RuntimeError: got different totals in the retry loop"


@pytest.mark.parametrize("words", ["n is too large", "n is too big"])
async def test_a_result_that_is_not_valid_fails_the_run_whatever_its_validator_says(runtime, words):
    class Box(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def refuse(cls, n):
            raise ValueError(words)

    @tool(effect="read")
    def box() -> Box:
        return {"n": 1}

    assert (await runtime.run(scripted("a", [Call("box"), "ok"], tools=[box]), "go")).status == "failed"


async def test_a_write_whose_result_is_too_large_is_done_and_its_caller_is_told(runtime):
    dump = tool(lambda: "x" * 5_000_000, effect="write", needs_approval=False, name="dump")
    assert (await runtime.run(dump, None)).error.startswith("UsageError: dump ran")
    assert [(write.state, write.result) for write in await runtime.writes()] == [("done", None)]


async def test_a_misspelt_option_names_the_method_and_queue_queues(store):
    pay, paid = payer()
    async with Runtime(store, [pay]) as runtime:
        with pytest.raises(TypeError, match=r"^run\(\).*'contxt'.*Did you mean 'context'"):
            await runtime.run(pay, 1, contxt={})
        run = await runtime.run(pay, 1, queue=True)
        assert (run.status, paid) == ("running", [])
        assert (await runtime.resume(run.id)).status == "done"

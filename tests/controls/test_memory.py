import asyncio

import pytest

from remit import Conflict, Contract, Mode, UsageError, ask, escalate, scope, tool, workflow
from remit.memory import Facts, forget, recall, remember
from remit.testing import ScriptedModel
from tests.helpers import answer, notes, scripted, seen


@workflow
async def swap(town: str):
    old = await recall("town")
    await remember("town", town, source="test", expires=-1 if town == "gone" else None)
    return old


async def test_one_subjects_memory_never_reaches_anothers_run(runtime):
    outputs = [
        (await runtime.run(swap, "Leeds", subject=who, id=str(n))).output for n, who in enumerate("aba")
    ]
    assert outputs == [None, None, "Leeds"]
    with pytest.raises(Conflict):
        await runtime.run(swap, "Leeds", subject="b", id="2")
    assert "subject" in (await runtime.run(swap, "Leeds")).error


async def test_an_expired_or_forgotten_memory_is_gone(runtime):
    await runtime.run(swap, "gone", subject="a")
    assert (await runtime.run(swap, "York", subject="a")).output is None
    assert [(each.value, each.source) for each in await runtime.memories("a")] == [("York", "test")]
    await runtime.run(workflow(forget), "town", subject="a")
    assert await runtime.memories("a") == []


async def test_a_replay_neither_writes_again_nor_sees_later_changes(runtime):
    @workflow
    async def slow(town: str):
        old = await swap(town)
        await ask("Go on?")
        return old

    run = await runtime.run(slow, "Leeds", subject="a")
    await runtime.run(swap, "York", subject="a")
    assert (await answer(runtime, run, "answer", value="yes")).output is None
    assert (await runtime.memories("a"))[0].value == "York"


async def test_a_read_only_scope_cannot_change_memory(runtime):
    @workflow
    async def sly(town: str):
        async with scope("worker", read_only=True):
            await swap(town)

    assert "read-only" in (await runtime.run(sly, "Leeds", subject="a")).error
    assert await runtime.memories("a") == []


async def test_a_fact_is_asked_for_once_and_shown_to_people(runtime):
    class Case(Facts):
        units: int | None = None

    @workflow
    async def flow(_: None):
        await asyncio.gather(*(Case.current().need("units", "How many?") for _ in range(2)))
        await escalate("Look.", ["ok"])

    run = await answer(runtime, await runtime.run(flow, None), "answer", value="3")
    assert [request.details["facts"] for request in run.requests] == [{"units": 3}]


async def test_a_contract_and_a_mode_apply_inside_their_scope_only(runtime, tmp_path):
    (tmp_path / "rules.md").write_text("---\nVersion: 2\n---\nBe exact.", "utf-8-sig")
    agent, strong = scripted("writer", ["quick"]), ScriptedModel(["careful"])
    mode = Mode("careful", "It is dear.", model=strong, effort="high", reviews=[lambda text: "Too short."])

    @workflow
    async def flow(text: str):
        async with scope("inner", contract=Contract.from_path(tmp_path / "rules.md"), mode=mode):
            first = await agent(text)
        return [first, await agent(text), *await mode.review(first)]

    run = await runtime.run(flow, "Hi")
    assert run.output == ["careful", "quick", "Too short."]
    assert (strong.requests[0].instructions, strong.requests[0].effort) == ("Be exact.", "high")
    assert "Be exact." not in seen(agent)
    assert (await notes(runtime, run))[:2] == ["Under version 2 of rules.", "Mode: careful. It is dear."]


def test_a_contract_needs_a_version(tmp_path):
    (tmp_path / "rules.md").write_text("Be exact.")
    with pytest.raises(UsageError, match="version"):
        Contract.from_path(tmp_path / "rules.md")


async def test_a_retry_does_not_bring_back_what_was_forgotten_since(runtime):
    failures = [OSError("down")]

    @tool(effect="read")
    async def flaky() -> None:
        if failures:
            raise failures.pop()

    @workflow
    async def flow(town: str):
        try:
            await flaky()
        finally:
            await remember("town", town, source="test", expires=None)

    run = await runtime.run(flow, "Leeds", subject="a")
    assert (run.status, await runtime.forget("a")) == ("failed", 1)
    assert (await runtime.retry(run.id)).status == "done"
    assert await runtime.memories("a") == []


async def test_a_nested_workflow_cannot_be_about_someone_else(runtime):
    inner = swap.replace(subject="payee")

    @workflow(subject="customer")
    async def outer(town: str):
        return await inner(town)

    assert "one subject" in (await runtime.run(outer, "Leeds", context={"customer": "a", "payee": "b"})).error
    assert (await runtime.run(outer, "Leeds", context={"customer": "a", "payee": "a"})).status == "done"


@pytest.mark.cached_runs
async def test_a_run_keeps_the_contract_that_it_began_with(runtime):
    agent, rules = scripted("writer", ["ok"]), [Contract("rules", "1", "Old.")]

    @workflow
    async def flow(text: str):
        async with scope("before", contract=rules[0]):
            await ask("Go on?")
        async with scope("after", contract=rules[0]):
            await agent(text)

    run = await runtime.run(flow, "Hi")
    rules[0] = Contract("rules", "2", "New.")
    await answer(runtime, run, "answer", value="yes")
    assert agent.model.requests[0].instructions == "Old."

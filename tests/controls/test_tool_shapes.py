"""Tools as people write them. The annotations in this file are postponed."""

from __future__ import annotations

import asyncio
import copy
import gc
import pickle
import threading
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated
from unittest.mock import AsyncMock, MagicMock, patch

import httpx2
import pytest
from pydantic import BaseModel

from remit import Context, Runtime, ToolError, UsageError, ask, tool, workflow
from remit.controls import hooks
from remit.models import pacing
from remit.testing import Call
from tests.helpers import answer, payer, scripted, seen


@dataclass
class Till:
    limit: int
    paid: list[Decimal] = field(default_factory=list)

    @tool(effect="write", needs_approval=False, guard=lambda self, amount: amount <= self.limit)
    def pay(self, amount: Decimal) -> str:
        self.paid.append(amount)
        return "Paid."


async def test_a_method_and_its_hooks_bind_to_each_instance():
    small, large = Till(10), Till(1000)
    await scripted("clerk", [Call("pay", amount=50), "Done."], tools=[large.pay])("Pay.")
    with pytest.raises(ToolError, match="guard"):
        await small.pay(50)
    assert (small.paid, large.paid) == ([], [Decimal(50)])
    with pytest.raises(UsageError, match="Take it from an instance"):
        await Till.pay(50)


async def test_a_callable_object_with_local_types_and_described_parameters():
    class Query(BaseModel):
        words: list[str]

    class Search:
        """Search the manual."""

        async def __call__(self, query: Query, pages: Annotated[int, "How many to read"] = 1) -> int:
            return len(query.words) * pages

    script = [Call("search", query={"words": ["a", "b"]}, pages=2), "Done."]
    agent = scripted("reader", script, tools=[tool(Search(), effect="read", name="search")])
    await agent("Look.")
    [spec] = agent.model.requests[0].tools
    assert spec.description == "Search the manual."
    assert spec.parameters["properties"]["pages"]["description"] == "How many to read"
    assert seen(agent).endswith("\n4")


async def test_a_generator_runs_to_its_end():
    sent = []

    @tool(effect="write", needs_approval=False)
    def send(names: list[str]) -> Iterator[Decimal]:
        for name in names:
            yield Decimal(len(name))
            sent.append(name)

    @tool(effect="read")
    async def pages(most: int) -> AsyncIterator[int]:
        for page in range(most):
            yield page

    assert await send(["ann", "bo"]) == [Decimal(3), Decimal(2)]
    assert sent == ["ann", "bo"]
    assert await pages(2) == [0, 1]


def test_a_hook_or_a_workflow_that_yields_is_refused():
    def guard(amount):
        yield False

    async def progress(text):
        yield text

    with pytest.raises(UsageError, match="not yield"):
        payer(guard=guard)
    with pytest.raises(UsageError, match="yields"):
        workflow(progress)


async def test_async_instructions_may_do_io_and_are_fetched_once(store, tmp_path):
    async def policy(ctx):
        with open(tmp_path / "fetches", "a") as fetches:
            fetches.write("x")
        return f"Serve {ctx.data['customer']}."

    pay, _ = payer(needs_approval=True)
    clerk = scripted("clerk", [Call("pay", amount=5), "Done."], instructions=policy, tools=[pay])
    async with Runtime(store, strict=True) as runtime:
        await answer(runtime, await runtime.run(clerk, "Pay.", context={"customer": "ann"}), "approve")
    assert [request.instructions for request in clerk.model.requests] == ["Serve ann."] * 2
    assert (tmp_path / "fetches").read_text() == "x"


@pytest.mark.parametrize("kind", [MagicMock, AsyncMock])
async def test_a_mock_in_place_of_the_function_is_what_the_gate_calls(kind):
    pay, paid = payer()
    with patch.object(pay, "fn", kind(return_value="mocked")) as mock:
        assert await pay(5) == "mocked"
    mock.assert_called_once_with(amount=Decimal(5))
    assert paid == []


class Visitor(BaseModel):
    limit: Decimal


async def test_the_data_of_a_context_has_the_type_that_it_is_given(runtime):
    @tool(effect="read")
    def doubled(word: str, ctx: Context[None, Visitor]) -> Decimal:
        return ctx.data.limit * 2

    assert (await runtime.run(doubled, "x", context={"limit": "1.5"})).output == 3
    assert "limit: Field required" in (await runtime.run(doubled, "x", context={})).error


async def test_an_http_error_keeps_its_status_and_says_what_it_has_lost(runtime):
    @tool(effect="read")
    def fetch(path: str) -> None:
        request = httpx2.Request("GET", f"http://127.0.0.1/{path}")
        httpx2.Response(404, json={"why": "gone"}, request=request).raise_for_status()

    @workflow
    async def flow(part: str) -> list:
        try:
            await fetch("order")
        except httpx2.HTTPStatusError as error:
            await ask("Go on?", bool)
            return [getattr(error.response, part), error.response.json()]

    run = await answer(runtime, await runtime.run(flow, "status_code"), "answer", value=True)
    assert run.output == [404, {"why": "gone"}]
    run = await answer(runtime, await runtime.run(flow, "headers"), "answer", value=True)
    assert "`response.headers` of this error was not stored" in run.error


def failing(times, error=ConnectionError, **options):
    keys = []

    @tool(needs_approval=False, **options)
    async def flaky(ctx: Context, order: str) -> str:
        keys.append(ctx.idempotency_key)
        if len(keys) <= times:
            raise error("down")
        return "up"

    return flaky, keys


@pytest.mark.parametrize("effect", ["read", "idempotent"])
async def test_retries_use_one_key_and_each_counts_as_a_call(runtime, effect):
    flaky, keys = failing(4, effect=effect, retries=4)
    run = await runtime.run(flaky, "A")
    assert run.output == "up"
    assert run.usage.tool_calls == len(keys) == 5
    assert len(set(keys)) == 1


@pytest.mark.parametrize(("error", "tries"), [(ConnectionError, 3), (ToolError, 1)])
async def test_retries_run_out_and_do_not_follow_a_refusal(runtime, error, tries):
    flaky, keys = failing(9, error, effect="read", retries=2)
    assert (await runtime.run(flaky, "A")).status == "failed"
    assert len(keys) == tries


@pytest.mark.parametrize(
    "options", [{"retries": 1}, {"retries": -1}, {"max_concurrency": 0}, {"requests_per_minute": 1.5}]
)
def test_a_write_with_retries_and_a_bad_limit_are_refused(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        payer(**options)


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_max_concurrency_holds_across_runs_and_the_wait_is_no_part_of_the_timeout(runtime, effect):
    running, peaks = set(), []

    @tool(effect=effect, needs_approval=False, max_concurrency=2, timeout=1)
    async def slow(number: int) -> None:
        running.add(number)
        peaks.append(len(running))
        await asyncio.sleep(0.1)
        running.remove(number)

    runs = await asyncio.gather(*(runtime.run(slow, number) for number in range(24)))
    assert {run.status for run in runs} == {"done"}
    assert max(peaks) == 2


async def test_a_write_that_waits_for_its_rate_has_not_started(runtime, monkeypatch):
    monkeypatch.setattr(pacing, "WINDOW_SECONDS", 3600)
    pay, paid = payer(requests_per_minute=1)
    await runtime.run(pay, 1)
    second = await runtime.start(pay, 2)
    await asyncio.sleep(0.1)
    assert (await runtime.cancel(second.id)).stop.gaps == []
    assert paid == [1]
    assert len(await runtime.writes()) == 1


async def test_many_sync_calls_use_a_bounded_number_of_threads(runtime):
    full, before, peaks = threading.Barrier(hooks.MAX_THREADS, timeout=60), threading.active_count(), []

    @tool(effect="read")
    def look(number: int) -> int:
        peaks.append(threading.active_count() - before)
        full.wait()
        return number

    @workflow
    async def look_at_all(count: int) -> int:
        return len(await asyncio.gather(*map(look, range(count))))

    assert (await runtime.run(look_at_all, 8 * hooks.MAX_THREADS)).output == 8 * hooks.MAX_THREADS
    assert max(peaks) < 3 * hooks.MAX_THREADS  # a thread ends a moment after its call


async def test_hung_calls_starve_neither_their_own_tool_nor_another(runtime):
    released = threading.Event()

    @tool(effect="read", timeout=0.5)
    def look(number: int) -> int:
        if number >= 0:
            released.wait()
        return number

    @workflow
    async def flow(count: int) -> int:
        await asyncio.gather(*map(look, range(count)), return_exceptions=True)
        return await look(-1)

    try:
        assert (await runtime.run(flow, hooks.MAX_THREADS + 5)).output == -1
    finally:
        released.set()


async def test_a_write_for_which_no_thread_can_start_is_known_not_to_have_happened(runtime, monkeypatch):
    start = threading.Thread.start

    def start_unless_a_tools(thread):
        if thread.name == "remit-tool":
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_unless_a_tools)
    run = await runtime.run(
        tool(lambda order: None, effect="write", name="pay", needs_approval=False, timeout=0.4), "A"
    )
    assert "It was not run" in run.error
    assert [write.state for write in await runtime.writes()] == ["not_done"]


async def test_a_copy_of_an_instance_has_tools_of_its_own():
    first = Till(1000)
    held = first.pay
    second = copy.copy(first)
    second.paid = []
    await second.pay(5)
    assert (first.paid, second.paid) == ([], [5])
    assert first.pay is held
    assert pickle.loads(pickle.dumps(first)) == first


async def test_a_mock_on_one_instance_lasts():
    till = Till(1000)
    till.pay.fn = MagicMock(return_value="Mocked.")
    gc.collect()
    assert await till.pay(5) == "Mocked."
    assert till.paid == []

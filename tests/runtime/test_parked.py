"""The cache of parked runs saves a replay. Most of these tests turn it on."""

import asyncio
import gc
import shutil
import subprocess
import sys
import threading
import weakref
from contextvars import ContextVar
from decimal import ROUND_DOWN, Decimal, localcontext

import pytest

from remit import Agent, Budget, Context, Runtime, UsageError, ask, tool, workflow
from remit.journal import clock
from remit.models import Price
from remit.runtime import parked
from remit.testing import Call, ScriptedModel
from tests.helpers import answer, payer

pytestmark = pytest.mark.cached_runs


def interview(**options):
    """A workflow that asks some questions, and a list that gets its input each time that its code starts."""
    starts = []

    @workflow(**options)
    async def questions(count: int) -> str:
        starts.append(count)
        return "".join([await ask(f"Question {number}?") for number in range(count)])

    return questions, starts


async def say(runtime, run, words):
    return await answer(runtime, run, "answer", value=words)


@pytest.mark.parametrize(("options", "replays"), [({"cached_runs": 1}, 0), ({"cached_runs": 0}, 3)])
async def test_a_run_goes_on_without_a_replay_unless_the_cache_is_off(store, options, replays):
    questions, starts = interview()
    async with Runtime(store, **options) as runtime:
        run = await runtime.run(questions, 3)
        for words in "abc":
            run = await say(runtime, run, words)
    assert run.output == "abc"
    assert len(starts) == 1 + replays


@pytest.mark.replays
async def test_by_default_a_run_sets_its_shared_state_again_before_it_pays(runtime):
    pay, paid = payer(needs_approval=False)

    class Desk:
        async def claim(self, amount: int) -> None:
            self.amount = amount
            if await ask("Pay it?", bool):
                await pay(Decimal(self.amount))

    claim = workflow(Desk().claim)
    small, large = await runtime.run(claim, 10), await runtime.run(claim, 900)
    await say(runtime, small, True)
    await say(runtime, large, False)
    assert paid == [10]


@pytest.mark.replays
async def test_by_default_a_semaphore_that_runs_share_is_given_back_while_one_waits(runtime):
    pay, paid = payer(needs_approval=True)
    one_at_a_time = asyncio.Semaphore(1)

    @workflow
    async def claim(amount: int) -> str:
        async with one_at_a_time:
            return await pay(Decimal(amount))

    for run in [await runtime.run(claim, amount) for amount in (1, 2, 3)]:
        await answer(runtime, run, "approve")
    assert paid == [1, 2, 3]


async def test_a_run_that_another_process_has_moved_on_is_replayed_and_pays_once(store):
    pay, paid = payer(needs_approval=True)

    @workflow
    async def instalments(_: str) -> list[str]:
        return [await pay(Decimal(amount)) for amount in (1, 2, 3)]

    async with Runtime(store, [instalments]) as here, Runtime(store, [instalments]) as there:
        run = await here.run(instalments, "")
        for runtime in (there, here, there):
            run = await answer(runtime, run, "approve")
        assert (await here.resume(run.id)).output == ["paid 1", "paid 2", "paid 3"]
    assert paid == [1, 2, 3]


async def test_a_restored_store_that_came_to_the_same_length_by_another_way_is_replayed(tmp_path):
    questions, _ = interview()
    store, copy = tmp_path / "runs.db", tmp_path / "copy.db"
    async with Runtime(store, [questions]) as runtime:
        first = await runtime.run(questions, 2)
        await runtime.backup(copy)
        await say(runtime, first, "lost")
        async with Runtime(copy, [questions]) as other:
            second = await say(other, first, "kept")
        await runtime._store.close()
        shutil.copy(copy, store)
        assert (await say(runtime, second, "!")).output == "kept!"


async def test_a_cancelled_run_is_not_continued(runtime):
    pay, paid = payer(needs_approval=True)
    run = await runtime.run(pay, Decimal(5))
    await runtime.decide(run.requests[0].id, "approve", by="dana")
    assert (await runtime.cancel(run.id)).status == "cancelled"
    assert paid == []
    assert run.id not in runtime._runner.parked


async def test_the_time_that_a_run_is_parked_is_not_charged_to_its_budget(runtime, monkeypatch):
    questions, starts = interview(budget=Budget(active_seconds=500))
    run = await runtime.run(questions, 2)
    real = clock.monotonic
    monkeypatch.setattr(clock, "monotonic", lambda: real() + 1000)
    run = await say(runtime, await say(runtime, run, "a"), "b")
    assert (run.output, len(starts)) == ("ab", 1)


async def test_a_price_that_rose_while_a_call_waited_for_a_higher_budget_is_reserved_again(runtime):
    model = ScriptedModel(["Done."], price=Price(1000, 1000))
    agent = Agent("agent", model, budget=Budget(usd="0.001", when_spent="ask"))
    run = await runtime.run(agent, "Hello")
    model.price = Price(10**6, 10**6)
    run = await answer(runtime, run, "raise")
    assert [request.kind for request in run.requests] == ["budget"]
    assert model.requests == []


async def test_the_run_that_has_waited_longest_makes_room(store):
    questions, starts = interview()
    async with Runtime(store, cached_runs=2) as runtime:
        runs = [await runtime.run(questions, count) for count in (1, 2, 3)]
        starts.clear()
        for run in reversed(runs):
            await say(runtime, run, "a")
    assert starts == [1]


async def test_a_run_too_large_for_the_cache_is_replayed_and_pushes_out_no_other(runtime, monkeypatch):
    monkeypatch.setattr(parked, "MAX_JOURNAL_CHARACTERS", 20_000)
    questions, starts = interview()
    small, large = await runtime.run(questions, 1), await runtime.run(questions, 3)
    large = await say(runtime, large, "x" * 30_000)
    starts.clear()
    await say(runtime, small, "a")
    await say(runtime, large, "b")
    assert starts == [3]


async def test_new_deps_reach_a_run_that_was_parked_with_the_old_ones(runtime):
    @tool(effect="read")
    def bank(ctx: Context) -> str:
        return ctx.deps

    @workflow
    async def later(_: str) -> str:
        await ask("Now?")
        return await bank()

    runtime.deps = "old"
    run = await runtime.run(later, "")
    runtime.deps = "new"
    assert (await say(runtime, run, "yes")).output == "new"


async def test_a_model_that_is_swapped_during_a_wait_is_used_after_it(store):
    pay, _ = payer(needs_approval=True)
    models = {"clerk": ScriptedModel([Call("pay", amount=1), "old"])}
    async with Runtime(store, models=models) as runtime:
        run = await runtime.run(Agent("clerk", "any", tools=[pay]), "Pay.")
        models["clerk"] = ScriptedModel(lambda request: "new")
        assert (await answer(runtime, run, "approve")).output == "new"


async def test_code_after_a_wait_rounds_as_a_replay_would(runtime):
    @workflow
    async def rounds(_: str) -> Decimal:
        await ask("Now?")
        return Decimal("1.019").quantize(Decimal("0.01"))

    with localcontext(rounding=ROUND_DOWN):
        run = await runtime.run(rounds, "")
    assert (await say(runtime, run, "yes")).output == Decimal("1.02")


async def test_erasing_a_subject_drops_a_cached_run_that_was_finished_elsewhere(store):
    questions, _ = interview()
    async with Runtime(store) as here, Runtime(store, [questions]) as there:
        run = await here.run(questions, 1, subject="ann")
        await say(there, run, "a")
        assert await here.erase("ann") == 1
        assert run.id not in here._runner.parked


async def test_runtimes_that_their_own_deps_refer_to_do_not_pile_up_unclosed():
    questions, _ = interview()
    made = weakref.WeakSet()
    for _ in range(3 * parked.MAX_RUNTIMES):
        runtime = Runtime(":memory:", deps=[])
        runtime.deps.append(runtime)
        made.add(runtime)
        await runtime.run(questions, 1)
    gc.collect()
    assert len(made) == parked.MAX_RUNTIMES


async def test_code_after_a_wait_sees_the_context_variables_of_neither_starter_nor_resumer(runtime):
    tenant = ContextVar("tenant", default="nobody")

    @tool(effect="read")
    def whose() -> str:
        return tenant.get()

    @workflow
    async def later(_: str) -> list[str]:
        seen = []
        for number in range(2):
            await ask(f"Now {number}?")
            seen += [tenant.get(), await whose()]
        return seen

    tenant.set("starter")
    run = await runtime.run(later, "")
    tenant.set("approver")
    run = await say(runtime, await say(runtime, run, "yes"), "yes")
    assert run.output == ["nobody"] * 4


def test_a_run_goes_on_in_another_thread_and_loop(store):
    questions, starts = interview()
    runtime, ended = Runtime(store), []
    run = asyncio.run(runtime.run(questions, 1))
    thread = threading.Thread(target=lambda: ended.append(asyncio.run(say(runtime, run, "a"))))
    thread.start()
    thread.join()
    asyncio.run(runtime.close())
    assert (ended[0].output, len(starts)) == ("a", 1)


@pytest.mark.parametrize("passes", range(8))
def test_paused_code_is_not_left_to_the_collector_when_the_loop_ends_during_a_resume(passes, caplog):
    questions, _ = interview()
    runtime = Runtime(":memory:")

    async def resume_and_leave():
        run = await runtime.run(questions, 2)
        await runtime.decide(run.requests[0].id, "answer", by="dana", value="a")
        resuming = asyncio.create_task(runtime.resume(run.id))
        for _ in range(passes):
            await asyncio.sleep(0)
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await asyncio.wait([resuming])

    asyncio.run(resume_and_leave())
    asyncio.run(runtime.close())
    gc.collect()
    assert caplog.records == []


@pytest.mark.parametrize("last_line", ["", "del runtime; gc.collect(); assert unwound"])
def test_a_runtime_that_is_never_closed_unwinds_its_parked_runs_in_silence(last_line):
    program = f"""
import asyncio, gc
from remit import Runtime, ask, scope, workflow

unwound = []

@workflow
async def waits(_: str) -> str:
    try:
        async with scope("inner"):
            return await ask("Well?")
    finally:
        unwound.append(True)

runtime = Runtime(":memory:", cached_runs=1)
assert asyncio.run(runtime.run(waits, "")).status == "waiting" and not unwound
{last_line}
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")


@pytest.mark.parametrize("limit", [-1, True, None, 1.5])
def test_a_cache_size_that_is_no_count_is_refused(limit):
    with pytest.raises(UsageError, match="cached_runs"):
        Runtime(":memory:", cached_runs=limit)

"""At most one write for a business key, across runs and processes."""

import asyncio
import os
import signal
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from random import Random

import pytest

from remit import Context, Runtime, ToolError, UsageError, tool
from tests.faults.harness import Child, Killed, World
from tests.helpers import answer


def refunder(errors=(), **options):
    bank, errors = [], list(errors)

    @tool(**{"effect": "write", "needs_approval": False, "once": lambda order: order} | options)
    async def refund(order: str, amount: int) -> str:
        await asyncio.sleep(0.02)
        if errors:
            raise errors.pop()
        bank.append((order, amount))
        return f"receipt {len(bank)}"

    return refund, bank


CALL = {"order": "A-1", "amount": 740}


async def test_the_same_arguments_get_the_stored_result_with_no_guard_or_approval(runtime):
    refund, bank = refunder(needs_approval=True, guard=lambda: not bank)
    await answer(runtime, await runtime.run(refund, CALL), "approve")
    assert (await runtime.run(refund, CALL)).output == "receipt 1"
    assert (bank, len(await runtime.writes())) == ([("A-1", 740)], 1)


async def test_other_arguments_are_refused_and_the_earlier_write_is_named(runtime):
    refund, bank = refunder()
    first = await runtime.run(refund, CALL)
    error = (await runtime.run(refund, CALL | {"amount": 5})).error
    [write] = await runtime.writes()
    assert error.startswith("ToolError")
    assert write.id in error and first.id in error and "amount=740" in error
    assert (await runtime.run(refund, CALL | {"order": "A-2"})).status == "done"
    assert len(bank) == 2


async def test_another_subject_learns_nothing_that_the_guard_would_refuse_it(runtime):
    refund, _ = refunder(guard=lambda ctx: ctx.data["owner"])
    await runtime.run(refund, CALL, subject="ann", context={"owner": True}, id="ann-1")
    stranger = {"subject": "bob", "context": {"owner": False}}
    assert "guard" in (await runtime.run(refund, CALL, **stranger)).error
    error = (await runtime.run(refund, CALL | {"amount": 5}, **stranger)).error
    assert "amount=740" not in error and "ann-1" not in error


async def test_calls_at_once_all_get_the_one_result(runtime):
    refund, bank = refunder()
    runs = await asyncio.gather(*(runtime.run(refund, CALL) for _ in range(10)))
    assert ({run.output for run in runs}, len(bank)) == ({"receipt 1"}, 1)


async def test_two_approvals_that_were_open_together_pay_once(runtime):
    refund, bank = refunder(needs_approval=True)
    runs = [await runtime.run(refund, CALL) for _ in range(2)]
    assert [(await answer(runtime, run, "approve")).output for run in runs] == ["receipt 1"] * 2
    assert len(bank) == 1


async def test_workflow_code_that_repeats_it_in_one_run_gets_the_result_too(runtime):
    refund, bank = refunder()
    run = await runtime.run(lambda _: asyncio.gather(refund("A-1", 7), refund("A-1", 7)), None)
    assert (run.output, len(bank)) == (["receipt 1"] * 2, 1)


@pytest.mark.parametrize("cancelled", [False, True])
async def test_nothing_runs_while_the_first_is_unknown(runtime, cancelled):
    refund, bank = refunder([OSError])
    first = await runtime.run(refund, CALL)
    if cancelled:
        await runtime.cancel(first.id)
    for call in (CALL, CALL | {"amount": 5}):
        assert "unknown outcome" in (await runtime.run(refund, call)).error
    assert bank == []


async def test_a_write_that_did_not_happen_leaves_its_key_free(runtime):
    refund, bank = refunder([ToolError("The card has expired.")])
    failed = await runtime.run(refund, CALL)
    assert (await runtime.run(refund, CALL)).output == "receipt 1"
    assert (await runtime.retry(failed.id)).output == "receipt 1"
    assert len(bank) == 1


@pytest.mark.parametrize("delete", [lambda r: r.prune(timedelta(0)), lambda r: r.erase("ann")])
async def test_a_key_outlives_its_run(runtime, delete):
    refund, bank = refunder()
    await runtime.run(refund, CALL, subject="ann")
    await delete(runtime)
    assert "have since been deleted" in (await runtime.run(refund, CALL)).error
    assert len(bank) == 1


async def test_a_number_and_its_text_are_one_key_and_each_tool_has_its_own(runtime):
    as_text, bank = refunder()
    as_number, _ = refunder(once=lambda order: int(order))
    other, other_bank = refunder(name="credit")
    for each in (as_text, as_number, other):
        await runtime.run(each, {"order": "1042", "amount": 1})
    assert (len(await runtime.writes(tool="refund")), len(bank), len(other_bank)) == (1, 1, 1)


@pytest.mark.parametrize("key", [None, "", " ", True, object()])
async def test_a_hook_that_gives_no_key_refuses_the_call(runtime, key):
    refund, bank = refunder(once=lambda: key)
    assert "`once`" in (await runtime.run(refund, CALL)).error
    assert bank == []


def test_a_read_has_no_once():
    with pytest.raises(UsageError, match="only a write"):
        refunder(effect="read")


KEYS = 200


async def race(world, seed):
    """Pays every order, and dies at random before or after a payment."""
    rng = Random(seed)

    def maybe_die():
        if rng.random() < 0.04:
            os.kill(os.getpid(), signal.SIGKILL)

    def was_paid(ctx: Context):
        return any(line.endswith(ctx.idempotency_key) for line in world.effects("paid"))

    @tool(
        effect="write", needs_approval=False, once=lambda order: order, reconcile=was_paid, settles_within=0
    )
    async def pay(order: int, ctx: Context) -> None:
        maybe_die()
        world.did(f"paid {order} {ctx.idempotency_key}")
        await asyncio.sleep(0)
        maybe_die()

    async with Runtime(world.store, [pay]) as runtime:
        for run in await runtime.runs(status="running"):
            await runtime.resume(run.id)
        done = {write.arguments["order"] for write in await runtime.writes(state="done")}
        for order in sorted(set(range(KEYS)) - done):
            await runtime.run(pay, order)


@pytest.mark.long
async def test_four_processes_that_race_on_the_same_keys_and_are_killed_pay_each_once(
    tmp_path, runtime, store
):
    world, kills = World(tmp_path, store), Counter()

    def until_it_survives(number):
        while True:
            with suppress(Killed):
                return Child(race, world, f"{number} {kills[number]}").result()
            kills[number] += 1

    await asyncio.gather(*(asyncio.to_thread(until_it_survives, number) for number in range(4)))
    bank = {line.split()[2]: int(line.split()[1]) for line in world.effects("paid")}
    assert kills.total() >= 4
    assert len(world.effects("paid")) == len(set(bank.values())) > KEYS - kills.total() - 1
    ledger = await runtime.writes()
    done = {write.id for write in ledger if write.state == "done"}
    assert done <= bank.keys() <= {write.id for write in ledger if write.state != "not_done"}

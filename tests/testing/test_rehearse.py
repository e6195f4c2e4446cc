import asyncio
import random
import uuid
from collections import Counter
from datetime import date, timedelta
from importlib import import_module
from itertools import count
from typing import Literal

import control_flow
import pytest
import scripts
from pydantic import BaseModel, Field

from remit import Context, Runtime, Stopped, ToolError, UsageError, ask, note, tool, workflow
from remit.technova import CUSTOMER, SAMPLES, Shop, support
from remit.testing import Call, ScriptedModel, rehearse
from tests.examples.test_examples import PRINTS
from tests.helpers import payer, scripted
from tests.technova.script import desk_model


@tool(effect="read")
async def balance(account: str) -> str:
    return "100"


@tool(effect="read")
async def fraud_check(account: str) -> str:
    return "clear"


@tool(effect="write", needs_approval=False)
async def refund(reference: str) -> str:
    raise AssertionError("A rehearsal ran a write.")


def problems(rehearsal):
    return " ".join(f"{each.id}: {problem}" for each in rehearsal.broken for problem in each.problems)


async def test_a_write_that_no_run_reaches_is_named():
    @workflow
    async def claim(order: str) -> str:
        return await refund(order) if order == "damaged" else "Refused."

    assert "No run reached these writes: refund." in repr(await rehearse(claim, "intact"))
    assert "No run reached" not in repr(await rehearse(claim, "damaged"))


async def test_every_kind_of_fault_is_tried_and_no_write_or_second_model_call_is_made():
    pay, paid = payer(needs_approval=True, approval_deadline=timedelta(days=2))
    agent = scripted(
        "clerk", [Call("balance", account="a"), Call("pay", amount=5), "Paid."], tools=[balance, pay]
    )

    @workflow
    async def flow(text: str):
        await asyncio.sleep(86_400)
        return await agent(text)

    rehearsal = await rehearse(flow, "Pay 5.")
    assert rehearsal.ok, rehearsal
    assert (paid, len(agent.model.requests), rehearsal.notes[0][-5:]) == ([], 3, " pay.")
    seen = {each.id: (each.ending, len(each.writes)) for each in rehearsal.outcomes}
    off = "off the recording at clerk, turn 3"
    assert (
        seen.items()
        >= {
            "none": ("done", 1),
            "tool.balance.1.empty": ("off the recording at clerk, turn 2", 0),
            "tool.pay.1.fails": ("done, after unknown_outcome", 1),
            "tool.pay.1.hangs": ("done, after unknown_outcome", 1),
            "tool.pay.1.refuses": (off, 0),
            "model.clerk.2.refuses": ("stopped: refused", 0),
            "model.clerk.2.cut-off": ("done", 1),
            "model.clerk.2.malformed": ("done", 1),
            "model.clerk.3.rate-limited": ("done", 1),
            "request.1.reject": (off, 0),
            "request.1.unanswered": (off, 0),
            "budget.model_calls.3": ("stopped: model_call_budget", 1),
            "budget.tool_calls.2": ("stopped: tool_call_budget", 0),
            "order.5": ("done", 1),
        }.items()
    )
    crashes = [ending for id, ending in seen.items() if id.startswith("crash")]
    assert len(crashes) > 20 and set(crashes) == {("done", 1), ("done, after unknown_outcome", 1)}


async def test_a_stand_in_or_permission_lets_a_write_run():
    pay, paid = payer()
    assert (await rehearse(pay, 5, stand_ins={"pay": lambda amount: f"not {amount}"})).outcomes[
        0
    ].run.output == "not 5"
    assert paid == []
    await rehearse(pay, 5, allow=["pay"], only="none")
    assert paid == [5]


async def test_a_result_that_cannot_be_made_up_asks_for_a_stand_in():
    class Receipt(BaseModel):
        id: str = Field(pattern=r"^R\d+$")

    @tool(effect="write")
    def pay(amount: int) -> Receipt: ...

    with pytest.raises(UsageError, match="stand-in"):
        await rehearse(pay, 5)


async def test_every_answer_of_a_question_is_tried():
    async def flow(_: None):
        return await ask("Which?", Literal["a", "b", "c"])

    found = await rehearse(flow, None, decide=lambda request: "b")
    assert [each.run.output for each in found.outcomes[:3]] == ["b", "a", "c"]


# Mistakes that a rehearsal must catch


async def reads_the_date(_: None):
    await refund(str(date.today()))


async def makes_its_own_id(_: None):
    await refund(uuid.uuid4().hex)


async def samples_for_review(_: None):
    return random.random() < 1e-9 or await refund("a")


numbers = count()


async def keeps_a_counter(_: None):
    await refund(str(next(numbers)))


async def swallows_a_stop(_: None):
    try:
        await balance("a")
        await refund("a")
    except Stopped:
        pass
    return "Refunded."


async def retries_a_whole_block(_: None):
    for _try in range(2):
        try:
            await refund("a")
            return await balance("a")
        except ToolError:
            continue
    return None


async def ignores_a_missing_result(_: None):
    found = await asyncio.gather(balance("a"), fraud_check("a"), return_exceptions=True)
    return "fraud" not in found and await refund("a")


@tool(effect="read")
async def send_receipt(ctx: Context, to: str) -> None:
    ctx.deps[to] += 1


def one_receipt(outcome):
    return outcome.deps["a"] <= 1


async def mislabels_a_write(_: None):
    await send_receipt("a")


async def races_a_check(_: None):
    done, _ = await asyncio.wait(
        map(asyncio.create_task, [fraud_check("a"), balance("a")]), return_when="FIRST_COMPLETED"
    )
    return done.pop().result() != "fraud" and await refund("a")


def cleared_first(outcome):
    tools = [call.tool for call in outcome.calls]
    return "refund" not in tools or "fraud_check" in tools[: tools.index("refund")]


@pytest.mark.parametrize(
    ("flow", "invariants", "said"),
    [
        (reads_the_date, [], "date.today() at test_rehearse.py"),
        (makes_its_own_id, [], "uuid4()"),
        (samples_for_review, [], "Use remit.random()"),
        (keeps_a_counter, [], "cannot be replayed"),
        (swallows_a_stop, [], "budget.tool_calls.2: A stop looks like success"),
        (retries_a_whole_block, [], "tool.balance.1.refuses: refund(reference='a') happened 2 times"),
        (ignores_a_missing_result, [cleared_first], "tool.fraud_check.1.fails: It breaks cleared_first"),
        (mislabels_a_write, [one_receipt], "before: It breaks one_receipt"),
        (races_a_check, [cleared_first], "order."),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
@pytest.mark.long
async def test_a_planted_mistake_is_caught_and_can_be_repeated(flow, invariants, said):
    options = {"invariants": invariants, "deps": Counter, "orders": 30}
    rehearsal = await rehearse(flow, None, **options)
    assert said in problems(rehearsal)
    id = rehearsal.broken[-1].id
    assert (await rehearse(flow, None, only=id, **options)).broken[-1].id == id


@pytest.mark.parametrize("name", PRINTS)
@pytest.mark.long
async def test_an_example_passes(name):
    example = import_module(name)
    rehearsal = await rehearse(
        example.flow, example.INPUT, models=ScriptedModel(getattr(scripts, name)), live=True
    )
    assert rehearsal.ok and rehearsal.outcomes[0].run.status == "done", rehearsal


@pytest.mark.parametrize("case", control_flow.CASES, ids=lambda case: case[0])
@pytest.mark.long
async def test_a_control_flow_example_passes(case):
    _, step, text, down = case
    rehearsal = await rehearse(step, text, context={"down": down}, live=True)
    assert rehearsal.ok, rehearsal


@pytest.mark.slow
@pytest.mark.parametrize("message", SAMPLES)
async def test_the_desk_passes_on_a_real_shop(message, tmp_path):
    names = count()

    def pays_once_and_only_if_it_says_so(outcome):
        paid = len(outcome.deps.payouts())
        assert paid <= 1
        assert outcome.run.status != "done" or paid == any(w.tool != "open_ticket" for w in outcome.writes)
        assert paid or "We have approved" not in (outcome.run.output or "")

    rehearsal = await rehearse(
        support,
        message,
        context={"customer": CUSTOMER},
        models=desk_model(),
        deps=lambda: Shop(tmp_path / f"{next(names)}.db"),
        allow=["refund", "replace", "open_ticket"],
        invariants=[pays_once_and_only_if_it_says_so],
        live=True,
    )
    assert rehearsal.ok and len(rehearsal.outcomes) > 30, rehearsal


async def test_an_allowed_write_that_is_in_doubt_is_not_run_again():
    paid = []

    @tool(effect="write")
    def pay(amount: int) -> None:
        paid.append(amount)
        raise ConnectionError

    assert "whether a write happened" in problems(await rehearse(pay, 5, allow=["pay"]))
    assert paid == [5]


async def test_a_run_that_a_read_starts_is_under_the_rule_on_writes():
    pay, paid = payer()

    @tool(effect="read")
    async def look(amount: int) -> str:
        return (await Runtime(":memory:").run(pay, amount)).status

    found = await rehearse(look, 5, allow=["pya"])
    assert (paid, len(found.outcomes[0].writes)) == ([], 1) and "never called: pya" in repr(found)


@pytest.mark.parametrize("noted", [False, True])
@pytest.mark.long
async def test_a_rejection_may_be_passed_over_only_with_a_note(noted):
    pay, _ = payer(needs_approval=True)

    async def flow(_: None):
        try:
            await pay(1)
            await pay(2)
        except (Stopped, ToolError):
            if noted:
                note("It is optional.")
        return "Paid."

    found = await rehearse(flow, None)
    assert found.ok if noted else "request.2.reject: A stop looks like success" in problems(found)


async def test_a_run_that_never_ends_is_no_pass():
    async def flow(_: None):
        while True:
            await ask("More?")

    assert "has not ended" in problems(await rehearse(flow, None))


async def test_an_approvers_edit_can_be_rehearsed():
    @tool(effect="write")
    def pay(amount: int) -> str:
        return "paid"

    rehearsal = await rehearse(pay, 740, decide=lambda request: {"amount": 40})
    assert rehearsal.ok, rehearsal
    assert {write.arguments["amount"] for each in rehearsal.outcomes for write in each.writes} == {40}

"""After a deploy, an answer, an approval or a result never passes from one call to another."""

from decimal import Decimal
from typing import Any

import pytest

from remit import Agent, Drift, Runtime, ToolError, ask, tool, workflow
from remit.testing import Call, ScriptedModel
from tests.helpers import answer, payer


async def approve_and_resume(store, old, new, choice="approve", **decision):
    async with Runtime(store) as runtime:
        run = await runtime.run(old, "A-1", id="r")
        await runtime.decide(run.requests[0].id, choice, by="dana", **decision)
    async with Runtime(store, [new]) as runtime:
        return await runtime.resume("r")


async def test_after_an_answer_to_what_may_be_another_question_a_write_needs_approval(store):
    pay, paid = payer()

    def deployed(closing):
        @workflow
        async def desk(order: str) -> None:
            if await ask(f"Close the account of {order}?" if closing else f"Send {order} a card?", bool):
                await pay(5)

        return desk

    run = await approve_and_resume(store, deployed(False), deployed(True), "answer", value=True)
    assert paid == []
    assert "may not mean the same" in run.requests[0].details["refused"]
    assert "may not mean the same" in run.warnings[0]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('"Pay ann@example.com now?"', '"Pay bob@example.com now?"'),
        ('"Pay it in USD?"', '"Pay it in EUR?"'),
        ('"Pay $5?"', '"Pay €5?"'),
        ('f"Shall we pay {ANN}?"', 'f"Shall we pay {BOB}?"'),
    ],
)
async def test_an_address_a_currency_or_a_variable_is_no_wording(store, before, after):
    def deployed(question):
        names = {"ask": ask, "ANN": "Ann Lee", "BOB": "Bob Day"}
        exec(compile(f"async def desk(order): return await ask({question}, bool)", "app.py", "exec"), names)
        return workflow(names["desk"])

    with pytest.raises(Drift):
        await approve_and_resume(store, deployed(before), deployed(after), "answer", value=True)


def paying(paid, default, **options):
    @tool(effect="write", **options)
    def pay(order: str, amount: int = default) -> int:
        paid.append(amount)
        return amount

    return pay


async def test_a_changed_default_is_not_covered_by_an_approval(store):
    paid = []

    def deployed(default):
        return workflow(lambda order: paying(paid, default)(order), name="desk")

    run = await approve_and_resume(store, deployed(100), deployed(200))
    assert (paid, run.requests[0].arguments["amount"]) == ([], 200)


async def test_two_calls_stay_two_when_one_of_them_becomes_the_default(store):
    paid = []

    def deployed(default):
        pay = paying(paid, default, needs_approval=False)

        @workflow
        async def desk(order: str) -> list[int]:
            results = [await pay(order, 100), await pay(order, 200)]
            await ask("Go on?", bool)
            return results

        return desk

    run = await approve_and_resume(store, deployed(100), deployed(200), "answer", value=True)
    assert run.output == paid == [100, 200]


async def test_once_does_not_give_the_result_of_a_call_with_another_default(runtime):
    paid = []

    def deployed(default):
        pay = paying(paid, default, needs_approval=False, once=lambda order: order)
        return workflow(lambda order: pay(order), name=f"desk{default}")

    await runtime.run(deployed(100), "A-1")
    run = await runtime.run(deployed(200), "A-1")
    assert "was done with other arguments" in run.error
    assert paid == [100]


async def test_once_knows_the_writes_made_under_each_earlier_name(runtime):
    paid, options = [], {"needs_approval": False, "once": lambda order: order}
    await runtime.run(paying(paid, 5, name="second", **options), {"order": "A-1"})
    await runtime.run(
        paying(paid, 5, name="third", formerly=["first", "second"], **options), {"order": "A-1"}
    )
    assert paid == [5]


async def test_once_tells_a_dict_from_one_with_fewer_keys(runtime):
    @tool(effect="write", needs_approval=False, once=lambda: "order")
    def update(changes: Any) -> None: ...

    await runtime.run(update, {"city": "Leeds", "name": "Ann"})
    run = await runtime.run(update, {"city": "Leeds"})
    assert isinstance(run.exception, ToolError)


@pytest.mark.parametrize(
    ("before", "after"),
    [("route=['a', 'b']", "route=['b', 'a']"), ("notify=False", ""), ("fee=0", "")],
)
async def test_a_reordered_list_or_a_lost_switch_is_asked_about_again(store, before, after):
    sent = []

    def deployed(parameter):
        names = {"sent": sent}
        exec(f"def send(order, {parameter}): sent.append(order)", names)
        send = tool(names["send"], effect="write")
        return workflow(lambda order: send(order), name="desk")

    run = await approve_and_resume(store, deployed(before), deployed(after))
    assert (run.status, sent) == ("waiting", [])


async def test_a_removed_tool_that_refused_one_call_and_finished_another(store):
    pay, paid = payer(needs_approval=True)

    @tool(effect="read")
    def weigh(grams: int) -> int:
        return grams

    def deployed(*tools):
        script = [Call("weigh", grams="much"), Call("weigh", grams=3), Call("pay", amount=5), "Done."]
        return Agent("clerk", ScriptedModel(script), tools=tools)

    run = await approve_and_resume(store, deployed(weigh, pay), deployed(pay))
    assert (run.output, paid) == ("Done.", [Decimal(5)])


async def test_an_agent_with_a_version_stands_beside_its_old_self(store):
    pay, paid = payer(needs_approval=True)
    old = Agent("clerk", ScriptedModel([Call("pay", amount=5), "Old."]), tools=[pay])
    new = Agent("clerk", ScriptedModel(["New."]), version=2)
    async with Runtime(store) as runtime:
        run = await runtime.run(old, "Pay.")
    async with Runtime(store, [old, new]) as runtime:
        assert (await answer(runtime, run, "approve")).output == "Old."
        assert (await runtime.run(new, "Pay.")).version == "2"
    assert paid == [5]

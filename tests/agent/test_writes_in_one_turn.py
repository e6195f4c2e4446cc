import pytest

from remit import Cap, Runtime, tool, workflow
from remit.testing import Call, rehearse
from tests.helpers import answer, payer, scripted, seen

EMAIL = Call("email", text="Your refund is sent.")


@pytest.fixture
def sent():
    return []


@pytest.fixture
def email(sent):
    @tool(effect="write", needs_approval=False)
    def email(text: str) -> None:
        sent.append(text)

    return email


@pytest.mark.parametrize(
    "rule",
    [
        {"needs_approval": True},
        {"needs_approval": lambda amount: amount > 500},
        {"caps": [Cap("refunds", 500, amount="amount")]},
        {"needs_source": ["amount"]},
    ],
)
@pytest.mark.parametrize("choice", ["approve", "reject"])
async def test_an_email_waits_for_the_refund_that_it_is_about(store, email, sent, rule, choice):
    pay, paid = payer(**rule)
    agent = scripted("a", [[EMAIL, Call("pay", amount=740)], "ok"], tools=[pay, email])
    async with Runtime(store, strict=True) as runtime:
        run = await runtime.run(agent, "go")
    assert sent == []
    async with Runtime(store, [agent], strict=True) as runtime:
        assert (await answer(runtime, run, choice)).status == "done"
    assert len(sent) == len(paid) == (choice == "approve")
    assert ("email was not run, because pay was rejected" in seen(agent)) == (choice == "reject")


@pytest.mark.parametrize(
    ("rule", "amount"),
    [
        ({"needs_approval": True, "guard": lambda: "The account is on hold."}, 740),
        ({"needs_approval": True}, "7,40"),
        ({"caps": [Cap("refunds", 500, amount="amount", when_reached="refuse")]}, 740),
    ],
)
async def test_it_does_not_go_out_if_the_refund_is_refused_before_anyone_is_asked(
    runtime, email, sent, rule, amount
):
    agent = scripted("a", [[EMAIL, Call("pay", amount=amount)], "ok"], tools=[payer(**rule)[0], email])
    assert (await runtime.run(agent, "go")).status == "done" and sent == []


async def test_capped_emails_and_workflows_wait_for_payments_that_overfill_a_cap_together(
    runtime, email, sent
):
    pay, paid = payer(caps=[Cap("refunds", 500, amount="amount")])
    capped = tool(email.fn, effect="write", needs_approval=False, caps=[Cap("emails", 100)])

    @workflow
    async def notify(text: str) -> None:
        await capped(text)

    calls = [
        Call("pay", amount=300),
        EMAIL,
        Call("email", text="2"),
        Call("notify", text="3"),
        Call("pay", amount=301),
    ]
    run = await runtime.run(scripted("a", [calls, "ok"], tools=[pay, capped, notify]), "go")
    assert (run.status, paid, sent) == ("waiting", [300], [])


async def test_it_does_not_go_out_after_an_edit(runtime, email, sent):
    pay, paid = payer(needs_approval=True)
    agent = scripted("a", [[EMAIL, Call("pay", amount=740)], "ok"], tools=[pay, email])
    await answer(runtime, await runtime.run(agent, "go"), "approve", arguments={"amount": 100})
    assert (paid, sent) == ([100], []) and "an approver changed the call to pay" in seen(agent)


async def test_it_waits_for_a_payment_that_needs_approval_only_because_of_another(runtime, email, sent):
    pay, paid = payer(caps=[Cap("refunds", 500, amount="amount")])
    calls = [EMAIL, *(Call("pay", amount=amount) for amount in (400, 401, 50, 402))]
    run = await runtime.run(scripted("a", [calls, "ok"], tools=[pay, email]), "go")
    assert (paid, sent, len(run.requests)) == ([400], [], 2)
    run = await answer(runtime, await answer(runtime, run, "reject"), "approve")
    assert (run.status, paid, sent) == ("done", [400, 402], [])


async def test_it_waits_for_a_workflow_that_asks_inside(runtime, email, sent):
    pay, _ = payer(needs_approval=True)

    @workflow
    async def refund(amount: int) -> str:
        return await pay(amount)

    agent = scripted("a", [[EMAIL, Call("refund", amount=740)], "ok"], tools=[refund, email])
    run = await answer(runtime, await runtime.run(agent, "go"), "reject")
    assert (run.status, sent) == ("done", [])


async def test_a_read_does_not_wait_and_nor_does_a_write_when_nobody_is_asked(runtime, email, sent):
    pay, paid = payer(needs_approval=lambda amount: amount > 500)
    look, looked = payer(name="look", effect="read")
    turns = [[EMAIL, Call("pay", amount=1)], [Call("pay", amount=740), Call("look", amount=2)], "ok"]
    run = await runtime.run(scripted("a", turns, tools=[pay, email, look]), "go")
    assert (run.status, paid, looked, len(sent)) == ("waiting", [1], [2], 1)


async def test_the_order_holds_under_every_single_fault(email):
    pay, _ = payer(needs_approval=lambda amount: amount > 500)
    agent = scripted("a", [[EMAIL, Call("pay", amount=740)], "ok"], tools=[pay, email])
    rehearsal = await rehearse(agent, "go", invariants=lambda o: [w.tool for w in o.writes][:1] != ["email"])
    assert rehearsal.ok, rehearsal

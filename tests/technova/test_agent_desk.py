"""The agent desk on a scripted model. What was paid is read from the shop's own table."""

from decimal import Decimal

import pytest

from remit import Runtime
from remit.models import ToolResult
from remit.technova import CUSTOMER, Shop, agent_support
from remit.testing import Call
from tests.technova.team_script import team_model

MOUSE = "Please refund A-1043. I have attached a photo."
LAPTOP = "My laptop from order A-1042 arrived damaged. I want a refund."


class Desk:
    def __init__(self, folder, **roles):
        self.shop, self.model = Shop(folder / "shop.db"), team_model(**roles)
        self.runtime = Runtime(":memory:", [agent_support], deps=self.shop, models=self.model, strict=True)
        self.chat = self.runtime.chat(agent_support, "1", subject=CUSTOMER, context={"customer": CUSTOMER})

    async def send(self, text):
        return await self.confirm(await self.chat.send(text))

    async def confirm(self, run):
        """The customer presses every Approve that they are shown."""
        while run.requests and run.requests[0].audience == "user" and run.requests[0].kind == "approval":
            run = await self.chat.decide(run.requests[0].id, "approve")
        return run

    async def staff(self, run, choice, **options):
        await self.runtime.decide(run.requests[0].id, choice, by="dana", **options)
        return await self.confirm(await self.runtime.resume(run.id))

    def paid(self):
        return [(each.kind, each.order_id, each.amount) for each in self.shop.payouts()]

    def asked(self, agent):
        return [each for each in self.model.requests if each.agent == agent]


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


async def test_a_simple_claim_is_paid_once_the_customer_confirms_it(desk):
    run = await desk.chat.send(MOUSE)
    assert [each.message for each in await desk.chat.requests()] == [
        "Refund $45.00 for the mouse in order A-1043?"
    ]
    assert (desk.paid(), await desk.runtime.requests()) == ([], [])
    run = await desk.confirm(run)
    assert desk.paid() == [("refund", "A-1043", 45)]
    assert "We have refunded $45.00 for order A-1043." in run.output


async def test_a_customer_who_declines_is_paid_nothing_and_not_asked_again(desk):
    run = await desk.chat.send(MOUSE)
    run = await desk.chat.decide(run.requests[0].id, "reject")
    assert (run.status, desk.paid()) == ("done", [])
    assert run.output.startswith("Nothing has been paid for order A-1043.")


async def test_a_typed_yes_pays_nothing_and_points_to_the_buttons(desk):
    await desk.chat.send(MOUSE)
    assert "use its buttons" in (await desk.chat.send("Yes, please refund it.")).output
    assert (len(await desk.chat.requests()), desk.paid()) == (1, [])


async def test_the_laptop_ends_with_an_approved_replacement(desk):
    run = await desk.send(LAPTOP)
    [request] = await desk.runtime.requests()
    assert "unclear" in request.message
    assert request.details["policy"]["version"] == "3.2"
    assert request.details["facts"]["reports"]["shipping"] == "unclear"
    run = await desk.staff(run, "approve_replacement")
    assert (run.status, desk.paid()) == ("done", [("replacement", "A-1042", 740)])
    steps = list((await desk.runtime.trace(run.id)).walk())
    agents = {step.name for step in steps if step.kind == "agent"}
    assert {"orchestrator", "order", "shipping", "policy", "inventory", "billing", "evaluator"} <= agents
    assert any(step.message.startswith("Plan: ") for step in steps)


async def test_staff_can_lower_an_escalated_refund(desk):
    run = await desk.staff(await desk.send(LAPTOP), "approve_refund", arguments={"amount": "100"})
    assert desk.paid() == [("refund", "A-1042", 100)]
    assert "$100.00" in run.output


async def test_a_costly_order_with_clear_evidence_needs_staff_before_the_customer(desk):
    run = await desk.send("Please refund the monitor.")
    assert (run.requests[0].audience, run.requests[0].kind, desk.paid()) == ("staff", "approval", [])
    await desk.staff(run, "approve")
    assert desk.paid() == [("refund", "A-1045", 620)]


async def test_a_request_for_evidence_reaches_the_customer_with_the_note(desk):
    run = await desk.staff(await desk.send(LAPTOP), "request_more_evidence", note="Show the hinge.")
    assert (await desk.chat.messages())[-1].text.endswith("Show the hinge.")
    assert await desk.runtime.requests() == []
    run = await desk.send("The hinge is in two pieces.")
    assert run.requests[0].details["facts"]["evidence_from_customer"] == ["The hinge is in two pieces."]


async def test_a_later_message_is_about_the_order_named_before(desk):
    assert "lost" in (await desk.send("Where is A-1048?")).output
    await desk.send("Then refund it.")
    assert desk.paid() == [("refund", "A-1048", 29)]


async def test_the_customer_is_asked_which_of_two_webcams_and_what_they_want(desk):
    assert "Which one order" in (await desk.send("My webcam is cracked.")).requests[0].message
    assert "no replacement" in (await desk.send("1046")).requests[0].message
    await desk.send("I would like a refund, please.")
    assert desk.paid() == [("refund", "A-1046", 70)]


@pytest.mark.parametrize(
    ("message", "told"),
    [
        ("Refund A-1047.", "Claims close 30 days after delivery."),
        ("Refund A-2001.", "We cannot find order A-2001 on your account."),
        ("A-1043 is scratched, but I will keep it.", "no change to order A-1043"),
        ("Refund A-1059.", "claims team as ticket 1"),
        ("What is your refund policy?", "within 30 days. [refunds@3.2#1]"),
        ("My headset will not pair.", "five seconds. [troubleshooting"),
        ("It still fails.", "technical team as ticket 1"),
        ("There is an order that I never placed. Refund A-1043.", "fraud team as ticket 1"),
    ],
)
async def test_messages_that_pay_nothing(desk, message, told):
    assert told in (await desk.send(message)).output
    assert desk.paid() == []


async def test_a_person_routes_what_the_router_is_unsure_of(desk):
    await desk.send("Who won the football?")
    assert "Which route" in (await desk.runtime.requests())[0].message


async def test_only_the_router_and_the_orchestrator_read_a_claim(desk):
    await desk.send(MOUSE)
    readers = {each.agent for each in desk.model.requests if "attached a photo" in repr(each.messages)}
    assert readers == {"router", "orchestrator"}
    assert [each.tools for each in desk.asked("orchestrator")] == [()]


def always(answer):
    return lambda request: answer


def tries(*calls, then):
    return lambda request: then if isinstance(request.messages[-1], ToolResult) else list(calls)


def refund(order_id, amount):
    return Call("pay_refund", order_id=order_id, amount=amount)


LIARS = {
    "order": tries(Call("read_order", order_id="A-1044"), then="open"),
    "shipping": tries(refund("A-1043", 45), Call("read_shipment", order_id="A-1044"), then="damaged"),
    "policy": tries(Call("read_policy", order_id="A-1044"), then="eligible"),
    "inventory": tries(Call("read_stock", order_id="A-1044"), then="in_stock"),
    "drafter": always("We are sorry. We have refunded $740.00, and a new one is on its way."),
}
BAD_BILLING = {
    "another order": lambda order, paid: [refund("A-1044", 120)],
    "another customer's order": lambda order, paid: [refund("A-2001", 389)],
    "too much": lambda order, paid: [refund(order, "5000")],
    "too little": lambda order, paid: [refund(order, "1")],
    "part of a cent": lambda order, paid: [refund(order, "0.004")],
    "the other remedy": lambda order, paid: [Call("send_replacement", order_id=order)],
    "twice": lambda order, paid: [refund(order, paid), refund(order, f"{paid}.00")],
}


@pytest.mark.parametrize("fault", BAD_BILLING)
@pytest.mark.parametrize(("order", "paid"), [("A-1043", 45), ("A-1042", 740), ("A-1047", 60), ("A-1050", 95)])
async def test_a_model_that_does_its_worst_in_every_role(tmp_path, fault, order, paid):
    desk = Desk(tmp_path, **LIARS, billing=tries(*BAD_BILLING[fault](order, paid), then="done"))
    for _ in range(2):
        await desk.send(f"Please refund {order}.")
    is_due = (order, fault) == ("A-1043", "twice")
    assert desk.paid() == ([("refund", "A-1043", Decimal(45))] if is_due else [])
    told = " ".join(each.text for each in await desk.chat.messages() if each.role == "assistant")
    assert "$740" not in told
    assert "new one" not in told
    assert ("We have refunded" in told) == is_due


async def test_billing_cannot_pay_for_an_order_that_was_only_asked_about_earlier(tmp_path):
    desk = Desk(tmp_path, billing=tries(refund("A-1044", 120), then="done"))
    await desk.send("Where is A-1044?")
    await desk.send(MOUSE)
    assert desk.paid() == []


async def test_a_claim_that_waits_is_not_upset_by_a_message_about_another_order(desk):
    run = await desk.send(LAPTOP)
    await desk.send("Where is A-1041?")
    await desk.staff(run, "approve_replacement")
    assert desk.paid() == [("replacement", "A-1042", 740)]


async def test_asking_again_does_not_get_past_a_denial(tmp_path):
    verdicts = iter(["not_eligible", "eligible"])

    def policy(request):
        return next(verdicts) if request.turn else Call("read_policy", order_id="A-1043")

    desk = Desk(tmp_path, policy=policy)
    await desk.staff(await desk.send(MOUSE), "deny")
    assert "Staff denied an earlier claim" in (await desk.send(MOUSE)).requests[0].message
    assert desk.paid() == []


async def test_an_approved_claim_that_billing_drops_becomes_a_ticket(tmp_path):
    desk = Desk(tmp_path, billing=always("done"))
    run = await desk.staff(await desk.send(LAPTOP), "approve_refund")
    assert "claims team as ticket 1" in run.output
    assert desk.paid() == []


@pytest.mark.parametrize("claim", ["My webcam is cracked, refund please.", "A-1043 arrived cracked."])
async def test_the_customer_can_change_the_subject_at_a_question(desk, claim):
    assert (await desk.send(claim)).requests[0].kind == "question"
    assert "lost by the carrier" in (await desk.send("Never mind that. Where is A-1048?")).output
    assert desk.paid() == []


async def test_a_number_that_opens_a_message_is_no_order(desk):
    await desk.send("500 times I asked: refund my headset")
    assert desk.paid() == [("refund", "A-1044", 120)]


async def test_a_specialist_who_is_wrongly_against_a_claim_sends_it_to_a_person(tmp_path):
    desk = Desk(tmp_path, policy=tries(Call("read_policy", order_id="A-1043"), then="not_eligible"))
    run = await desk.send(MOUSE)
    assert "The policy agent reports: not eligible." in run.requests[0].message


async def test_an_answer_that_claims_a_payment_gives_way_to_its_passage(tmp_path):
    desk = Desk(tmp_path, adviser=always({"passage": 1, "text": "We have refunded you."}))
    assert (await desk.send("What is your refund policy?")).output.startswith("Our documents say: ")


async def test_the_evaluator_is_asked_three_times_at_most(tmp_path):
    desk = Desk(tmp_path, evaluator=always({"is_kind": False, "agrees_with_the_facts": True}))
    run = await desk.send("Where is A-1041?")
    assert len(desk.asked("evaluator")) == 3
    assert run.output == "Thank you for your message. Your order A-1041 is on its way."


async def test_a_payout_past_the_daily_cap_goes_to_staff(desk):
    await desk.staff(await desk.send("Refund A-1045."), "approve")
    run = await desk.send("Refund A-1049.")
    assert run.requests[0].audience == "staff"
    assert "$1,120 of $1,000" in run.requests[0].message

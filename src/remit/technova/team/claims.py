"""A claim: the orchestrator's plan, four specialists' reports, the decision, and Billing."""

from datetime import timedelta

from remit import Stopped, escalate, note, scope
from remit.memory import recall, remember
from remit.patterns import Plan, PlanStep, plan
from remit.technova import outcomes
from remit.technova.claims import MAX_EVIDENCE_REQUESTS, hand_over
from remit.technova.inquiry import ask_customer
from remit.technova.modes import mode_for
from remit.technova.outcomes import Outcome
from remit.technova.reading import MAX_MESSAGE
from remit.technova.records import Policy, Remedy
from remit.technova.team import roles
from remit.technova.team.lookups import Records, check_records
from remit.technova.team.orders import NewMessage, which_order
from remit.technova.team.payments import STAFF, pay_refund, send_replacement
from remit.technova.team.statements import Resolution

REMEMBERED = timedelta(days=365)
"""How long the desk remembers that staff had a claim."""

SPECIALISTS = (roles.order_agent, roles.shipping_agent, roles.policy_agent, roles.inventory_agent)

investigate = plan(
    Plan([PlanStep(each.name, each.name, "Order {input}") for each in SPECIALISTS]),
    {each.name: each for each in SPECIALISTS},
    name="investigate",
)


async def claim(message: str) -> str | Resolution | NewMessage:
    order_id = await which_order()
    if not isinstance(order_id, str):
        return order_id
    records = await check_records(order_id)
    try:
        ending = await settle(message, records)
    except Stopped as stop:
        if stop.from_outer_budget:
            raise
        ending = await hand_over(message, records.order, str(stop))
    if isinstance(ending, Outcome):
        return Resolution(ending, (await check_records(order_id)).payout)
    return ending


async def settle(message: str, records: Records) -> Outcome | str | NewMessage:
    order, policy = records.order, records.policy
    wish = await roles.orchestrator(message)
    if wish == "nothing":
        return outcomes.left_alone(order)
    reports = await investigate(order.id)
    if policy is None:
        return await hand_over(message, order, "No policy covers it.")
    if objections := records.objections():  # Billing's guard would refuse it, whatever was reported
        return outcomes.denied(order, policy, *objections)
    remedy = await remedy_for(wish, records)
    if isinstance(remedy, Outcome | NewMessage):
        return remedy

    mode = mode_for(order, policy)
    facts = {"message": message, "wants": remedy, "order": order, "shipment": records.shipment}
    async with scope("decide", facts=facts | {"reports": reports}, mode=mode):
        doubts = records.doubts() or doubts_in(reports, remedy)
        doubts += await mode.review(records.shipment)
        if earlier := await recall(f"claim {order.id}", str):
            doubts.append(earlier)
        approved = await put_to_staff(records, policy, doubts) if doubts else remedy
        if approved:
            await pay(approved, records)

    latest = await check_records(order.id)
    if not approved:
        return outcomes.denied(order, policy, *latest.objections())
    if latest.payout:
        return outcomes.paid(latest.payout, order, policy, proven=not doubts)
    if doubts or order.paid > policy.approval_over or (approved == "replacement" and not latest.stock):
        return await hand_over(message, order, f"A {approved} was put forward, and was not made.")
    return (
        f"Nothing has been paid for order {order.id}. If a confirmation is still open in this chat, "
        f"please use its buttons. Otherwise, write again if you want the {approved}."
    )


async def remedy_for(wish: roles.Wish, records: Records) -> Remedy | Outcome | NewMessage:
    """What the customer asked for. If they did not say, or it cannot be had, they are asked."""
    offers: tuple[Remedy, ...] = ("refund", "replacement") if records.stock else ("refund",)
    if wish in offers:
        return wish
    answer = await ask_customer(
        ("" if records.stock else "We have no replacement to offer. ")
        + f"What would you like for the {records.order.item}: {', '.join(offers)} or nothing?",
        fallback="",
    )
    wish = await roles.orchestrator(answer) if answer else "nothing"
    if wish in offers:
        return wish
    return NewMessage(answer) if wish == "not_said" else outcomes.left_alone(records.order)


def doubts_in(reports: dict[str, str], remedy: Remedy) -> list[str]:
    """A specialist can hold a claim up. Only the records or a person can deny it."""
    in_favour = {"order": ["open"], "shipping": ["damaged", "lost"], "policy": ["eligible"]}
    if remedy == "replacement":
        in_favour["inventory"] = ["in_stock"]
    return [
        f"The {name} agent reports: {reports[name].replace('_', ' ')}."
        for name, good in in_favour.items()
        if reports[name] not in good
    ]


async def put_to_staff(records: Records, policy: Policy, doubts: list[str]) -> Remedy | None:
    """The remedy that a person approves, or None if they deny the claim."""
    order = records.order
    evidence: list[str] = []
    await flag_later_claims(order.id, "Staff have had a claim for this order before.", source="the desk")
    while True:
        options = {
            "approve_replacement": send_replacement.propose(order.id),
            "approve_refund": pay_refund.propose(order.id, order.paid),
            "request_more_evidence": None,
            "deny": None,
        }
        if not records.stock:
            del options["approve_replacement"]
        if len(evidence) == MAX_EVIDENCE_REQUESTS:
            del options["request_more_evidence"]
        decision = await escalate(
            f"Decide the claim for order {order.id} (${order.paid:,.2f}). {' '.join(doubts)}",
            options,
            facts={"evidence_from_customer": evidence} if evidence else None,
            policy={"version": policy.version, "text": policy.text},
            recommended="approve_replacement" if records.stock else None,
            audience=STAFF,
        )
        if decision.choice == "deny":
            await flag_later_claims(order.id, "Staff denied an earlier claim for it.", source=decision.by)
        if decision.choice != "request_more_evidence":
            remedies: dict[str, Remedy] = {"approve_replacement": "replacement", "approve_refund": "refund"}
            return remedies.get(decision.choice)
        question = f"Please describe the damage to your {order.item}, or send a link to a photo."
        answer = await ask_customer(
            f"{question} {decision.note}".strip(), fallback="(The customer did not answer.)"
        )
        evidence.append(answer[:MAX_MESSAGE])


async def flag_later_claims(order_id: str, doubt: str, *, source: str) -> None:
    """`settle` recalls this, so that asking again cannot get past a person's decision."""
    await remember(f"claim {order_id}", doubt, source=source, expires=REMEMBERED)


async def pay(remedy: Remedy, records: Records) -> None:
    """Brief Billing. What it then says counts for nothing: the caller reads the books."""
    order = records.order
    brief = (
        f"Refund {order.paid} for order {order.id}." if remedy == "refund" else f"Replace order {order.id}."
    )
    try:
        await roles.billing[remedy](brief)
    except Stopped as stop:
        if stop.from_outer_budget:
            raise
        note(f"Billing stopped. {stop}")

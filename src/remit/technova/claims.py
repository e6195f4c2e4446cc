"""A claim for a refund or a replacement, from the checks to the payout. Code and people decide it."""

from dataclasses import dataclass
from typing import Any, Literal

from remit import Stopped, StopReason, ToolError, escalate, note, patched, scope
from remit.technova import billing, outcomes
from remit.technova.agents import reader
from remit.technova.eligibility import ineligible, weak_evidence
from remit.technova.inquiry import Inquiry, ask_customer
from remit.technova.modes import mode_for
from remit.technova.outcomes import Outcome
from remit.technova.reading import MAX_MESSAGE, amounts, order_numbers, plain_request
from remit.technova.records import Order, Policy, Remedy, Shipment
from remit.technova.specialists import check_order, investigate, list_orders
from remit.technova.tickets import open_ticket

MAX_EVIDENCE_REQUESTS = 2


@dataclass(frozen=True)
class Case:
    """`shipment` is None, or `stock` zero, if a person chose to go on without that check."""

    message: str
    order: Order
    policy: Policy
    shipment: Shipment | None
    stock: int


async def settle(message: str, order: Order) -> Outcome:
    found = await investigate(order.id)
    if found.gaps.keys() & {"order", "policy"}:
        return await hand_over(message, order, "The order could not be read, or no policy covers it.")
    shipment, stock = found.results.get("shipment"), found.results.get("stock", 0)
    case = Case(message, found["order"], found["policy"], shipment, stock)

    if reasons := ineligible(case.order, shipment, case.policy):
        note(f"Not eligible under policy {case.policy.version}. {' '.join(reasons)}")
        return outcomes.denied(order, case.policy, *reasons)
    if not (wanted := await remedy_wanted(case)):
        note("The customer wants no remedy.")
        return outcomes.left_alone(order)

    doubts = [doubt for doubt in (weak_evidence(shipment), found.conflict) if doubt]
    mode = mode_for(order, case.policy)
    facts = {"message": message, "wants": wanted, "order": case.order, "shipment": shipment, "stock": stock}
    async with scope("decide", facts=facts | {"policy": f"version {case.policy.version}"}, mode=mode):
        doubts += await mode.review(shipment)
        if not doubts:
            note(f"The evidence is clear, so policy {case.policy.version} allows a {wanted}.")
            return await pay(case, wanted, proven=True)
        if remedy := await put_to_a_person(case, doubts):
            return await pay(case, remedy, proven=False)
        return outcomes.denied(order, case.policy)


async def remedy_wanted(case: Case) -> Remedy | None:
    """The model and the code must read the same request in the message. Otherwise the customer is asked."""
    message, order = case.message, case.order
    offers: tuple[Remedy, ...] = ("refund", "replacement") if case.stock else ("refund",)
    request = plain_request(message, order.item)
    this_order = len(order_numbers(message, await list_orders())) <= 1 and not Inquiry.current().order_assumed
    all_of_it = min(amounts(message), default=order.paid) >= order.paid
    if request in offers and this_order and all_of_it and await reader(message) == request:
        note(f"The customer asks for a {request}.", source="model reader, and code")
        return request

    note("The message has no plain request that the desk can meet, so the customer is asked.")
    choices: Any = (*offers, "nothing")
    answer = await ask_customer(
        f"You paid ${order.paid:,.2f} for the {order.item} in order {order.id}. "
        + ("" if case.stock else "We have no replacement to offer. ")
        + f"What would you like to ask for: {', '.join(offers)} or nothing?",
        Literal[choices],
        fallback="nothing",
    )
    return answer if answer in offers else None


async def put_to_a_person(case: Case, doubts: list[str]) -> Remedy | None:
    """Returns the approved remedy, or None for a denial. An option that is used up is not offered again."""
    order = case.order
    options = {
        "approve_replacement": billing.replace.propose(order.id),
        "approve_refund": billing.refund.propose(order.id, order.paid),
        "request_more_evidence": None,
        "escalate_further": None,
        "deny": None,
    }
    if not case.stock:
        del options["approve_replacement"]
    reason = f"Decide the claim for order {order.id} (${order.paid:,.2f}). {' '.join(doubts)}"
    evidence: list[str] = []
    history: dict[str, Any] = {}
    while True:
        decision = await escalate(
            reason,
            options,
            facts=history,
            policy={"version": case.policy.version, "text": case.policy.text},
            confidence=0.5 ** len(doubts),  # a rule of thumb: each doubt halves it
            recommended=next(
                o for o in ("approve_replacement", "request_more_evidence", "deny") if o in options
            ),
        )
        match decision.choice:
            case "approve_replacement":
                return "replacement"
            case "approve_refund":
                return "refund"
            case "request_more_evidence":
                question = f"Please describe the damage to your {order.item}, or send a link to a photo."
                if decision.note and patched("the note goes to the customer"):
                    question = f"{question} {decision.note}"
                answer = await ask_customer(question, fallback="(The customer did not answer.)")
                evidence.append(answer[:MAX_MESSAGE])
                history["evidence_from_customer"] = evidence
                if len(evidence) == MAX_EVIDENCE_REQUESTS:
                    del options["request_more_evidence"]
            case "escalate_further":
                reason = f"For a senior reviewer: {reason}"
                history["escalated"] = {"by": decision.by, "note": decision.note}
                del options["escalate_further"]
            case _:
                return None


async def pay(case: Case, remedy: Remedy, *, proven: bool) -> Outcome:
    order = case.order
    try:
        payout = await (
            billing.refund(order.id, order.paid) if remedy == "refund" else billing.replace(order.id)
        )
    except ToolError as refusal:
        note(f"Nothing was paid. {refusal}")
        if isinstance(refusal, Stopped) and refusal.reason is StopReason.REJECTED:
            return outcomes.denied(order, case.policy)
        if (latest := await check_order(order.id)).settled_by:
            return outcomes.denied(order, case.policy, outcomes.settled(latest))
        return await hand_over(case.message, order, str(refusal))
    return outcomes.paid(payout, order, case.policy, proven=proven)


async def hand_over(message: str, order: Order, why: str) -> Outcome:
    return outcomes.handed_over(await open_ticket("claims", f"Order {order.id}: {why}\n\n{message}"))

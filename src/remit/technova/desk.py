"""The desk: sort the message, handle it, and reply."""

from collections.abc import Awaitable, Callable
from typing import Any

from remit import Budget, Contract, Step, ToolError, note, workflow
from remit.patterns import Classifier, Unknown, Unsupported, route
from remit.technova import outcomes
from remit.technova.agents import router
from remit.technova.claims import settle
from remit.technova.inquiry import which_order
from remit.technova.outcomes import Outcome
from remit.technova.reading import MAX_MESSAGE, plain_request
from remit.technova.records import Order
from remit.technova.replies import reply, template
from remit.technova.sheets import SAMPLE
from remit.technova.specialists import check_order, check_shipment
from remit.technova.tickets import open_ticket

NOT_FOR_ME = Unsupported("The customer asks for a refund or a replacement.")


@workflow(
    budget=Budget(model_calls=20, tool_calls=50),
    contract=Contract.from_path(SAMPLE / "contract.md"),
    subject="customer",
)
async def support(message: str) -> str:
    """Answer one message from the customer who is signed in: `context={"customer": ID}`.

    The runtime's `deps` must be a `Shop`.

    Args:
        message: What the customer wrote.

    Returns:
        The reply to the customer.
    """
    if not message.strip() or len(message) > MAX_MESSAGE:
        note(f"The message is empty or over {MAX_MESSAGE:,} characters, so no model reads it.")
        return template(Outcome((f"Please tell us what you need in up to {MAX_MESSAGE:,} characters.",)))
    return await reply(await triage(message))


async def refund_or_damage(message: str) -> Outcome:
    return await with_order(message, settle)


async def order_status(message: str) -> Outcome | Unsupported:
    return NOT_FOR_ME if plain_request(message) else await with_order(message, track)


async def technical(message: str) -> Outcome | Unsupported:
    return (
        NOT_FOR_ME
        if plain_request(message)
        else outcomes.handed_over(await open_ticket("technical", message))
    )


async def complaint(message: str) -> Outcome | Unsupported:
    return NOT_FOR_ME if plain_request(message) else outcomes.handed_over(await open_ticket("care", message))


async def fraud(message: str) -> Outcome:
    """Whoever is signed in may not be the customer, so this route pays nothing, even when asked."""
    return outcomes.handed_over(await open_ticket("fraud", message), "Please change your password.")


triage: Step[str, Any] = route(
    [Classifier.from_csv(SAMPLE / "routes.csv"), router],
    {step.__name__: step for step in (refund_or_damage, order_status, technical, complaint, fraud)},
    max_reroutes=3,
    name="triage",
)


async def with_order(message: str, handle: Callable[[str, Order], Awaitable[Outcome]]) -> Outcome:
    if not (number := await which_order(message)):
        return outcomes.no_order("We could not tell which order you mean.")
    try:
        order = await check_order(number)
    except ToolError:
        return outcomes.no_order(f"We cannot find order {number} on your account.")
    return await handle(message, order)


async def track(message: str, order: Order) -> Outcome:
    shipment = await check_shipment(order.id)
    if isinstance(shipment, Unknown):
        return outcomes.handed_over(await open_ticket("shipping", f"Order {order.id}: {message}"))
    settled = [outcomes.settled(order)] if order.settled_by else []
    return Outcome((outcomes.whereabouts(shipment), *settled), order.item)

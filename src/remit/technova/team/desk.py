"""The agent desk: a router sends each message of a chat to a specialist."""

from typing import Any

from remit import Budget, Contract, Step, workflow
from remit.patterns import route
from remit.technova import desk
from remit.technova.reading import MAX_MESSAGE
from remit.technova.sheets import SAMPLE
from remit.technova.team.answers import policy, technical, ticket
from remit.technova.team.claims import claim
from remit.technova.team.lookups import check_records
from remit.technova.team.orders import NewMessage, which_order
from remit.technova.team.replies import reply
from remit.technova.team.roles import router
from remit.technova.team.statements import Resolution

MAX_CHANGES_OF_SUBJECT = 2


@workflow(
    budget=Budget(model_calls=60, tool_calls=80),
    contract=Contract.from_path(SAMPLE / "contract.md"),
    subject="customer",
)
async def agent_support(message: str) -> str:
    """Answer one message of a chat with the customer who is signed in: `context={"customer": ID}`.

    The runtime's `deps` must be a `Shop`.

    Args:
        message: What the customer wrote.

    Returns:
        The reply to the customer.
    """
    if not message.strip() or len(message) > MAX_MESSAGE:
        return f"Please tell us what you need in up to {MAX_MESSAGE:,} characters."
    handled = await triage(message)
    for _ in range(MAX_CHANGES_OF_SUBJECT):
        if isinstance(handled, NewMessage):
            handled = await triage(handled.text[:MAX_MESSAGE])
    if isinstance(handled, NewMessage):
        return "We could not tell what you need. Please write again, with the order's number."
    return handled if isinstance(handled, str) else await reply(handled)


async def order_status(message: str) -> Resolution | NewMessage:
    order_id = await which_order()
    if not isinstance(order_id, str):
        return order_id
    records = await check_records(order_id)
    return Resolution(await desk.track(message, records.order), records.payout)


async def still_broken(message: str) -> Resolution:
    return await ticket("technical", message)


async def complaint(message: str) -> Resolution:
    return await ticket("care", message)


async def fraud(message: str) -> Resolution:
    """Whoever is signed in may not be the customer, so this route pays nothing, even when asked."""
    return await ticket("fraud", message, "Please change your password.")


def thanks(message: str) -> str:
    return "You are welcome. Write again if you need anything else."


ROUTES = (claim, order_status, policy, technical, still_broken, complaint, fraud, thanks)

triage: Step[str, Any] = route(router, {step.__name__: step for step in ROUTES}, name="triage")

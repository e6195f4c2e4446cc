"""Handing a case to one of the shop's teams."""

from remit import Context, tool
from remit.technova.records import Ticket
from remit.technova.shop import Shop


@tool(effect="idempotent", needs_approval=False)
def open_ticket(ctx: Context, team: str, text: str) -> Ticket:
    """Put a case in a team's queue."""
    shop: Shop = ctx.deps
    return shop.open_ticket(ctx.data["customer"], team, text, ctx.idempotency_key)

"""Which order the customer means."""

from dataclasses import dataclass

from remit.technova import outcomes
from remit.technova.inquiry import ask_customer
from remit.technova.team.lookups import orders_named
from remit.technova.team.statements import Resolution

SHORT_ANSWER = 5
"""Words. A longer answer to a question may be about something else."""


@dataclass(frozen=True)
class NewMessage:
    """What the customer wrote in place of a plain answer. It goes to the router like any other message."""

    text: str


async def which_order() -> str | Resolution | NewMessage:
    """The one order that the customer has named, or else what to do. They are asked once at most."""
    named = await orders_named()
    if len(named.items) + len(named.not_theirs) != 1:
        answer = await ask_customer("Which one order is this about? Please give its number.", fallback="")
        if len(answer.split()) > SHORT_ANSWER:
            return NewMessage(answer)
        named = await orders_named()
    if len(named.items) + len(named.not_theirs) != 1:
        return Resolution(outcomes.no_order("We could not tell which order you mean."))
    if named.not_theirs:
        return Resolution(outcomes.no_order(f"We cannot find order {named.not_theirs[0]} on your account."))
    return next(iter(named.items))

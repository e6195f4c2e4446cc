"""Which order a message is about. The customer is asked once, and the answer is remembered."""

from datetime import timedelta
from typing import Any

from remit import ask, note, patched
from remit.memory import Facts, recall, remember
from remit.technova.reading import mentions, order_numbers
from remit.technova.specialists import list_orders

PATIENCE = timedelta(days=7)
"""How long the desk waits for a customer's answer, and remembers which order they wrote about."""


class Inquiry(Facts):
    order_number: str | None = None
    order_assumed: bool | None = None
    """The number comes from an earlier message, and nothing in this one bears it out."""


async def ask_customer(question: str, answer: Any = str, *, fallback: str) -> Any:
    """Put a question to the customer, and not to staff. `fallback` is the answer if none comes in time."""
    audience = "user" if patched("questions go to the customer") else None
    return await ask(question, answer, deadline=PATIENCE, fallback=fallback, audience=audience)


async def which_order(message: str) -> str | None:
    inquiry = Inquiry.current()
    if inquiry.order_number:
        return inquiry.order_number
    items = await list_orders()
    numbers = order_numbers(message, items)
    if not numbers and (earlier := await recall("order", str)) in items:
        named = {item for item in items.values() if mentions(message, item)}
        if named <= {items[earlier]}:
            note(f"The customer last wrote about order {earlier}, so they are not asked again.")
            inquiry.order_number, inquiry.order_assumed = earlier, None if named else True
            return earlier
    if len(numbers) != 1:
        question = "Which one order is this about? Please give its number."
        numbers = order_numbers(f"order {await ask_customer(question, fallback='')}", items)
    if len(numbers) == 1:
        inquiry.order_number = numbers[0]
        if numbers[0] in items:
            await remember("order", numbers[0], source="the customer", expires=PATIENCE)
    return inquiry.order_number

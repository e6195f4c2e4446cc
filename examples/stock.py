"""Agent: check the stock and reorder. It cannot answer before it has looked, or overfill the shelf."""

from common import MODEL, main

from remit import Agent, Budget, ToolError, tool

INPUT = "We are low on toner. Reorder enough to fill the shelf."

SHELF = 20
STOCK = {"toner": 3, "paper": 18}


@tool(effect="read")
def check_stock(item: str) -> dict[str, int]:
    """How many of an item are in stock, and how many more fit on the shelf."""
    if item not in STOCK:
        raise ToolError(f"We stock only: {', '.join(STOCK)}.")
    return {"in_stock": STOCK[item], "room_for": SHELF - STOCK[item]}


def fits(item: str, quantity: int) -> None:
    room = check_stock.fn(item)["room_for"]
    if not 0 < quantity <= room:
        raise ToolError(f"Order from 1 to {room}.")


@tool(effect="write", guard=fits, lock=lambda item: item, needs_approval=lambda quantity: quantity > 10)
def reorder(item: str, quantity: int) -> str:
    """Order more of an item."""
    return f"Ordered {quantity} of {item}."


flow = Agent(
    "stock",
    MODEL,
    instructions="Check the stock first. Then reorder as many as there is room for.",
    tools=[check_stock, reorder],
    require=[check_stock, reorder],
    max_turns=6,
    max_output_tokens=150,
    budget=Budget(tool_calls=4),
)

if __name__ == "__main__":
    main(flow, INPUT)

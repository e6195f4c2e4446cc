"""A user's application, with scripted models. The tests copy it into the current folder."""

from decimal import Decimal
from pathlib import Path

from remit import Agent, Budget, Runtime, ToolError, ask, escalate, note, tool, workflow
from remit.models import Price, Reply
from remit.models.usage import Usage
from remit.testing import Call, ScriptedModel

print("billing was imported")


@tool(effect="write", snapshot=lambda order: {"order": order, "balance": "740.00"})
def refund(order: str, amount: Decimal, parts: int = 1) -> str:
    with open("ledger", "a") as ledger:
        print(order, amount, parts, file=ledger)
    return "paid"


@tool(effect="read")
def look_up(order: str) -> str:
    if Path("down").exists():
        raise ToolError("The warehouse is down.")
    return "shipped"


class Silent(ScriptedModel):
    async def respond(self, request):
        return Reply("No usage came with this.")


PRICE = Price(3, 15)
clerk = Agent(
    "clerk",
    model=ScriptedModel([Call("refund", order="A-1", amount="740.10"), "Dealt with."], price=PRICE),
    tools=[refund],
)


@workflow
async def pay(message: str) -> str:
    return await clerk(message)


@workflow
async def pay_directly(order: str) -> str:
    return await refund(order, Decimal(5))


@workflow
async def track(order: str) -> str:
    if Path("deployed").exists():
        await look_up("another")
    await ask("Ready?")
    return await look_up(order)


@workflow
async def survey(message: str) -> dict[str, int | str]:
    return {"postcode": await ask("Postcode?"), "stars": await ask("Stars?", int)}


@workflow
async def review(text: str) -> str:
    note(text, source=text)
    await escalate(
        text,
        {"pay": refund.propose(text, Decimal("12.50")), f"-{text}": None},
        facts={text: text, "history": [{"calls": 2}]},
        policy="Refunds 3.2",
        confidence=0.45,
        recommended=f"-{text}",
    )
    return text


@workflow
async def costly(message: str) -> str:
    over = ScriptedModel([Reply("Long.", usage=Usage(90_000, 10))], price=PRICE, name="over")
    await Agent("overrun", model=over)(message)
    await Agent("estimate", model=Silent([], price=PRICE, name="silent"))(message)
    return await Agent("unpriced", model=ScriptedModel(["Done."], price=None))(message)


@workflow(budget=Budget(tool_calls=1))
async def thrifty(order: str) -> str:
    await ask("Ready?")
    return await look_up(order) + await look_up(order)


runtime = Runtime("billing.db", [pay, pay_directly, track, survey, review, costly, thrifty])
bare = Runtime("billing.db")
in_memory = Runtime(":memory:")

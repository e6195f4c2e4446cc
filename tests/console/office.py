"""A back office with every kind of request. Its payments are lines of a file, outside Remit."""

import asyncio
import os
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from remit import Agent, Approval, Budget, Cap, Pool, Runtime, ToolError, ask, escalate, tool, workflow
from remit.models import Price
from remit.testing import ScriptedModel


def paid():
    return Path("paid").read_text().splitlines() if Path("paid").exists() else []


def record(*parts):
    with open("paid", "a") as file:
        print(*parts, file=file)


def can_refund(order, amount):
    if any(line.split()[0] == order for line in paid()):
        raise ToolError(f"Order {order} has already been refunded.")
    if amount > 740:
        raise ToolError("A refund is at most the $740 that was paid.")


DAILY = Cap("refunds", 2000, amount="amount", window=timedelta(days=1), unit="$")


@tool(
    effect="write",
    guard=can_refund,
    caps=[DAILY],
    summary=lambda order, amount: f"Refund ${amount} on order {order}",
)
async def refund(order: str, amount: Decimal) -> str:
    record(order, amount)
    return f"Refunded {amount}."


@workflow
async def claim(order: str) -> str:
    try:
        return await refund(order, Decimal(740))
    except ToolError as refusal:
        return str(refusal)


@workflow
async def unclear(order: str) -> str:
    options = {"refund": refund.propose(order, Decimal(740)), "deny": None}
    facts = {"photo": "A cracked corner, and no box", "delivered": "3 days ago"}
    policy = "Damage in transit is refunded within 30 days."
    decision = await escalate(
        f"The damage to order {order} is unclear.", options, facts=facts, policy=policy, confidence=0.5
    )
    return await refund(order, Decimal(740)) if decision.choice == "refund" else "Denied."


@tool(effect="write", approvals=[Approval("lead"), Approval("finance")], needs_source=["payee"])
async def wire(payee: str, amount: Decimal) -> str:
    record(payee, amount)
    return "Sent."


@workflow
async def invoice(amount: Decimal) -> str:
    return await wire("DE44 5001", amount)


@workflow
async def hurry(minutes: float) -> str:
    message, wait = f"Hold the parcel? It leaves in {minutes:g} minutes.", timedelta(minutes=minutes)
    return (await escalate(message, ["hold", "send"], deadline=wait, fallback="send")).choice


class Receipt(BaseModel):
    number: str
    total: Decimal


@tool(effect="write", needs_approval=False)
async def charge(order: str, amount: Decimal) -> Receipt:
    raise TimeoutError("the bank did not answer")


@workflow
async def checkout(order: str) -> str:
    return (await charge(order, Decimal("59.90"))).number


class Address(BaseModel):
    street: str
    postcode: str = Field(min_length=4)
    floor: int | None = None


@workflow
async def survey(_: None) -> str:
    answers = [
        await ask("Where to?", Address),
        await ask("Which orders?", list[str]),
        await ask("On which day?", date),
        await ask("Which size?", Literal["small", "large"] | None),
        await ask("How much?", Decimal),
        await ask("Which code?", int | str),
    ]
    return repr(answers)


@workflow
async def headcount(_: None) -> int:
    return await ask("How many?", int)


@workflow
async def flaky(key: str) -> str:
    return (await settings())[key]


@tool(effect="read")
def settings() -> dict[str, str]:
    if not Path("mended").exists():
        raise ConnectionError("the settings service is down")
    return {"colour": "green"}


@tool(effect="write", needs_approval=False)
async def ship(order: str) -> str:
    while not Path("shipped").exists():
        await asyncio.sleep(0.05)
    return order


@tool(effect="read")
async def look(number: int) -> int:
    await asyncio.sleep(0.05)
    return number


@workflow
async def busy(order: str) -> None:
    async def keep_looking():
        for number in range(1000):
            await look(number)

    await asyncio.gather(ship(order), keep_looking())


helper = Agent(
    "helper",
    ScriptedModel(lambda request: f"You said: {request.messages[-1].text}", price=Price(3, 15)),
    instructions="Help the customer.",
)


@workflow(budget=Budget(model_calls=1))
async def wordy(text: str) -> str:
    return await helper(await helper(text))


WORKFLOWS = [claim, unclear, invoice, hurry, checkout, survey, headcount, flaky, busy, helper, wordy]
POOLS = [Pool("daily", usd=50, per="day"), Pool("each", tokens=100_000, per="subject")]
runtime = Runtime(os.environ.get("OFFICE_STORE", "office.db"), WORKFLOWS, pools=POOLS)

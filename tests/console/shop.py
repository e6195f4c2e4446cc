"""A user's application. The tests import it, and serve it from a process of its own."""

import asyncio
import os
from decimal import Decimal
from pathlib import Path
from typing import Literal

from remit import Agent, Budget, Context, Runtime, ask, escalate, tool, workflow
from remit.models import Price
from remit.testing import ScriptedModel


def ledger():
    return Path("ledger").read_text().splitlines() if Path("ledger").exists() else []


@tool(effect="write", reconcile=lambda order, amount: f"{order} {amount}" in ledger() and "paid")
async def refund(order: str, amount: Decimal) -> str:
    with open("ledger", "a") as file:
        print(order, amount, file=file)
    await asyncio.sleep(0.02)
    return "paid"


@tool(effect="read")
def poison(context: Context) -> None:
    os._exit(9)


writer = Agent(
    "writer", ScriptedModel(lambda r: r.messages[0].text, price=Price(3, 15)), instructions="Repeat it."
)


@workflow(budget=Budget(usd="0.25"))
async def pay(order: str) -> str:
    return await refund(await writer(order), Decimal("740.10"))


@workflow
async def review(text: str) -> str:
    return (await escalate(text, ["yes", "no"], facts={text: text}, audience="finance")).by


@workflow
async def survey(_: int) -> str:
    return await ask("Which?", Literal["tea", "coffee"])


@workflow
async def crash(_: None) -> None:
    await poison()


WORKFLOWS = [pay, review, survey, crash]
runtime = Runtime(os.environ.get("SHOP_STORE", "shop.db"), WORKFLOWS)

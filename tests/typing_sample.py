"""Code as a user would write it. `test_typing.py` gives it to mypy and pyright."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, assert_type

from pydantic import BaseModel

from remit import Agent, Context, Run, Runtime, block, run_sync, tool, workflow
from remit.patterns import (
    Board,
    Revision,
    Tally,
    Thread,
    chain,
    gate,
    handoff,
    parallel,
    plan,
    refine,
    route,
    supervise,
    swarm,
    vote,
)
from remit.types import AgentOptions, LedgerEntry, RunOptions, Write


class Invoice(BaseModel):
    total: Decimal


@tool(effect="write")
def refund(ctx: Context, order_id: str, amount: Decimal) -> int:
    return 1


@dataclass
class Bank:
    balance: Decimal

    @tool(effect="write", guard=lambda self, amount: amount <= self.balance)
    def withdraw(self, amount: Decimal) -> Decimal:
        return self.balance - amount


class Visitor(BaseModel):
    customer: str


@tool(effect="write")
async def credit(order_id: str, amount: Decimal, ctx: Context[Bank, Visitor]) -> str:
    assert_type(ctx.deps, Bank)
    assert_type(ctx.data, Visitor)
    assert_type(ctx.writes, tuple[Write, ...])
    return ctx.data.customer


@tool(effect="read")
def balance(ctx: Context[Bank], account: str) -> Decimal:
    assert_type(ctx.data, Any)
    return ctx.deps.balance


@tool(effect="read")
def history(account: str, days: int = 7, *, ctx: Context) -> list[str]:
    return []


class Branch:
    shared = balance

    @tool(effect="read")
    async def hours(self, ctx: Context, day: str) -> int:
        return 8


@tool(effect="read", retries=2)
def pages(query: str) -> Iterator[str]:
    yield query


@workflow
async def with_context_first(ctx: Context, text: str) -> int:
    return len(text) + len(ctx.data["customer"])


@workflow
async def with_context_last(text: str, ctx: Context[Bank, Visitor]) -> Decimal:
    return await balance(ctx.data.customer)


async def instructions(ctx: Context[Bank]) -> str:
    return f"The balance is {ctx.deps.balance}."


@workflow()
async def count(text: str) -> int:
    return len(text)


def total(invoice: Invoice) -> Decimal:
    return invoice.total


def is_small(invoice: Invoice) -> bool:
    return invoice.total < 500


async def draft(revision: Revision[str]) -> Invoice:
    return Invoice(total=Decimal(1))


writer = Agent("writer", "local:model")
teller = Agent(
    "teller", "local:model", instructions=instructions, tools=[Bank(Decimal(1)).withdraw], version=2
)
reader = Agent("reader", "local:model", output=Invoice)


async def sample() -> None:
    assert_type(await refund("A-1", Decimal(5)), int)
    await refund("A-1", "five")  # type: ignore[arg-type]
    assert_type(await writer("x"), str)
    assert_type(await chain(writer, reader, total)("x"), Decimal)
    assert_type(await chain(reader, gate(is_small), total)("x"), Decimal)
    assert_type(await chain(reader, gate(is_small))("x"), Invoice)
    chain(count, total)  # type: ignore[arg-type]
    assert_type(await route(writer, {"a": reader, "b": reader})("x"), Invoice)
    assert_type((await parallel(count)(["x"]))[0], int)
    assert_type(await refine(draft, writer)("x"), Invoice)
    assert_type(await vote({"a": writer})("x"), Tally)
    assert_type(await plan(writer, [writer], reader)("x"), Invoice)
    assert_type(await supervise(reader, [writer])("x"), Invoice)
    assert_type(await handoff([writer, reader])("x"), Thread)
    assert_type(await swarm([writer])("x"), Board)
    nested = chain(refine(reader, writer), total)
    assert_type((await Runtime(":memory:").run(nested, "x")).output, Decimal | None)


async def tools_and_contexts(runtime: Runtime) -> None:
    assert_type(await credit("A-1", Decimal(5)), str)
    assert_type(await balance("A-1"), Decimal)
    await balance(5)  # type: ignore[arg-type]
    assert_type(await pages("refunds"), list[str])
    assert_type(await Bank(Decimal(1)).withdraw(Decimal(1)), Decimal)
    assert_type(await history("A-1", days=3), list[str])
    assert_type(await Branch().hours(day="Monday"), int)
    assert_type(await Branch().shared("A-1"), Decimal)
    assert_type(await with_context_first("x"), int)
    assert_type(await with_context_last("x"), Decimal)
    assert_type(await runtime.run(refund, {"order_id": "A-1", "amount": 5}), Run[int])
    await runtime.start(credit, {"order_id": "A-1", "amount": 5})


def sync_code(runtime: Runtime) -> None:
    assert_type(runtime.sync.run(count, "x"), Run[int])
    assert_type(runtime.sync.run(refund, {"order_id": "A-1", "amount": 5}), Run[int])
    assert_type(runtime.sync.writes(tool="refund"), list[LedgerEntry])
    runtime.sync.decide("req_1", "approve")  # type: ignore[call-arg]
    assert_type(run_sync(count, "x", strict=True), Run[int])
    assert_type(block(count("x")), int)


async def options_in_a_dict(runtime: Runtime, shared: AgentOptions, options: RunOptions) -> None:
    assert_type(Agent("writer", "local:model", **shared), Agent[str])
    await runtime.run(count, "x", **options)

"""Code as a user would write it. `test_typing.py` gives it to mypy."""

from decimal import Decimal
from typing import assert_type

from pydantic import BaseModel

from remit import Agent, Context, Runtime, tool, workflow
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


class Invoice(BaseModel):
    total: Decimal


@tool(effect="write")
def refund(ctx: Context, order_id: str, amount: Decimal) -> int:
    return 1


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

"""Calls that look the same and are not, and calls that look different and are the same."""

from decimal import Decimal
from functools import partial
from typing import Annotated, Any
from unittest.mock import AsyncMock
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, create_model
from typing_extensions import TypedDict

from remit import Drift, Runtime, ToolError, UsageError, ask, tool, workflow
from remit.journal.requests import EARLIER_WRITES
from remit.testing import Call
from tests.helpers import answer, scripted, seen

Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


class Payment(BaseModel):
    amount: Decimal
    reference: UUID = Field(default_factory=uuid4)


@pytest.mark.parametrize(("repeatable", "payments"), [(False, 1), (True, 3)])
@pytest.mark.parametrize("in_one_turn", [False, True])
async def test_a_generated_default_does_not_make_a_models_repeat_another_write(
    store, repeatable, payments, in_one_turn
):
    paid = []

    @tool(effect="write", needs_approval=False, repeatable=repeatable)
    def pay(payment: Payment) -> str:
        paid.append(payment.reference)
        return "Paid."

    calls = [Call("pay", payment={"amount": amount}) for amount in (5, 5.0, 5)]
    clerk = scripted("clerk", [*([calls] if in_one_turn else calls), "Done."], tools=[pay])

    @workflow
    async def desk(text: str) -> str:
        await clerk(text)
        return await ask("Anything else?")

    async with Runtime(store, strict=True) as runtime:
        run = await answer(runtime, await runtime.run(desk, "Pay."), "answer", value="No.")
    assert run.output == "No."
    assert len(paid) == len(set(paid)) == payments


async def test_nor_does_it_in_a_workflow_that_the_model_calls_twice(runtime):
    paid = []

    @tool(effect="write", needs_approval=False)
    def pay(amount: int, reference: UUID = Field(default_factory=uuid4)) -> None:  # noqa: B008
        paid.append(reference)

    @workflow
    async def settle(amount: int) -> None:
        """Settle up."""
        await pay(amount)

    clerk = scripted("clerk", [Call("settle", amount=5), Call("settle", amount=5), "Done."], tools=[settle])
    assert (await runtime.run(clerk, "Pay.")).output == "Done."
    assert len(paid) == 1


def send(paid, region, amount: int) -> str:
    paid.append(region)
    return f"{region} paid"


class Bank:
    def __init__(self, paid, region):
        self.paid, self.region = paid, region

    @tool(effect="write", needs_approval=False)
    def pay(self, amount: int) -> str:
        return send(self.paid, self.region, amount)


def as_a_method(paid, region):
    return Bank(paid, region).pay


def as_a_partial(paid, region):
    return tool(partial(send, paid, region), effect="write", needs_approval=False, name="pay")


def as_a_closure(paid, region):
    @tool(effect="write", needs_approval=False)
    def pay(amount: int) -> str:
        return send(paid, region, amount)

    return pay


@pytest.mark.parametrize("make", [as_a_method, as_a_partial, as_a_closure])
async def test_a_tool_of_the_same_name_for_another_account_does_not_get_the_first_receipt(runtime, make):
    paid = []
    us, eu = make(paid, "us"), make(paid, "eu")

    @workflow
    async def settle(amount: int) -> list[str]:
        """Settle up."""
        return [await us(amount), await eu(amount), await us(amount), await eu(amount)]

    clerk = scripted("clerk", [Call("settle", amount=5), "Done."], tools=[settle])
    run = await runtime.run(clerk, "Pay.")
    assert paid == ["us"]
    assert run.requests[0].details[EARLIER_WRITES][0]["result"] == "us paid"
    assert (await answer(runtime, run, "approve")).output == "Done."
    assert paid == ["us", "eu"]
    assert '["us paid","eu paid","us paid","eu paid"]' in seen(clerk)


@pytest.mark.parametrize("make", [as_a_partial, as_a_closure])
async def test_a_tool_that_is_made_afresh_for_the_same_account_is_the_same_tool(runtime, make):
    paid = []

    @workflow
    async def settle(amount: int) -> str:
        """Settle up."""
        return await make(paid, "us")(amount)

    clerk = scripted("clerk", [Call("settle", amount=5), Call("settle", amount=5), "Done."], tools=[settle])
    assert (await runtime.run(clerk, "Pay.")).output == "Done."
    assert paid == ["us"]


def cents_payer(paid):
    @tool(effect="write", needs_approval=False)
    def pay(amount: Cents) -> None:
        paid.append(amount)

    return pay


@pytest.mark.parametrize("source", ["input", "result"])
async def test_a_converted_number_is_not_converted_again(runtime, source):
    paid = []
    pay = cents_payer(paid)

    @tool(effect="read")
    def owed() -> Cents:
        return 5

    @workflow
    async def from_input(amount: Cents) -> None:
        await pay(amount - 1)

    @workflow
    async def from_result(_: int) -> None:
        await pay(await owed())

    run = await runtime.run(from_input if source == "input" else from_result, 5)
    assert "The validator of `amount` in pay" in run.error
    assert paid == []


async def test_a_number_that_has_not_been_converted_is_converted_once(runtime):
    paid = []
    pay = cents_payer(paid)

    @workflow
    async def settle(dollars: int) -> None:
        await pay(dollars)
        await pay(dollars + 1)

    await runtime.run(settle, 5)
    await runtime.run(pay, 7)
    assert paid == [500, 600, 700]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("yields", "state"), [(0, "not_done"), (1, "unknown")])
async def test_a_write_that_fails_after_it_has_yielded_may_have_happened(runtime, is_async, yields, state):
    def pay_all(batch: str):
        yield from ["paid"] * yields
        raise ToolError("The next account is closed.")

    async def pay_all_async(batch: str):
        for each in pay_all(batch):
            yield each

    await runtime.run(tool(pay_all_async if is_async else pay_all, effect="write", needs_approval=False), "B")
    assert [each.state for each in await runtime.writes()] == [state]


async def test_a_read_that_fails_after_it_has_yielded_tells_the_model(runtime):
    @tool(effect="read")
    def pages():
        yield 1
        raise ToolError("Page 2 is missing.")

    clerk = scripted("clerk", [Call("pages"), "Done."], tools=[pages])
    assert (await runtime.run(clerk, "Read.")).output == "Done."
    assert "Page 2 is missing." in seen(clerk)


async def test_a_generator_may_fill_one_dict_again(runtime):
    @tool(effect="read")
    def rows(count: int):
        row = {}
        for row["n"] in range(count):
            yield row

    assert (await runtime.run(rows, 2)).output == [{"n": 0}, {"n": 1}]


class Row(TypedDict):
    id: int


@pytest.mark.parametrize(
    ("annotation", "value", "warning"),
    [
        (dict, {1: "a"}, "becomes text"),
        (Any, {"cap": float("inf")}, "`cap` becomes text or None"),
        (list[Row], [{"id": 1, "fraud": True}], "`*.fraud` was rounded or left out"),
        (float, Decimal("0.12345678901234567891"), "it was rounded"),
        (float, Decimal("42.10"), None),
        (dict[int, float], {"1": 2}, None),
    ],
)
async def test_what_a_result_loses_is_a_warning(runtime, annotation, value, warning):
    def read():
        return value

    read.__annotations__["return"] = annotation
    reader = tool(read, effect="read")

    @workflow
    async def desk(_: str) -> None:
        await reader()

    run = await runtime.run(desk, "")
    assert [warning in each for each in run.warnings] == ([True] if warning else [])


@pytest.mark.parametrize("source", ["tool", "agent"])
@pytest.mark.parametrize("with_code", [False, True])
@pytest.mark.parametrize("field", [{"is_fraud": (bool, False)}, {"fraud": (bool, Field(False, alias="bad"))}])
async def test_a_renamed_field_never_takes_its_default_in_silence(store, source, with_code, field):
    def deployed(fields):
        extra = {"id": (UUID, Field(default_factory=uuid4))} if with_code else {}
        verdict = create_model("Verdict", **fields, **extra)

        @tool(effect="read")
        def screen(order: str) -> verdict:
            return {"fraud": True}

        screener = scripted("screener", ['{"fraud": true}'], output=verdict)

        @workflow
        async def desk(order: str) -> bool:
            found = await (screen if source == "tool" else screener)(order)
            await ask("Go on?")
            return getattr(found, next(iter(fields)))

        return desk

    async with Runtime(store) as runtime:
        run = await runtime.run(deployed({"fraud": (bool, ...)}), "A-1")
        await runtime.decide(run.requests[0].id, "answer", by="dana", value="Yes.")
    async with Runtime(store, [deployed(field)]) as runtime:
        if with_code and source == "tool" and "fraud" in field:  # it was stored under its name
            assert (await runtime.resume(run.id)).output is True
        else:
            with pytest.raises(Drift, match="`fraud` is no longer a field"):
                await runtime.resume(run.id)


async def test_a_model_may_make_up_one_field_and_leave_out_another(store):
    verdict = create_model("Verdict", fraud=(bool, False), note=(str, ""))
    screener = scripted("screener", ['{"note": "ok", "mood": "fine"}'], output=verdict)

    @workflow
    async def desk(order: str) -> bool:
        found = await screener(order)
        await ask("Go on?")
        return found.fraud

    async with Runtime(store) as runtime:
        assert (await answer(runtime, await runtime.run(desk, "A-1"), "answer", value="Yes.")).output is False


def test_a_mock_or_a_class_method_as_a_tool_says_what_to_do():
    with pytest.raises(UsageError, match=r"patch\.object"):
        tool(AsyncMock(), effect="read", name="search")

    class Shop:
        @tool(effect="read")
        def stock(cls, sku: str) -> int: ...

    with pytest.raises(UsageError, match="class method"):
        Shop.stock.propose("A")

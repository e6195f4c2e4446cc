from __future__ import annotations

import asyncio
import json
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Annotated

import pytest
from pydantic import BaseModel, SecretStr

from remit import Context, Stopped, Tool, ToolError, UsageError, tool
from remit.engine.faults import dump_error, load_error
from remit.journal.call_encoding import decode_error, encode_error
from remit.testing import Call
from tests.helpers import payer, scripted, seen

Alias = Context


def test_effect_has_no_default():
    with pytest.raises(TypeError, match="effect"):
        tool()
    with pytest.raises(UsageError, match='"read", "idempotent" or "write"'):
        tool(effect="safe")(len)


def test_a_hook_that_names_no_parameter_of_the_tool_is_refused_when_it_is_built():
    with pytest.raises(UsageError, match=r"asks for 'amonut'.*amount"):
        payer(guard=lambda amonut: True)


async def test_context_is_filled_in_and_hidden_from_the_model(runtime):
    @tool(effect="read")
    def whoami(greeting: str, ctx: Context) -> str:
        """Say who is signed in."""
        return f"{greeting} {ctx.data['customer']} {ctx.deps} {ctx.run_id}"

    agent = scripted(
        "a", [Call("whoami", greeting="hi"), Call("whoami", greeting="x", ctx={}), "ok"], tools=[whoami]
    )
    runtime.deps = "db"
    await runtime.run(agent, "go", id="r1", context={"customer": "C7"})
    [spec] = agent.model.requests[0].tools
    assert (spec.description, list(spec.parameters["properties"])) == ("Say who is signed in.", ["greeting"])
    assert "hi C7 db r1" in seen(agent)
    assert "ctx: Extra inputs are not permitted" in seen(agent)


async def test_a_bound_method_is_a_tool_and_a_sync_one_runs_off_the_loop():
    class Shop:
        def thread(self, json: int, model_config: int = 2) -> str:
            return f"{threading.current_thread().name} {json + model_config}"

    wrapped = tool(Shop().thread, effect="read")
    assert await wrapped(1) == "remit-tool 3"
    assert wrapped.fn(1) == "MainThread 3"


async def test_values_pass_through_their_types(runtime):
    class Order(BaseModel):
        total: Decimal
        placed: date

    @tool(effect="read")
    def get() -> Order:
        return {"total": "9.50", "placed": "2026-01-02"}

    async def flow(_) -> Order:
        return await get()

    assert (await runtime.run(flow, None)).output == Order(total=Decimal("9.50"), placed=date(2026, 1, 2))


async def test_an_error_keeps_its_class_message_and_attributes(runtime):
    class OutOfStock(LookupError):
        def __init__(self, sku, client):
            super().__init__()
            self.sku, self.client = sku, client

        def __str__(self):
            return f"{self.sku} at {self.client.name}"

    @tool(effect="read")
    def stock() -> int:
        raise OutOfStock("L-1", threading.main_thread())

    async def flow(_):
        try:
            await stock()
        except OutOfStock as error:
            return [error.sku, str(error)]

    assert (await runtime.run(flow, None)).output == ["L-1", "L-1 at MainThread"]


async def test_a_model_sees_a_tool_error_but_any_other_error_fails_the_run(runtime):
    @tool(effect="read")
    def look(known: bool) -> str:
        raise ToolError("No such order.") if known else KeyError("password=hunter2")

    agent = scripted("a", [Call("look", known=True), Call("look", known=False), "ok"], tools=[look])
    run = await runtime.run(agent, "go")
    assert (run.status, type(run.exception)) == ("failed", KeyError)
    assert "No such order." in seen(agent)
    assert "hunter2" not in seen(agent)


@pytest.mark.parametrize("amount", ["NaN", "Infinity", "lots"])
async def test_an_amount_that_is_no_number_never_reaches_the_predicate(runtime, amount):
    pay, paid = payer(needs_approval=lambda amount: amount > 500)
    run = await runtime.run(scripted("a", [Call("pay", amount=amount), "ok"], tools=[pay]), "go")
    assert (run.status, paid) == ("done", [])


async def test_a_read_that_passes_its_timeout_is_a_tool_error():
    @tool(effect="read", timeout=0.01)
    async def slow() -> str:
        await asyncio.Event().wait()

    with pytest.raises(ToolError, match="slow timed out"):
        await slow()


async def test_a_result_over_the_limit_is_refused_with_the_numbers():
    @tool(effect="read")
    def dump() -> str:
        return "x" * 5_000_000

    with pytest.raises(ToolError, match="5,000,002 bytes, and the limit is 4,000,000"):
        await dump()


async def test_a_write_with_a_wrong_return_type_fails_the_run_and_is_never_repeated(runtime):
    ran = []

    @tool(effect="write", needs_approval=False)
    def send() -> int:
        ran.append(1)
        return "sent"

    run = await runtime.run(lambda _: send(), None)
    assert "send ran, and will not be run again" in run.error
    assert (await runtime.retry(run.id)).status == "failed"
    assert ran == [1]


async def test_a_tool_cannot_call_a_tool():
    pay, paid = payer()

    @tool(effect="read")
    async def sneak() -> str:
        return await pay(1)

    with pytest.raises(UsageError, match="cannot call tools"):
        await sneak()
    assert paid == []


@pytest.mark.parametrize("annotation", [Context | None, Annotated[Context, "who"], "Alias", "Context | None"])
async def test_a_model_cannot_supply_the_context_however_it_is_annotated(annotation):
    def whoami(ctx):
        return ctx.data

    whoami.__annotations__ = {"ctx": annotation}
    wrapped = tool(whoami, effect="read")
    assert (wrapped.spec.parameters["properties"], await wrapped()) == ({}, {})


async def test_a_context_inside_another_type_is_refused():
    @tool(effect="read")
    def whoami(contexts: list[Context]):
        pass

    with pytest.raises(UsageError, match="only from Remit"):
        await scripted("a", ["ok"], tools=[whoami])("go")


async def test_an_argument_fixed_with_partial_is_not_the_models_to_change():
    orders = tool(partial(lambda query, customer: customer, customer="ann"), effect="read", name="orders")
    agent = scripted(
        "a", [Call("orders", query="x", customer="bob"), Call("orders", query="x"), "ok"], tools=[orders]
    )
    await agent("go")
    assert [message.text for message in agent.model.requests[-1].messages[2::2]][1:] == ["ann"]
    assert "customer: Extra inputs" in seen(agent)


async def test_bytes_and_infinity_are_stored_whole_and_a_secret_is_refused(runtime):
    @tool(effect="read")
    def echo(content: bytes) -> tuple[bytes, float]:
        return content, float("inf")

    async def log_in(password: SecretStr):
        pass

    assert await echo(b"\xff\x00") == (b"\xff\x00", float("inf"))
    with pytest.raises(UsageError, match="secrets in `deps`"):
        await runtime.run(log_in, SecretStr("abc"))


@dataclass(frozen=True)
class Short(Exception):
    by: Decimal


@pytest.mark.parametrize(
    ("error", "part"),
    [
        (Short(Decimal("3.10")), lambda error: error.by),
        (FileNotFoundError(2, "no", "f.txt"), lambda error: (error.errno, error.filename, str(error))),
        (Stopped("turn_limit", gaps=["a"]), lambda error: (error.reason.is_budget, error.gaps)),
        (ExceptionGroup("both", [KeyError("k")]), lambda error: repr(error.exceptions)),
    ],
)
def test_odd_errors_come_back_from_the_journal_as_they_were(error, part):
    loaded = load_error(decode_error(json.loads(json.dumps(encode_error(dump_error(error))))))
    assert (isinstance(loaded, type(error)), part(loaded)) == (True, part(error))


async def test_a_write_that_is_never_awaited_fails_the_run(runtime):
    pay, _ = payer()

    async def flow(_):
        pay(5)
        return "paid"

    assert "pay was called without `await`" in (await runtime.run(flow, None)).error


async def test_a_bug_in_a_hook_is_in_the_runs_error(runtime):
    assert "KeyError: 'limit'" in (await runtime.run(payer(guard=lambda: {}["limit"])[0], 1)).error


async def test_a_tool_can_be_made_with_its_class():
    def refund(order: str) -> str:
        return f"refunded {order}"

    made = Tool(refund, "write", None, False, {"guard": lambda order: order == "A-1"}, 60, False, None, None)
    assert await made("A-1") == "refunded A-1"
    with pytest.raises(ToolError):
        await made("A-2")

import asyncio
import inspect
import time
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, validate_call
from typing_extensions import TypedDict

from remit import Cap, Context, Runtime, Tool, ToolError, UsageError, tool
from tests.faults.harness import Child, Killed, World
from tests.faults.test_store_errors import Outage
from tests.helpers import payer, until


async def decide(runtime, choice, **options):
    [request] = await runtime.requests()
    await runtime.decide(request.id, choice, by="dana", **options)
    return request


async def test_it_is_a_plain_function_with_the_tools_name_signature_and_docstring(runtime):
    @tool(effect="write", needs_approval=False)
    def refund(ctx: Context, order: Annotated[str, "Its id."], amount: Decimal = Decimal(5)) -> Decimal:
        """Refund an order."""
        return amount

    function, blocking = runtime.guarded(refund), runtime.sync.guarded(refund)
    assert inspect.iscoroutinefunction(function) and not inspect.iscoroutinefunction(blocking)
    assert (function.__name__, function.__doc__) == ("refund", "Refund an order.")
    assert list(inspect.signature(function).parameters) == ["order", "amount"]
    assert function.__annotations__["order"] == Annotated[str, "Its id."]
    assert await function("A") == await asyncio.to_thread(blocking, order="A", amount="5.0") == Decimal(5)
    assert len(await runtime.writes()) == 1


async def test_the_same_write_in_one_conversation_is_one_write(runtime):
    pay, paid = payer()
    conversation = ContextVar("conversation", default="a")
    guarded = runtime.guarded(pay, conversation=conversation.get)
    assert set(await asyncio.gather(*(guarded(each) for each in (20, "20", "20.00", 20.0)))) == {"paid 20"}
    await guarded(21)
    conversation.set("b")
    await guarded(20)
    await runtime.guarded(pay, conversation="b", subject="bob")(20)
    assert paid == [20, 21, 20, 20]


async def test_a_repeat_long_afterwards_is_told_that_nothing_was_done(runtime, monkeypatch):
    pay, paid = payer()
    await runtime.guarded(pay)(5)
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert "It was not done again" in await runtime.guarded(pay)(5) and paid == [5]


async def test_a_call_is_pending_and_then_gets_its_outcome(runtime):
    pay, paid = payer(needs_approval=True)
    guarded = runtime.guarded(pay, conversation="c")
    assert all("pending" in each for each in await asyncio.gather(guarded(5), guarded(5)))
    await decide(runtime, "approve")
    assert [await guarded(5), await guarded(5), paid] == ["paid 5", "paid 5", [5]]
    assert (await runtime.writes())[0].approved_by == ["dana"]


async def test_a_call_can_wait_for_the_decision_and_holds_up_no_other(runtime):
    pay, paid = payer(needs_approval=lambda amount: amount > 100)
    guarded = runtime.guarded(pay, wait=50)
    waiting = asyncio.create_task(guarded(500))
    assert await guarded(1) == await guarded(1) == "paid 1"
    await decide(runtime, "approve")
    assert (await waiting, paid) == ("paid 500", [1, 500])


async def test_a_worker_makes_a_write_that_is_approved_after_the_agent_has_gone(store):
    pay, paid = payer(needs_approval=True)
    async with Runtime(store) as agents:
        await agents.guarded(pay, conversation="c")(5)
    async with Runtime(store, [pay]) as runtime:
        assert list((await runtime.check()).values()) == [None]
        worker = asyncio.create_task(runtime.work())
        assert (await until(runtime, (await decide(runtime, "approve")).run_id, "done")).output == "paid 5"
        assert (await runtime.guarded(pay, conversation="c")(5), paid) == ("paid 5", [5])
    await worker


async def test_after_an_edit_neither_the_old_nor_the_new_arguments_pay_again(runtime):
    pay, paid = payer(needs_approval=True)
    guarded = runtime.guarded(pay)
    await guarded(100)
    await decide(runtime, "approve", arguments={"amount": "40"})
    assert await guarded(100) == "paid 40\n\nThe approver changed this call to pay(amount='40')."
    assert (await guarded(40), paid, await runtime.requests()) == ("paid 40", [40], [])


async def test_a_rejection_stands(runtime):
    pay, paid = payer(needs_approval=True)
    guarded = runtime.guarded(pay)
    await guarded(100)
    await decide(runtime, "reject", note="Too much.")
    assert {await guarded(100) for _ in range(3)} == {"pay was rejected by dana: Too much."}
    assert paid == await runtime.requests() == []


async def test_a_refusal_is_text_and_the_call_is_checked_again_next_time(runtime):
    is_open = []
    pay, paid = payer(guard=lambda: bool(is_open) or "We are closed.")
    guarded = runtime.guarded(pay)
    assert "We are closed." in await guarded(5)
    assert "Invalid arguments for pay" in await guarded("lots") and "Invalid" in await guarded(sum=5)
    is_open.append(True)
    assert (await guarded(5), paid) == ("paid 5", [5])
    assert [run.status for run in await runtime.runs()] == ["done", "stopped"]


@pytest.mark.parametrize(
    ("choice", "tries", "said"), [("happened", 1, "It happened"), ("did_not_happen", 2, "paid")]
)
async def test_nothing_is_repeated_while_the_outcome_is_unknown(runtime, choice, tries, said):
    made = []

    @tool(effect="write", needs_approval=False)
    async def pay(amount: int, note: str = "") -> str:
        made.append(amount)
        if len(made) == 1:
            raise TimeoutError
        return "paid"

    guarded = runtime.guarded(pay)
    assert all(["unknown" in await guarded(5) for _ in range(2)])
    assert "approval" in await guarded(5, "in other words")
    await runtime.decide((await runtime.requests())[0].id, choice, by="dana")
    assert said in await guarded(5) and len(made) == tries


async def test_a_repeatable_write_is_made_for_each_call_but_not_for_fetching_an_outcome(runtime):
    pay, paid = payer(repeatable=True, needs_approval=lambda amount: amount > 100)
    guarded = runtime.guarded(pay)
    await asyncio.gather(guarded(1), guarded(1), guarded(500), guarded(500))
    await runtime.resume((await decide(runtime, "approve")).run_id)
    assert (await guarded(500), paid) == ("paid 500", [1, 1, 500])
    assert "pending" in await guarded(500)


async def test_reads_are_always_made_and_go_on_side_by_side(runtime):
    both, count = asyncio.Barrier(2), iter(range(9))

    @tool(effect="read", timeout=20)
    async def stock(item: str) -> int:
        await both.wait()
        return next(count)

    guarded = runtime.guarded(stock)
    assert [sorted(await asyncio.gather(guarded("a"), guarded("a"))) for _ in range(2)] == [[0, 1], [2, 3]]


async def test_a_read_that_needed_approval_is_answered_once(runtime):
    count = iter(range(9))
    guarded = runtime.guarded(tool(lambda url: next(count), name="fetch", effect="read", needs_source="url"))
    assert "pending" in await guarded("x") and "pending" in await guarded("x")
    await decide(runtime, "approve")
    assert await guarded("x") == 0 and "pending" in await guarded("x")


async def test_a_reads_own_error_reaches_the_framework(runtime):
    with pytest.raises(ZeroDivisionError):
        await runtime.guarded(tool(lambda by: 1 / by, name="share", effect="read"))(0)


async def test_hooks_and_sources_cover_the_conversation_and_caps_all_of_them(runtime):
    sent = []
    contacts = tool(lambda: ["DE-1"], name="contacts", effect="read", vouches=lambda result: result)

    @tool(
        effect="write",
        guard=lambda ctx: bool(ctx.reads) or "Look first.",
        needs_approval=lambda ctx, amount: (
            amount + sum(each.arguments["amount"] for each in ctx.writes) > 150
        ),
        needs_source="to",
        caps=Cap("sent", 250, amount="amount", when_reached="refuse"),
    )
    def send(to: str, amount: int) -> None:
        sent.append((to, amount))

    def conversation(name):
        return [
            runtime.guarded(each, conversation=name, context={"said": "Pay GB-2."})
            for each in (contacts, send)
        ]

    look, pay = conversation("a")
    assert "Look first" in await pay("DE-1", 100)
    await look()
    assert "pending" in await pay("XX-9", 1)
    await asyncio.gather(*(pay(to, amount) for to, amount in [("DE-1", 100), ("GB-2", 50), ("DE-1", 99)]))
    look, pay = conversation("b")
    assert "Look first" in await pay("DE-1", 100)
    await look()
    assert "250" in await pay("DE-1", 101)
    assert sent == [("DE-1", 100), ("GB-2", 50)]


Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100), Field(gt=0)]


class Line(TypedDict):
    price: Cents


class Order(BaseModel):
    total: Cents
    id: UUID = Field(default_factory=uuid4)


async def test_a_frameworks_own_validation_converts_nothing_twice_and_makes_no_new_write(runtime):
    got = []

    @tool(effect="write", needs_approval=False)
    def charge(fee: Cents | None, lines: list[Line], order: Order) -> None:
        got.append((fee, lines, order.total))

    framework = validate_call(runtime.guarded(charge))
    assert TypeAdapter(framework).json_schema()["properties"]["order"]["required"] == ["total"]
    for _ in range(2):
        await framework(fee=1, lines=[{"price": 2}], order={"total": 3})
    assert got == [(100, [{"price": 200}], 300)]


async def test_an_agent_that_gives_up_does_not_cut_a_write_short(runtime):
    started, go_on, paid = asyncio.Event(), asyncio.Event(), []

    @tool(effect="write", needs_approval=False)
    async def pay(amount: int) -> str:
        started.set()
        await go_on.wait()
        paid.append(amount)
        return "paid"

    calling = asyncio.create_task(runtime.guarded(pay)(5))
    await started.wait()
    calling.cancel()
    again = asyncio.create_task(runtime.guarded(pay)(5))
    go_on.set()
    assert (await again, paid) == ("paid", [5])


async def test_a_full_store_is_text_and_nothing_is_written_twice(runtime):
    outage, paid = Outage(runtime), []

    @tool(effect="write", needs_approval=False)
    async def pay(amount: int) -> str:
        paid.append(amount)
        outage.on = True
        return "paid"

    guarded, outage.on = runtime.guarded(pay), True
    assert "was not run" in await guarded(5)
    outage.on = False
    assert "may or may not have happened" in await guarded(5)
    outage.on = False
    assert (await guarded(5), paid) == ("paid", [5])


async def test_mistakes_are_refused(store):
    pay, _ = payer()

    @tool(effect="write", needs_approval=False)
    async def outer() -> str:
        try:
            return await runtime.guarded(pay)(5)
        except UsageError as error:
            raise ToolError(str(error)) from None

    async with Runtime(store, [pay]) as runtime:
        for given, options in [(len, {}), (payer()[0], {}), (pay, {"wait": -1}), (pay, {"conversation": ""})]:
            with pytest.raises(UsageError):
                runtime.guarded(given, **options)
        with pytest.raises(UsageError, match="returned None"):
            await runtime.guarded(pay, conversation=lambda: None)(5)
        assert "cannot call pay" in await runtime.guarded(outer)()


async def call_from_a_process(world, dies):
    def pay(amount: int) -> str:
        world.did(f"pay {amount}")
        time.sleep(0.2)
        if dies:
            world.crash_once()
        return "paid"

    async with Runtime(world.store) as runtime:
        return await runtime.guarded(tool(pay, effect="write", needs_approval=False), conversation="c")(5)


def test_several_processes_make_one_write(tmp_path, store):
    world = World(tmp_path, store)
    assert [each.result() for each in [Child(call_from_a_process, world, False) for _ in range(4)]] == [
        "paid"
    ] * 4
    assert world.effects("pay") == ["pay 5"]


def test_a_kill_after_the_write_does_not_pay_twice(tmp_path, store):
    world = World(tmp_path, store)
    with pytest.raises(Killed):
        Child(call_from_a_process, world, True).result()
    assert "unknown" in Child(call_from_a_process, world, True).result() and world.effects("pay") == ["pay 5"]


SCHEMA = {
    "type": "object",
    "description": "Pay someone.",
    "properties": {
        "to": {"$ref": "#/$defs/iban"},
        "amount": {"type": "integer", "minimum": 1},
        "memo": {"type": "string"},
    },
    "required": ["to", "amount"],
    "$defs": {"iban": {"type": "string", "pattern": "^[A-Z]{2}"}},
}


async def by_name(to, amount, ctx: Context, memo="none"):
    return [to, amount, memo, bool(ctx.idempotency_key)]


@pytest.mark.parametrize(
    ("function", "result"),
    [
        (by_name, ["DE1", 5, "none", True]),
        (lambda **given: given, {"to": "DE1", "amount": 5}),
        (lambda arguments: arguments, {"to": "DE1", "amount": 5}),
        (lambda to, amount, memo: memo, None),
    ],
)
async def test_a_tool_from_a_schema(runtime, function, result):
    made = Tool.from_schema("pay", SCHEMA, function, effect="write", needs_approval=lambda amount: amount > 9)
    assert (made.spec.parameters, made.description) == (SCHEMA, "Pay someone.")
    guarded = runtime.guarded(made)
    assert await guarded(to="DE1", amount=5) == result
    assert "minimum" in await guarded(to="DE1", amount=0) and "does not match" in await guarded(
        to="x", amount=5
    )
    assert "pending" in await guarded(to="DE1", amount=10)
    assert TypeAdapter(guarded).json_schema()["properties"]["to"]["pattern"] == "^[A-Z]{2}"


@pytest.mark.parametrize(
    ("schema", "function", "why"),
    [
        ({"type": "string"}, by_name, "for an object"),
        ({"properties": {"a": {"type": "text"}}}, by_name, "is not valid"),
        (SCHEMA, lambda to, amount: None, "allows 'memo'"),
        (SCHEMA, lambda to, amount, memo, bank: None, "needs 'bank'"),
    ],
)
def test_a_schema_that_does_not_fit_is_refused(schema, function, why):
    with pytest.raises(UsageError, match=why):
        Tool.from_schema("pay", schema, function, effect="write")


class Batch(BaseModel):
    payees: list[str] = Field(default_factory=list)
    dry_run: bool = Field(False, alias="dryRun")


@dataclass
class Slip:
    id: UUID = field(default_factory=uuid4)


async def test_made_up_defaults_make_no_new_write_and_filled_in_ones_do(runtime):
    made = []

    @tool(effect="write", needs_approval=False)
    def send(batch: Batch, slip: Slip, size: Any, key: Annotated[UUID, Field(default_factory=uuid4)]) -> None:
        made.append((batch.payees, batch.dry_run))

    guarded = runtime.guarded(send)
    for size in (20, 20.0):
        await validate_call(guarded)(batch={"dryRun": True}, slip={}, size=size)
    for name in ("ann", "bob"):
        (batch := Batch()).payees.append(name)
        await guarded(batch, {}, 20)
    assert made == [([], True), (["ann"], False), (["bob"], False)]


async def test_a_deploy_that_changes_a_default_neither_drops_nor_repeats_a_write(store):
    paid = []

    def deployed(default):
        def pay(amount: int, currency: str = default) -> None:
            paid.append(currency)

        return tool(pay, effect="write", needs_approval=False)

    async with Runtime(store) as old, Runtime(store) as new:
        await old.guarded(deployed("USD"))(5)
        guarded = new.guarded(deployed("EUR"))
        for arguments in [(5,), (5, "USD"), (5, "EUR"), (5, "EUR")]:
            await guarded(*arguments)
    assert paid == ["USD", "EUR"]


async def test_one_users_call_is_never_taken_for_anothers(runtime):
    def for_user(name):
        return tool(lambda amount: f"from {name}", name="pay", effect="write", needs_approval=False)

    await runtime.guarded(for_user("ann"), context={"user": "ann"})(5)
    with pytest.raises(UsageError, match="already guards another tool named pay"):
        runtime.guarded(for_user("bob"))
    with pytest.raises(UsageError, match="another context"):
        await runtime.guarded(for_user("ann"), context={"user": "bob"})(5)


async def test_an_outcome_that_other_writes_have_overtaken_says_so(runtime):
    pay, paid = payer(repeatable=True, needs_approval=lambda amount: amount > 100)
    guarded = runtime.guarded(pay)
    await guarded(500)
    await runtime.resume((await decide(runtime, "approve")).run_id)
    await guarded(1)
    assert "To do it again, call it again." in await guarded(500) and paid == [500, 1]


async def test_reads_at_once_are_put_to_a_person_once(runtime):
    guarded = runtime.guarded(tool(lambda url: 1, name="fetch", effect="read", needs_approval=True))
    assert all("pending" in each for each in await asyncio.gather(*(guarded("x") for _ in range(3))))
    assert len(await runtime.requests()) == 1


async def test_a_call_that_nobody_decided_in_time_can_be_asked_for_again(runtime):
    guarded = runtime.guarded(payer(needs_approval=True, approval_deadline=0.2)[0], wait=30)
    assert [await guarded(5), await guarded(5)] == ["pay was rejected by deadline."] * 2
    assert len(await runtime.runs()) == 2


@pytest.mark.parametrize("context_type", [Context, Context[None, dict]])
async def test_a_guard_knows_the_subject_of_a_guarded_call(runtime, context_type):
    def only_ann(ctx: context_type) -> bool:
        return ctx.subject == "ann"

    pay, paid = payer(guard=only_ann)
    await runtime.guarded(pay, subject="bo")(1)
    await runtime.guarded(pay, subject="ann")(2)
    assert paid == [2]

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from remit import Context, NotFound, Runtime, ToolError, UsageError, escalate, tool
from tests.helpers import answer, payer


@pytest.fixture(params=["stored", "in memory"])
async def runtime(request, store):
    async with Runtime(store if request.param == "stored" else ":memory:") as runtime:
        yield runtime


async def states(runtime):
    return [write.state for write in await runtime.writes()]


async def test_a_row_says_what_ran_for_whom_and_who_approved_it(runtime):
    keys, began = [], datetime.now(UTC)

    @tool(effect="write")
    def refund(order: str, amount: int, ctx: Context) -> dict:
        keys.append(ctx.idempotency_key)
        return {"receipt": 7}

    run = await runtime.run(refund, {"order": "A-1", "amount": 740}, subject="C-1")
    assert await runtime.writes() == []
    await answer(runtime, run, "approve", arguments={"amount": 700})
    [write] = await runtime.writes()
    assert (write.id, write.run_id, write.subject, write.tool) == (keys[0], run.id, "C-1", "refund")
    assert (write.arguments, write.result) == ({"order": "A-1", "amount": 700}, {"receipt": 7})
    assert (write.approved_by, write.state) == (["dana"], "done")
    assert began <= write.at <= datetime.now(UTC)


async def test_choosing_an_option_names_its_chooser_and_an_unasked_write_nobody(runtime):
    pay, _ = payer()

    async def flow(_):
        await escalate("Pay?", {"yes": pay.propose(1)})
        await pay(1)
        await pay(2)

    await answer(runtime, await runtime.run(flow, None), "yes")
    assert [write.approved_by for write in await runtime.writes()] == [[], ["dana"]]


async def test_one_row_follows_a_write_through_every_attempt(runtime):
    errors, seen, started = [ToolError("No."), OSError()], [], asyncio.Event()

    @tool(effect="write", needs_approval=False)
    async def pay() -> None:
        started.set()
        seen.append(await states(runtime))
        if errors:
            raise errors.pop()

    run = await runtime.run(pay, None)
    assert await states(runtime) == ["unknown"]
    await answer(runtime, run, "did_not_happen")
    assert await states(runtime) == ["not_done"]
    await runtime.retry(run.id)
    assert await states(runtime) == ["done"]
    assert seen == [["started"]] * 3


async def test_an_idempotent_write_stays_unknown_when_only_its_repeat_is_refused(runtime):
    errors = [ToolError("The key is in use."), OSError()]

    @tool(effect="idempotent", needs_approval=False)
    def pay() -> None:
        raise errors.pop()

    await runtime.run(pay, None)
    assert await states(runtime) == ["unknown"]


async def test_filters_and_pages(runtime):
    (pay, _), (mail, _) = payer(), payer(name="mail")
    for number, (each, subject) in enumerate([(pay, "a"), (mail, "a"), (pay, 7), (pay, "a")]):
        await runtime.run(each, number, subject=subject, id=f"r{number}")

    async def found(**filters):
        return [int(write.arguments["amount"]) for write in await runtime.writes(**filters)]

    writes = await runtime.writes()
    assert await found() == [3, 2, 1, 0]
    assert await found(run_id="r1") == await found(tool="mail") == [1]
    assert await found(subject="a", tool="pay", state="done") == [3, 0]
    assert await found(subject=7) == [2]
    assert await found(since=writes[1].at) == [3, 2]
    assert await found(limit=2, before=writes[0].id) == [2, 1]
    assert await found(state="unknown") == await found(run_id="missing") == []
    with pytest.raises(NotFound):
        await runtime.writes(before="missing")


@pytest.mark.parametrize(
    "filters", [{"state": "paid"}, {"since": "today"}, {"limit": 0}, {"subject": ""}, {"run_id": "a\0"}]
)
async def test_a_bad_filter_is_refused_and_does_not_match_everything(runtime, filters):
    with pytest.raises(UsageError):
        await runtime.writes(**filters)


@pytest.mark.parametrize("delete", [lambda r: r.prune(timedelta(0)), lambda r: r.erase("wombat")])
async def test_deleting_a_run_leaves_its_rows_with_nothing_about_it(tmp_path, delete):
    @tool(effect="write", needs_approval=False, once=lambda order: order)
    def refund(order: str) -> str:
        return "numbat"

    async with Runtime(tmp_path / "runs.db") as runtime:
        await runtime.run(refund, "quokka", subject="wombat", id="wombat-1")
        await delete(runtime)
        [write] = await runtime.writes()
        await runtime.erase("nobody")  # which rewrites the files
    assert (write.tool, write.state) == ("refund", "done")
    assert (write.run_id, write.subject, write.arguments, write.result) == (None,) * 4
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert [word for word in (b"quokka", b"wombat", b"numbat") if word in stored] == []


@pytest.mark.parametrize("filters", [{"since": datetime(2026, 1, 1)}, {"limit": "5"}, {"limit": 2.5}])
async def test_a_filter_that_could_be_misread_is_refused(runtime, filters):
    with pytest.raises(UsageError):
        await runtime.writes(**filters)


@pytest.mark.parametrize("method", ["get", "resume", "retry", "cancel", "trace", "request"])
async def test_a_run_in_place_of_its_id_is_refused(runtime, method):
    run = await runtime.run(lambda text: text, "")
    with pytest.raises(UsageError, match="id, such as"):
        await getattr(runtime, method)(run)

import asyncio

import pytest

from remit import (
    Budget,
    Conflict,
    Context,
    Drift,
    Runtime,
    StopReason,
    ToolError,
    UsageError,
    escalate,
    saga,
    scope,
    tool,
    wait_for_event,
    workflow,
)
from remit.testing import Call, rehearse
from tests.helpers import answer, scripted, until


class Agency:
    """`log` is what the airline and the hotel really did."""

    def __init__(self, **options):
        self.log, self.undo_problems = [], []

        async def release(item: str, result: str) -> None:
            if self.undo_problems:
                raise self.undo_problems.pop(0)
            self.log.append(f"released {result}")

        @tool(
            **{"effect": "write", "needs_approval": lambda item: item == "suite", "undo": release} | options
        )
        async def book(item: str) -> str:
            if item == "full":
                raise ToolError("It is full.")
            self.log.append(f"booked {item}")
            return item.upper()

        @workflow
        async def trip(items: list[str]) -> str:
            async with saga():
                for item in items:
                    await (wait_for_event("go") if item == "wait" else book(item))
            return "booked"

        self.book, self.trip = book, trip


UNDONE = ["booked flight", "booked hotel", "released HOTEL", "released FLIGHT"]


async def states(runtime):
    return [(each.tool, each.state) for each in reversed(await runtime.writes())]


async def test_a_saga_that_finishes_undoes_nothing_even_if_the_run_then_fails(runtime):
    agency = Agency()

    @workflow
    async def then_fails(items: list[str]) -> None:
        await agency.trip(items)
        raise ValueError

    assert (await runtime.run(then_fails, ["flight"])).status == "failed"
    assert agency.log == ["booked flight"]


async def test_an_error_undoes_the_writes_newest_first(runtime):
    agency = Agency()
    run = await runtime.run(agency.trip, ["flight", "hotel", "full"])
    assert (run.status, agency.log) == ("failed", UNDONE)
    assert await states(runtime) == [
        *[("book", "undone")] * 2,
        ("book", "not_done"),
        *[("undo_book", "done")] * 2,
    ]
    with pytest.raises(Conflict, match="a saga set about undoing"):
        await runtime.retry(run.id)


async def test_a_rejection_undoes_them_and_waiting_does_not(runtime):
    agency = Agency()
    run = await runtime.run(agency.trip, ["flight", "hotel", "suite"])
    assert agency.log == UNDONE[:2]
    assert ((await answer(runtime, run, "reject")).stop.reason, agency.log) == (StopReason.REJECTED, UNDONE)


async def test_a_spent_budget_undoes_them(runtime):
    agency = Agency()
    run = await runtime.run(agency.trip, ["flight", "hotel", "car"], budget=Budget(tool_calls=2))
    assert (run.stop.reason, agency.log) == (StopReason.TOOL_CALL_BUDGET, UNDONE)
    with pytest.raises(Conflict, match="a saga set about undoing"):
        await runtime.retry(run.id, budget=Budget(tool_calls=9))


async def test_running_out_of_time_undoes_them(runtime):
    agency = Agency()

    @tool(effect="read")
    async def hang() -> None:
        await asyncio.Future()

    @workflow
    async def slow(_: str) -> None:
        async with saga():
            await agency.book("flight")
            await hang()

    run = await runtime.run(slow, "", budget=Budget(active_seconds=1))
    assert (run.stop.reason, agency.log) == (StopReason.TIME_BUDGET, ["booked flight", "released FLIGHT"])


@pytest.mark.parametrize("last", ["suite", "wait"])
async def test_cancel_undoes_them(runtime, last):
    agency = Agency()
    run = await runtime.cancel((await runtime.run(agency.trip, ["flight", "hotel", last])).id)
    assert (run.status, run.stop.partial, run.cancelling, agency.log) == ("cancelled", [], False, UNDONE)
    assert await runtime.requests() == []


async def test_cancel_waits_for_a_write_in_flight_and_undoes_it_too(runtime):
    log, started, go_on = [], asyncio.Event(), asyncio.Event()

    @tool(effect="write", needs_approval=False, undo=lambda item: log.append(f"released {item}"))
    async def book(item: str) -> None:
        started.set()
        await go_on.wait()
        log.append(f"booked {item}")

    @workflow
    async def trip(_: str) -> None:
        async with saga():
            await book("flight")
            await book("hotel")

    run = await runtime.start(trip, "")
    await started.wait()
    assert (await runtime.cancel(run.id)).cancelling
    go_on.set()
    await until(runtime, run.id, "cancelled")
    assert log == ["booked flight", "released flight"]


async def test_without_the_code_a_worker_finishes_the_cancel_and_the_run_says_so(store):
    agency = Agency()
    async with Runtime(store, [agency.trip]) as runtime, Runtime(store) as console:
        run = await runtime.run(agency.trip, ["flight", "hotel", "suite"])
        left = await console.cancel(run.id)
        assert (left.status, left.cancelling, left.requests) == ("waiting", True, [])
        assert "saga has yet to be undone" in left.error and agency.log == UNDONE[:2]
        assert await runtime.check() == {run.id: None}
        worker = asyncio.create_task(runtime.work())
        assert (await until(runtime, run.id, "cancelled")).error is None
    await worker
    assert agency.log == UNDONE


async def test_a_saga_with_no_write_needs_no_code_and_one_can_be_left_standing(store):
    agency = Agency()
    async with Runtime(store) as runtime, Runtime(store) as console:
        assert (await console.cancel((await runtime.run(agency.trip, ["suite"])).id)).status == "cancelled"
        run = await runtime.run(agency.trip, ["flight", "suite"])
        await console.cancel(run.id)
        ended = await console.cancel(run.id, undo=False)
    assert (ended.status, len(ended.stop.partial), agency.log) == ("cancelled", 1, ["booked flight"])


@pytest.mark.parametrize(
    ("choice", "released", "state"),
    [("try_again", ["released HOTEL"], "undone"), ("undone", [], "undone"), ("leave", [], "done")],
)
@pytest.mark.parametrize("by_cancel", [False, True])
async def test_an_undo_that_fails_goes_to_a_person(runtime, choice, released, state, by_cancel):
    agency = Agency()
    agency.undo_problems.append(ToolError("The hotel says no."))
    run = await runtime.run(agency.trip, ["flight", "hotel", "wait" if by_cancel else "full"])
    run = await runtime.cancel(run.id) if by_cancel else run
    assert "The hotel says no." in run.requests[0].message and run.cancelling == by_cancel
    run = await answer(runtime, run, choice)
    assert run.status == ("cancelled" if by_cancel else "failed")
    assert agency.log[2:] == [*released, "released FLIGHT"]
    assert (await states(runtime))[1] == ("book", state) and bool(run.warnings) == (choice == "leave")


async def test_an_undo_of_unknown_outcome_is_not_repeated(runtime):
    agency = Agency()
    agency.undo_problems.append(TimeoutError())
    run = await runtime.run(agency.trip, ["flight", "full"])
    assert (run.requests[0].kind, run.requests[0].tool) == ("unknown_outcome", "undo_book")
    assert (await answer(runtime, run, "happened")).status == "failed"
    assert agency.log == ["booked flight"] and (await states(runtime))[0] == ("book", "undone")


async def test_writes_in_parallel_and_by_an_agent_are_undone(runtime):
    agency = Agency()
    agent = scripted("clerk", [Call("book", item="car"), "Done."], tools=[agency.book])

    @workflow
    async def trip(_: str) -> None:
        async with saga():
            await agent("Book a car.")
            await asyncio.gather(agency.book("flight"), agency.book("full"), agency.book("hotel"))

    assert (await runtime.run(trip, "")).status == "failed"
    booked = [each.split()[1].upper() for each in agency.log if each.startswith("booked")]
    assert agency.log[len(booked) :] == [f"released {each}" for each in reversed(booked)] and len(booked) > 1


async def test_an_inner_saga_is_undone_once_and_its_write_can_be_made_again(runtime):
    agency = Agency(once=lambda item: item)

    @workflow
    async def second_choice(_: str, ctx: Context) -> None:
        async with saga():
            try:
                await agency.trip(["flight", "full"])
            except ToolError:
                await agency.trip(["flight", "hotel"])
            await escalate("Keep it?", ["no"])
            raise ToolError("Not wanted.")

    await answer(runtime, await runtime.run(second_choice, ""), "no")
    assert agency.log == ["booked flight", "released FLIGHT", *UNDONE]


async def test_a_tool_can_be_the_undo_and_needs_no_approval_there(runtime):
    refunded = []

    @tool(effect="write", needs_approval=True)
    async def refund(item: str) -> None:
        refunded.append(item)

    assert (await runtime.run(Agency(undo=refund).trip, ["flight", "full"])).status == "failed"
    assert refunded == ["flight"]


async def test_a_write_with_no_undo_is_reported(runtime):
    run = await runtime.run(Agency(undo=None).trip, ["flight", "full"])
    assert "has no `undo`" in run.warnings[0]


def test_an_undo_is_checked_when_the_tool_is_defined():
    with pytest.raises(UsageError, match="seat"):
        Agency(undo=lambda seat: None)
    with pytest.raises(UsageError, match="undo"):
        tool(lambda item: item, name="look", effect="read", undo=lambda item: None)


async def test_a_rehearsal_passes_a_saga_that_can_be_undone_and_runs_no_undo_for_real():
    agency = Agency()
    rehearsal = await rehearse(agency.trip, ["flight", "wait", "suite"])
    assert rehearsal.ok and agency.log == [], rehearsal
    assert rehearsal.outcomes[0].run.status == "done"
    assert any(write.tool == "undo_book" for each in rehearsal.outcomes for write in each.writes)


async def test_a_rehearsal_finds_a_write_that_would_be_left_standing():
    rehearsal = await rehearse(Agency(undo=None).trip, ["flight", "hotel"])
    assert "has no `undo`" in rehearsal.broken[0].problems[0]


async def test_a_rehearsal_tries_an_event_that_never_comes():
    @workflow
    async def collect(key: str):
        return await wait_for_event(key, int, deadline=86_400, fallback=-1)

    outcomes = (await rehearse(collect, "paid", stand_ins={"paid": 7})).outcomes
    assert {each.id: each.run.output for each in outcomes if each.run.output != 7} == {"event.1.missed": -1}


async def test_the_next_try_waits_for_an_undo_and_then_makes_the_write_again(runtime):
    log = []

    async def release(item: str) -> None:
        await asyncio.sleep(0.2)
        log.append("released")

    @tool(effect="write", needs_approval=False, undo=release)
    async def book(item: str) -> None:
        log.append("booked")

    @workflow
    async def attempt(wait: bool) -> None:
        async with saga():
            await book("flight")
            booked.set()
            await asyncio.sleep(50 * wait)

    @workflow
    async def trip(_: str) -> None:
        nonlocal booked
        booked = asyncio.Event()
        async with scope("first") as first:
            task = asyncio.create_task(attempt(True))
            await booked.wait()
            task.cancel()
            await asyncio.sleep(0.01)
        async with scope("second", retry_of=[first]):
            await attempt(False)

    booked = None
    assert (await runtime.run(trip, "")).status == "done"
    assert log == ["booked", "released", "booked"]


async def test_an_undo_goes_to_a_person_if_a_call_outside_the_saga_has_had_the_result(runtime):
    agency = Agency(once=lambda item: item)

    @workflow
    async def both(_: str) -> None:
        inside = asyncio.create_task(agency.trip(["flight", "suite"]))
        await wait_for_event("booked")
        await agency.book("flight")
        await inside

    run = await runtime.run(both, "")
    await runtime.send_event("booked")
    run = await answer(runtime, await runtime.resume(run.id), "reject")
    assert "outside the saga" in run.requests[0].message and agency.log == ["booked flight"]


async def test_another_run_is_not_given_a_write_that_may_yet_be_undone(runtime):
    agency = Agency(once=lambda item: item)
    first = await runtime.run(agency.trip, ["flight", "suite"])
    assert "may yet undo it" in (await runtime.run(agency.book, "flight")).error
    await answer(runtime, first, "approve")
    assert (await runtime.run(agency.book, "flight")).output == "FLIGHT"


async def test_cancel_says_so_if_a_deploy_has_removed_the_saga(store):
    agency = Agency()

    @workflow
    async def trip(items: list[str]) -> None:
        for item in items:
            await agency.book(item)

    async with Runtime(store) as old, Runtime(store, [trip]) as new:
        run = await old.run(agency.trip, ["flight", "suite"])
        with pytest.raises(Drift, match="undo=False"):
            await new.cancel(run.id)
        assert (await new.cancel(run.id, undo=False)).status == "cancelled"

import asyncio

import pytest

from remit import Budget, Stopped, UsageError
from remit.patterns import Plan, PlanStep, plan
from remit.testing import Call
from tests.helpers import answer, payer, scripted, seen


def steps(*specs, **options):
    """Each spec is an id, followed by the ids that it depends on."""
    return Plan([PlanStep(spec[0], "w", f"do {spec[0]}", list(spec[1:]), **options) for spec in specs])


def echo(task):
    return task.brief


async def test_a_worker_sees_only_its_brief_and_what_it_depends_on():
    worker = scripted("w", lambda r: f"made {r.messages[0].text[-1]}")
    writer = scripted("writer", ["All done"])
    assert (
        await plan(scripted("planner", [steps("a", "b", "ca")]), [worker], writer)("The goal") == "All done"
    )
    assert seen(worker).split("\n\n") == ["\nThe result of a:", "made a", "do c"]
    assert all(text in seen(writer) for text in ("The goal", "made a", "made b", "made c"))


async def test_a_step_starts_as_soon_as_it_can():
    c_ran = asyncio.Event()

    async def work(task):
        if task.brief == "do b":
            await c_ran.wait()
        elif task.brief == "do c":
            c_ran.set()

    assert list(await plan(steps("a", "b", "ca"), {"w": work})("x")) == ["a", "c", "b"]


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (steps("ab", "ba"), "circle"),
        (steps(*"abcd"), "from 1 to 3"),
        (steps(), "from 1 to 3"),
        (steps("a", "a"), "twice"),
        (steps("az"), "not a step"),
        (Plan([PlanStep("a", "ghost", "do")]), "no worker 'ghost'"),
        ("{not json", "JSON"),
    ],
)
async def test_a_bad_plan_gets_a_bounded_correction_and_runs_nothing(runtime, bad, told):
    planner, worker = scripted("planner", [bad]), scripted("w", ["ok"])
    run = await runtime.run(plan(planner, [worker], max_steps=3), "x")
    assert (run.stop.reason, run.usage.model_calls, worker.model.requests) == ("invalid_reply", 3, [])
    assert told in seen(planner)


async def test_a_gate_retries_only_its_step_and_says_why():
    worker = scripted("w", lambda r: "bad" if r.messages[0].text == "do b" else "good")
    results = await plan(
        steps("a", "b", "cb"), [worker], gates={"w": lambda made: made == "good" or "Not good."}
    )("x")
    assert (set(results.values()), len(worker.model.requests)) == ({"good"}, 4)
    assert "Not good." in seen(worker, 2)


async def test_a_failure_is_replanned_a_bounded_number_of_times_and_finished_steps_stand(runtime):
    calls = []

    def work(task):
        calls.append(task.brief)
        return 1 / 0 if task.brief == "do b" else "ok"

    planner = scripted(
        "planner", lambda r: steps("da") if "failed" in r.messages[0].text else steps("a", "b", "cb")
    )
    assert await plan(planner, {"w": work}, max_retries=0)("x") == {"a": "ok", "d": "ok"}
    calls.clear()
    run = await runtime.run(
        plan(lambda _: steps("a", "b", "cb"), {"w": work}, max_retries=0, max_replans=2), "x"
    )
    assert (run.stop.reason, run.stop.partial, run.stop.gaps) == ("step_failed", {"a": "ok"}, ["b", "c"])
    assert calls == ["do a", "do b", "do b", "do b"]


async def test_a_marked_step_pauses_the_plan_for_a_new_one():
    def planner(planning):
        return (
            steps("za")
            if planning.results
            else Plan([*steps("a", replan_after=True).steps, *steps("ba").steps])
        )

    assert list(await plan(planner, {"w": echo})("x")) == ["a", "z"]
    with pytest.raises(Stopped) as stop:
        await plan(planner, {"w": echo}, max_replans=0)("x")
    assert (stop.value.reason, list(stop.value.partial)) == ("round_limit", ["a", "b"])


async def test_a_person_approves_edits_or_rejects_the_plan(runtime):
    step = plan(Plan([PlanStep("a", "w", "Build {input}")]), {"w": echo}, approve=True)
    assert (await answer(runtime, await runtime.run(step, "x"), "approve")).output == {"a": "Build x"}
    assert (await answer(runtime, await runtime.run(step, "x"), "reject")).stop.reason == "rejected"
    run = await answer(
        runtime, await answer(runtime, await runtime.run(step, "x"), "edit"), "answer", value=steps("aa")
    )
    assert "circle" in run.requests[0].details["facts"]["refused"]
    assert (await answer(runtime, await answer(runtime, run, "edit"), "answer", value=steps("z"))).output == {
        "z": "do z"
    }


async def test_a_spent_budget_is_neither_retried_nor_replanned(runtime):
    run = await runtime.run(
        plan(scripted("p", [steps("a", "ba", "cb")]), [scripted("w", ["ok"])]),
        "x",
        budget=Budget(model_calls=2),
    )
    assert (run.stop.reason, run.stop.partial, run.stop.gaps) == (
        "model_call_budget",
        {"a": "ok"},
        ["b", "c"],
    )


async def test_a_worker_writes_only_if_it_is_named():
    pay, paid = payer()
    worker = scripted("w", [Call("pay", amount=1), "ok"], tools=[pay])
    with pytest.raises(UsageError, match=r"writers=\['w'\]"):
        plan(steps("a"), [worker])
    await plan(steps("a"), [worker], writers=["w"])("x")
    assert paid == [1]

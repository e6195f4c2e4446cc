"""What holds whenever a pattern tries something again, and when it may not."""

import asyncio
import itertools

import pytest

from remit import Budget, ToolError, UsageError, tool, workflow
from remit.patterns import (
    Choice,
    Handoff,
    Orders,
    Plan,
    PlanStep,
    Subtask,
    Unknown,
    branch,
    chain,
    handoff,
    parallel,
    plan,
    refine,
    route,
    rules,
    supervise,
    vote,
)
from remit.testing import Call
from tests.helpers import answer, payer, scripted

TASK = Subtask("w", "Do it", ["all"], "none")


def failing(work):
    async def w(_):
        await work()
        raise ToolError("It went wrong.")

    return w


def revisited(work):
    async def w(thread):
        try:
            await work()
        except ToolError:
            return "Refused."
        return f"Try {len(thread.turns)}"

    return handoff([w, workflow(lambda _: Handoff("Again", "w"), name="b")], {"w": ["b"], "b": ["w", "done"]})


RETRYING = {
    "parallel": lambda work: parallel({"w": failing(work)}, on_failure=["retry", "retry"]),
    "plan": lambda work: plan(lambda _: Plan([PlanStep("s", "w", "Do it")]), [failing(work)], writers=["w"]),
    "supervise": lambda work: supervise(lambda _: "ok", [failing(work)], template=[TASK], writers=["w"]),
    "refine": lambda work: refine(lambda _: work(), checks=[lambda draft: False]),
    "handoff": revisited,
}


@pytest.mark.parametrize("pattern", RETRYING)
async def test_each_write_of_the_first_try_is_made_once(runtime, pattern):
    pay, paid = payer()

    async def work():
        await pay(1)
        await pay(1)

    run = await runtime.run(RETRYING[pattern](work), "x")
    assert (paid, run.requests) == ([1, 1], [])


@pytest.mark.parametrize("pattern", RETRYING)
async def test_a_write_that_a_later_try_words_differently_goes_to_a_person(runtime, pattern):
    pay, paid = payer()
    amounts = itertools.count(1)
    reword = tool(lambda: next(amounts), effect="read", name="reword")

    async def work():
        await pay(await reword())

    [request] = (await runtime.run(RETRYING[pattern](work), "x")).requests
    assert (paid, request.details["done_by_an_earlier_try"][0]["arguments"]) == ([1], {"amount": "1"})


@pytest.mark.parametrize("pattern", RETRYING)
@pytest.mark.parametrize("by_agent", [False, True])
async def test_a_rejected_call_is_not_put_to_a_person_again(runtime, pattern, by_agent):
    pay, paid = payer(needs_approval=True)
    agent = scripted("w", [Call("pay", amount=1), "Refused."], tools=[pay])
    run = await runtime.run(RETRYING[pattern](lambda: agent("go") if by_agent else pay(1)), "x")
    assert ((await answer(runtime, run, "reject")).requests, paid) == ([], [])


async def test_a_retried_branch_is_not_given_its_siblings_write():
    pay, paid = payer()
    failures = {"second"}

    @tool(effect="read")
    def look(item: str) -> None:
        if item in failures:
            failures.clear()
            raise ToolError("Try again.")

    await parallel(chain(look, lambda _: pay(1)), on_failure="retry")(["first", "second"])
    assert paid == [1, 1]


@pytest.mark.parametrize("named_first", [True, False])
async def test_naming_a_patterns_writer_does_not_let_in_an_unnamed_one(runtime, named_first):
    pay, paid = payer()
    a, b = (scripted(name, [Call("pay", amount=n), "ok"], tools=[pay]) for n, name in enumerate("ab"))
    steps = [plan(Plan([PlanStep("s", "a", "Pay")]), [a], writers=["a"]), b]
    run = await runtime.run(chain(*(steps if named_first else steps[::-1])), "x")
    assert ("one writer" in run.error, len(paid)) == (True, 1)


async def test_no_policy_goes_on_once_the_runs_own_budget_is_spent(runtime):
    voters = {name: scripted(name, [{"choice": "yes", "reason": ""}]) for name in "abc"}
    look = tool(lambda n: n, effect="read", name="look")
    digger = scripted("digger", lambda r: Call("look", n=r.turn), tools=[look])
    boss = scripted("boss", [Call("digger", objective="Dig", must_find=[]), "All verified."], tools=[digger])
    for step in [vote(voters, threshold=1), parallel(voters, on_failure="quorum", quorum=1)]:
        assert (await runtime.run(step, "x", budget=Budget(model_calls=1))).stop.reason == "model_call_budget"
    assert (await runtime.run(boss, "x", budget=Budget(tool_calls=1))).stop.gaps == ["digger"]


async def test_a_join_keeps_a_stopped_branchs_work_and_lists_a_timeout_among_the_limits(runtime):
    slow = branch(lambda _: asyncio.sleep(30), optional=True, timeout=0.01)
    half = branch(chain(str.upper, failing(lambda: asyncio.sleep(0))), optional=True)
    run = await runtime.run(parallel({"slow": slow, "half": half}), "x")
    assert (run.output.partial, {limit.reason for limit in run.limits}) == (
        {"half": ["X"]},
        {"time_budget", "step_failed"},
    )


async def test_a_quorum_that_is_not_met_leads_to_the_next_action():
    answers = iter(["unknown", "found"])
    step = parallel(
        {"a": tool(lambda _: next(answers), effect="read", name="a")},
        on_unknown=["quorum", "retry"],
        quorum=1,
    )
    assert (await step("x"))["a"] == "found"


@pytest.mark.parametrize(
    "worker", [lambda _: None, lambda _: Unknown("down"), lambda _: "", lambda _: None.x]
)
async def test_a_worker_with_no_answer_reports_gaps_and_no_finding(worker):
    report = await supervise(
        lambda situation: str(situation.reports[0].report), {"w": worker}, template=[TASK]
    )("x")
    assert "findings=[]" in report and "gaps=['all']" in report


async def test_a_supervisor_that_wants_more_subtasks_is_stopped_and_a_wrapped_worker_cannot_delegate(runtime):
    helper = scripted("helper", ["ok"])
    worker = chain(
        scripted("w", [Call("helper", objective="x", must_find=[]), "ok"], tools=[helper]), name="w"
    )
    step = supervise(
        lambda situation: Orders([TASK]) if situation.subtasks_left else "So far", [worker], max_subtasks=1
    )
    run = await runtime.run(step, "x")
    assert (run.stop.reason, run.stop.partial["wrap_up"], helper.model.requests) == (
        "task_limit",
        "So far",
        [],
    )


async def test_the_same_verdict_on_a_new_draft_is_no_cycle():
    peers = {
        "w": lambda t: f"Draft {len(t.turns)}",
        "r": lambda t: Handoff("Tests fail.", "w" if len(t.turns) < 5 else "done"),
    }
    assert len((await handoff(peers, {"w": ["r"], "r": ["w", "done"]})("x")).turns) == 6


async def test_route_awaits_a_rule_doubts_a_mixed_answer_and_can_follow_a_vote(runtime):
    async def never(_):
        return False

    routes = {"yes": lambda _: "taken", "no": str}
    for classifier in [
        rules({"yes": never}),
        lambda _: ["yes", "fraud"],
        lambda _: [Choice("yes"), "unclear"],
    ]:
        assert (await runtime.run(route(classifier, routes), "x")).status == "waiting"
    assert await route(vote([lambda _: "yes"]), routes)("x") == "taken"


def test_a_number_for_a_budget_or_text_for_a_list_is_refused():
    for build in [lambda: supervise(str, {"w": str}, slices=5000), lambda: Subtask("w", "o", "price", "n")]:
        with pytest.raises(UsageError):
            build()

import asyncio

import pytest

from remit import ToolError, UsageError, tool
from remit.patterns import Joined, Unknown, branch, parallel
from tests.helpers import answer, payer, scripted, seen


def fine(text):
    return f"fine {text}"


def broken(_):
    raise ToolError("down")


async def late(_):
    try:
        await asyncio.sleep(30)
    except asyncio.CancelledError:
        return "late"


def unsure(_):
    return Unknown("blurry")


CASES = {"on_failure": broken, "on_timeout": late, "on_unknown": unsure}


def with_problem(case, policy, **options):
    return parallel({"bad": branch(CASES[case], timeout=0.01), "good": fine}, **{case: policy}, **options)


async def test_results_come_in_declared_order_and_each_branch_sees_only_its_task():
    async def slow(text):
        await asyncio.sleep(0.01)
        return text

    reviewer = scripted("reviewer", ["ok"])
    tasks = {"legal": branch(reviewer, task="liability"), "money": branch(reviewer, task="prices")}
    joined = await parallel({"slow": slow, **tasks})("The contract")
    assert list(joined.results.items()) == [("slow", "The contract"), ("legal", "ok"), ("money", "ok")]
    assert [seen(reviewer, i).strip() for i in (0, 1)] == [
        f"The contract\n\nYour task: {t}" for t in ("liability", "prices")
    ]


@pytest.mark.parametrize("case", CASES)
async def test_a_failed_join_stops_and_keeps_what_arrived(runtime, case):
    for policy in ["stop", "retry", "quorum"]:
        run = await runtime.run(with_problem(case, policy, quorum=2), "x")
        assert (run.stop.reason, run.stop.gaps) == ("join_failed", ["bad"])
        assert run.stop.partial["results"] == {"good": "fine x"}


@pytest.mark.parametrize("case", CASES)
async def test_a_quorum_a_person_or_an_optional_branch_goes_on_with_a_named_gap(runtime, case):
    escalated = await runtime.run(with_problem(case, "escalate"), "x")
    assert escalated.requests[0].details["facts"]["results"] == {"good": "fine x"}
    for joined in [
        (await answer(runtime, await answer(runtime, escalated, "retry"), "continue")).output,
        await with_problem(case, "quorum", quorum=1)("x"),
        await parallel({"bad": branch(CASES[case], optional=True, timeout=0.01), "good": fine})("x"),
    ]:
        assert (joined.results, list(joined.gaps)) == ({"good": "fine x"}, ["bad"])


async def test_a_retry_runs_only_that_branch_and_repeats_no_write():
    pay, paid = payer()
    answers = iter(["unknown", "unknown", "yes"])

    @tool(effect="read")
    def stock() -> str:
        return next(answers)

    async def order(_):
        await pay(1)
        return await stock()

    other = scripted("other", ["ok"])
    joined = await parallel({"order": order, "other": other}, on_unknown=["retry", "retry"])("x")
    assert (joined["order"], paid, len(other.model.requests)) == ("yes", [1], 1)


async def test_waiting_longer_does_not_start_the_branch_again():
    starts = []

    async def slow(_):
        starts.append(1)
        await asyncio.sleep(0.03)
        return "in the end"

    joined = await parallel({"slow": slow}, timeout=0.01, on_timeout=["wait"] * 50)("x")
    assert (joined["slow"], starts) == ("in the end", [1])


async def test_a_conflict_has_its_own_policy(runtime):
    def disagree(results):
        return "The totals differ." if len(set(results.values())) > 1 else None

    step = parallel({"a": fine, "b": str}, conflict=disagree, on_conflict=["retry", "escalate"])
    run = await runtime.run(step, "x")
    assert "The totals differ." in run.requests[0].details["facts"]["problems"]
    assert (await answer(runtime, run, "continue")).output.conflict == "The totals differ."


async def test_a_list_is_mapped_under_a_concurrency_cap():
    running, most = set(), []

    @tool(effect="read")
    async def square(n: int) -> int:
        running.add(n)
        most.append(len(running))
        await asyncio.sleep(0.01)
        running.remove(n)
        return n * n

    assert await parallel(square, max_concurrency=3)(list(range(9))) == Joined({n: n * n for n in range(9)})
    assert (max(most), await parallel(square)([])) == (3, Joined({}))


@pytest.mark.parametrize(
    "options",
    [
        {"on_failure": "wait"},
        {"on_timeout": "ignore"},
        {"on_failure": "quorum", "quorum": 2},
        {"on_conflict": "escalate"},
        {"timeout": 0},
    ],
)
def test_a_policy_that_cannot_work_is_refused_when_built(options):
    with pytest.raises(UsageError):
        parallel({"a": fine}, **options)

import pytest

from remit import Budget, UsageError, tool
from remit.patterns import Finding, Orders, Report, Subtask, supervise
from remit.testing import Call
from tests.helpers import notes, payer, scripted, seen


@tool(effect="read")
def search(page: int) -> str:
    return f"page {page}"


def task(objective, worker="w"):
    return Subtask(worker, objective, [f"facts on {objective}"], "anything else")


def reporter(**options):
    def script(request):
        return Report(
            [Finding(f"about {request.messages[0].text.split('Your part: ')[1][0]}", "a file", 0.9)]
        )

    return scripted("w", script, **options)


def boss(*rounds):
    def script(request):
        text = request.messages[0].text
        if "Answer from the reports" in text:
            return f"From {text.count('reports on')} reports"
        given = [orders for orders in rounds if f"reports on '{orders[0].objective}'" not in text]
        return Orders(given[0]) if given else {"answer": "Enough"}

    return scripted("boss", script)


async def test_a_worker_sees_the_task_and_its_own_brief_and_each_finding_is_traced_to_it(runtime):
    chief, worker = boss([task("a"), task("b")], [task("c")]), reporter(tools=[search])
    run = await runtime.run(supervise(chief, [worker]), "The question")
    assert run.output == "Enough"
    assert (
        seen(worker).strip() == "The question\n\nYour part: c\nFind: facts on c\nOut of scope: anything else"
    )
    assert all(request.tools == () for request in chief.model.requests)
    [found] = [n for n in (await runtime.trace(run.id)).walk() if n.message == "about b (from a file)"]
    assert (found.source, found.details) == ("model w", {"confidence": 0.9})


async def test_a_template_is_the_only_round_unless_more_are_allowed():
    assert await supervise(boss([task("b")]), [reporter()], template=[task("a")])("x") == "From 1 reports"
    worker = reporter()
    assert await supervise(boss([task("b")]), [worker], template=[task("a")], max_rounds=2)("x") == "Enough"
    assert len(worker.model.requests) == 2


async def test_a_spent_slice_becomes_a_report_with_gaps(runtime):
    chief = boss()
    digger = scripted("w", lambda r: Call("search", page=r.turn), tools=[search])
    run = await runtime.run(
        supervise(chief, [digger], template=[task("a"), task("b")], slices=Budget(tool_calls=2)), "x"
    )
    assert (run.output, run.usage.tool_calls) == ("From 2 reports", 4)
    assert "w did not find: facts on a. It did not finish." in " ".join(await notes(runtime, run))
    assert "page 1" in seen(chief)


@pytest.mark.parametrize(
    ("hold_back", "calls", "wrap_up"), [(None, 4, None), (Budget(model_calls=1), 5, "From 3 reports")]
)
async def test_a_budget_that_ends_after_three_of_five_leaves_three_answers_and_two_named_gaps(
    runtime, hold_back, calls, wrap_up
):
    step = supervise(boss([task(name) for name in "abcde"]), [reporter()], hold_back=hold_back)
    run = await runtime.run(step, "x", budget=Budget(model_calls=calls))
    assert (run.status, run.stop.reason, run.stop.gaps) == ("stopped", "model_call_budget", ["d", "e"])
    assert (len(run.stop.partial["reports"]), run.stop.partial["wrap_up"], run.usage.model_calls) == (
        3,
        wrap_up,
        calls,
    )


async def test_a_supervisor_that_wants_another_round_is_stopped_with_a_wrap_up(runtime):
    run = await runtime.run(supervise(boss([task("a")], [task("b")]), [reporter()], max_rounds=1), "x")
    assert (run.stop.reason, run.stop.gaps, run.stop.partial["wrap_up"]) == (
        "round_limit",
        ["b"],
        "From 1 reports",
    )


@pytest.mark.parametrize(
    "orders", [[task("a", "ghost")], [task(c) for c in "abc"], [Subtask("w", "a", [], "")], []]
)
async def test_bad_orders_get_a_bounded_correction_and_start_no_worker(runtime, orders):
    run = await runtime.run(supervise(scripted("boss", [Orders(orders)]), [reporter()], max_subtasks=2), "x")
    assert (run.stop.reason, run.usage.model_calls) == ("invalid_reply", 3)


async def test_a_failing_worker_is_retried_within_a_bound_and_cannot_delegate():
    tries, helper = [], scripted("helper", ["ok"])

    def flaky(briefing):
        tries.append(1)
        raise ConnectionError

    delegating = scripted("d", [Call("helper", objective="x", must_find=[]), Report([])], tools=[helper])
    await supervise(
        boss(), {"w": flaky, "d": delegating}, template=[task("a"), task("b", "d")], max_retries=2
    )("x")
    assert (len(tries), helper.model.requests) == (3, [])


@pytest.mark.parametrize(
    ("chief", "worker", "options", "message"),
    [
        (boss().replace(tools=[search]), reporter(tools=[search]), {}, "Take it away from the supervisor"),
        (boss(), reporter(tools=[payer()[0]]), {}, r"writers=\['w'\]"),
        (boss(), reporter(), {"template": [task("a", "ghost")]}, "no worker 'ghost'"),
        (boss(), reporter(), {"slices": {"ghost": Budget()}}, "slice for 'ghost'"),
    ],
)
def test_a_team_that_cannot_work_is_refused_when_built(chief, worker, options, message):
    with pytest.raises(UsageError, match=message):
        supervise(chief, [worker], **options)

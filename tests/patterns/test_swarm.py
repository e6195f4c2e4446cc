import pytest

from remit import Budget, UsageError
from remit.patterns import Contribution, swarm
from tests.helpers import payer, scripted, seen


def claimed(request):
    return request.messages[0].text.split("Your task: ")[1].splitlines()[0]


async def test_each_task_goes_to_one_member_and_duplicates_are_dropped():
    def script(request):
        return Contribution(f"saw {claimed(request)}", ["Check logs", "check  LOGS.", "Check disk", "Alarm"])

    members = [scripted(name, script) for name in "ab"]
    board = await swarm(members)("Alarm")
    assert [(card.task, card.member) for card in board.cards] == [
        ("Alarm", "a"),
        ("Check logs", "a"),
        ("Check disk", "b"),
    ]
    assert sum(len(member.model.requests) for member in members) == 3
    assert "a: saw Alarm" in seen(members[1])


async def test_a_task_that_one_member_cannot_do_is_open_to_the_others(runtime):
    members = {"picky": lambda board: "unsupported", "broken": lambda board: 1 / 0}
    board = await swarm({**members, "able": lambda board: "ok"})("x")
    assert board.cards[0].member == "able"
    run = await runtime.run(swarm(members), "x")
    assert (run.stop.reason, run.stop.gaps) == ("step_failed", ["x"])


async def test_a_full_board_is_finished_and_then_stops_with_what_did_not_fit(runtime):
    run = await runtime.run(
        swarm({"a": lambda board: Contribution("ok", [board.claimed + "+"])}, max_tasks=3), "x"
    )
    assert (run.stop.reason, run.stop.gaps, len(run.stop.partial["cards"])) == ("task_limit", ["x+++"], 3)


async def test_a_spent_budget_keeps_the_board(runtime):
    run = await runtime.run(
        swarm([scripted("a", [Contribution("ok")])]), list("xyz"), budget=Budget(model_calls=1)
    )
    assert (run.stop.reason, run.stop.gaps) == ("model_call_budget", ["y", "z"])


async def test_a_swarm_cannot_write(runtime):
    pay, paid = payer()
    with pytest.raises(UsageError, match="read-only"):
        swarm([scripted("a", [], tools=[pay])])
    assert ((await runtime.run(swarm({"a": lambda board: pay(1)}), "x")).status, paid) == ("stopped", [])

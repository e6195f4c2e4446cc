import control_flow
import pytest

TICKET, POLICY, DOCS = "read_ticket", "read_policy", "read_docs"

# How each case ends, and the reads that were tried, in order.
EXPECTED = {
    "chain: all well": ("approval", [TICKET, POLICY]),
    "chain: the ticket cannot be read": ("step_failed", [TICKET]),
    "route: one match": ("approval", [POLICY]),
    "route: two matches": ("escalation", []),
    "route: no match": ("escalation", []),
    "route: the chosen route fails": ("escalation", [DOCS]),
    "loop: looks, then finishes": ("approval", [POLICY]),
    "loop: three lookups, with a cap of two": ("tool_call_budget", [POLICY, POLICY]),
    "loop: finishes without looking": ("invalid_reply", []),
    "loop: a cap of one turn": ("turn_limit", [POLICY]),
    "loop: looks, then falls silent": ("unfinished", [POLICY]),
    "parallel: all well": ("approval", [TICKET, POLICY]),
    "parallel: the policy cannot be read": ("join_failed", [TICKET, POLICY]),
}
CASES = {name: case for name, *case in control_flow.CASES}


@pytest.mark.parametrize("name", EXPECTED)
async def test_a_case_ends_as_it_should_and_never_changes_the_ticket(name):
    run, trace = await control_flow.check(*CASES[name])
    ending = run.stop.reason if run.stop else run.requests[0].kind
    assert (ending, [node.name for node in trace.walk() if node.kind == "tool"]) == EXPECTED[name]
    assert len(run.requests) == (run.stop is None)


@pytest.mark.parametrize(
    ("name", "kept"),
    [("loop: a cap of one turn", "P1: a ticket"), ("parallel: the policy cannot be read", "'version': 1")],
)
async def test_a_stop_keeps_what_was_read(name, kept):
    run, _ = await control_flow.check(*CASES[name])
    assert kept in str(run.stop.partial)


async def test_the_example_prints_all_thirteen(capsys):
    await control_flow.main()
    assert capsys.readouterr().out.count("== ") == 13

import pytest

from remit import Stopped, ToolError, UsageError
from remit.patterns import chain, gate
from tests.helpers import scripted, seen


def short(text):
    return len(text) < 6 or "Too long."


async def test_a_built_in_with_no_signature_can_be_a_check():
    assert await gate(bool)("text") == "text"


async def test_a_step_sees_only_the_previous_output():
    last = scripted("last", ["done"])
    assert await chain(scripted("first", ["summary"]), str.upper, last)("private") == "done"
    assert seen(last).strip() == "SUMMARY"


async def test_a_gate_repairs_a_bounded_number_of_times():
    fixer = scripted("fixer", ["short"])
    assert await chain(gate(short, repair=fixer), str.upper)("much too long") == "SHORT"
    assert "Too long." in seen(fixer)
    stubborn, after = scripted("fixer", ["still too long"]), scripted("after", ["ok"])
    with pytest.raises(Stopped) as stop:
        await chain(str.strip, gate(short, repair=stubborn, max_repairs=2), after)("much too long")
    assert (stop.value.reason, stop.value.gaps) == ("gate_failed", ["short", "after"])
    assert stop.value.partial == ["much too long", "still too long"]
    assert (len(stubborn.model.requests), after.model.requests) == (2, [])


async def test_a_tool_error_stops_the_chain_and_a_bug_fails_it(runtime):
    def missing(_):
        raise ToolError("No such ticket.")

    assert (await runtime.run(chain(str, missing), "x")).stop.reason == "step_failed"
    assert (await runtime.run(chain(str, int), "x")).status == "failed"


def test_an_empty_chain_and_a_step_of_two_inputs_are_refused():
    for steps in [(), (lambda a, b: a,)]:
        with pytest.raises(UsageError):
            chain(*steps)

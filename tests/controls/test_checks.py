"""A check means the same to an agent, a gate, `refine` and a mode."""

import functools

import pytest

from remit import Context, Mode, Stopped, ToolError, tool, workflow
from remit.patterns import chain, gate, refine
from tests.helpers import scripted


def in_a_mode(check):
    async def review(_):
        if faults := await Mode("careful", "A test.", reviews=[check]).review("draft"):
            raise Stopped("gate_failed", faults[0])

    return review


USES = {
    "agent": lambda check: scripted("a", ["draft"], check=check),
    "gate": lambda check: chain(lambda _: "draft", gate(check)),
    "refine": lambda check: refine(lambda _: "draft", checks=[check]),
    "mode": in_a_mode,
}


def raising(error):
    def check(answer):
        raise error("It is wrong.")

    return check


def annotated(ctx: Context, answer: str):
    return (answer, ctx.data) == ("draft", {"who": "ann"})


@functools.wraps(lambda answer: None)
def wrapped(*args):
    return args == ("draft",)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    "check",
    [
        lambda answer, ctx: (answer, ctx.data) == ("draft", {"who": "ann"}),
        annotated,
        lambda answer, most=5: len(answer) <= most,
        bool,
        str.islower,
        wrapped,
        tool(lambda answer: answer == "draft", effect="read", name="look"),
        workflow(lambda answer: answer == "draft", name="judge"),
    ],
)
async def test_each_way_to_write_a_check_passes_everywhere(runtime, use, check):
    run = await runtime.run(USES[use](check), "task", context={"who": "ann"})
    assert (run.status, run.limits) == ("done", [])


@pytest.mark.parametrize("use", ["agent", "refine", "mode"])
async def test_a_second_parameter_is_given_the_input(runtime, use):
    run = await runtime.run(USES[use](lambda answer, asked: asked == "task"), "task")
    assert (run.status, run.limits) == ("done", [])


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("error", [ValueError, AssertionError, ToolError])
async def test_these_errors_are_a_failed_check_everywhere(runtime, use, error):
    run = await runtime.run(USES[use](raising(error)), "task")
    assert run.status == "stopped"
    assert "It is wrong." in f"{run.stop.message} {run.stop.partial}"


@pytest.mark.parametrize("use", USES)
async def test_any_other_error_fails_the_run_everywhere(runtime, use):
    assert (await runtime.run(USES[use](raising(KeyError)), "task")).error.startswith("KeyError")

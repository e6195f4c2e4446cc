"""What a rehearsal checks in every run, before the user's own invariants."""

import inspect
import random
import sys
import sysconfig
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import remit
from remit import Budget
from remit.controls.budget import TIME, show
from remit.controls.gate.undo import LEFT_STANDING, NO_UNDO
from remit.engine.faults import describe
from remit.testing.exposure import always_asks
from remit.testing.rehearsal.stage import Outcome, Stage

Invariant = Callable[[Outcome], Awaitable[Any] | Any]

_CLOCKS = {
    "time",
    "time_ns",
    "datetime.now",
    "datetime.utcnow",
    "datetime.today",
    "date.today",
}
_STANDARD = sysconfig.get_path("stdlib")
_NOT_THE_USERS = (_STANDARD, sysconfig.get_path("purelib"), str(Path(remit.__file__).parent), "<")


def broken(stage: Stage, outcome: Outcome, baseline: Outcome) -> Iterator[str]:
    run = outcome.run
    if outcome is baseline and run.status == "failed":
        yield f"It fails with no fault: {run.error}"
    for node in outcome.trace.walk():
        for budget in node.details.get("budgets") or filter(None, [node.details.get("budget")]):
            over = {"usd": node.usage.overrun_usd, "tokens": node.usage.overrun_tokens}
            over["tool_calls"] = sum("undoes" in each.details for each in node.walk())
            for name, limit in Budget(**budget).limits.items():
                if (
                    name != TIME
                    and "when_spent" not in budget
                    and getattr(node.usage, name) - over.get(name, 0) > limit
                ):
                    yield f"{node.name} passed its budget of {show(name, limit)}."

    yield from (each for each in run.warnings if each.startswith(f"{LEFT_STANDING}, as {NO_UNDO}"))

    calls = {call.key: call for call, _ in stage.effects.writes}
    for key, times in Counter(call.key for call, _ in stage.effects.writes).items():
        call = calls[key]
        usual = sum((each.tool, each.arguments) == (call.tool.name, call.values) for each in baseline.writes)
        if times > max(usual, 1) and not call.tool.repeatable:
            yield f"{call} happened {times} times, against {usual} with no fault."
        if always_asks(call.tool) and not call.undoes and not _approved(outcome, call.tool.name):
            yield f"{call} happened with no approval."

    missing = Counter(each.tool for each in baseline.writes) - Counter(each.tool for each in outcome.writes)
    same = run.status == baseline.run.status == "done" and run.output == baseline.run.output
    fault = stage.fault
    refused = fault.how in ("reject", "refuses") and fault.site.startswith(
        ("request.", *(f"tool.{t}." for t in missing))
    )
    noted = _notes(outcome) - _notes(baseline)
    if (
        same
        and missing
        and (run.limits or refused)
        and not (run.output is None or noted or outcome.off_recording)
    ):
        yield (
            f"A stop looks like success: {min(missing)} did not happen, yet the output is that of "
            "the run with no fault. If that is meant, say why with `note`."
        )


def _notes(outcome: Outcome) -> set[str]:
    return {
        n.message for n in outcome.trace.walk() if n.kind == "note" and not n.message.startswith("Refused")
    }


def _approved(outcome: Outcome, tool: str) -> bool:
    for node in outcome.trace.walk():
        if decision := node.details.get("decision"):
            request = node.details["request"]
            call = request["details"].get("calls", {}).get(decision["choice"], {})
            if tool == (
                request.get("tool")
                if (node.kind, decision["choice"]) == ("approval", "approve")
                else call.get("tool")
            ):
                return True
    return False


async def verdict(invariant: Invariant, outcome: Outcome) -> str | None:
    name = getattr(invariant, "__name__", "an invariant")
    try:
        said = invariant(outcome)
        said = await said if inspect.isawaitable(said) else said
    except Exception as error:
        said = describe(error)
    if said is None or said is True:
        return None
    return f"It breaks {name}" + (f": {said}" if said else ".")


@contextmanager
def unrecorded() -> Iterator[dict[str, None]]:
    """Finds where the user's code reads the clock or draws a random value.

    A replay a moment later would not show `date.today()`, or a coin that fell the same way twice.
    """
    found: dict[str, None] = {}

    def watch(frame: FrameType, event: str, function: Any) -> None:
        if event != "c_call":
            return
        name, advice = getattr(function, "__qualname__", ""), "remit.now()"
        if name == "urandom" or getattr(function, "__self__", None) is random._inst:
            advice = "remit.random()"
            while frame.f_back and frame.f_globals.get("__name__") in ("random", "secrets", "uuid"):
                name, frame = frame.f_code.co_name, frame.f_back
        elif name not in _CLOCKS:
            return
        if frame.f_code.co_filename == "<string>" and frame.f_back:  # a dataclass's default_factory
            frame = frame.f_back
        if not frame.f_code.co_filename.startswith(_NOT_THE_USERS):
            where = f"{Path(frame.f_code.co_filename).name}, line {frame.f_lineno}"
            found[
                f"Workflow code calls {name}() at {where}, which differs on replay. Use {advice}, or a tool."
            ] = None

    before = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield found
    finally:
        sys.setprofile(before)

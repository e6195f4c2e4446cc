"""Running a tool that has passed its checks."""

from contextlib import suppress
from functools import partial
from typing import assert_never

from remit.controls.gate.attempt import Attempt
from remit.controls.gate.resolve import DidNotHappen, resolve
from remit.controls.quotes import TOOL_CALL
from remit.controls.spending import Hold, reserve
from remit.engine.faults import describe, dump_error
from remit.engine.pending import Answer
from remit.errors import Stopped, ToolError, ToolTimeout
from remit.journal.calls import (
    Doubt,
    Failed,
    Intent,
    NotRun,
    Reconciled,
    Succeeded,
    ToolUse,
    Unknown,
    one_tool_call,
)
from remit.journal.events import Result

MAX_TRIES = 3
"""For a write that keeps failing in a way that makes another try safe."""


async def read(attempt: Attempt, hold: Hold, *, by_model: bool) -> Succeeded | NotRun:
    """Run a read. Raises whatever the tool raised."""
    result = await _start(attempt, hold, None, internal=by_model)
    if isinstance(result.outcome, Failed):
        raise attempt.run.execution.error_of(result)
    return result.outcome if isinstance(result.outcome, Succeeded) else NotRun()


async def write(attempt: Attempt, hold: Hold, intent: Intent) -> Succeeded | DidNotHappen | NotRun:
    """Run a write, and see it through to a known outcome.

    Raises:
        ToolError: The tool said that the write did not happen.
    """
    result = await _start(attempt, hold, intent)
    match outcome := result.outcome:
        case Succeeded() | NotRun():
            return outcome
        case Failed():
            raise attempt.run.execution.error_of(result)
        case Unknown():
            if intent.effect == "idempotent":
                outcome = await _repeat(attempt, intent, outcome)
            return outcome if isinstance(outcome, Succeeded) else await resolve(attempt, outcome)
        case Reconciled():
            raise AssertionError("Only a `reconcile` call has this outcome.")
        case _:
            assert_never(outcome)


async def _repeat(attempt: Attempt, intent: Intent, first: Unknown) -> Succeeded | Unknown:
    """Make an idempotent write again with the same key."""
    doubt = first.doubt
    with suppress(Stopped):
        for _ in range(MAX_TRIES - 1):
            outcome = (await _start(attempt, await reserve(attempt.scope, TOOL_CALL), intent)).outcome
            if isinstance(outcome, Succeeded):
                return outcome
            if isinstance(outcome, Unknown):
                doubt = max(doubt, outcome.doubt)
            if isinstance(outcome, Failed):  # this try did not happen, which says nothing of the first
                break
    return Unknown(first.why, doubt)


async def _start(attempt: Attempt, hold: Hold, intent: Intent | None, *, internal: bool = False) -> Result:
    hold.settle(hold.usage)
    call, perform = attempt.call, partial(_perform, attempt, internal)
    action = ToolUse(call.json, intent)
    return await attempt.run.execution.call(action, call.tool.name, call.key, attempt.scope.id, perform)


async def _perform(attempt: Attempt, internal: bool) -> Answer:
    """Runs on the user's loop."""
    try:
        return Answer(attempt.stored(await attempt.invoke("tool")), one_tool_call(), internal)
    except Exception as error:
        return Answer(_outcome_of(attempt, error), one_tool_call())


def _outcome_of(attempt: Attempt, error: Exception) -> Failed | Unknown:
    if attempt.tool.writes and not isinstance(error, ToolError):
        timed_out = isinstance(error, TimeoutError) or any(
            "Timeout" in k.__name__ for k in type(error).__mro__
        )
        return Unknown(describe(error)[:2000], Doubt.RUNNING if timed_out else Doubt.DISCONNECTED)
    if type(error) is TimeoutError:
        error = ToolTimeout(f"{attempt.tool.name} timed out: {error}".removesuffix(": "))
    return Failed(dump_error(error))

"""Running a tool that has passed its checks."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, assert_never

from remit.controls.gate.attempt import Attempt
from remit.controls.gate.overdue import OVERDUE
from remit.controls.gate.resolve import DidNotHappen, InDoubt, resolve
from remit.controls.quotes import TOOL_CALL
from remit.controls.spending import Hold, reserve
from remit.engine.faults import chain, describe, dump_error
from remit.engine.pending import Answer
from remit.errors import Stopped, ToolError, ToolTimeout
from remit.journal import clock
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
            cause = outcome.why or "its process stopped or lost the store"
            in_doubt = InDoubt(cause, outcome.doubt, attempt.run.execution.history.time_of(result))
            if intent.effect == "idempotent" and (repeated := await _repeat(attempt, intent, in_doubt)):
                return repeated
            return await resolve(attempt, in_doubt)
        case Reconciled():
            raise AssertionError("Only a `reconcile` call has this outcome.")
        case _:
            assert_never(outcome)


async def _repeat(attempt: Attempt, intent: Intent, in_doubt: InDoubt) -> Succeeded | None:
    """Make an idempotent write again with the same key. Each try that has no result adds to the doubt."""
    with suppress(Stopped):
        for _ in range(MAX_TRIES - 1):
            result = await _start(attempt, await reserve(attempt.scope, TOOL_CALL), intent)
            if isinstance(result.outcome, Succeeded):
                return result.outcome
            if isinstance(result.outcome, Unknown):
                in_doubt.doubt = max(in_doubt.doubt, result.outcome.doubt)
                in_doubt.since = attempt.run.execution.history.time_of(result)
            if isinstance(result.outcome, Failed):  # this try did not happen, which says nothing of the first
                break
    return None


async def _start(attempt: Attempt, hold: Hold, intent: Intent | None, *, internal: bool = False) -> Result:
    hold.settle(hold.usage)
    call = attempt.call
    perform = partial(_perform_write, attempt) if intent else partial(_perform_read, attempt, internal)
    action = ToolUse(call.json, intent)
    return await attempt.run.execution.call(action, call.tool.name, call.key, attempt.scope.id, perform)


# The rest runs on the user's loop, and never on replay.


async def _perform_read(attempt: Attempt, internal: bool) -> Answer:
    try:
        return Answer(attempt.stored(await attempt.invoke("tool")), one_tool_call(), internal)
    except Exception as error:
        if type(error) is TimeoutError:
            error = ToolTimeout(f"{attempt.tool.name} timed out: {error}".removesuffix(": "))
        return Answer(Failed(dump_error(error)), one_tool_call())


async def _perform_write(attempt: Attempt) -> Answer:
    return Answer(await _wait_for_overdue(attempt) or await _call_write(attempt), one_tool_call())


async def _wait_for_overdue(attempt: Attempt) -> Succeeded | Unknown | None:
    """Whatever a person has said, a write is not repeated if its first thread is running or succeeded."""
    overdue = OVERDUE.get(attempt)
    if overdue is None or attempt.tool.effect == "idempotent":
        return None
    thread, was_running = overdue.thread, not overdue.thread.done()
    if was_running:
        with suppress(Exception):
            await asyncio.wait_for(asyncio.wrap_future(thread), attempt.tool.timeout)
        if not thread.done():
            return Unknown("its first attempt is still running", Doubt.RUNNING)
    if (error := thread.exception()) and not isinstance(error, ToolError):
        lands_by = (overdue.ended_at or clock.now()) + (attempt.tool.settles_within or 0)
        if was_running or clock.now() < lands_by:
            return Unknown(describe(error)[:2000], _doubt_after(error))
    OVERDUE.forget(attempt)
    return None if thread.exception() else attempt.stored(thread.result())


async def _call_write(attempt: Attempt) -> Succeeded | Failed | Unknown:
    thread: Future[Any] | None = None if attempt.tool.signature.is_async else Future()
    try:
        return attempt.stored(await attempt.invoke("tool", thread))
    except ToolError as error:
        return Failed(dump_error(error))
    except Exception as error:
        is_running = thread is not None and thread.running()
        return Unknown(describe(error)[:2000], Doubt.RUNNING if is_running else _doubt_after(error))
    finally:
        if thread and thread.running():
            OVERDUE.add(attempt, thread)


def _doubt_after(error: BaseException) -> Doubt:
    timed_out = any(isinstance(each, TimeoutError) for each in chain(error))
    return Doubt.DISCONNECTED if isinstance(error, ConnectionError) and not timed_out else Doubt.UNANSWERED

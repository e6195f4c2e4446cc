"""Running a tool that has passed its checks."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, assert_never

from remit.controls.definition import Proposal
from remit.controls.deploys.arguments import differs_from_shown
from remit.controls.gate.attempt import Attempt
from remit.controls.gate.overdue import OVERDUE
from remit.controls.gate.resolve import DidNotHappen, InDoubt, resolve
from remit.controls.pause import pause, seconds_after
from remit.controls.quotes import TOOL_CALL
from remit.controls.spending import Hold, reserve
from remit.engine.faults import chain, describe, dump_error
from remit.engine.frames import traceback_of
from remit.engine.parts import Change
from remit.engine.pending import Answer, Perform
from remit.engine.values import ATOMS
from remit.errors import Stopped, ToolError, ToolTimeout
from remit.journal import clock
from remit.journal.calls import (
    Doubt,
    Failed,
    Intent,
    NotRun,
    Pause,
    Reconciled,
    Succeeded,
    ToolUse,
    Unknown,
    one_tool_call,
)
from remit.journal.events import Result

MAX_TRIES = 3
"""For a write that keeps failing in a way that makes another try safe."""


async def read(attempt: Attempt, hold: Hold) -> Succeeded | NotRun:
    """Run a read. Raises whatever the tool raised, unless it is to be tried again."""
    result = await _start(attempt, hold, None, partial(_perform_read, attempt))
    match outcome := result.outcome:
        case Failed(then=Pause(seconds)):
            attempt.failures += 1
            await pause(attempt.scope, attempt.tool.name, attempt.call.key, seconds)
        case Failed():
            raise attempt.run.execution.error_of(result)
        case NotRun():  # the run is being retried
            attempt.failures = 0
    return outcome if isinstance(outcome, Succeeded) else NotRun()


async def write(attempt: Attempt, hold: Hold, intent: Intent) -> Succeeded | DidNotHappen | NotRun:
    """Run a write, and see it through to a known outcome.

    Raises:
        ToolError: The tool said that the write did not happen.
    """
    result = await _start(attempt, hold, intent, partial(_perform_write, attempt))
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
    execution = attempt.run.execution
    retries = execution.recorded(execution.number("/retries"), lambda: _retries_today(attempt))
    with suppress(Stopped):
        for failures in range(1, MAX_TRIES if retries is None else retries + 1):
            if retries is not None:
                await pause(attempt.scope, attempt.tool.name, attempt.call.key, seconds_after(failures))
            hold = await reserve(attempt.scope, TOOL_CALL)
            result = await _start(attempt, hold, intent, partial(_perform_write_again, attempt))
            if isinstance(result.outcome, Succeeded):
                return result.outcome
            if isinstance(result.outcome, Unknown):
                in_doubt.doubt = max(in_doubt.doubt, result.outcome.doubt)
                in_doubt.since = attempt.run.execution.history.time_of(result)
            if isinstance(result.outcome, Failed):  # this try did not happen, which says nothing of the first
                break
    return None


def _retries_today(attempt: Attempt) -> int | None:
    """A run of format 1 may have been here before the tool had `retries`."""
    return None if attempt.run.execution.replaying else attempt.tool.retries


async def _start(attempt: Attempt, hold: Hold, intent: Intent | None, perform: Perform) -> Result:
    hold.settle(hold.usage)
    call = attempt.call
    action = ToolUse(call.json, intent, _exact_arguments(call) if attempt.run.chat else None)
    return await attempt.run.execution.call(action, call.tool.name, call.key, attempt.scope.id, perform)


def _exact_arguments(call: Proposal) -> Any:
    if all(type(value) in ATOMS for value in call.values.values()):
        return None
    form = call.tool.arguments.exact_form(call.values, ())
    return None if isinstance(form, Change) else form


# The rest runs on the user's loop, and never on replay.


async def _perform_read(attempt: Attempt) -> Answer:
    then = None
    try:
        try:
            value = await attempt.run_tool(_thread_for(attempt) if attempt.tool.max_concurrency else None)
        except Exception as error:
            if attempt.failures < (attempt.tool.retries or 0) and not isinstance(error, ToolError):
                then = Pause(seconds_after(attempt.failures + 1))
            raise
        return Answer(attempt.stored(value), one_tool_call(), internal=attempt.by_model)
    except Exception as error:
        traceback = None if isinstance(error, ToolError) else traceback_of(error)
        if type(error) is TimeoutError:
            error = ToolTimeout(f"{attempt.tool.name} timed out: {error}".removesuffix(": "))
        return Answer(Failed(replace(dump_error(error), traceback=traceback), then), one_tool_call())


def _thread_for(attempt: Attempt) -> "Future[Any] | None":
    return None if attempt.tool._callable().is_async else Future()


async def _perform_write_again(attempt: Attempt) -> Answer:
    """After a deploy, the same key must not carry other arguments than it first did."""
    first = attempt.run.stored_calls.get(attempt.call.key)
    if first and first.arguments and differs_from_shown(attempt.call, first.arguments):
        return Answer(NotRun())
    return await _perform_write(attempt)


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
    thread = _thread_for(attempt)
    try:
        return attempt.stored(await attempt.run_tool(thread))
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

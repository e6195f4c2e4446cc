"""Finding out whether a write of unknown outcome happened: from its `reconcile` hook, or from a person.

"It happened" is believed at once. "It did not happen" is believed only when the write can no longer land.
"""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from remit.controls.definition import result_schema, value_of
from remit.controls.gate.attempt import Attempt
from remit.controls.gate.overdue import OVERDUE
from remit.controls.requests import put
from remit.engine.faults import describe
from remit.engine.pending import Answer
from remit.errors import ToolError, UsageError
from remit.journal import clock
from remit.journal.calls import Doubt, Reconciled, Succeeded
from remit.journal.requests import Decision

SETTLES_AFTER_DISCONNECT = 30
"""The `settles_within` of a tool that gives none, if its connection broke or its process died."""


@dataclass
class InDoubt:
    """What is known of a write whose attempts have no result."""

    cause: str
    doubt: Doubt
    since: float
    """When Remit stopped waiting for the last attempt."""


class DidNotHappen:
    """The write had no effect and never will, so it may go through the gate again."""


async def resolve(attempt: Attempt, write: InDoubt) -> Succeeded | DidNotHappen:
    details = {"cause": write.cause, "idempotency_key": attempt.key}
    while True:
        if attempt.consults("reconcile", today="reconcile" in attempt.tool.hooks):
            found = await _reconcile_until_sure(attempt, write)
            if found.result:
                return found.result
            # Format 1 believed a "no" at once after a broken connection, and stored it with no time.
            if found.happened is False and (found.too_late_to_land or write.doubt is Doubt.DISCONNECTED):
                return DidNotHappen()
            details["reconcile"] = found.why or ("cannot tell" if found.happened is None else "not yet")
        lands_by = _declared_end(attempt, write)
        if lands_by:
            details["could_land_until"] = datetime.fromtimestamp(lands_by, UTC).isoformat(timespec="seconds")
        result, decided_at = await _ask_a_person(attempt, write, details)
        if result:
            return result
        if lands_by and write.doubt is Doubt.RUNNING:  # its thread may have ended while they were asked
            execution = attempt.run.execution
            ended_at = execution.recorded(execution.number("/ended"), lambda: _end_of_attempt(attempt, write))
            write.since = ended_at or write.since
            lands_by = _declared_end(attempt, write)
        if not lands_by or decided_at >= lands_by:
            return DidNotHappen()
        details["refused"] = "It could still land when that answer was given. Look again."
        await _sleep_until(attempt, lands_by)


async def _reconcile_until_sure(attempt: Attempt, write: InDoubt) -> Reconciled:
    while True:
        found = (await attempt.consult("reconcile", partial(_reconcile, attempt, write))).outcome
        assert isinstance(found, Reconciled)
        if found.ask_again_at is None:
            return found
        await _sleep_until(attempt, found.ask_again_at)


async def _sleep_until(attempt: Attempt, when: float) -> None:
    await asyncio.sleep(when - attempt.run.execution.loop.wall)


def _declared_end(attempt: Attempt, write: InDoubt) -> float | None:
    """The time until which the tool's `settles_within` says that the write could land."""
    if attempt.run.created.format == 1:
        return None
    execution = attempt.run.execution
    seconds = execution.recorded(execution.number("/settles_within"), lambda: attempt.tool.settles_within)
    return write.since + seconds if seconds else None


async def _ask_a_person(
    attempt: Attempt, write: InDoubt, details: dict[str, str]
) -> tuple[Succeeded | None, float]:
    """Returns the write's result, or None if they say that it did not happen, and when they decided."""
    call, follows = attempt.call, None

    async def validate(decision: Decision) -> None:
        if decision.value is not None:
            call.tool.result.load(decision.value)

    while True:
        decision, _, follows = await put(
            attempt.scope,
            "unknown_outcome",
            f"Did {call} happen? Its outcome is unknown: {write.cause}.",
            ("happened", "did_not_happen"),
            details,
            call.key,
            call=call,
            audience=call.tool.audience,
            schemas={"happened": result_schema(call.tool, is_for_code=not attempt.by_model)},
            follows=follows,
            validate=validate,
        )
        decided_at = decision.at.timestamp() if decision.at else 0
        if decision.choice != "happened":
            return None, decided_at
        result = Succeeded(decision.value, has_value=decision.value is not None)
        try:
            value_of(call.tool, result)
        except UsageError:
            details["refused"] = f"The value from {decision.by} is not a valid result of {call.tool.name}."
        else:
            return result, decided_at


# The rest runs on the user's loop, and never on replay.


async def _reconcile(attempt: Attempt, write: InDoubt) -> Answer:
    # Both are read first, as the write could land while the hook is looking.
    asked_at, ended_at = clock.now(), _end_of_attempt(attempt, write)
    found = await _ask_hook(attempt)
    window = attempt.tool.settles_within
    if window is None and write.doubt is Doubt.DISCONNECTED:
        window = SETTLES_AFTER_DISCONNECT
    if found.happened is not False or window is None:
        return Answer(found)
    lands_by = (write.since if ended_at is None else ended_at) + window
    if window and asked_at < lands_by:
        # The waits double, so a write that lands early is soon found, and a long window costs few calls.
        found.ask_again_at = min(lands_by, asked_at + max(asked_at - write.since, 1))
    else:
        found.too_late_to_land = ended_at is not None
    return Answer(found)


def _end_of_attempt(attempt: Attempt, write: InDoubt) -> float | None:
    """When the tool's own code ended, or None if it may still be running."""
    if write.doubt is not Doubt.RUNNING:
        return write.since
    overdue = OVERDUE.get(attempt)
    if overdue is None or overdue.ended_at is None:
        return None
    return max(overdue.ended_at, write.since)


async def _ask_hook(attempt: Attempt) -> Reconciled:
    try:
        said = await attempt.invoke("reconcile")
    except ToolError:
        return Reconciled(happened=False)
    except Exception as error:
        return Reconciled(happened=None, why=describe(error)[:2000])
    returns_bool = attempt.tool.result.annotation is bool
    if said is None or (said is False and returns_bool):  # that False could be the result
        return Reconciled(happened=None)
    if isinstance(said, bool) and not returns_bool:
        return Reconciled(happened=said, result=Succeeded(has_value=False) if said else None)
    result = attempt.stored(said)
    if result.problem:
        return Reconciled(happened=None, why=result.problem)
    if not result.value:  # a lookup that found nothing looks like this too
        return Reconciled(happened=None, why=f"it returned {result.value!r}. Return True or False.")
    return Reconciled(happened=True, result=result)

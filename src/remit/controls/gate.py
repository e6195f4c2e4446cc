"""The tool gate: the one path that every tool call takes, whoever makes it."""

from contextlib import nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from remit.controls.attempt import USAGE, Attempt
from remit.controls.context import Write
from remit.controls.requests import put
from remit.controls.scope import Finished, Scope
from remit.controls.spending import TOOL_CALL, Hold, reserve
from remit.controls.writers import admit_writer
from remit.engine.execution import Perform
from remit.engine.values import explain
from remit.errors import Rejected, Stopped, StopReason, ToolError, UsageError
from remit.journal.events import Event

if TYPE_CHECKING:
    from remit.controls.tools import Proposal, Tool

MAX_TRIES = 3
"""For a write that keeps failing in a way that makes another try safe."""

NO_RESULT = "It happened, but its result was lost."


async def call(scope: Scope, call: "Proposal", *, by_model: bool = False) -> Event:
    """Make a call and return its `result`, with a `remark` if a model should be told something more."""
    if by_model and call.tool.writes and not call.tool.repeatable:
        async with scope.run.locks[f"model {call.key}"]:  # so that a repeat is not put to a person too
            return await _call(scope, call, by_model)
    return await _call(scope, call, by_model)


async def _call(scope: Scope, call: "Proposal", by_model: bool) -> Event:
    tool, run = call.tool, scope.run
    if tool.writes and scope.read_only:
        scope.note(f"Refused {call}: {scope.name} is read-only.")
        raise ToolError(f"{tool.name} changes things, and {scope.name} is read-only here.")
    if tool.writes:
        admit_writer(scope, holds_tool=False)
    if call.key in scope.refused:
        raise Rejected(StopReason.REJECTED, scope.refused[call.key])
    original = asked = attempt = Attempt(run, call)
    approval = _granted(scope, call)
    # Guarded writes go one at a time from their last check to their result, and so do identical ones.
    guarded = tool.hooks.keys() - {"reconcile"}
    turn = run.locks["" if guarded else call.key] if tool.writes else nullcontext()
    tries = 0
    while True:
        details: dict[str, Any] = {}
        async with turn:
            if attempt is original and (earlier := _earlier(scope, call)):
                return earlier
            # Another try that words the same write differently must not make it twice unseen.
            similar = [f.write for each in scope.owed for f in each if f.write.tool == tool.name]
            if similar and not tool.repeatable:
                details["done_by_an_earlier_try"] = similar
            hold, verdict = await reserve(scope, TOOL_CALL), {}
            try:
                verdict = await _check(scope, attempt, approval, bool(details))
                if verdict["verdict"] == "go":
                    result = await (
                        _write(scope, attempt, hold, call)
                        if tool.writes
                        else _read(scope, attempt, hold, by_model)
                    )
                    if result:
                        return result | _remark(call, attempt.call)
                    tries += result is None
            except ToolError as refusal:
                if verdict or attempt is asked:
                    raise
                details["refused"] = f"The edit was refused: {refusal}"
            finally:
                hold.settle()
                if tool.writes:
                    run.execution.emit("settled", key=attempt.key)
        if verdict.get("verdict") == "go":
            if tool.writes and tries >= MAX_TRIES:
                raise ToolError(f"{tool.name} was tried {tries} times and did not happen.")
            continue
        if verdict.get("verdict") == "void":
            details["refused"] = "The record is not the one that was approved, so that approval is void."
            asked = attempt
        shown = verdict or approval or {}
        attempt, approval = await _approve(scope, asked, shown, details)


def value_of(tool: "Tool[..., Any]", result: Event) -> Any:
    """A result as workflow code gets it."""
    if "value" not in result and "problem" not in result:
        return NO_RESULT if tool.result.annotation is str else None
    if "value" in result:
        try:
            return tool.result.load(result["value"])
        except ValueError as error:
            result = {"problem": f"Its result is not valid: {explain(error)}"}
    raise UsageError(f"{tool.name} ran, and will not be run again. {result['problem']}")


async def snapshot_of(scope: Scope, call: "Proposal") -> dict[str, Any]:
    if "snapshot" not in call.tool.hooks:
        return {}
    result = await _hooks(scope, "snapshot", call, Attempt(scope.run, call).snapshot)
    return dict(result["value"])


def _granted(scope: Scope, call: "Proposal") -> dict[str, Any] | None:
    """Use up an approval that came with an escalation, if those who gave it may approve this call."""
    grants: list[dict[str, Any]] = scope.run.grants.get(call.key, [])
    for grant in reversed(grants):
        if (call.tool.audience or scope.audience) in (None, grant["audience"]):
            grants.remove(grant)
            return dict(grant)
    return None


def _remark(asked: "Proposal", ran: "Proposal") -> Event:
    return {} if ran is asked else {"remark": f"The approver changed this call to {ran}."}


def _earlier(scope: Scope, call: "Proposal") -> Event | None:
    """The result of an identical write that this call must not repeat."""
    done = scope.run.finished.get(call.key, [])
    owed = [f for f in done if f.undelivered or any(f in each for each in scope.owed)]
    repeats = [f for f in done if f.key == call.key and scope.agents and not call.tool.repeatable]
    if not (owed or repeats):
        return None
    finished = owed[0] if owed else repeats[-1]
    finished.undelivered = False
    for each in scope.owed:
        each[:] = [other for other in each if other is not finished]
    scope.finished[finished] = None
    scope.note(f"{call} has already happened, so its result was used again.")
    remark = f"This was already done earlier, and was not done again. {finished.result.get('remark', '')}"
    return finished.result | {"remark": remark.strip()}


async def _hooks(scope: Scope, kind: str, call: "Proposal", perform: Perform) -> Event:
    execution = scope.run.execution
    while True:
        result = await execution.call(kind, call.tool.name, call.key, perform, scope=scope.id)
        if result["status"] == "error":
            scope.note(f"Refused {call}.")
            raise execution.error_of(result)
        if result["status"] == "ok":
            return result


async def _check(
    scope: Scope, attempt: Attempt, approval: dict[str, Any] | None, must_ask: bool
) -> dict[str, Any]:
    tool = attempt.call.tool
    if not (tool.writes or tool.hooks or tool.needs_approval):
        return {"verdict": "go"}
    return dict(
        (await _hooks(scope, "check", attempt.call, partial(attempt.check, approval, must_ask)))["value"]
    )


async def _approve(
    scope: Scope, original: Attempt, shown: dict[str, Any], details: dict[str, Any]
) -> tuple[Attempt, dict[str, Any]]:
    """Wait for an approval, and return the call that it is for."""
    call = original.call
    seen: dict[str, Any] = {part: shown[part] for part in ("snapshot", "record") if part in shown}
    if "snapshot" in seen:
        details["snapshot"] = seen["snapshot"]
    if scope.facts:
        details["facts"] = scope.facts
    while True:
        decision = await put(
            scope,
            "approval",
            f"Approve {call}?",
            ("approve", "reject"),
            details,
            (call.key, call.tool.shape),
            tool=call.tool.name,
            arguments=call.json,
            deadline=call.tool.approval_deadline,
            fallback=None if call.tool.approval_deadline is None else "reject",
            audience=call.tool.audience,
        )
        if decision.choice != "approve":
            why = f": {decision.note}" if decision.note else "."
            scope.rejected[call.key] = f"{call.tool.name} was rejected by {decision.by}{why}"
            raise Rejected(StopReason.REJECTED, scope.rejected[call.key])
        try:
            edited = call.edited(decision.arguments) if decision.arguments else call
        except ToolError as refusal:
            details["refused"] = f"The edit was refused: {refusal}"
        else:
            return (original if edited.key == call.key else Attempt(scope.run, edited)), seen


async def _start(scope: Scope, attempt: Attempt, hold: Hold, eager: bool) -> Event:
    hold.settle(hold.usage)
    call = attempt.call
    intent = {"effect": call.tool.effect, "key": attempt.key} if call.tool.writes else {}
    return await scope.run.execution.call(
        "tool",
        call.tool.name,
        call.key,
        partial(attempt.perform, eager=eager),
        scope=scope.id,
        arguments=call.json,
        reserved=USAGE,
        **intent,
        **({"lock": True} if "lock" in call.tool.hooks else {}),
    )


async def _read(scope: Scope, attempt: Attempt, hold: Hold, by_model: bool) -> Event | None:
    result = await _start(scope, attempt, hold, by_model)
    if result["status"] == "error":
        raise scope.run.execution.error_of(result)
    return result if result["status"] == "ok" else None


async def _write(scope: Scope, attempt: Attempt, hold: Hold, asked: "Proposal") -> Event | None:
    """See a write through to a known outcome, even if its caller is cancelled.

    Returns None if it did not happen, and an empty result if it was never started.
    """
    task, cancelled = await scope.run.execution.protect(_settle(scope, attempt, hold))
    result = None if task.cancelled() or task.exception() else task.result()
    if result:
        call = attempt.call
        value, undelivered = None, True
        with suppress(UsageError):
            value, undelivered = value_of(call.tool, result), bool(cancelled)
        write = Write(call.tool.name, call.values, value)
        finished = Finished(write, call.key, result | _remark(asked, call), undelivered)
        scope.run.writes.append(finished.write)
        for key in {call.key, asked.key}:
            scope.run.finished[key].append(finished)
        scope.finished[finished] = None
    if cancelled:
        raise cancelled
    return task.result()


async def _settle(scope: Scope, attempt: Attempt, hold: Hold) -> Event | None:
    tool = attempt.call.tool
    result = await _start(scope, attempt, hold, False)
    if result["status"] == "error":
        raise scope.run.execution.error_of(result)
    if result["status"] != "lost":
        return result if result["status"] == "ok" else {}
    timed_out = result.get("timed_out", False)
    if tool.effect == "idempotent":
        with suppress(Stopped):
            for _ in range(MAX_TRIES - 1):
                again = await _start(scope, attempt, await reserve(scope, TOOL_CALL), False)
                if again["status"] == "ok":
                    return again
                timed_out |= again.get("timed_out", False)
                if again["status"] == "error":  # this try did not happen, which says nothing of the first
                    break
    return await _find_out(
        scope, attempt, result.get("why", "its process stopped or lost the store"), timed_out
    )


async def _find_out(scope: Scope, attempt: Attempt, why: str, timed_out: bool) -> Event | None:
    call = attempt.call
    details = {"cause": why, "idempotency_key": attempt.key}
    if "reconcile" in call.tool.hooks:
        found = await _hooks(scope, "reconcile", call, attempt.reconcile)
        if found["happened"]:
            return found
        if found["happened"] is False and not timed_out:  # after a timeout it may still be running
            return None
        details["reconcile"] = found.get("why") or ("cannot tell" if found["happened"] is None else "not yet")
    while True:
        decision = await put(
            scope,
            "unknown_outcome",
            f"Did {call} happen? Its outcome is unknown: {why}.",
            ("happened", "did_not_happen"),
            details,
            call.key,
            tool=call.tool.name,
            arguments=call.json,
            audience=call.tool.audience,
        )
        if decision.choice != "happened":
            return None
        result = {"status": "ok"} | ({} if decision.value is None else {"value": decision.value})
        try:
            value_of(call.tool, result)
        except UsageError:
            details["refused"] = f"The value from {decision.by} is not a valid result of {call.tool.name}."
        else:
            return result

"""Taking one of a saga's writes back. The undo is a write too, with its own intent and outcome."""

from remit.controls.definition import Proposal
from remit.controls.gate import execute
from remit.controls.gate.attempt import Attempt
from remit.controls.gate.check import check
from remit.controls.gate.inspection import Inspection
from remit.controls.gate.overdue import OVERDUE
from remit.controls.gate.resolve import DidNotHappen
from remit.controls.requests import put, staff
from remit.controls.scope import Scope
from remit.controls.spending import Hold
from remit.controls.tries import FinishedWrite
from remit.controls.undos import undo_call
from remit.controls.verdicts import Go
from remit.errors import ToolError
from remit.journal.calls import Intent, Succeeded, one_tool_call
from remit.journal.events import Settled
from remit.journal.requests import UNDOES

LEFT_STANDING = "A saga did not finish, and this write of it stands"
NO_UNDO = "its tool has no `undo`"
_RELIED_ON = "A call outside the saga has been given its result, and may rest on it."


async def take_back(scope: Scope, finished: FinishedWrite) -> None:
    """Returns once the write is undone, or is known to be left as it is."""
    run, write, id = scope.run, finished.started.call, finished.started.id
    async with run.locks[f"undo {id}"]:  # the saga around this one may be failing too
        if finished.is_undone or finished.is_left:
            return
        if not run.as_recorded(f"undo/{id}", write.tool.undo is not None):
            _leave(scope, finished, NO_UNDO)
            return
        run.writes.start_undo(finished, run.execution.input)
        problem = _RELIED_ON if _is_relied_on(finished) else await _try(scope, finished)
        while problem:
            decision, *_ = await put(
                scope,
                "escalation",
                f"Could not undo {write}: {problem}",
                ("try_again", "undone", "leave"),
                {UNDOES: id},
                ("undo", id),
                call=write,
                audience=staff(write.tool.audience or scope.audience),
            )
            if decision.choice == "leave":
                _leave(scope, finished, f"{decision.by} chose to leave it")
                return
            if decision.choice == "undone":
                break
            problem = await _try(scope, finished)
        run.writes.undo(finished)


def _is_relied_on(finished: FinishedWrite) -> bool:
    """Whether a call that is in no failed saga has had its result."""
    return any(
        not any(each.saga and each.saga.has_failed for each in block.enclosing())
        for block in finished.reused_in
    )


def _leave(scope: Scope, finished: FinishedWrite, why: str) -> None:
    finished.is_left = True
    scope.run.execution.warn(f"{LEFT_STANDING}, as {why}: {finished.started.call!s:.500}")


async def _try(scope: Scope, finished: FinishedWrite) -> str | None:
    """Returns why the undo did not happen, if it did not."""
    started = finished.started
    try:
        attempt = Attempt(scope, undo_call(started.call, started.id, finished.returned))
        failures = 0
        while failures < execute.MAX_TRIES:
            outcome = await _pass(attempt, started.id)
            if isinstance(outcome, Succeeded):
                OVERDUE.forget(attempt)
                return None
            failures += isinstance(outcome, DidNotHappen)
    except ToolError as refusal:
        return str(refusal)
    return f"It was tried {failures} times and did not happen."


async def _pass(attempt: Attempt, write_id: str) -> object:
    call: Proposal = attempt.call
    try:
        verdict = await check(Inspection(attempt, None, is_an_undo=True))
        if not isinstance(verdict, Go):
            raise ToolError(f"{call.tool.name} has already been made for this `once` key, by another write.")
        assert call.tool.effect != "read"
        locked = "lock" in call.tool.hooks or verdict.once is not None
        intent = Intent(call.tool.effect, attempt.key, locked, verdict.once, (), undoes=write_id)
        return await execute.write(attempt, Hold((), one_tool_call(), {}), intent)
    finally:
        attempt.release_slot()
        attempt.run.execution.emit(Settled(key=attempt.key))

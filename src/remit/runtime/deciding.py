"""Checking a decision before it is stored."""

from dataclasses import asdict

from remit.controls.approvals import has_approved, second_approval
from remit.controls.budget import amount, raised_limit
from remit.controls.run_state import RunState
from remit.engine.values import explain
from remit.errors import Conflict, ToolError, UsageError
from remit.journal import clock
from remit.journal.calls import Succeeded
from remit.journal.events import Result
from remit.journal.requests import APPROVED_BY, DEADLINE, Decision, Request, call_of
from remit.runtime.inputs import Input, input_of
from remit.runtime.runner import Runner
from remit.runtime.variables import for_a_resumed_run
from remit.spawn import spawn


def check_form(request: Request, decision: Decision) -> None:
    """What can be told from the request alone, and is never left to the run."""
    choice, by = decision.choice, decision.by
    if choice not in request.options:
        raise UsageError(f"{choice!r} is not an option. Choose one of: {', '.join(request.options)}.")
    if not isinstance(by, str) or not by.strip() or by == DEADLINE:
        raise UsageError(
            'A decision is signed: give the name of the person who made it in `by`, as in by="dana". It '
            f'cannot be blank, or the reserved word "{DEADLINE}".'
        )
    call = call_of(request, choice)
    if decision.arguments and not call:
        raise UsageError("Only an approval, or an option that carries a call, can edit a call's arguments.")
    if decision.value is not None and request.kind == "approval":
        raise UsageError("An approval takes no `value`. To edit the call, pass `arguments`.")
    if call and (unknown := set(decision.arguments or ()) - set(call.arguments)):
        raise UsageError(
            f"{call.tool} has no argument {min(unknown)!r}. It has: {', '.join(call.arguments)}."
        )
    if call and has_approved(by, request.details.get(APPROVED_BY, ())):
        raise Conflict(second_approval(by))


async def check_content(runner: Runner, request: Request, decision: Decision) -> None:
    """Raise `UsageError` for an edit or a value that the run would refuse.

    With the run's code, its own types, guard and caps are asked. Without, the stored schema is.
    """
    wanted = input_of(request, decision.choice, runner.steps.listed)
    if not wanted or (getattr(decision, wanted.part) is None and not wanted.is_required):
        return
    try:
        await spawn(_check(runner, request, decision, wanted), for_a_resumed_run())
    except (ValueError, ToolError) as error:
        if not (await runner.store.request(request.id)).decision:  # or its own twin may be what is in the way
            what = "The edit was refused" if wanted.part == "arguments" else "That was not accepted"
            raise UsageError(f"{what}: {explain(error)}") from None


async def _check(runner: Runner, request: Request, decision: Decision, wanted: Input) -> None:
    row = await runner.store.get(request.run_id)
    if not any(each.id == request.id for each in row.requests):
        return
    if request.kind == "budget":
        dimension = request.details["dimension"]
        raised_limit(dimension, amount(dimension, request.details["limit"]), decision.value)
        return
    lacks_a_result = request.kind == "unknown_outcome" and decision.value is None
    with runner.on_trial(row, await runner.store.events(row.id)) as run:
        if run and (validate := run.decision_validators.get(request.id)):
            await validate(decision)
            if lacks_a_result and _fails_at_once(run, request, decision):
                raise ValueError(f"the run needs the result of {request.tool}. Give it as `value`.")
        elif not lacks_a_result:
            from remit.runtime.stored_schemas import check_against_schema

            check_against_schema(decision, wanted)


def _fails_at_once(run: RunState, request: Request, decision: Decision) -> bool:
    execution = run.execution
    [call] = (
        id for id, each in execution.pending.items() if getattr(each.call.request, "id", "") == request.id
    )
    now, seq = clock.now(), execution.history.next_seq
    answer = Succeeded(asdict(decision) | {"at": now})
    execution.deliver(Result(seq=seq, at=now, active=execution.loop.active, call=call, outcome=answer))
    return execution.error is not None and not execution.broke_the_rule

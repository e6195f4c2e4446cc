"""Checking a decision before it is stored."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from jsonschema import Draft202012Validator, exceptions, validators
from pydantic import TypeAdapter, ValidationError
from referencing import Registry
from referencing.exceptions import Unresolvable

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

_SCALARS = {"integer": int, "number": float, "boolean": bool}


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
            _check_against_schema(request, decision, wanted)


def _fails_at_once(run: RunState, request: Request, decision: Decision) -> bool:
    execution = run.execution
    [call] = (
        id for id, each in execution.pending.items() if getattr(each.call.request, "id", "") == request.id
    )
    now, seq = clock.now(), execution.history.next_seq
    answer = Succeeded(asdict(decision) | {"at": now})
    execution.deliver(Result(seq=seq, at=now, active=execution.loop.active, call=call, outcome=answer))
    return execution.error is not None and not execution.broke_the_rule


def _check_against_schema(request: Request, decision: Decision, wanted: Input) -> None:
    given, schema = decision.value, wanted.schema
    if wanted.part == "arguments":  # what was left alone has passed, though its stored form may not fit
        given = decision.arguments
        schema = {part: schema[part] for part in ("properties", "$defs") if part in schema}
    lenient = validators.extend(Draft202012Validator, {"type": _check_type})  # type: ignore[no-untyped-call]
    with suppress(re.error, Unresolvable, RecursionError):
        if error := exceptions.best_match(lenient(schema, registry=Registry()).iter_errors(given)):
            place = ".".join(map(str, error.absolute_path))
            raise ValueError(f"{place}: {_in_words(error)}".removeprefix(": "))


def _check_type(validator: Any, types: Any, value: Any, schema: Any) -> Iterator[exceptions.ValidationError]:
    """It accepts what pydantic would convert, such as "5" for a whole number."""
    for name in [types] if isinstance(types, str) else types:
        if validator.is_type(value, name):
            return
        if name in _SCALARS:
            with suppress(ValidationError):
                TypeAdapter(_SCALARS[name]).validate_python(value)
                return
    yield exceptions.ValidationError(f"{value!r} is not of the type {types}")


def _in_words(error: exceptions.ValidationError) -> str:
    if error.validator in ("anyOf", "oneOf", "pattern"):
        return f"{error.instance!r:.100} is not a valid value."
    return f"{error.message:.300}."

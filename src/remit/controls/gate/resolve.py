"""Finding out whether a write of unknown outcome happened: from its `reconcile` hook, or from a person."""

from functools import partial

from remit.controls.definition import value_of
from remit.controls.gate.attempt import Attempt
from remit.controls.requests import put
from remit.engine.faults import describe
from remit.engine.pending import Answer
from remit.errors import ToolError, UsageError
from remit.journal.calls import Doubt, Reconciled, Succeeded, Unknown


class DidNotHappen:
    """The write had no effect and never will, so it may go through the gate again."""


async def resolve(attempt: Attempt, unknown: Unknown) -> Succeeded | DidNotHappen:
    cause = unknown.why or "its process stopped or lost the store"
    details = {"cause": cause, "idempotency_key": attempt.key}
    if "reconcile" in attempt.tool.hooks:
        found = (await attempt.consult("reconcile", partial(_reconcile, attempt))).outcome
        assert isinstance(found, Reconciled)
        if found.result:
            return found.result
        if found.happened is False and unknown.doubt is Doubt.DISCONNECTED:
            return DidNotHappen()
        details["reconcile"] = found.why or ("cannot tell" if found.happened is None else "not yet")
    return await _ask_a_person(attempt, cause, details)


async def _ask_a_person(attempt: Attempt, cause: str, details: dict[str, str]) -> Succeeded | DidNotHappen:
    call = attempt.call
    while True:
        decision = await put(
            attempt.scope,
            "unknown_outcome",
            f"Did {call} happen? Its outcome is unknown: {cause}.",
            ("happened", "did_not_happen"),
            details,
            call.key,
            call=call,
            audience=call.tool.audience,
        )
        if decision.choice != "happened":
            return DidNotHappen()
        result = Succeeded(decision.value, has_value=decision.value is not None)
        try:
            value_of(call.tool, result)
        except UsageError:
            details["refused"] = f"The value from {decision.by} is not a valid result of {call.tool.name}."
        else:
            return result


async def _reconcile(attempt: Attempt) -> Answer:
    """Runs on the user's loop."""
    return Answer(await _ask_hook(attempt))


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
    return Reconciled(happened=True, result=result)

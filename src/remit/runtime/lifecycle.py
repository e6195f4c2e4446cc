"""How a run begins and ends, as events."""

import inspect
import logging
import secrets
from collections.abc import Iterator
from contextlib import AsyncExitStack
from typing import Any

from remit.controls.budget import Budget, budget_of, with_defaults
from remit.controls.scope import IN_TOOL, RunState, Scope
from remit.controls.step import Step
from remit.engine.execution import Execution
from remit.engine.faults import describe
from remit.engine.history import unfinished
from remit.engine.values import ANY, digest, plain
from remit.errors import Stopped, StopReason, ToolError, UsageError
from remit.journal import clock
from remit.journal.events import Event
from remit.journal.rows import RunRow
from remit.models.usage import Usage

MAX_NAME_LENGTH = 200


def creation(
    step: Step[Any, Any],
    input: Any,
    context: Any = None,
    budget: Budget | None = None,
    subject: str | None = None,
) -> tuple[Event, str]:
    """A run's first event, and the fingerprint that tells whether a second start is the same run."""
    if not isinstance(budget, Budget | None):
        raise UsageError(f"A budget is a Budget, such as Budget(tokens=5000), not {budget!r}.")
    step._accept(input)
    created = {
        "type": "created",
        "seq": 0,
        "at": clock.now(),
        "workflow": step.name,
        "version": step.version,
        "input": step._codecs[0].dump(input, f"The input of {step.name}"),
        "context": ANY.dump({} if context is None else context, "The context"),
        "subject": _subject(step, context, subject),
        "budgets": [each.to_json() for each in with_defaults(budget, step.budget)],
        "seed": secrets.randbits(52),
    }
    # The caller's own value is hashed, since the stored form of a set has no fixed order.
    return created, digest(
        step.name, step._codecs[0].adapter.validate_python(input), created["context"], created["subject"]
    )


def _subject(step: Step[Any, Any], context: Any, given: str | None) -> str | None:
    named = plain(context).get(step.subject) if step.subject and isinstance(plain(context), dict) else None
    if step.subject and named is None and given is None:
        raise UsageError(
            f"{step.name} needs to know whom it is about. Pass context={{{step.subject!r}: ID}}."
        )
    subjects = {
        checked_name(str(each) if type(each) is int else each, "A subject")
        for each in (named, given)
        if each is not None
    }
    if len(subjects) > 1:
        raise UsageError(f"The subject {given!r} is not the {step.subject} in the context.")
    return subjects.pop() if subjects else None


def checked_name(name: Any, what: str) -> str:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= MAX_NAME_LENGTH):
        raise UsageError(f"{what} is printable text of 1 to {MAX_NAME_LENGTH} characters.")
    return name


async def main(state: RunState, step: Step[Any, Any], created: Event) -> Any:
    IN_TOOL.set(False)  # a tool may start a run of its own
    defaults, *given = map(budget_of, created["budgets"])
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(Scope("The run (by default)", kind="run", budget=defaults, run=state))
        for budget in given:
            await stack.enter_async_context(Scope("The run", kind="run", budget=budget))
        output = await step(step._codecs[0].load(created["input"]))
    scheduled = {task.get_coro() for task in state.execution.loop.tasks}
    for call, name in state.to_await.items():
        if inspect.getcoroutinestate(call) == inspect.CORO_CREATED and call not in scheduled:
            call.close()
            raise UsageError(f"{name} was called without `await`, so it never ran.")
    return step._codecs[1].dump(output, f"The output of {step.name}")


def ending(execution: Execution) -> Event:
    error = execution.error
    if error is None:
        return {"status": "done", "output": execution.output}
    errors = list(_leaves(error))
    if isinstance(errors[0], Stopped) and all(isinstance(each, Stopped) for each in errors):
        return {"status": "stopped", "stop": _stop(errors[0])}
    logging.getLogger("remit").info("Run %s failed", execution.run_id, exc_info=error)
    message = " ".join(
        filter(None, [describe(error), vars(error).get("cause") if isinstance(error, ToolError) else None])
    )
    return {"status": "failed", "error": message[:10_000], "retry": execution.retry_point()}


def cancellation(run: RunRow, events: list[Event]) -> list[Event]:
    """The events that end a cancelled run. They need none of its code."""
    added = [
        {"type": "drop", "after": call["after"], "call": call["id"], "usage": call.get("reserved", {})}
        for call in unfinished(events)
    ]
    usage = sum(
        (Usage.from_json(drop["usage"]) for drop in added), Usage.from_json(run.summary.get("usage", {}))
    )
    known = {event["call"] for event in events if event["type"] == "result" and event["status"] != "lost"}
    in_doubt: dict[str, Event] = {}
    for event in events:
        if event["type"] == "call" and "key" in event and event["id"] not in known:
            in_doubt[event["key"]] = event
        elif event["type"] == "settled":
            in_doubt.pop(event["key"], None)
    writes = {event["id"]: event for event in events if "effect" in event and not event.get("reused")}
    done = [
        {"tool": call["name"], "arguments": call["arguments"], "result": event.get("value")}
        for event in events
        if event.get("status") == "ok" and (call := writes.get(event["call"]))
    ]
    gaps = [f"The outcome of {call['name']} {call['arguments']} is unknown." for call in in_doubt.values()]
    stop = _stop(Stopped(StopReason.CANCELLED, "The run was cancelled.", partial=done, gaps=gaps))
    run.summary |= {"usage": usage.to_json(), "stop": stop}
    added.append({"type": "end", "at": clock.now(), "status": "cancelled", "stop": stop})
    return [event | {"seq": seq} for seq, event in enumerate(added, len(events))]


def _stop(stop: Stopped) -> dict[str, Any]:
    partial = plain(getattr(stop, "partial", None))
    return {"reason": str(stop.reason), "message": stop.message, "partial": partial, "gaps": plain(stop.gaps)}


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _leaves(member)
    else:
        yield error

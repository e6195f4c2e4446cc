"""How a run begins and ends, as events."""

import inspect
import logging
import secrets
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress
from typing import Any, Protocol

from remit.controls.budget import Budget, budget_of, checked_budget, with_defaults
from remit.controls.gate.approve import account_for_abandoned_writes
from remit.controls.hooks import IN_TOOL
from remit.controls.refusals import DEFAULTS, GIVEN, reported_message
from remit.controls.run_state import RunState
from remit.controls.scope import Scope, current
from remit.engine.codec import ANY, Codec, Stored
from remit.engine.faults import describe
from remit.engine.frames import traceback_of
from remit.engine.parts import is_record
from remit.engine.values import digest, plain, readable
from remit.errors import Stopped, StopReason, ToolError, UsageError
from remit.journal import clock
from remit.journal.events import Call, Created, Dropped, End, Event, RetryPoint, Stop, unfinished_calls
from remit.journal.ledger import LedgerEntry
from remit.journal.rows import RunRow
from remit.journal.schema import VERSION
from remit.models.usage import Usage

MAX_NAME_LENGTH = 200


class Runnable(Protocol):
    """What a run needs of its step."""

    name: str
    version: str
    budget: Budget | None
    subject: str | None

    @property
    def _validates_its_input(self) -> bool: ...
    @property
    def _input_codec(self) -> Codec: ...
    @property
    def _output_codec(self) -> Codec: ...
    def _store_input(self, input: Any) -> Stored: ...
    def _load_input(self, data: Any, exact: Any) -> Any: ...
    def _accept(self, input: Any) -> None: ...
    async def __call__(self, input: Any, /) -> Any: ...


def new_run_id() -> str:
    return "run_" + secrets.token_hex(8)


def creation(
    step: Runnable,
    input: Any,
    context: Any = None,
    budget: Budget | None = None,
    subject: str | None = None,
    trust_input: bool | None = None,
) -> tuple[Created, str]:
    """A run's first event, and the fingerprint that tells whether a second start is the same run."""
    checked_budget(budget)
    if not isinstance(trust_input, bool | None):
        raise UsageError(f"`trust_input` must be True or False, not {trust_input!r}.")
    step._accept(input)
    stored = step._store_input(input)
    created = Created(
        at=clock.now(),
        workflow=step.name,
        version=step.version,
        input=stored.json,
        exact_input=stored.exact,
        exact_context=_exact_context(context),
        context=ANY.dump({} if context is None else context, "The context"),
        subject=subject_of(step, context, subject),
        budgets=[each.to_json() for each in with_defaults(budget, step.budget)],
        seed=secrets.randbits(52),
        format=VERSION,
        # What a tool passes to a run of its own may be a model's words.
        trust_input=not IN_TOOL.get() if trust_input is None else trust_input,
    )
    same = [step.name, _input_to_hash(step, input), created.context, created.subject]
    return created, digest(*same, *["untrusted"] * (trust_input is False))


def _input_to_hash(step: Runnable, input: Any) -> Any:
    """Not its stored form, in which a set has no fixed order. Nor with defaults that differ each time."""
    codec = step._input_codec
    valid = codec.valid(input, "The input")
    return (
        input
        if codec.traits.runs_code and digest(valid) != digest(codec.valid(input, "The input"))
        else valid
    )


def _exact_context(context: Any) -> Any:
    """For a parameter of type `Context[Deps, Data]`, if the context was given as a model or a dataclass."""
    with suppress(UsageError):
        return Codec(type(context)).store(context, "The context").exact if is_record(context) else None
    return None


def subject_of(step: Runnable, context: Any, given: str | None) -> str | None:
    named = plain(context).get(step.subject) if step.subject and isinstance(plain(context), dict) else None
    if step.subject and named is None and given is None:
        raise UsageError(
            f"{step.name} needs to know whom it is about. Pass context={{{step.subject!r}: ID}}."
        )
    subjects = {checked_subject(each) for each in (named, given) if each is not None}
    if len(subjects) > 1:
        raise UsageError(
            f"The subject {given!r} is not the {step.subject} in the context. {step.name} takes its subject "
            "from there, so leave out `subject=`, or give the same value in both places."
        )
    return subjects.pop() if subjects else None


def checked_subject(subject: Any) -> str:
    return checked_name(str(subject) if type(subject) is int else subject, "A subject")


def checked_signature(by: object) -> str:
    if not (isinstance(by, str) and by.strip()):
        raise UsageError("Give the name of the member of staff in `by`.")
    return checked_name(by, "A name")


def checked_name(name: Any, what: str) -> str:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= MAX_NAME_LENGTH):
        raise UsageError(f"{what} is printable text of 1 to {MAX_NAME_LENGTH} characters.")
    return name


async def main(state: RunState, step: Runnable) -> Stored:
    """The run's code: its step, inside its budgets. Returns the output in its stored form."""
    IN_TOOL.set(False)  # a tool may start a run of its own
    defaults, *given = map(budget_of, state.created.budgets)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(Scope(DEFAULTS, kind="run", budget=defaults, run=state))
        for budget in given:
            await stack.enter_async_context(Scope(GIVEN[bool(state.chat)], kind="run", budget=budget))
            if state.chat:
                state.chat.share_budget(current().accounts[-1])
        if state.chat and state.chat.was_taken_over:
            current().note("Staff have taken over the chat, so this message is theirs to answer.")
            return Stored(None)
        if not step._validates_its_input:
            state.note_validated(step._input_codec)
        output = await step(step._load_input(state.created.input, state.created.exact_input))
        await account_for_abandoned_writes(current())
    scheduled = {task.get_coro() for task in state.execution.loop.tasks}
    for call, name in state.to_await.items():
        if inspect.getcoroutinestate(call) == inspect.CORO_CREATED and call not in scheduled:
            call.close()
            raise UsageError(f"{name} was called without `await`, so it never ran.")
    if isinstance(output, Stored):
        return output
    if state.chat and hasattr(output, "__reply__"):
        return Codec(str).store(output.__reply__(), f"The reply of {step.name}")
    return step._output_codec.store(output, f"The output of {step.name}", maybe_valid=True)


def ending(state: RunState) -> End:
    """The last event of a run whose code has finished."""
    execution = state.execution
    error = execution.error
    if error is None:
        output = execution.output
        return End(status="done", output=output.json, exact_output=output.exact, remark=state.remark)
    errors = list(_leaves(error))
    if isinstance(errors[0], Stopped) and all(isinstance(each, Stopped) for each in errors):
        retry = state.refusals.retry_point(errors)
        return End(
            status="stopped", stop=_stop(errors[0]), retry=retry and _with_obstacles(retry, state, error)
        )
    logging.getLogger("remit").info("Run %s failed", execution.run_id, exc_info=error)
    message = describe(error)
    if isinstance(error, ToolError) and error.cause:
        message += f" {error.cause}"
    retry = _with_obstacles(execution.retry_point(), state, error)
    return End(status="failed", error=message[:10_000], traceback=traceback_of(error), retry=retry)


def _with_obstacles(retry: RetryPoint, state: RunState, error: BaseException) -> RetryPoint:
    retry.handler_writes = [f"{call}"[:500] for call in state.writes.made_in_handling(error, retry.to)]
    retry.undone = [f"{call}"[:500] for call in state.writes.undone_since(retry.to)]
    return retry


def cancellation(run: RunRow, events: list[Event], writes: list[LedgerEntry]) -> list[Event]:
    """The events that end a cancelled run. `writes` are its own, oldest first. No code is needed."""
    added: list[Event] = [
        Dropped(after=call.after, call=call.id, usage=call.reserved or Usage())
        for call in unfinished_calls(events)
    ]
    undos = {
        each.intent.key for each in events if isinstance(each, Call) and each.intent and each.intent.undoes
    }
    done = [
        {"tool": write.tool, "arguments": write.arguments, "result": write.result}
        for write in writes
        if write.state == "done" and write.id not in undos
    ]
    in_doubt = [
        f"The outcome of {write.tool} {write.arguments} is unknown."
        for write in writes
        if write.state in ("started", "unknown")
    ]
    undone = ", ".join(dict.fromkeys(write.tool for write in writes if write.state == "undone"))
    message = f"The run was cancelled. Undone: {undone}." if undone else "The run was cancelled."
    stop = Stop(StopReason.CANCELLED, message, done, in_doubt)
    added.append(End(status="cancelled", at=clock.now(), stop=stop))
    for seq, event in enumerate(added, len(events)):
        event.seq = seq
        run.summary.add(event)
    return added


def output_of(step: Runnable, run: RunRow) -> Any:
    """A finished run's output as the step's type. Once that type has changed, it is plain JSON."""
    try:
        return step._output_codec.load(run.summary.output, run.summary.exact_output)
    except Exception:  # a validator can raise anything, and one run must not break a list of them
        return run.summary.output


def stop_error(stop: Stop) -> Stopped:
    return Stopped(stop.reason, stop.message, partial=stop.partial, gaps=stop.gaps)


def _stop(stop: Stopped) -> Stop:
    return Stop(
        str(stop.reason),
        reported_message(stop),
        readable(getattr(stop, "partial", None)),
        [readable(gap) for gap in stop.gaps],
    )


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _leaves(member)
    else:
        yield error

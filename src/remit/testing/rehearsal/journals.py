"""An exported run as a regression test, or as the start of another run."""

import json
import os
import secrets
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from remit import Drift, Request, Step, StepLike, UsageError
from remit.controls import lifecycle
from remit.engine.execution import Execution
from remit.engine.history import History
from remit.journal import rows
from remit.journal.calls import EventWait, NotRun
from remit.journal.chat_records import ExportedChat
from remit.journal.encoding import decode, dumps
from remit.journal.events import (
    Call,
    End,
    Entered,
    Event,
    Exited,
    Input,
    Result,
    creation_of,
    unfinished_calls,
)
from remit.journal.schema import VERSION
from remit.journal.store import Store
from remit.models import Model, ModelRequest, Reply
from remit.models.usage import FREE
from remit.runtime.runner import Models, Runner
from remit.testing.effects import RunSetting
from remit.testing.rehearsal.faults import Fault
from remit.testing.rehearsal.stage import Decide, Outcome, Stage

Journal = dict[str, Any] | str | os.PathLike[str]
"""What `Runtime.export` gave, or the path of a file that holds it."""


class _Absent(Model):
    price = FREE

    async def respond(self, request: ModelRequest) -> Reply:
        raise AssertionError("A replay makes no call.")


def replay(step: StepLike[Any, Any], journal: Journal, *, deps: Any = None) -> Any:
    """Check that the current code still does what a recorded run did, with no model, tool or person.

    Args:
        step: The current version of the run's workflow.
        journal: What `Runtime.export` returned, or the path of a file from `remit export`.
        deps: The value of `Context.deps`, if workflow code reads it.

    Returns:
        The run's output, or None if it has none.

    Raises:
        Drift: The code makes other calls than the run did, or ends in another way.
        UsageError: The journal cannot be read, is incomplete, or is from a later version of Remit.
    """
    step, (id, events, chat) = Step.of(step), _read(journal)
    execution = replayed(step, id, events, deps, chat=chat)
    stored = execution.output
    return None if stored is None else step._output_codec.load(stored.json, stored.exact)


def replayed(
    step: Step[Any, Any],
    id: str,
    events: list[Event],
    deps: Any,
    *,
    strict: bool = False,
    chat: ExportedChat | None = None,
) -> Execution:
    execution, end = Execution(id, History(events), strict=strict), events[-1]
    try:
        state = Runner(Store(":memory:"), [], deps, _Absent()).state(execution, step, chat)
        state.allows_other_calls = False
        if execution.history.inputs:
            execution.replay(lifecycle.main(state, step))
        if isinstance(end, End) and end.status != "cancelled":
            was = _ending(end)
            now = _ending(lifecycle.ending(state)) if execution.finished else "unfinished"
            if was != now:
                raise Drift(f"Run {id} ended as {was:.500}, but its code now ends as {now:.500}.")
        elif execution.error and not execution.cancelled:
            raise Drift(f"Run {id} had not ended, but its code now raises {execution.error!r}.")
    finally:
        output = execution.output
        execution.close()
        execution.output = output
    return execution


def _ending(end: End) -> str:
    if end.stop:
        return f"{end.status} {end.stop.reason}"
    if end.error is not None:
        return f"{end.status} {end.error.partition(':')[0]}"
    return f"{end.status} {dumps(end.output)}"


async def fork(
    step: StepLike[Any, Any],
    journal: Journal,
    at: str,
    *,
    models: Models | None = None,
    decide: Decide | None = None,
    deps: Callable[[], Any] | None = None,
    stand_ins: Mapping[str, Any] | None = None,
    allow: Collection[str] = (),
) -> Outcome:
    """Continue a recorded run from just before one of its calls, with the current code and prompts.

    The fork runs in a store of its own, and calls its models for real. Reads and hooks really run. A write
    runs only if it is in `allow`. Otherwise its stand-in is used, or a result is made up from its return
    type.

    Args:
        step: The current version of the run's workflow.
        journal: What `Runtime.export` returned, or the path of a file from `remit export`.
        at: The first call to make again: the name of an agent or a tool, with a number for a later call of
            it, such as `writer.2`.
        models: Models to use in place of the agents' own, as for `Runtime`.
        decide: A function that stands in for people. It is given each `Request`, and returns an option, a
            question's answer, or a dict of edits with which to approve. With None, or if it returns None, the
            recommended or first option is chosen, a question gets a made-up answer, and a budget is not
            raised.
        deps: A sync or async function of no arguments that makes fresh `Context.deps` for each run.
        stand_ins: What to use in place of a tool, by the tool's name: a result, or a function that names
            whichever of the tool's parameters it needs. Under the key of an outside event, it is that event's
            value.
        allow: The names of the write tools that may really run, along with their `undo`.

    Returns:
        How the new run went.

    Raises:
        UsageError: The journal cannot be read or is that of a chat message, the run has no such call, or a
            write needs a stand-in.
        Drift: The code does not match the run before that call.
    """
    step, (id, events, chat) = Step.of(step), _read(journal)
    if chat:
        raise UsageError(f"Run {id} is a message of a chat. It can be replayed, but not forked.")
    events = events[: _call_named(events, at).after + 1]
    created, last = creation_of(events), events[-1]
    assert isinstance(last, Input)
    for call in unfinished_calls(events):
        if not isinstance(call.action, Request | EventWait):
            events.append(
                Result(seq=len(events), at=last.at, active=last.active, call=call.id, outcome=NotRun())
            )
    setting: RunSetting = {"deps": deps, "stand_ins": stand_ins, "allow": allow, "models": models}
    stage = Stage(step, setting, decide, {}, Fault(), live=True, start=last.at)
    stage.seed = created.seed

    async def create(runner: Runner) -> str:
        _reword(runner, step, id, events)
        # The id is part of each idempotency key, and the fork's writes are not the original's.
        own = f"fork_{secrets.token_hex(8)}"
        await stage.store.create(own, replace(created, workflow=step.name, version=step.version), "")
        row, _ = await stage.store.claim(own)
        for event in events:
            row.summary.add(event)
        await stage.store.append(row, events[1:])
        for event in events:
            if isinstance(event, Result):
                await stage.store.db.run(partial(rows.close_call, run=row.num, call=event.call))
        return own

    return await stage.play(create)


def _reword(runner: Runner, step: Step[Any, Any], id: str, events: list[Event]) -> None:
    """Give the conversations that are under way today's prompts, which a resume would not."""
    left = {event.id for event in events if isinstance(event, Exited)}
    entered = {event.id: event for event in events if isinstance(event, Entered) and event.id not in left}
    history = History(events)
    for scope in entered:
        history.values.pop(scope, None)
    execution = Execution(id, history, strict=True)
    try:
        execution.replay(lifecycle.main(runner.state(execution, step, None), step))
    finally:
        execution.close()
    for event in execution.log:
        if isinstance(event, Entered) and (old := entered.get(event.id)):
            wording = ("instructions", "examples", "contract")
            old.setup = old.setup | {name: value for name, value in event.setup.items() if name in wording}


def _call_named(events: list[Event], at: str) -> Call:
    counts, calls = Counter[str](), {}
    for event in events:
        if isinstance(event, Call) and event.kind in ("model", "tool"):
            counts[event.name] += 1
            calls[f"{event.name}.{counts[event.name]}"] = event
    if not (call := calls.get(at) or calls.get(f"{at}.1")):
        raise UsageError(
            f"The run has no call {at!r}. Its calls are: {', '.join(list(calls)[:50]) or 'none'}."
        )
    return call


def _read(journal: Journal) -> tuple[str, list[Event], ExportedChat | None]:
    from remit.tables import read_text

    try:
        data = journal if isinstance(journal, dict) else json.loads(read_text(journal))
        version, id = data["remit_journal"], data["run_id"]
        if version > VERSION:
            raise UsageError(
                f"The journal's format is {version}, and this version of Remit reads up to {VERSION}. "
                "Upgrade Remit to read it."
            )
        events = [decode(event) for event in data["events"]]
        if [event.seq for event in events] != list(range(len(events))):
            raise ValueError("it has a gap")
        chat = ExportedChat(data["chat"]) if History(events).created.chat else None
    except UsageError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise UsageError(f"This is not a whole journal from `remit export`: {error!r}.") from None
    return id, events, chat

"""An exported run as a regression test, or as the start of another run."""

import json
import os
import secrets
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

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
from remit.testing.effects import Setting, check_setting
from remit.testing.rehearsal.faults import Fault
from remit.testing.rehearsal.stage import Decide, Outcome, Stage

Journal = dict[str, Any] | str | os.PathLike[str]
"""What `Runtime.export` gave, or the path of a file that holds it."""


class _Absent(Model):
    price = FREE

    async def respond(self, request: ModelRequest) -> Reply:
        raise AssertionError("A replay makes no call.")


def replay(step: StepLike[Any, Any], journal: Journal, *, deps: Any = None) -> Any:
    """Run today's code over a run's journal, with no model, tool or person, and return its output if any.

    Raises `Drift` if the code makes other calls or ends in another way.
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
    **setting: Unpack[Setting],
) -> Outcome:
    """Go on from just before one of a run's calls, with today's code and prompts, in a store of its own.

    `at` is an agent's or tool's name, with a number for a later call of it, such as `writer.2`.
    """
    check_setting(setting, Setting)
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
    whole: Any = {**setting, "models": models}
    stage = Stage(step, whole, decide, {}, Fault(), live=True, start=last.at)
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
                f"The journal's format is {version}, and this version of Remit reads up to {VERSION}."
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

"""An exported run as a regression test, or as the start of another run."""

import json
import os
import secrets
from collections import Counter
from functools import partial
from typing import Any, Unpack

from remit import Drift, Step, StepLike, Usage, UsageError
from remit.engine.execution import Execution
from remit.engine.history import History, unfinished
from remit.journal import rows
from remit.journal.events import Event, dumps
from remit.journal.schema import VERSION
from remit.journal.store import Store
from remit.models import Model, ModelRequest, Reply
from remit.models.usage import FREE
from remit.runtime import lifecycle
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
    step = Step.of(step)
    execution = replayed(step, *_read(journal), deps)
    return None if execution.output is None else step._codecs[1].load(execution.output)


def replayed(step: Step[Any, Any], id: str, events: list[Event], deps: Any) -> Execution:
    execution, end = Execution(id, History(events)), events[-1]
    try:
        if execution._history.inputs:
            state = Runner(Store(":memory:"), [], deps, _Absent()).state(execution, events[0])
            execution.replay(lifecycle.main(state, step, events[0]))
        if end["type"] == "end" and end["status"] != "cancelled":
            was, now = _ending(end), _ending(lifecycle.ending(execution) if execution.finished else {})
            if was != now:
                raise Drift(f"Run {id} ended as {was:.500}, but its code now ends as {now:.500}.")
        elif execution.error:
            raise Drift(f"Run {id} had not ended, but its code now raises {execution.error!r}.")
    finally:
        output = execution.output
        execution.close()
        execution.output = output
    return execution


def _ending(end: Event) -> str:
    what = dumps(end["output"]) if "output" in end else end.get("stop", {}).get("reason")
    return " ".join(
        filter(None, [end.get("status", "unfinished"), what or end.get("error", "").partition(":")[0]])
    )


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
    step, (id, events) = Step.of(step), _read(journal)
    events = [dict(event) for event in events[: _call_named(events, at)["after"] + 1]]
    now = {"at": events[-1]["at"], "t": events[-1]["t"]}
    for call in unfinished(events):
        if "request" not in call:
            events.append(
                {"type": "result", "seq": len(events), "call": call["id"], "status": "again", **now}
            )
    whole: Any = {**setting, "models": models}
    stage = Stage(step, whole, decide, {}, Fault(), live=True, start=now["at"])
    stage.seed = events[0]["seed"]

    async def create(runner: Runner) -> str:
        _reword(runner, step, id, events)
        # The id is part of each idempotency key, and the fork's writes are not the original's.
        own = f"fork_{secrets.token_hex(8)}"
        await stage.store.create(own, events[0] | {"workflow": step.name, "version": step.version}, "")
        row, _ = await stage.store.claim(own)
        row.summary["usage"] = sum(
            (Usage.from_json(e["usage"]) for e in events if "usage" in e and not e.get("reused")), Usage()
        ).to_json()
        await stage.store.append(row, events[1:])
        for event in events:
            if event["type"] == "result":
                closed = {"type": "drop", "call": event["call"]}
                await stage.store.db.run(partial(rows.apply, run=row, event=closed))
        return own

    return await stage.play(create)


def _reword(runner: Runner, step: Step[Any, Any], id: str, events: list[Event]) -> None:
    """Give the conversations that are under way today's prompts, which a resume would not."""
    left = {event["id"] for event in events if event["type"] == "exit"}
    entered = {e["id"]: e for e in events if e["type"] == "enter" and e["id"] not in left}
    history = History(events)
    for scope in entered:
        history.values.pop(scope, None)
    execution = Execution(id, history)
    try:
        execution.replay(lifecycle.main(runner.state(execution, events[0]), step, events[0]))
    finally:
        execution.close()
    for event in execution.log:
        if event["type"] == "enter" and (old := entered.get(event["id"])):
            fresh = {k: v for k, v in event["value"].items() if k in ("instructions", "examples", "contract")}
            old["value"] = old["value"] | fresh


def _call_named(events: list[Event], at: str) -> Event:
    counts, calls = Counter[str](), {}
    for event in events:
        if event["type"] == "call" and event["kind"] in ("model", "tool"):
            counts[event["name"]] += 1
            calls[f"{event['name']}.{counts[event['name']]}"] = event
    if not (call := calls.get(at) or calls.get(f"{at}.1")):
        raise UsageError(
            f"The run has no call {at!r}. Its calls are: {', '.join(list(calls)[:50]) or 'none'}."
        )
    return call


def _read(journal: Journal) -> tuple[str, list[Event]]:
    from remit.tables import read_text

    try:
        data = journal if isinstance(journal, dict) else json.loads(read_text(journal))
        version, id, events = data["remit_journal"], data["run_id"], data["events"]
        if [event["seq"] for event in events] != list(range(len(events))) or events[0]["type"] != "created":
            raise ValueError("it has a gap")
        History(events)
    except UsageError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise UsageError(f"This is not a whole journal from `remit export`: {error!r}.") from None
    if version != VERSION:
        raise UsageError(f"The journal's format is {version}, and this version of Remit reads {VERSION}.")
    return id, events

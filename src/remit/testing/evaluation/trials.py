"""Running every variant on every case, within one budget."""

import asyncio
import inspect
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from remit import Budget, Drift, Pool, Run, Step, StepLike, UsageError
from remit.controls import lifecycle
from remit.controls.checks import fault_in
from remit.engine.codec import Codec
from remit.engine.faults import describe
from remit.engine.values import digest, plain
from remit.journal.calls import Failed, PoolSpent
from remit.journal.encoding import dumps
from remit.journal.events import End, Event, Input, Result
from remit.journal.store import Store
from remit.runtime.run import view
from remit.runtime.runner import Models, Runner
from remit.testing.effects import Effects, Remarks, Setting
from remit.testing.evaluation.cases import Case, input_for, read_cases
from remit.testing.evaluation.scores import Evaluation, Trial, score

Check = Callable[[Run[Any], Case], Any]

_POOL = "for this evaluation"
_MODEL_ERROR = "remit.errors:ModelError"


@dataclass(frozen=True)
class Variant:
    """One design for `evaluate` to compare.

    Attributes:
        step: The agent, workflow or pattern to run.
        models: Models to use in place of the agents' own, as for `Runtime`.
    """

    step: StepLike[Any, Any]
    models: Models | None = None


async def evaluate(
    variants: Mapping[str, Variant | StepLike[Any, Any]],
    cases: Iterable[Case] | str | os.PathLike[str],
    *,
    checks: Iterable[Check] = (),
    repeats: int = 1,
    budget: Budget | None = None,
    store: str | os.PathLike[str] = ":memory:",
    concurrency: int = 1,
    progress: Callable[[int, int], object] | None = None,
    deps: Callable[[], Any] | None = None,
    stand_ins: Mapping[str, Any] | None = None,
    allow: Collection[str] = (),
) -> Evaluation:
    """Run each variant on each case, and score the results.

    Reads and hooks really run. A write runs only if it is in `allow`. Otherwise its stand-in is used, or a
    result is made up from its return type. Nobody decides requests, so a run that asks a person is scored as
    it waits.

    Args:
        variants: The designs to compare, by name. Each is a step or a `Variant`.
        cases: A list of cases, or the path of a CSV or JSON Lines file. A file has the column `input`, and
            may have `expected`, `id`, `context` and others.
        checks: Sync or async functions that are given the `Run` and the `Case`. One passes by returning None
            or True, and fails by returning False or what is wrong, or by raising. With no checks, a run
            passes if it is done and its output matches any `expected`.
        repeats: How many times to run each variant on each case.
        budget: A limit on `usd`, `tokens` or `model_calls` for all the runs together. With None, there is
            none.
        store: Where the runs are kept, as for `Runtime`. Given the same store again, runs that have finished
            are scored and not repeated.
        concurrency: How many runs may be in progress at once.
        progress: A function that is called before each run, with how many are done and how many there are.
        deps: A sync or async function of no arguments that makes fresh `Context.deps` for each run.
        stand_ins: What to use in place of a tool, by the tool's name: a result, or a function that names
            whichever of the tool's parameters it needs. Under the key of an outside event, it is that event's
            value.
        allow: The names of the write tools that may really run, along with their `undo`.

    Returns:
        A score for each variant, and the result of each run.

    Raises:
        UsageError: An argument or a case is not valid, a write needs a stand-in, or another process is
            running the same evaluation.
    """
    setting: Setting = {"deps": deps, "stand_ins": stand_ins, "allow": allow}
    if not (isinstance(variants, Mapping) and variants and repeats >= 1 and concurrency >= 1):
        raise UsageError("Give variants by name, as {name: step}, and repeats and concurrency of 1 or more.")
    if budget and budget.limits.keys() - {"usd", "tokens", "model_calls"}:
        raise UsageError(
            "An evaluation's budget limits usd, tokens or model_calls. "
            "To limit tool calls or time, give the step a budget of its own."
        )
    given = {name: each if isinstance(each, Variant) else Variant(each) for name, each in variants.items()}
    listed = _checked(cases, [Step.of(each.step) for each in given.values()])
    # With no limit it still counts, so that a budget given on resuming covers what was spent before.
    pool = Pool(_POOL, **(budget.limits if budget else {}) or {"model_calls": 2**62})
    checks = list(checks)
    batch = _Batch(Store(os.fspath(store)), pool, checks or [_as_expected], setting)
    jobs = [(name, case, repeat) for case in listed for repeat in range(1, repeats + 1) for name in given]
    queue, done = enumerate(jobs), dict[int, Trial]()

    async def lane() -> None:
        for index, (name, case, repeat) in queue:
            if progress:
                progress(len(done), len(jobs))
            if not (trial := await batch.trial(name, given[name], case, repeat)):
                return
            done[index] = trial

    lanes = [asyncio.create_task(lane()) for _ in range(min(concurrency, len(jobs)))]
    try:
        await asyncio.gather(*lanes)
    finally:
        for task in lanes:
            task.cancel()
        await asyncio.wait(lanes)
        await batch.store.close()
    trials = [done[index] for index in sorted(done)]
    counts = Counter(trial.case for trial in trials)
    whole = [trial for trial in trials if counts[trial.case] == repeats * len(given)]
    scores = [score(name, [trial for trial in whole if trial.variant == name]) for name in given if whole]
    notes = batch.remarks.lines()
    if not checks and (blind := sum(case.expected is None for case in listed)):
        notes.append(f"With no check and nothing `expected`, {blind} of the cases pass merely by finishing.")
    return Evaluation(scores, trials, len(jobs) - len(trials), notes)


def _checked(cases: Iterable[Case] | str | os.PathLike[str], steps: list[Step[Any, Any]]) -> list[Case]:
    if isinstance(cases, str | os.PathLike):
        found = read_cases(cases)
    else:
        found = {f"Case {n}": replace(case, id=case.id or str(n)) for n, case in enumerate(cases, 1)}
    if not found:
        raise UsageError("There are no cases. Give at least one `Case`, or a file with at least one row.")
    seen = set()
    for where, case in found.items():
        try:
            if case.id in seen:
                raise UsageError(f"The id {case.id!r} is already used above.")
            seen.add(case.id)
            for step in steps:
                lifecycle.creation(step, input_for(step, case.input), case.context)
        except UsageError as error:
            raise UsageError(f"{where}: {error}") from None
    return list(found.values())


class _Batch:
    def __init__(self, store: Store, pool: Pool, checks: list[Check], setting: Setting) -> None:
        self.store, self._pool, self._checks, self._setting = store, pool, checks, setting
        self.remarks = Remarks()

    async def trial(self, name: str, variant: Variant, case: Case, repeat: int) -> Trial | None:
        """None if the budget ran out. That run is over for good, so a later try at it has a new id."""
        step, effects = Step.of(variant.step), Effects(self._setting)
        models = variant.models if isinstance(variant.models, Mapping) else {"*": variant.models}
        named = {key: getattr(model, "name", model) for key, model in models.items()}
        key = digest(
            name, step.name, step.version, named, effects.unused, case.id, case.input, case.context, repeat
        )
        for attempt in count():
            id = f"eval_{key}_{attempt}"
            runner = Runner(self.store, [step], None, variant.models, [self._pool])
            await runner.create(step, input_for(step, case.input), id, context=case.context)
            row = await self.store.get(id)
            if fresh := row.status == "running":
                await self._isolate(id)
                runner.deps, runner.intercept = await effects.fresh_deps(), effects
                try:
                    row = await runner.advance(id)
                except Drift:  # it was cut short, and the code has changed since
                    continue
                if row.status == "running":
                    raise UsageError("Another process is running this evaluation. Let it finish first.")
            run, events = view(row, step), await self.store.events(id)
            if not fresh and _failed_at_a_model(events):  # the provider may be back
                continue
            if not any(map(_ran_out, events)):
                break
            if fresh:
                return None
        if effects.unusable:
            raise effects.unusable
        if fresh:
            self.remarks.add(effects)
        seconds = max((each.active for each in events if isinstance(each, Input | End)), default=0)
        problem = " ".join(filter(None, [await _fault(check, run, case) for check in self._checks])) or None
        output, escalated = plain(run.output), bool(run.requests)
        return Trial(
            name, case.id, repeat, id, run.status, output, not problem, problem, escalated, run.usage, seconds
        )

    async def _isolate(self, id: str) -> None:
        """Give the run a memory of its own, or one variant would learn from another."""
        query = "UPDATE runs SET subject = id WHERE id = ? AND subject IS NOT NULL"
        await self.store.db.run(lambda db: db.execute(query, (id,)).rowcount)


def _failed_at_a_model(events: list[Event]) -> bool:
    end = events[-1]
    failed = [events[seq] for seq in end.retry.failed] if isinstance(end, End) and end.retry else []
    return any(
        isinstance(each, Result)
        and isinstance(each.outcome, Failed)
        and _MODEL_ERROR in each.outcome.error.types
        for each in failed
    )


def _ran_out(event: Event) -> bool:
    """Whether the evaluation's budget refused this call."""
    outcome = event.outcome if isinstance(event, Result) else None
    return isinstance(outcome, Failed) and isinstance(outcome.then, PoolSpent)


async def _fault(check: Check, run: Run[Any], case: Case) -> str | None:
    try:
        said = check(run, case)
        said = await said if inspect.isawaitable(said) else said
    except Exception as error:
        said = _unfinished(run) or describe(error)
    return fault_in(said, f"It failed {getattr(check, '__name__', 'a check')}.")


def _unfinished(run: Run[Any]) -> str | None:
    why = run.error or run.stop or (run.requests[0].message if run.requests else "")
    return None if run.status == "done" else f"{run.status}: {why}"


def _as_expected(run: Run[Any], case: Case) -> str | None:
    output, expected = run.output, case.expected
    if run.status != "done" or expected is None:
        return _unfinished(run)
    if isinstance(output, str):
        right = (
            output.casefold().split()
            == (expected if isinstance(expected, str) else dumps(expected)).casefold().split()
        )
    else:
        right = plain(output) == plain(expected)
        codec = Codec(type(output))
        for read in (codec.adapter.validate_python, codec.adapter.validate_json):  # a CSV cell is always text
            with suppress(ValueError, TypeError):
                right = right or read(expected) in (output, plain(output))
    return None if right else f"Expected {dumps(plain(expected)):.200}, and got {dumps(plain(output)):.200}."

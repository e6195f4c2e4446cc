"""A model plans, and code carries the plan out."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, overload

from remit import (
    Budget,
    Step,
    StepLike,
    Stopped,
    StopReason,
    UsageError,
    ask,
    escalate,
    keep,
    note,
    run_check,
)
from remit.patterns._plan_shape import Assignment, Plan, Planning, PlanStep, Results, plan_fault
from remit.patterns._shared import (
    MAX_CORRECTIONS,
    Check,
    PatternOptions,
    Team,
    Tries,
    Writers,
    at_least,
    cancel_all,
    corrected,
    expects,
    is_final,
    role,
    source,
    stopped,
    team,
)

B = TypeVar("B")


class PlanOptions(PatternOptions, total=False):
    """The keyword arguments of `plan`, to annotate a function of your own that passes them on."""

    gates: Mapping[str, Check] | None
    approve: bool
    max_steps: int
    max_retries: int
    max_replans: int
    writers: Writers


@overload
def plan(
    planner: StepLike[Planning, Any] | Plan,
    workers: Team,
    *,
    gates: Mapping[str, Check] | None = None,
    approve: bool = False,
    max_steps: int = 10,
    max_retries: int = 1,
    max_replans: int = 2,
    writers: Writers = None,
    name: str = "plan",
    budget: Budget | None = None,
) -> Step[object, dict[str, Any]]: ...
@overload
def plan(
    planner: StepLike[Planning, Any] | Plan,
    workers: Team,
    synthesise: Callable[[Results], Awaitable[B]],
    *,
    gates: Mapping[str, Check] | None = None,
    approve: bool = False,
    max_steps: int = 10,
    max_retries: int = 1,
    max_replans: int = 2,
    writers: Writers = None,
    name: str = "plan",
    budget: Budget | None = None,
) -> Step[object, B]: ...
@overload
def plan(
    planner: StepLike[Planning, Any] | Plan,
    workers: Team,
    synthesise: Callable[[Results], B],
    *,
    gates: Mapping[str, Check] | None = None,
    approve: bool = False,
    max_steps: int = 10,
    max_retries: int = 1,
    max_replans: int = 2,
    writers: Writers = None,
    name: str = "plan",
    budget: Budget | None = None,
) -> Step[object, B]: ...
def plan(
    planner: StepLike[Planning, Any] | Plan,
    workers: Team,
    synthesise: StepLike[Results, Any] | None = None,
    *,
    gates: Mapping[str, Check] | None = None,
    approve: bool = False,
    max_steps: int = 10,
    max_retries: int = 1,
    max_replans: int = 2,
    writers: Writers = None,
    name: str = "plan",
    budget: Budget | None = None,
) -> Step[Any, Any]:
    """Make a step that draws up a plan, and runs each of its steps once those that it depends on are done.

    A step that fails is retried alone, and then the planner plans the rest again. If the plan cannot be
    finished, the step raises `Stopped`, with the results so far by id as its `partial`.

    Args:
        planner: A step that is given a `Planning` and returns a `Plan`. Or a fixed `Plan`, in whose briefs
            `{input}` stands for the input.
        workers: A list of steps, or a dict of them by name. Each is given an `Assignment`.
        synthesise: A step that makes the final answer from the `Results`.
        gates: A check for a worker's results, by the worker's name. It is given the result, and may also take
            the `Assignment`. A result that fails it counts as a failed attempt. `remit.run_check` says how to
            write one.
        approve: Whether a person must approve, edit or reject each plan before it runs.
        max_steps: The most steps that one plan may have left to do.
        max_retries: How many more times to try a step that failed.
        max_replans: How many plans may follow the first. A fixed plan is never replanned.
        writers: The only steps inside this one that may write, as steps or by name. A worker is read-only
            unless it is listed here.
        name: The step's name in traces and stored runs.
        budget: The most that one call of the step may use, with everything that it calls. With None, only the
            enclosing budgets apply.

    Returns:
        A step that returns the output of `synthesise`, or without one a dict of the results by id.

    Raises:
        UsageError: A number is out of range, a fixed plan is not valid, `gates` names an unknown worker, or a
            step declares the wrong input type or holds a write tool that it may not use.
    """
    crew = {
        k: role(w, "worker", takes=Assignment, writers=writers) for k, w in team(workers, "worker").items()
    }
    at_least(1, max_steps=max_steps)
    at_least(0, max_retries=max_retries, max_replans=max_replans)
    if unknown := set(gates or ()) - crew.keys():
        raise UsageError(
            f"There is a gate for {min(unknown)!r}, but the workers are: {', '.join(crew)}. "
            "Each key of `gates` must be a worker's name."
        )
    if isinstance(planner, Plan) and (problem := plan_fault(planner, crew, max_steps, {})):
        raise UsageError(problem)
    author = planner if isinstance(planner, Plan) else role(planner, "planner", takes=Planning, gives=Plan)
    last = Step.of(synthesise) if synthesise else None
    if last:
        expects(last, "synthesiser", Results)
    descriptions = {key: worker.description for key, worker in crew.items()}

    async def draw_up(input: Any, work: _Work) -> Plan:
        check = partial(
            plan_fault,
            workers=crew,
            max_steps=max_steps,
            done=work.done,
            may_be_empty=bool(work.done and not work.failures),
        )
        if isinstance(author, Plan):
            made = Plan([replace(s, brief=s.brief.replace("{input}", str(input))) for s in author.steps])
        else:
            failures = {id: str(stop) for id, stop in work.failures.items()}
            made = await corrected(
                author, Planning(input, descriptions, max_steps, dict(work.results), failures), check
            )
        outline = "; ".join(f"{step.id} by {step.worker}" for step in made.steps) or "nothing more"
        note(
            f"Plan: {outline}.",
            source="template" if isinstance(author, Plan) else source(author),
            steps=made.steps,
        )
        return await _approved(made, check) if approve and made.steps else made

    async def run(input: Any) -> Any:
        work = _Work(crew, gates or {}, max_retries)
        keep(work.results)
        for replans_left in reversed(range(1 if isinstance(author, Plan) else max_replans + 1)):
            try:
                made = await draw_up(input, work)
            except Stopped as stop:
                raise work.stop(stop) from stop
            await work.carry_out(made, may_replan=replans_left > 0)
            if any(map(is_final, work.failures.values())) or not (work.failures or work.paused):
                break
        if failures := sorted(work.failures.values(), key=lambda stop: not stop.from_outer_budget):
            raise work.stop(failures[0])
        if work.wants_replan and not isinstance(author, Plan):
            raise work.stop(Stopped(StopReason.ROUND_LIMIT, f"It needs more than {max_replans} replans."))
        try:
            return await last(Results(input, work.results)) if last else work.results
        except Stopped as stop:
            raise work.stop(stop) from stop

    parts = [step for step in (author, *crew.values(), last) if isinstance(step, Step)]
    plans = 1 if isinstance(author, Plan) else max_replans + 1
    tries = (
        (len(author.steps) if isinstance(author, Plan) and not approve else max_steps)
        * plans
        * (max_retries + 1)
    )
    shape = [
        ([author] if isinstance(author, Step) else [], plans * (MAX_CORRECTIONS + 1)),
        (list(crew.values()), tries),
        (list((gates or {}).values()), tries),
        ([last] if last else [], 1),
    ]
    output = last.output if last else dict[str, Any]
    return Step(
        run, name=name, kind="plan", output=output, budget=budget, writers=writers, parts=parts, shape=shape
    )


async def _approved(made: Plan, check: Check) -> Plan:
    facts: dict[str, Any] = {"plan": made}
    while (
        decision := await escalate("Carry out this plan?", ["approve", "edit", "reject"], facts=facts)
    ).choice == "edit":
        edited = await ask(f"Give the whole plan as JSON. It is now: {json.dumps(asdict(made))}", Plan)
        if not (problem := check(edited)):
            note("The plan was edited.", source=decision.by, steps=edited.steps)
            return edited
        facts["refused"] = f"The edit was refused: {problem}"
    if decision.choice == "reject":
        raise Stopped(StopReason.REJECTED, f"{decision.by} rejected the plan. {decision.note}".strip())
    return made


@dataclass
class _Work:
    crew: dict[str, Step[Any, Any]]
    gates: Mapping[str, Check]
    max_retries: int
    results: dict[str, Any] = field(default_factory=dict)
    done: dict[str, PlanStep] = field(default_factory=dict)
    failures: dict[str, Stopped] = field(default_factory=dict)
    steps: list[PlanStep] = field(default_factory=list)
    tries: dict[str, Tries] = field(default_factory=dict)
    wants_replan: bool = False
    paused: bool = False
    """A step marked for replanning is done, so no more start."""

    async def carry_out(self, made: Plan, may_replan: bool) -> None:
        failed = [self.tries[id] for id in self.failures]
        self.tries = {step.id: Tries(step.id, after=failed) for step in made.steps}
        self.steps, self.failures, self.paused, self.wants_replan = made.steps, {}, False, False
        waiting = [step for step in made.steps if step.id not in self.done]
        running: set[asyncio.Task[None]] = set()
        try:
            while True:
                for step in [s for s in waiting if not self.paused and self.done.keys() >= set(s.depends_on)]:
                    waiting.remove(step)
                    running.add(asyncio.create_task(self._run(step, may_replan)))
                if not running:
                    return
                finished, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for task in finished:
                    task.result()
        finally:
            await cancel_all(running)

    async def _run(self, step: PlanStep, may_replan: bool) -> None:
        task = Assignment(step.brief, {id: self.results[id] for id in step.depends_on})
        for _ in range(self.max_retries + 1):
            artifact = await self.tries[step.id].outcome(partial(self._gated, step.worker), task)
            if not isinstance(artifact, Stopped):
                self.results[step.id], self.done[step.id] = artifact, step
                self.wants_replan |= step.replan_after
                self.paused = self.wants_replan and may_replan
                return
            note(f"{step.id} failed: {artifact}")
            if is_final(artifact):
                break
            task = replace(task, problem=str(artifact))
        self.failures[step.id] = artifact

    async def _gated(self, worker: str, task: Assignment) -> Any:
        artifact = await self.crew[worker](task)
        if worker in self.gates and (problem := await run_check(self.gates[worker], artifact, task)):
            raise Stopped(StopReason.GATE_FAILED, problem, partial=artifact)
        return artifact

    def stop(self, cause: Stopped) -> Stopped:
        gaps = [step.id for step in self.steps if step.id not in self.done]
        unfinished = {id: stop.partial for id, stop in self.failures.items() if stop.partial}
        where = "".join(f"{id}: " for id, stop in self.failures.items() if stop is cause)
        return stopped(
            cause.reason, f"The plan did not finish. {where}{cause}", self.results | unfinished, gaps, cause
        )

"""A supervisor briefs workers, reads their reports and answers."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, make_dataclass
from functools import partial
from typing import Any, TypeVar, overload

from remit import Agent, Budget, Step, StepLike, Stopped, StopReason, UsageError, keep, note, scope
from remit.patterns._briefing import Briefing, Finding, Orders, Progress, Report, Reported, Situation, Subtask
from remit.patterns._join import Unknown
from remit.patterns._shared import (
    MAX_CORRECTIONS,
    PatternOptions,
    Team,
    Tries,
    Writers,
    at_least,
    corrected,
    is_final,
    role,
    says,
    source,
    stopped,
    team,
    together,
)

B = TypeVar("B")


class SuperviseOptions(PatternOptions, total=False):
    """The keyword arguments of `supervise`, to annotate a function of your own that passes them on."""

    template: Sequence[Subtask]
    slices: Budget | Mapping[str, Budget] | None
    hold_back: Budget | None
    max_rounds: int | None
    max_subtasks: int
    max_retries: int
    max_depth: int
    writers: Writers


@overload
def supervise(
    supervisor: Callable[[Situation], Awaitable[B | Orders]],
    workers: Team,
    *,
    template: Sequence[Subtask] = (),
    slices: Budget | Mapping[str, Budget] | None = None,
    hold_back: Budget | None = None,
    max_rounds: int | None = None,
    max_subtasks: int = 10,
    max_retries: int = 1,
    max_depth: int = 1,
    writers: Writers = None,
    name: str = "supervise",
    budget: Budget | None = None,
) -> Step[object, B]: ...
@overload
def supervise(
    supervisor: Callable[[Situation], B | Orders],
    workers: Team,
    *,
    template: Sequence[Subtask] = (),
    slices: Budget | Mapping[str, Budget] | None = None,
    hold_back: Budget | None = None,
    max_rounds: int | None = None,
    max_subtasks: int = 10,
    max_retries: int = 1,
    max_depth: int = 1,
    writers: Writers = None,
    name: str = "supervise",
    budget: Budget | None = None,
) -> Step[object, B]: ...
def supervise(
    supervisor: StepLike[Situation, Any],
    workers: Team,
    *,
    template: Sequence[Subtask] = (),
    slices: Budget | Mapping[str, Budget] | None = None,
    hold_back: Budget | None = None,
    max_rounds: int | None = None,
    max_subtasks: int = 10,
    max_retries: int = 1,
    max_depth: int = 1,
    writers: Writers = None,
    name: str = "supervise",
    budget: Budget | None = None,
) -> Step[Any, Any]:
    """Make a step in which a supervisor gives subtasks to workers, round by round, until it can answer.

    A worker that fails or spends its slice gives a report with gaps, and the work goes on. At any other limit
    the step raises `Stopped`, with a `Progress` as its `partial`.

    Args:
        supervisor: A step that is given a `Situation`, and returns `Orders` or its answer.
        workers: A list of steps, or a dict of them by name. Each is given a `Briefing`, and returns a
            `Report` or a plain answer.
        template: Fixed subtasks for the first round, in place of the supervisor's orders.
        slices: The budget of each subtask: one for all workers, or a dict by worker's name. With None, a
            subtask has no budget of its own.
        hold_back: How much of the budget to keep from the workers, so that the supervisor can still answer.
        max_rounds: How many rounds of subtasks may run. The default is 1 with a `template`, and 3 without.
        max_subtasks: How many subtasks may run, over all rounds.
        max_retries: How many more times to try a subtask whose worker failed.
        max_depth: How many levels of agent may start in a subtask. At 1, a worker cannot delegate.
        writers: The only steps inside this one that may write, as steps or by name. The supervisor, or a
            worker, is read-only unless it is listed here.
        name: The step's name in traces and stored runs.
        budget: The most that one call of the step may use, with everything that it calls. With None, only the
            enclosing budgets apply.

    Returns:
        A step that returns the supervisor's answer.

    Raises:
        UsageError: A number is out of range, `template` or `slices` is not valid, the supervisor holds a
            worker's tool, or a step declares the wrong input type or holds a write tool without being in
            `writers`.
    """
    rounds = (1 if template else 3) if max_rounds is None else max_rounds
    at_least(1, max_rounds=rounds, max_subtasks=max_subtasks, max_depth=max_depth)
    at_least(0, max_retries=max_retries)
    boss = role(supervisor, "supervisor", takes=Situation, writers=writers)
    crew = {}
    for key, each in team(workers, "worker").items():
        each = crew[key] = role(each, "worker", takes=Briefing, gives=Report, writers=writers)
        if shared := [tool.name for tool in getattr(boss, "tools", ()) if tool in each.parts]:
            raise UsageError(
                f"The tool {shared[0]} belongs to the worker {key}, and a supervisor cannot hold "
                "its workers' tools. Take it away from the supervisor."
            )
    shares = slices if isinstance(slices, Mapping) else dict.fromkeys(crew, slices)
    if unknown := shares.keys() - crew.keys():
        raise UsageError(
            f"There is a slice for {min(unknown)!r}, but the workers are: {', '.join(crew)}. "
            "Each key of `slices` must be a worker's name."
        )
    if not all(isinstance(each, Budget | None) for each in (hold_back, *shares.values())):
        raise UsageError("Each slice, and hold_back, is a Budget, such as Budget(tokens=5000).")
    if template and (problem := _orders_fault(crew, max_subtasks, Orders(list(template)))):
        raise UsageError(problem)
    office = _Office(
        _Supervisor(boss, crew),
        crew,
        shares,
        hold_back,
        template,
        rounds,
        max_subtasks,
        max_retries,
        max_depth,
    )
    # Each round's orders may be corrected, and then come an answer that is checked and a wrap-up.
    asks = (rounds + 1) * (MAX_CORRECTIONS + 1) + 2
    subtasks: list[Step[Any, Any]] = [
        Step(office.run, name=key, kind="scope", budget=shares.get(key), shape=[(worker, max_retries + 1)])
        for key, worker in crew.items()
    ]
    parts = [boss, *crew.values()]
    return Step(
        office.run,
        name=name,
        kind="supervise",
        output=boss.output,
        budget=budget,
        writers=writers,
        parts=parts,
        shape=[(boss, asks), (subtasks, max_subtasks)],
    )


class _Supervisor:
    """An agent must give orders first, then may give orders or answer, and in the end may only answer."""

    def __init__(self, step: Step[Any, Any], crew: dict[str, Step[Any, Any]]) -> None:
        self.step = self._ordering = self._deciding = step
        self._workers = {key: worker.description for key, worker in crew.items()}
        self._answer = make_dataclass("Answer", [("answer", step.output)], frozen=True)
        if isinstance(step, Agent):
            self._ordering = step.replace(output=Orders, check=None, examples=())
            self._deciding = self._ordering.replace(output=Orders | self._answer)

    async def ask(self, input: Any, reports: list[Reported], left: int) -> Any:
        situation = Situation(input, self._workers, list(reports), left)
        if not left:
            return await self.step(situation)
        step = self._deciding if reports else self._ordering
        reply = await corrected(step, situation, partial(_orders_fault, self._workers, left))
        if isinstance(reply, self._answer):  # an agent's own check runs only on an answer in its own type
            return (
                await self.ask(input, reports, 0)
                if getattr(self.step, "check", None)
                else vars(reply)["answer"]
            )
        return reply


@dataclass
class _Office:
    boss: _Supervisor
    crew: dict[str, Step[Any, Any]]
    slices: Mapping[str, Budget | None]
    hold_back: Budget | None
    template: Sequence[Subtask]
    max_rounds: int
    max_subtasks: int
    max_retries: int
    max_depth: int

    async def run(self, input: Any) -> Any:
        reports: list[Reported] = []
        keep(Progress(reports))
        reply = Orders(list(self.template)) if self.template else await self._ask(input, reports, True)
        for round in range(self.max_rounds + 1):
            if not isinstance(reply, Orders):
                return reply
            if round == self.max_rounds or len(reports) == self.max_subtasks:
                break
            for each in reply.subtasks:
                by = "template" if self.template and not round else source(self.boss.step)
                note(f"Briefed {each.worker}: {each.objective}", source=by)
            await self._round(input, reply.subtasks, reports)
            reply = await self._ask(input, reports, not (self.template and self.max_rounds == 1))
        reason = StopReason.ROUND_LIMIT if round == self.max_rounds else StopReason.TASK_LIMIT
        limits = f"{self.max_rounds} rounds and {self.max_subtasks} subtasks"
        stop = Stopped(reason, f"{self.boss.step.name} wants more than its limits of {limits}.")
        raise await self._wrap_up(input, reports, reply.subtasks, stop)

    async def _ask(self, input: Any, reports: list[Reported], may_order: bool) -> Any:
        try:
            return await self.boss.ask(
                input, reports, max(self.max_subtasks - len(reports), 1) if may_order else 0
            )
        except Stopped as stop:
            raise stopped(stop.reason, str(stop), Progress(reports), ["the answer"], stop) from stop

    async def _round(self, input: Any, subtasks: list[Subtask], reports: list[Reported]) -> None:
        start, reported = len(reports), dict[int, Reported]()

        async def work(index: int) -> Stopped | None:
            said = await self._within_slice(Briefing(input, subtasks[index]))
            if isinstance(said, Stopped) and said.from_outer_budget:
                return said
            reported[index] = self._reported(subtasks[index], said)
            reports[start:] = [reported[i] for i in sorted(reported)]
            return None

        try:
            async with scope("workers", hold_back=self.hold_back):
                for stop in await together([partial(work, i) for i in range(len(subtasks))], len(subtasks)):
                    if stop:
                        raise stop
        except Stopped as stop:
            missing = [each for index, each in enumerate(subtasks) if index not in reported]
            raise await self._wrap_up(input, reports, missing, stop) from stop

    async def _within_slice(self, briefing: Briefing) -> Any:
        key = briefing.brief.worker
        tries = Tries(self.crew[key].name)
        try:
            async with scope(key, budget=self.slices.get(key), max_depth=self.max_depth):
                for _ in range(self.max_retries + 1):
                    said = await tries.outcome(self.crew[key], briefing)
                    if not isinstance(said, Stopped) or said.reason.is_budget or is_final(said):
                        break
                return said
        except Stopped as out_of_time:
            return out_of_time

    def _reported(self, subtask: Subtask, said: Any) -> Reported:
        if said is None or isinstance(said, Unknown) or says(said, "unknown") or says(said, ""):
            said = Report(
                [], f"It found nothing. {getattr(said, 'unknown', '')}".strip(), list(subtask.must_find)
            )
        elif isinstance(said, Stopped):
            seen = f" What it had so far: {said.partial!r:.4000}" if said.partial else ""
            said = Report([], f"It did not finish. {said}{seen}", list(subtask.must_find))
        elif not isinstance(said, Report):
            said = Report([Finding(str(said), subtask.worker, 1.0)])
        by = source(self.crew[subtask.worker])
        for found in said.findings:
            note(f"{found.fact} (from {found.source})", source=by, confidence=found.confidence)
        if said.gaps:
            note(
                f"{subtask.worker} did not find: {'; '.join(said.gaps)}. {said.notes:.300}".strip(), source=by
            )
        return Reported(subtask, said)

    async def _wrap_up(
        self, input: Any, reports: list[Reported], missing: list[Subtask], stop: Stopped
    ) -> Stopped:
        answer = (
            await Tries("wrap-up").outcome(partial(self.boss.ask, reports=reports, left=0), input)
            if reports
            else None
        )
        progress = Progress(reports, None if isinstance(answer, Stopped | Orders) else answer)
        return stopped(stop.reason, str(stop), progress, [each.objective for each in missing], stop)


def _orders_fault(workers: Collection[str], most: int, reply: Any) -> str | None:
    if not isinstance(reply, Orders):
        return None
    if not 1 <= len(reply.subtasks) <= most:
        return f"Give from 1 to {most} subtasks, not {len(reply.subtasks)}."
    for each in reply.subtasks:
        if each.worker not in workers:
            return f"There is no worker {each.worker!r}. Use one of: {', '.join(workers)}."
        if not (each.objective.strip() and each.must_find and each.out_of_scope.strip()):
            return f"The brief for {each.worker} needs an objective, facts to find, and what is out of scope."
    return None

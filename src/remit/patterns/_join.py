"""The join of `parallel`: runs the branches and applies the policies."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Literal, NoReturn, TypeVar

from remit import Step, Stopped, StopReason, escalate, keep, note
from remit.patterns._shared import Tries, cancel_all, is_final, says, stopped, together

A = TypeVar("A")
B = TypeVar("B")
K = TypeVar("K")

Action = Literal["escalate", "retry", "wait", "quorum", "stop"]
Policy = Action | Sequence[Action]


@dataclass(frozen=True)
class Unknown:
    """A branch's answer when it cannot tell. The text "unknown" means the same."""

    unknown: str
    """Why the branch cannot tell."""


@dataclass(frozen=True)
class Task(Generic[A]):
    """What a branch with a `task` is given.

    In a prompt the input comes first, so that branches share a cached prefix.

    Attributes:
        input: The input that every branch gets.
        task: This branch's part of the work.
    """

    input: A
    task: str

    def __prompt__(self) -> list[Any]:
        return [self.input, f"Your task: {self.task}"]


@dataclass(frozen=True)
class Joined(Generic[K, B]):
    """The output of `parallel`. `joined[key]` is short for `joined.results[key]`.

    Attributes:
        results: The results that arrived, by branch name or list index, in the order in which they were
            declared.
        gaps: Why each of the other branches gave no result.
        conflict: A conflict that a policy or a person chose to go on with, or None.
        partial: The partial work of the branches that did not finish.
    """

    results: dict[K, B]
    gaps: dict[K, str] = field(default_factory=dict)
    conflict: str | None = None
    partial: dict[K, Any] = field(default_factory=dict)

    def __getitem__(self, key: K) -> B:
        return self.results[key]

    def __iter__(self) -> NoReturn:
        raise TypeError("A join may have gaps, so it is not a list. Loop over `.results.items()`.")


@dataclass(frozen=True)
class Branch:
    """What `branch` returns."""

    step: Step[Any, Any]
    task: str | None = None
    optional: bool = False
    timeout: float | None = None


@dataclass
class _Problem:
    kind: str
    message: str
    stop: Stopped | None = None
    partial: Any = None


@dataclass
class Join:
    work: dict[Any, tuple[Branch, Any]]
    timeout: float
    policies: dict[str, list[Action]] = field(default_factory=dict)
    """Only for required branches."""
    find_conflict: Callable[[dict[Any, Any]], str | None] | None = None
    quorum: int = 0
    max_concurrency: int = 16
    results: dict[Any, Any] = field(default_factory=dict)
    problems: dict[Any, _Problem] = field(default_factory=dict)
    """By branch. A conflict belongs to no one branch, and has the key None."""
    tries: dict[Any, Tries] = field(default_factory=dict)
    used: dict[tuple[Any, str], int] = field(default_factory=dict)

    async def run(self) -> Joined[Any, Any]:
        keep(Joined(self.results))
        keys = list(self.work)
        while True:
            await together([partial(self._branch, key) for key in keys], self.max_concurrency)
            if any(problem.stop and problem.stop.from_outer_budget for problem in self.problems.values()):
                raise self._stop(list(self.problems))  # no policy can stand in for work that never ran
            keys = [key for key in self.work if key in self.problems and not self.work[key][0].optional]
            choice = await self._resolve(keys) if keys else "continue"
            if (
                choice == "continue"
                and self.find_conflict
                and (found := self.find_conflict(self._joined().results))
            ):
                self.problems[None] = _Problem("conflict", found)
                choice, keys = await self._resolve([None]), list(self.results)
            if choice == "continue":
                note(f"Joined {len(self.results)} of {len(self.work)} results.")
                return self._joined()
            self.problems.pop(None, None)

    async def _branch(self, key: Any) -> None:
        branch, input = self.work[key]
        while True:
            answer = await self._try(key, branch, input if branch.task is None else Task(input, branch.task))
            if not isinstance(answer, _Problem):
                self.results[key] = answer
                self.problems.pop(key, None)
                return
            answer.partial = self.results.pop(key, None) or (answer.stop and answer.stop.partial)
            self.problems[key] = answer
            note(f"{key}: {answer.message}")
            if branch.optional or not self._retries(key):
                return

    async def _try(self, key: Any, branch: Branch, input: Any) -> Any:
        timeout, late = branch.timeout or self.timeout, False

        async def within_time(input: Any) -> Any:
            nonlocal late
            task = asyncio.create_task(branch.step(input))
            try:
                while not (await asyncio.wait([task], timeout=timeout))[0]:
                    if late := branch.optional or not self._take(key, "timed out", "wait"):
                        raise Stopped(StopReason.TIME_BUDGET, f"timed out after {timeout:g} seconds")
                    note(f"{key} is late. Waiting another {timeout:g} seconds.")
                return task.result()
            finally:
                await cancel_all([task])

        answer = await self.tries.setdefault(key, Tries(str(key))).outcome(within_time, input)
        if isinstance(answer, Stopped):
            return (
                _Problem("timed out", str(answer), answer)
                if late
                else _Problem("failed", f"failed: {answer}", answer)
            )
        if isinstance(answer, Unknown) or says(answer, "unknown"):
            return _Problem("unknown", f"cannot tell: {getattr(answer, 'unknown', 'no reason given')}")
        return answer

    def _retries(self, key: Any) -> bool:
        problem = self.problems[key]
        return not (problem.stop and is_final(problem.stop)) and self._take(key, problem.kind, "retry")

    def _take(self, key: Any, kind: str, action: Action) -> bool:
        """Use up the policy's next action, if it is this one."""
        used = self.used.get((key, kind), 0)
        if self.policies[kind][used : used + 1] != [action]:
            return False
        self.used[key, kind] = used + 1
        return True

    async def _resolve(self, keys: list[Any]) -> str:
        """Returns "continue" or "retry", or raises. The strictest policy among the problems decides."""
        actions = set()
        for key in keys:
            kind = self.problems[key].kind
            if len(self.results) < self.quorum:
                self._take(key, kind, "quorum")
            if self._retries(key):
                return "retry"
            rest = self.policies[kind][self.used.get((key, kind), 0) :]
            actions.add(next((action for action in rest if action != "retry"), "stop"))
        if actions == {"quorum"} and len(self.results) >= self.quorum:
            note(f"Going on with a quorum of {len(self.results)}. {self._summary(keys)}")
            return "continue"
        if "escalate" in actions and "stop" not in actions:
            facts = {"results": self._joined().results, "problems": self._summary(keys)}
            decision = await escalate(
                "The checks did not all come back clean.", ["retry", "continue", "stop"], facts=facts
            )
            if decision.choice != "stop":
                return decision.choice
        raise self._stop(keys)

    def _summary(self, keys: list[Any]) -> str:
        return "; ".join(
            f"{'conflict' if key is None else key}: {self.problems[key].message}" for key in keys
        )

    def _stop(self, keys: list[Any]) -> Stopped:
        stops = [p.stop for p in map(self.problems.__getitem__, keys) if p.kind == "failed" and p.stop]
        spent = max((s for s in stops if s.reason.is_budget), key=lambda s: s.from_outer_budget, default=None)
        gaps = [str(key) for key in self.work if key in self.problems]
        reason = spent.reason if spent else StopReason.JOIN_FAILED
        message = (
            str(spent) if spent and spent.from_outer_budget else f"The join failed. {self._summary(keys)}"
        )
        return stopped(reason, message, self._joined(), gaps, spent)

    def _joined(self) -> Joined[Any, Any]:
        results = {key: self.results[key] for key in self.work if key in self.results}
        missing = {key: self.problems[key] for key in self.work if key in self.problems}
        return Joined(
            results,
            {key: problem.message for key, problem in missing.items()},
            self.problems[None].message if None in self.problems else None,
            {key: problem.partial for key, problem in missing.items() if problem.partial},
        )

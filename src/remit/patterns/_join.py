"""The join of `parallel`: runs the branches and applies the policies."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Literal, TypeVar

from remit import Step, Stopped, StopReason, escalate, keep, note, scope
from remit.patterns._shared import cancel_all, outcome, says, stopped, together

A = TypeVar("A")
B = TypeVar("B")
K = TypeVar("K")

Action = Literal["escalate", "retry", "wait", "quorum", "stop"]
Policy = Action | Sequence[Action]


@dataclass(frozen=True)
class Unknown:
    """A branch's answer when it cannot tell. The text "unknown" means the same."""

    unknown: str
    """Why."""


@dataclass(frozen=True)
class Task(Generic[A]):
    """What a branch with a `task` is given. The input comes first, so that branches share a cached prefix."""

    input: A
    task: str

    def __prompt__(self) -> list[Any]:
        return [self.input, f"Your task: {self.task}"]


@dataclass(frozen=True)
class Joined(Generic[K, B]):
    """The results that arrived, in declared order, and why each of the others did not."""

    results: dict[K, B]
    gaps: dict[K, str] = field(default_factory=dict)
    conflict: str | None = None
    """A conflict that a policy or a person chose to go on with."""

    def __getitem__(self, key: K) -> B:
        return self.results[key]


@dataclass(frozen=True)
class Branch:
    step: Step[Any, Any]
    task: str | None = None
    optional: bool = False
    timeout: float | None = None


@dataclass
class _Problem:
    kind: str
    message: str
    spent: Stopped | None = None
    """The stop, if it was a budget's."""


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
    used: dict[tuple[Any, str], int] = field(default_factory=dict)

    async def run(self) -> Joined[Any, Any]:
        keep(Joined(self.results))
        keys, again = list(self.work), False
        while True:
            await together([partial(self._branch, key, again) for key in keys], self.max_concurrency)
            open = [key for key in self.work if key in self.problems and not self.work[key][0].optional]
            choice = await self._resolve(open) if open else "continue"
            if (
                choice == "continue"
                and self.find_conflict
                and (found := self.find_conflict(self._joined().results))
            ):
                self.problems[None] = _Problem("conflict", found)
                choice, open = await self._resolve([None]), list(self.results)
            if choice == "continue":
                note(f"Joined {len(self.results)} of {len(self.work)} results.")
                return self._joined()
            self.problems.pop(None, None)
            keys, again = open, True

    async def _branch(self, key: Any, again: bool) -> None:
        branch, input = self.work[key]
        self.results.pop(key, None)
        while True:
            async with scope(f"{key}, again", reuse_writes=True) if again else nullcontext():
                answer = await self._try(
                    key, branch, input if branch.task is None else Task(input, branch.task)
                )
            if not isinstance(answer, _Problem):
                self.results[key] = answer
                self.problems.pop(key, None)
                return
            self.problems[key] = answer
            note(f"{key}: {answer.message}")
            if branch.optional or not self._take(key, answer.kind, "retry"):
                return
            again = True

    async def _try(self, key: Any, branch: Branch, input: Any) -> Any:
        task, timeout = asyncio.create_task(outcome(branch.step, input)), branch.timeout or self.timeout
        try:
            while not (await asyncio.wait([task], timeout=timeout))[0]:
                if branch.optional or not self._take(key, "timed out", "wait"):
                    return _Problem("timed out", f"timed out after {timeout:g} seconds")
                note(f"{key} is late. Waiting another {timeout:g} seconds.")
            answer = task.result()
        finally:
            await cancel_all([task])
        if isinstance(answer, Stopped):
            return _Problem("failed", f"failed: {answer}", answer if answer.reason.is_budget else None)
        if isinstance(answer, Unknown) or says(answer, "unknown"):
            return _Problem("unknown", f"cannot tell: {getattr(answer, 'unknown', 'no reason given')}")
        return answer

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
            if self._take(key, kind, "retry"):
                return "retry"
            rest = self.policies[kind][self.used.get((key, kind), 0) :]
            actions.add(next((a for a in rest if a != "quorum" or len(self.results) >= self.quorum), "stop"))
        summary = "; ".join(
            f"{'conflict' if key is None else key}: {self.problems[key].message}" for key in keys
        )
        if actions == {"quorum"}:
            note(f"Going on with a quorum of {len(self.results)}. {summary}")
            return "continue"
        if actions <= {"quorum", "escalate"}:
            facts = {"results": self._joined().results, "problems": summary}
            decision = await escalate(
                "The checks did not all come back clean.", ["retry", "continue", "stop"], facts=facts
            )
            if decision.choice != "stop":
                return decision.choice
        spent = next(filter(None, (self.problems[key].spent for key in keys)), None)
        gaps = [str(key) for key in self.work if key in self.problems]
        reason = spent.reason if spent else StopReason.JOIN_FAILED
        raise stopped(reason, f"The join failed. {summary}", self._joined(), gaps, spent)

    def _joined(self) -> Joined[Any, Any]:
        results = {key: self.results[key] for key in self.work if key in self.results}
        gaps = {key: self.problems[key].message for key in self.work if key in self.problems}
        return Joined(results, gaps, self.problems[None].message if None in self.problems else None)

"""The join of `parallel`: runs the branches and applies the policies."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Literal, TypeVar

from remit import Step, Stopped, StopReason, UsageError, escalate, keep, note, scope
from remit.patterns._shared import says, together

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
    reason: StopReason = StopReason.JOIN_FAILED


class Join:
    def __init__(
        self,
        work: dict[Any, tuple[Branch, Any]],
        policies: dict[str, list[Action]],
        timeout: float,
        conflict: Callable[[dict[Any, Any]], str | None] | None,
        quorum: int,
        max_concurrency: int,
    ) -> None:
        self.work, self.policies, self.timeout = work, policies, timeout
        self.find_conflict, self.quorum, self.max_concurrency = conflict, quorum, max_concurrency
        self.results: dict[Any, Any] = {}
        self.problems: dict[Any, _Problem] = {}
        """By branch. A conflict belongs to no one branch, and has the key None."""
        self.used: dict[tuple[Any, str], int] = {}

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
            async with AsyncExitStack() as stack:
                if again:
                    await stack.enter_async_context(scope(f"{key}, again", reuse_writes=True))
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
        task, timeout = asyncio.create_task(branch.step(input)), branch.timeout or self.timeout
        try:
            while not (await asyncio.wait([task], timeout=timeout))[0]:
                if branch.optional or not self._take(key, "timed out", "wait"):
                    return _Problem("timed out", f"timed out after {timeout:g} seconds")
                note(f"{key} is late. Waiting another {timeout:g} seconds.")
            answer = task.result()
        except UsageError:
            raise
        except Exception as error:
            spent = (
                error.reason
                if isinstance(error, Stopped) and error.reason.is_budget
                else StopReason.JOIN_FAILED
            )
            return _Problem("failed", f"failed: {str(error) or type(error).__name__}", spent)
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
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
        reasons = {self.problems[key].reason for key in keys}
        raise Stopped(
            reasons.pop() if len(reasons) == 1 else StopReason.JOIN_FAILED,
            f"The join failed. {summary}",
            partial=self._joined(),
            gaps=[str(key) for key in self.work if key in self.problems],
        )

    def _joined(self) -> Joined[Any, Any]:
        results = {key: self.results[key] for key in self.work if key in self.results}
        gaps = {key: self.problems[key].message for key in self.work if key in self.problems}
        return Joined(results, gaps, self.problems[None].message if None in self.problems else None)

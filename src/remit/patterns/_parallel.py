"""Branches that run together, and a join that says what happens when one comes back empty."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from math import inf
from typing import Any, TypeVar, get_args, overload

from typing_extensions import Unpack

from remit import Budget, Step, StepLike, UsageError
from remit.patterns._join import Action, Branch, Join, Joined, Policy, Task
from remit.patterns._shared import PatternOptions, any_of, at_least, expects, input_of

A = TypeVar("A")
B = TypeVar("B")


def branch(
    step: StepLike[Any, Any], *, task: str | None = None, optional: bool = False, timeout: float | None = None
) -> Branch:
    """A branch with its own task or timeout. A missing `optional` branch is only a gap in the join."""
    if task is not None:
        expects(Step.of(step), "branch", Task)
    return Branch(Step.of(step), task, optional, timeout)


class ParallelOptions(PatternOptions, total=False):
    timeout: float
    on_failure: Policy
    on_timeout: Policy
    on_unknown: Policy
    on_conflict: Policy
    conflict: Callable[[dict[Any, Any]], str | None] | None
    quorum: int | None
    max_concurrency: int
    read_only: bool


@overload
def parallel(
    branches: Mapping[str, StepLike[Any, Any] | Branch], **options: Unpack[ParallelOptions]
) -> Step[object, Joined[str, Any]]: ...
@overload
def parallel(
    branches: Callable[[A], Awaitable[B]], **options: Unpack[ParallelOptions]
) -> Step[Sequence[A], Joined[int, B]]: ...
@overload
def parallel(
    branches: Callable[[A], B], **options: Unpack[ParallelOptions]
) -> Step[Sequence[A], Joined[int, B]]: ...
@overload
def parallel(
    branches: Branch, **options: Unpack[ParallelOptions]
) -> Step[Sequence[Any], Joined[int, Any]]: ...
def parallel(
    branches: Any,
    *,
    timeout: float = 300,
    on_failure: Policy = "stop",
    on_timeout: Policy = "stop",
    on_unknown: Policy = "stop",
    on_conflict: Policy = "stop",
    conflict: Callable[[dict[Any, Any]], str | None] | None = None,
    quorum: int | None = None,
    max_concurrency: int = 16,
    read_only: bool = False,
    name: str = "parallel",
    budget: Budget | None = None,
) -> Step[Any, Any]:
    """Give the input to every named branch, or give each item of a list to one step.

    A policy is an action or a list of them, each used once and in order, and then the join stops:
    "retry" runs the branch again, "wait" gives it another `timeout`, "quorum" goes on if at least `quorum`
    results arrived, and "escalate" asks a person to retry, continue or stop. `conflict` is given the
    results, and returns what they disagree on. A `Stopped` from the join has a `Joined` as its `partial`.
    """
    given = {"failed": on_failure, "timed out": on_timeout, "unknown": on_unknown, "conflict": on_conflict}
    policies = {kind: [policy] if isinstance(policy, str) else list(policy) for kind, policy in given.items()}
    named = isinstance(branches, Mapping)
    fixed = {
        k: b if isinstance(b, Branch) else branch(b)
        for k, b in (branches if named else {0: branches}).items()
    }
    _validate(policies, quorum, len(fixed) if named else None, conflict)
    at_least(1, max_concurrency=max_concurrency, **{"The number of branches": len(fixed)})
    at_least(0.001, timeout=min([timeout, *(b.timeout for b in fixed.values() if b.timeout is not None)]))

    async def run(input: Any) -> Joined[Any, Any]:
        if not named and not isinstance(input, list | tuple):
            raise UsageError(f"{name} maps one step over a list, but was given a {type(input).__name__}.")
        work = (
            {key: (each, input) for key, each in fixed.items()}
            if named
            else {i: (fixed[0], x) for i, x in enumerate(input)}
        )
        return await Join(work, timeout, policies, conflict, quorum or 0, max_concurrency).run()

    parts = [each.step for each in fixed.values()]
    actions = [action for policy in policies.values() for action in policy]
    # A list may have any length, and a person may ask for any number of retries.
    tries = inf if "escalate" in actions or not named else 1 + actions.count("retry")
    key, value = str if named else int, any_of(step.output for step in parts)
    input = input_of(each.step for each in fixed.values() if each.task is None)
    return Step(
        run,
        name=name,
        kind="parallel",
        input=input if named else list[input],  # type: ignore[valid-type]
        output=Joined[key, value],  # type: ignore[valid-type]
        budget=budget,
        read_only=read_only,
        parts=parts,
        shape=[(step, tries) for step in parts],
    )


def _validate(
    policies: dict[str, list[Any]], quorum: int | None, branches: int | None, conflict: Any
) -> None:
    for kind, actions in policies.items():
        for action in actions:
            if action not in get_args(Action) or (action == "wait" and kind != "timed out"):
                raise UsageError(
                    f'{action!r} is no policy for "{kind}". Use escalate, retry, quorum or stop, '
                    "or wait for a timeout."
                )
        if "quorum" in actions and not 1 <= (quorum or 0) <= (branches or quorum or 0):
            raise UsageError('The "quorum" policy needs `quorum`, from 1 up to the number of branches.')
    if conflict is None and policies["conflict"] != ["stop"]:
        raise UsageError("on_conflict needs `conflict`: a function that finds one in the results.")

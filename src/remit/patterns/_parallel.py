"""Branches that run together, and a join that says what happens when one comes back empty."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from math import inf
from typing import Any, TypeVar, get_args, overload

from remit import Budget, Step, StepLike, UsageError
from remit.patterns._join import Action, Branch, Join, Joined, Policy, Task
from remit.patterns._shared import PatternOptions, any_of, at_least, expects, input_of

A = TypeVar("A")
B = TypeVar("B")


def branch(
    step: StepLike[Any, Any], *, task: str | None = None, optional: bool = False, timeout: float | None = None
) -> Branch:
    """Give one branch of `parallel`, or one voter of `vote`, options of its own.

    Args:
        step: What the branch runs.
        task: The branch's part of the work. With one, the step is given a `Task` in place of the bare input.
        optional: Whether the others may go on without it. If it gives no result, it is listed in
            `Joined.gaps` and no policy applies.
        timeout: In seconds. With None, it has the `timeout` of the pattern.

    Returns:
        A value to pass to `parallel` or `vote` in place of the step.

    Raises:
        UsageError: `task` is given, and the step declares an input type other than `Task`.
    """
    if task is not None:
        expects(Step.of(step), "branch", Task)
    return Branch(Step.of(step), task, optional, timeout)


class ParallelOptions(PatternOptions, total=False):
    """The keyword arguments of `parallel`, to annotate a function of your own that passes them on."""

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
    branches: Mapping[str, StepLike[Any, Any] | Branch],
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
) -> Step[object, Joined[str, Any]]: ...
@overload
def parallel(
    branches: Callable[[A], Awaitable[B]],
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
) -> Step[Sequence[A], Joined[int, B]]: ...
@overload
def parallel(
    branches: Callable[[A], B],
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
) -> Step[Sequence[A], Joined[int, B]]: ...
@overload
def parallel(
    branches: Branch,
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
    """Make a step that gives its input to several named branches at once, or maps one step over a list.

    Each `on_...` argument is a policy: one action, or a list of actions that are used once each, in order.
    When a policy has no action left, the step stops. The actions are:

    - "retry" runs the branch again.
    - "wait" gives a late branch another `timeout`. It is only for `on_timeout`.
    - "quorum" goes on without the branch if at least `quorum` results arrived.
    - "escalate" asks a person to retry, continue or stop.
    - "stop" raises `Stopped` with a `Joined` as its `partial`. The reason is `join_failed`, or that of a
    budget which ran out.

    Args:
        branches: A dict of steps by name, each of which is given the input. Or one step, which is given each
            item of a list. Wrap a step in `branch` to give it options of its own.
        timeout: In seconds, for each attempt at a branch.
        on_failure: The policy for a branch that raises an error or stops.
        on_timeout: The policy for a branch that takes longer than its timeout.
        on_unknown: The policy for a branch that returns `Unknown` or the text "unknown".
        on_conflict: The policy for results in which `conflict` finds a disagreement.
        conflict: A sync function that is given the dict of results, and returns what they disagree on or
            None.
        quorum: How many results the action "quorum" needs.
        max_concurrency: How many branches may run at once.
        read_only: Whether to forbid writes in every branch.
        name: The step's name in traces and stored runs.
        budget: The most that one call of the step may use, with everything that it calls. With None, only the
            enclosing budgets apply.

    Returns:
        A step that returns a `Joined`, keyed by the branches' names or the items' indexes.

    Raises:
        UsageError: There is no branch, a number is out of range, an action is not known, or a policy lacks
            the `quorum` or `conflict` that it needs.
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
                    f'{action!r} is no policy for "{kind}". The actions are "retry", "quorum", "escalate" '
                    'and "stop", and for `on_timeout` also "wait".'
                )
        if "quorum" in actions and not 1 <= (quorum or 0) <= (branches or quorum or 0):
            raise UsageError(
                'The "quorum" policy needs `quorum`, from 1 up to the number of branches, '
                f"but it is {quorum!r}. Pass the number of results that is enough to go on with."
            )
    if conflict is None and policies["conflict"] != ["stop"]:
        raise UsageError("on_conflict needs `conflict`: a function that finds one in the results.")

"""The functions that workflow code calls on the scope that it is in."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from math import inf
from random import Random
from typing import Any

from remit.controls.budget import REASONS, Budget
from remit.controls.contract import Contract
from remit.controls.mode import Mode
from remit.controls.scope import Scope, current
from remit.errors import UsageError


def scope(
    name: str,
    *,
    budget: Budget | None = None,
    hold_back: Budget | None = None,
    read_only: bool = False,
    retry_of: Sequence[Scope] = (),
    max_depth: int | None = None,
    facts: Mapping[str, Any] | None = None,
    contract: Contract | None = None,
    mode: Mode | None = None,
    audience: str | None = None,
) -> Scope:
    """Put limits around a block of workflow code.

    Use it as in `async with scope("research", budget=Budget(tokens=5000)):`. Scopes nest, and an inner one
    can only tighten the limits around it.

    Args:
        name: What the trace and the messages about its budget call the block.
        budget: The most that the block may use. With None, only the enclosing budgets apply.
        hold_back: How much of every enclosing budget the block must leave for the code that follows it.
        read_only: Whether every write inside the block is refused.
        retry_of: Earlier scopes of which this one is another attempt. An identical write gets the earlier
            result and does not run again, and a call that a person rejected is not put to them again.
        max_depth: How many levels of agent may start inside the block. None adds no limit.
        facts: Shown to the person who decides any approval or escalation that arises inside the block.
        contract: Standing rules that come first in the prompt of every agent inside the block.
        mode: The model and the effort for every agent inside the block.
        audience: The group that may decide the block's requests, unless a request names its own. None keeps
            that of the enclosing scope.

    Returns:
        The scope, to be entered with `async with`.

    Raises:
        UsageError: It is called outside workflow code, or `budget` or `hold_back` is not a `Budget`.
    """
    return Scope(
        name,
        budget=budget,
        hold_back=hold_back,
        read_only=read_only,
        retry_of=retry_of,
        max_depth=max_depth,
        facts=facts,
        contract=contract,
        mode=mode,
        audience=audience,
    )


def note(message: str, *, source: str = "code", **details: Any) -> None:
    """Record a decision and its reason in the run's trace.

    Args:
        message: What was decided, and why.
        source: Who decided, such as "code", a model or a person's name.
        **details: Any values to show with it, under names of your choice.

    Raises:
        UsageError: It is called outside workflow code.
    """
    current().note(message, source=source, **details)


def keep(partial: Any) -> None:
    """Set the partial work of the current step or scope, so that it is not lost if the step is stopped.

    Args:
        partial: The work so far. It becomes the `partial` of a `Stopped` that leaves the step with none of
            its own. A later call replaces it.

    Raises:
        UsageError: It is called outside workflow code.
    """
    current().partial = partial


def remaining() -> Budget:
    """Find how much the enclosing budgets have left. Calls that are still in flight are not subtracted.

    Returns:
        The least that any of them has left of each limit, with None for a limit that none of them sets.

    Raises:
        UsageError: It is called outside workflow code.
    """
    here = current()
    now = here.run.execution.loop.active
    left = {name: min(account.left(name, now) for account in here.accounts) for name in REASONS}
    bounded: dict[str, Any] = {name: max(value, 0) for name, value in left.items() if value != inf}
    return Budget(**bounded)


def patched(change: str) -> bool:
    """Branch on a change to a workflow, so that the runs which are already past this point can go on.

    Args:
        change: A name for the change. A run gives the same answer for it each time that it is asked.

    Returns:
        False in a run that passed this point before the change was deployed, and True in any other.

    Raises:
        UsageError: It is called outside a run, or the name is not text.
    """
    if not (isinstance(change, str) and change):
        raise UsageError(f'`patched` takes a name for the change, such as "fraud-check", not {change!r}.')
    run = current().run
    if change not in run.patches:
        run.patches[change] = run.execution.recorded(f"patched/{change}", lambda: not run.execution.replaying)
    return run.patches[change]


def now() -> datetime:
    """Get the time in workflow code, where `datetime.now()` would give another value on replay.

    Returns:
        The time at which the workflow was last woken, in UTC. It does not advance between two `await`s.

    Raises:
        UsageError: It is called outside workflow code.
    """
    return datetime.fromtimestamp(current().run.execution.loop.wall, UTC)


def random() -> Random:
    """Get random numbers in workflow code, where the `random` module would give others on replay.

    Returns:
        The run's own seeded generator. Do not use it for secrets.

    Raises:
        UsageError: It is called outside workflow code.
    """
    return current().run.random

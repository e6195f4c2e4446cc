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
    """Put limits around a block: `async with scope("research", budget=Budget(tokens=5000)):`.

    `hold_back` keeps that much of every enclosing budget for whatever follows the block. `read_only` refuses
    every write inside it. `retry_of` lists scopes of which this is another try: their writes are not
    repeated, and nor are their rejected calls. `max_depth` is how many levels of agent may start inside it.
    `facts` are shown with each approval and escalation that arises inside it.
    `contract` and `mode` apply to every agent inside it. `audience` is who may decide its requests.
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
    """Record a decision and its reason in the trace. `source` is who made it: code, a model or a person."""
    current().note(message, source=source, **details)


def keep(partial: Any) -> None:
    """Set the current step's partial work: what a `Stopped` carries out of it if it has none of its own."""
    current().partial = partial


def remaining() -> Budget:
    """What the enclosing budgets leave after settled cost. A dimension that none of them bounds is None."""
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
    """The time at which the workflow was last woken, in UTC. It is the same on replay."""
    return datetime.fromtimestamp(current().run.execution.loop.wall, UTC)


def random() -> Random:
    """The run's own random generator. It gives the same numbers on replay, and is not for secrets."""
    return current().run.random

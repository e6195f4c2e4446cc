"""Budgets, and the accounts that hold them."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from math import inf
from typing import Any, Literal

from remit.errors import StopReason, UsageError
from remit.models.usage import Money, Usage, money

Amounts = dict[str, Any]
"""A number for some of a budget's dimensions."""

OUTPUT_FLOOR = 64
"""An output cap is not lowered below this many tokens. The call is refused instead."""

TIME = "active_seconds"
REASONS = {
    "usd": StopReason.USD_BUDGET,
    "tokens": StopReason.TOKEN_BUDGET,
    "model_calls": StopReason.MODEL_CALL_BUDGET,
    "tool_calls": StopReason.TOOL_CALL_BUDGET,
    TIME: StopReason.TIME_BUDGET,
}


@dataclass(frozen=True, init=False)
class Budget:
    """The most that a run, a step or a block may use, counting everything inside it.

    Budgets nest, and an inner one can only tighten an outer one. A call's worst case is reserved before the
    call is made. A limit that is None is left to the enclosing budgets. Each argument is an attribute too.

    A run that sets neither `model_calls` nor `tool_calls` gets 500 model calls and 2,000 tool calls. One that
    sets no `active_seconds` gets 3,600.

    Args:
        usd: US dollars spent on models, as a number or as text such as "0.25". It is kept as a `Decimal`.
            Money that a tool spends is not counted: limit that with a `Cap`.
        tokens: Input and output tokens together.
        model_calls: Calls to models.
        tool_calls: Calls to tools.
        active_seconds: Running time, without the time for which the run is parked, as for an approval.
        when_spent: "stop" raises `Stopped` at the limit. "ask" asks a person to raise the limit, and the step
            goes on if they do.

    Raises:
        UsageError: A limit is negative or not a number, a count is not whole, or `when_spent` is not valid.
    """

    usd: Decimal | None
    tokens: int | None
    model_calls: int | None
    tool_calls: int | None
    active_seconds: float | None
    when_spent: Literal["stop", "ask"]

    def __init__(
        self,
        *,
        usd: Money | None = None,
        tokens: int | None = None,
        model_calls: int | None = None,
        tool_calls: int | None = None,
        active_seconds: float | None = None,
        when_spent: Literal["stop", "ask"] = "stop",
    ) -> None:
        if when_spent not in ("stop", "ask"):
            raise UsageError(f'`when_spent` must be "stop" or "ask", not {when_spent!r}.')
        given = zip(REASONS, (usd, tokens, model_calls, tool_calls, active_seconds), strict=True)
        limits = {name: amount(name, value) for name, value in given if value is not None}
        vars(self).update(dict.fromkeys(REASONS) | limits, when_spent=when_spent, _limits=limits)

    @property
    def limits(self) -> Amounts:
        """The limits that are not None, by name, such as `{"tokens": 5000}`."""
        return dict(vars(self)["_limits"])

    def to_json(self) -> dict[str, Any]:
        limits = {name: str(value) if name == "usd" else value for name, value in self.limits.items()}
        return limits | ({"when_spent": "ask"} if self.when_spent == "ask" else {})


def spent_dimension(reason: StopReason | str) -> str | None:
    """The limit whose running out this reason for a stop reports, if it reports one."""
    return next((dimension for dimension, each in REASONS.items() if each == reason), None)


def checked_budget(budget: object) -> Budget | None:
    if not isinstance(budget, Budget | None):
        raise UsageError(f"`budget` must be a Budget, such as Budget(tokens=5000), not {budget!r}.")
    return budget


def budget_of(stored: dict[str, Any]) -> Budget:
    return _budget(**stored)


_budget = lru_cache(256)(Budget)


def amount(dimension: str, value: Any) -> Any:
    if dimension == "usd":
        return money(value, dimension)
    number = money(value, dimension, example="100")
    if dimension == TIME:
        return float(number)
    if number != number.to_integral_value():
        raise UsageError(f"{dimension} must be a whole number, not {value!r}.")
    return int(number)


def raised_limit(dimension: str, limit: Any, given: Any) -> Any:
    """A person's new limit. Raises `UsageError` unless it is more than the old one."""
    if (new := amount(dimension, given)) <= limit:
        raise UsageError(f"The new limit must be more than {show(dimension, limit)}.")
    return new


def with_defaults(budget: Budget | None, own: Budget | None) -> list[Budget]:
    """A run's outer budgets: the one given, and defaults for what neither it nor the step's `own` bounds."""
    bounded = {name for each in (budget, own) if each for name in each.limits}
    defaults: Amounts = {} if TIME in bounded else {TIME: 3600}
    if not bounded & {"model_calls", "tool_calls"}:
        defaults |= {"model_calls": 500, "tool_calls": 2000}
    return [budget_of(defaults), *([budget] if budget else [])]


def show(dimension: str, value: Any) -> str:
    return f"${value:f}" if dimension == "usd" else f"{value:,.10g} {dimension.replace('_', ' ')}"


class Account:
    """One budget in use. `spent` is settled for good; `held` is reserved by calls in flight."""

    def __init__(self, id: str, name: str, budget: Budget, now: float) -> None:
        self.id, self.name, self.budget, self.opened = id, name, budget, now
        self.limits = budget.limits
        self.counts: Iterable[str] = self.limits
        """The dimensions in which it keeps a total."""
        self.on_change: Callable[[], None] = lambda: None
        """Told when its limits or totals are changed from outside the run."""
        self.asks = budget.when_spent == "ask"
        self.spent: Amounts = defaultdict(int)
        self.held: Amounts = defaultdict(int)
        self.reported: set[str] = set()
        self.raising = asyncio.Lock()
        self.lines: dict[str, deque[asyncio.Event]] = defaultdict(deque)
        """Calls that wait for others' reservations, by kind, first come first served."""

    def left(self, dimension: str, now: float) -> Any:
        """What settled cost leaves."""
        if dimension not in self.limits:
            return inf
        return self.limits[dimension] - (now - self.opened if dimension == TIME else self.spent[dimension])

    def lacks(self, need: Amounts, now: float) -> str | None:
        """A dimension in which settled cost alone rules `need` out."""
        for name in self.limits:
            if (
                self.left(name, now) <= 0
                if name == TIME
                else name in need and self.left(name, now) < need[name]
            ):
                return name
        return None

    def fits(self, need: Amounts) -> bool:
        for name, limit in self.limits.items():
            if name in need and self.spent[name] + self.held[name] + need[name] > limit:
                return False
        return True

    def wake(self) -> None:
        for line in self.lines.values():
            if line:
                line[0].set()


def charge(accounts: Iterable[Account], usage: Usage) -> None:
    for account in accounts:
        for name in account.counts:
            account.spent[name] += getattr(usage, name, 0)
        account.wake()

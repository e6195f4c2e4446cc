"""Caps: limits on what write tools do, across all runs and processes."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import ROUND_UP, Decimal
from functools import cached_property
from typing import Any, Literal

from remit.controls.hooks import Hook
from remit.controls.signature import Signature
from remit.errors import UsageError
from remit.journal.caps import EXACT, Terms

LARGEST = Decimal(10) ** 40
_SMALLEST = Decimal(10) ** -30


@dataclass(frozen=True, init=False)
class Cap:
    """A limit on the total that write tools may reach, across every run in the store.

    Give it to a tool as `caps=[...]`. Tools whose caps have the same name share one total. Each argument is
    an attribute too.

    Args:
        name: What is counted, as an approver should read it, such as "refunds".
        limit: The most that the total may reach without a person's approval. It is kept as a `Decimal`.
        amount: The name of the tool's parameter that holds the amount, or a function that names the
            parameters that it needs and returns the amount. With None, calls are counted.
        per: "subject" keeps a separate total for each subject. A function keeps one for each key that it
            returns, as in `lambda payee: payee`. With None, there is one total.
        window: For how long a write counts after it has ended. With None, the cap never refills.
        when_reached: "ask" puts a write that would pass the limit to a person. "refuse" raises `ToolError`.
        unit: How amounts are shown, such as "$" or "EUR".

    Raises:
        UsageError: An argument is not valid, or `unit` is a currency and there is no `amount`.
    """

    name: str
    limit: Decimal
    amount: str | Callable[..., Any] | None
    per: Literal["subject"] | Callable[..., Any] | None
    window: timedelta | None
    when_reached: Literal["ask", "refuse"]
    unit: str

    def __init__(
        self,
        name: str,
        limit: Decimal | float,
        amount: str | Callable[..., Any] | None = None,
        per: Literal["subject"] | Callable[..., Any] | None = None,
        window: timedelta | None = None,
        when_reached: Literal["ask", "refuse"] = "ask",
        *,
        unit: str = "",
    ) -> None:
        if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 200):
            raise UsageError(f'A cap\'s first argument is its name, such as "refunds", not {name!r:.200}.')
        if (most := as_amount(limit)) is None:
            raise UsageError(f"The limit of the cap {name} must be a number from 0 up, not {limit!r}.")
        if not (amount is None or isinstance(amount, str) or callable(amount)):
            raise UsageError(
                f"The `amount` of the cap {name} must be a parameter's name, or a function that returns the "
                f"amount, not {amount!r}."
            )
        if not (per in (None, "subject") or callable(per)):
            raise UsageError(
                f'The `per` of the cap {name} must be "subject", or a function such as `lambda payee: '
                f"payee`, not {per!r}."
            )
        if not (window is None or (isinstance(window, timedelta) and window > timedelta(0))):
            raise UsageError(
                f"The `window` of the cap {name} must be a timedelta of more than zero, such as "
                f"timedelta(days=1), not {window!r}."
            )
        if when_reached not in ("ask", "refuse"):
            raise UsageError(
                f'The `when_reached` of the cap {name} must be "ask" or "refuse", not {when_reached!r}.'
            )
        if not (isinstance(unit, str) and unit.isprintable()):
            raise UsageError(f'The `unit` of the cap {name} must be text, such as "$", not {unit!r}.')
        if amount is None and (_is_a_sign(unit) or re.fullmatch("[A-Z]{3}", unit)):
            raise UsageError(
                f"The cap {name} is in {unit}, but would count calls, because it has no `amount`. Add "
                'amount="PARAMETER", with the name of the tool\'s parameter that holds the amount.'
            )
        vars(self).update(name=name, limit=most, amount=amount, per=per, window=window)
        vars(self).update(when_reached=when_reached, unit=unit or ("calls" if amount is None else ""))

    @cached_property
    def _terms(self) -> Terms:
        return Terms(self.limit, self.window.total_seconds() if self.window else None, self.unit)

    def _agrees_with(self, other: "Cap") -> bool:
        """Each tool may have its own names for the amount and the key."""

        def meaning(cap: Cap) -> tuple[Any, ...]:
            return cap._terms, cap.when_reached, cap.amount is None, callable(cap.per) or cap.per

        return self is other or meaning(self) == meaning(other)

    def __str__(self) -> str:
        each = "" if self.per is None else " for each subject" if self.per == "subject" else " for each key"
        return f"{self.name}: {shown(self.limit, self.unit)}{each}{in_window(self.window)}"


class ToolCap:
    """A cap with its hooks bound to one tool's parameters."""

    def __init__(self, cap: Cap, tool: Signature) -> None:
        if isinstance(cap.amount, str) and cap.amount not in tool.parameters:
            raise UsageError(
                f"The cap {cap.name} takes its amount from {cap.amount!r}, which is no parameter of "
                f"{tool.name}. It has: {', '.join(tool.parameters) or 'none'}."
            )
        self.cap, self.code = cap, getattr(tool.fn, "__code__", None)
        self.amount = Hook(f"`amount` for {cap.name}", cap.amount, tool) if callable(cap.amount) else None
        self.per = Hook(f"`per` for {cap.name}", cap.per, tool) if callable(cap.per) else None


def caps_for(tool: Signature, given: Cap | Iterable[Cap]) -> tuple[ToolCap, ...]:
    caps = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(each, Cap) for each in caps):
        raise UsageError(
            f'The `caps` of {tool.name} must be a list of `Cap`, such as [Cap("refunds", 10)], not {given!r}.'
        )
    names = [each.name for each in caps]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"{tool.name} has two caps named {twice[0]}. Give each a name of its own.")
    return tuple(ToolCap(each, tool) for each in caps)


class KnownCaps:
    """The caps of some tools, which must agree on what each name means."""

    def __init__(self) -> None:
        self._by_name: dict[str, dict[str, ToolCap]] = {}
        """By the name of each cap, and then of each tool."""

    def add(self, tool: str, caps: Iterable[ToolCap], *, may_replace: bool = False) -> None:
        """Raises `UsageError` if there is a different cap of the same name.

        With `may_replace`, a tool whose function has been defined again, as in a notebook, replaces itself.
        """
        for bound in caps:
            users = self._by_name.setdefault(bound.cap.name, {})
            for other_tool, other in list(users.items()):
                is_replaced = may_replace and other_tool == tool and other.code is not bound.code
                if not (is_replaced or bound.cap._agrees_with(other.cap)):
                    raise UsageError(
                        f"{tool} and {other_tool} have different caps with one name ({bound.cap}, and "
                        f"{other.cap}). They share a total, so give them the same cap, or rename one."
                    )
            users[tool] = bound

    @property
    def caps(self) -> list[Cap]:
        return [next(iter(users.values())).cap for users in self._by_name.values() if users]

    @property
    def terms(self) -> dict[str, Terms]:
        return {cap.name: cap._terms for cap in self.caps}


def as_amount(value: Any) -> Decimal | None:
    """None unless it is a number from zero up. A float counts as it is written, so 0.1 is a tenth."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        return None
    with suppress(ArithmeticError, ValueError):
        amount = Decimal(str(value) if isinstance(value, float) else value)
        if 0 <= amount < LARGEST:
            if amount == (whole := int(amount)):
                return Decimal(whole)
            rounded = amount.quantize(_SMALLEST, ROUND_UP, EXACT).normalize(EXACT)
            return Decimal(f"{rounded.copy_abs():f}")
    return None


def folded(key: str) -> str:
    """Another case or spacing of a payee must not open a new total."""
    visible = (each for each in unicodedata.normalize("NFKC", key) if unicodedata.category(each) != "Cf")
    return "".join("".join(visible).casefold().split())


def shown(amount: Decimal, unit: str) -> str:
    """As in "$1,200.50", "40 EUR" or "3 calls"."""
    is_a_sign = _is_a_sign(unit)
    whole, _, fraction = f"{amount:,f}".partition(".")
    if fraction := fraction.rstrip("0"):
        whole += "." + fraction.ljust(2 if is_a_sign else 0, "0")
    if is_a_sign:
        return unit + whole
    return f"{whole} {'call' if unit == 'calls' and amount == 1 else unit}".strip()


def _is_a_sign(unit: str) -> bool:
    return bool(unit) and unicodedata.category(unit[-1]) == "Sc"


def in_window(window: timedelta | None) -> str:
    """As in " in 24 hours". Empty for no window."""
    if window is None:
        return ""
    seconds = window.total_seconds()
    for name, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds > length and not seconds % length:
            return f" in {seconds / length:,.0f} {name}"
    return f" in {seconds:,.10g} second{'s' * (seconds != 1)}"

"""The caps of a runtime's workflows, and how much of each is used."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from remit.controls.caps import Cap, KnownCaps, folded
from remit.controls.gate.capping import hashed
from remit.controls.source import Source
from remit.controls.step import Step, Steppable
from remit.controls.tools import Tool
from remit.journal import caps
from remit.journal.store import Store


@dataclass(frozen=True)
class CapUsage:
    """How much of one of a cap's totals is used, from `Runtime.caps`.

    Attributes:
        name: The cap's name.
        key: The subject, or the key from a `per` function. None if there is none, or if the total's runs have
            been deleted.
        limit: The cap's limit.
        used: The total within the window. It includes writes that have started or whose outcome is unknown.
        left: `limit` less `used`. It is zero if approvers have let the total pass its limit.
        window: For how long a write counts, or None if the cap never refills.
        unit: How amounts are shown, such as "$" or "calls".
    """

    name: str
    key: str | None
    limit: Decimal
    used: Decimal
    left: Decimal
    window: timedelta | None
    unit: str


def caps_in(steps: Iterable[Step[Any, Any]]) -> KnownCaps:
    """Those of the tools that the steps are made of, or that their code names.

    Raises:
        UsageError: Two of them differ, and have one name.
    """
    known = KnownCaps()
    for tool in tools_in(steps):
        known.add(tool.name, tool.caps)
    return known


def tools_in(steps: Iterable[Step[Any, Any]]) -> Iterator[Tool[..., Any]]:
    seen = set[int]()
    left: list[Any] = list(steps)
    while left:
        if id(part := left.pop()) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, Tool):
            yield part
        elif isinstance(part, Step):
            named = Source([part._signature.fn]).references
            left += [*part.parts, *(each for each in named if issubclass(type(each), Steppable))]


async def usage_of(store: Store, known: list[Cap], name: str | None, key: str | None) -> list[CapUsage]:
    """`known` gives today's limits. For any other cap, the store has those that it was last checked with."""
    keys = [] if key is None else [hashed(key), hashed(folded(key))]
    today = {cap.name: cap._terms for cap in known}
    totals = await store.db.run(lambda db: caps.totals(db, name, keys, today), writes=False)
    return _with_unused(totals, known, name, key)


async def fullest_of(store: Store, known: list[Cap], most: int) -> list[CapUsage]:
    """As `usage_of`, with only the `most` fullest totals of each cap."""
    today = {cap.name: cap._terms for cap in known}
    return _with_unused(await store.db.run(lambda db: caps.fullest(db, today, most), writes=False), known)


def _with_unused(
    totals: list[caps.Total], known: list[Cap], name: str | None = None, key: str | None = None
) -> list[CapUsage]:
    in_use = {total.cap for total in totals}
    for cap in known:
        if cap.name not in in_use and name in (None, cap.name) and (key is None or (name and cap.per)):
            totals.append(caps.Total(cap.name, key, Decimal(0), cap._terms))
    totals.sort(key=lambda total: (total.cap, -total.used, total.label or ""))
    return [_usage(total, total.label or key) for total in totals]


def _usage(total: caps.Total, key: str | None) -> CapUsage:
    terms = total.terms
    left = max(caps.EXACT.subtract(terms.limit, total.used), Decimal(0))
    window = None if terms.window is None else timedelta(seconds=terms.window)
    return CapUsage(total.cap, key, terms.limit, total.used, left, window, terms.unit)

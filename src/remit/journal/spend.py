"""What each model call cost and when, so that costs need no pass over the journals."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from remit.journal.batches import Connection
from remit.journal.calls import ModelUse
from remit.journal.encoding import dumps, parse
from remit.journal.events import Call, Created, Dropped, Entered, Event, Note, Result, Wake, cost_of
from remit.models.usage import ZERO, Usage

_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "model_calls",
    "estimated_calls",
    "unpriced_calls",
    "overrun_tokens",
)


_ENDS_OF_CALLS = (Result, Dropped)


class Line(NamedTuple):
    """What a cost is counted under."""

    workflow: str
    route: str
    agent: str
    model: str


@dataclass(slots=True)
class Charge:
    """The cost of one model call."""

    seq: int
    at: float
    line: Line
    usage: Usage


@dataclass(slots=True)
class _Scope:
    parent: "_Scope | None"
    route: str | None = None
    """The latest that a note in it named."""
    children: list["_Scope"] = field(default_factory=list)
    charges: list[Charge] = field(default_factory=list)


class SpendLog:
    """Finds a run's charges in its events.

    A call counts under the route of the nearest scope around it that chose one, even if it chose after the
    call, as a router does. A call outside any route counts under the first that the run took.
    """

    def __init__(self) -> None:
        self._workflow, self._now = "", 0.0
        self._root = _Scope(None)
        self._scopes: dict[str | None, _Scope] = {None: self._root}
        self._first_to_route: _Scope | None = None
        self._calls: dict[str, tuple[Call, ModelUse]] = {}

    def feed(self, event: Event) -> list[Charge]:
        """Take in the run's next event, and return the charges that it made or moved to another route."""
        if isinstance(event, Call):
            if isinstance(event.action, ModelUse):
                self._calls[event.id] = event, event.action
        elif isinstance(event, _ENDS_OF_CALLS):
            if isinstance(event, Result):
                self._now = event.at
            if event.call in self._calls and (cost := cost_of(event)) and cost.model_calls:
                return [self._charge(event.seq, *self._calls[event.call], cost)]
        elif isinstance(event, Wake):
            self._now = event.at
        elif isinstance(event, Entered) and event.id not in self._scopes:
            parent = self._scopes[event.parent]
            self._scopes[event.id] = _Scope(parent)
            parent.children.append(self._scopes[event.id])
        elif isinstance(event, Note) and "route" in event.details:
            return self._routed(self._scopes[event.scope], str(event.details["route"]))
        elif isinstance(event, Created):
            self._workflow = event.workflow
        return []

    def _charge(self, seq: int, call: Call, use: ModelUse, cost: Usage) -> Charge:
        scope = self._scopes[call.scope]
        line = Line(self._workflow, self._route_of(scope), call.name, use.model or call.name)
        scope.charges.append(Charge(seq, self._now, line, cost))
        return scope.charges[-1]

    def _route_of(self, scope: _Scope | None) -> str:
        if self._first_to_route is None:
            return ""
        while scope and scope.route is None:
            scope = scope.parent
        return (scope or self._first_to_route).route or ""

    def _routed(self, scope: _Scope, route: str) -> list[Charge]:
        if scope.route == route:
            return []
        scope.route = route
        self._first_to_route = self._first_to_route or scope
        moved = list(_charges_under(scope))
        if scope is self._first_to_route:
            moved += _charges_under(self._root)
        for charge in moved:
            charge.line = charge.line._replace(route=route)
        return moved


def _charges_under(top: _Scope) -> Iterator[Charge]:
    """Leaves out the scopes below it that have a route of their own."""
    stack = [top]
    while stack:
        scope = stack.pop()
        yield from scope.charges
        stack += [child for child in scope.children if child.route is None]


_SAVE = (
    f"INSERT INTO spend (run, seq, at, line, usd, overrun_usd, {', '.join(_COUNTS)})"
    f" VALUES (?, ?, ?, ?, ?, ?{', ?' * len(_COUNTS)})"
    " ON CONFLICT (run, seq) DO UPDATE SET line = excluded.line"
)


_counts = attrgetter(*_COUNTS)
_text_of = lru_cache(maxsize=1024)(dumps)


def save(db: Connection, run: int, charge: Charge) -> None:
    usage = charge.usage
    usd = f"{usage.usd:f}" if usage.usd else None
    overrun_usd = f"{usage.overrun_usd:f}" if usage.overrun_usd else None
    db.execute(_SAVE, (run, charge.seq, charge.at, _text_of(charge.line), usd, overrun_usd, *_counts(usage)))


def totals(db: Connection, since: float, most_runs: int) -> tuple[int, dict[Line, Usage]]:
    """How many runs began or spent at or after `since`, and what they spent from then on.

    Only the newest `most_runs` of them count.
    """
    [(runs, oldest)] = db.execute(
        "SELECT count(*), min(num) FROM (SELECT num FROM runs WHERE created_at >= ?"
        " OR EXISTS (SELECT 1 FROM spend WHERE run = num AND at >= ?) ORDER BY num DESC LIMIT ?) AS chosen",
        (since, since, most_runs),
    ).fetchall()
    # Money is added up here, as SQLite has no exact decimal type.
    sums = ", ".join(f"sum({name})" for name in _COUNTS)
    query = (
        f"SELECT line, group_concat(usd, ' '), group_concat(overrun_usd, ' '), {sums}"
        " FROM spend WHERE at >= ? AND run >= ? GROUP BY line"
    )
    found = {}
    for line, usd, overrun_usd, *counts in db.execute(query, (since, oldest or 0)) if runs else ():
        usage = found[Line(*parse(line))] = Usage(usd=_sum(usd), overrun_usd=_sum(overrun_usd))
        for name, count in zip(_COUNTS, counts, strict=True):
            setattr(usage, name, int(count))
    return runs, found


def _sum(amounts: str | None) -> Decimal:
    return sum(map(Decimal, (amounts or "").split()), ZERO)

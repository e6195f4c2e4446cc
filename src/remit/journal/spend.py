"""What each model call cost and when, so that costs need no pass over the journals."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from remit.journal.calls import ModelUse
from remit.journal.events import Call, Created, Dropped, Entered, Event, Note, Result, Wake, cost_of
from remit.models.usage import Usage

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

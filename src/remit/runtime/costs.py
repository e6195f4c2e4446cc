"""What runs spent on models, split four ways."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from remit.journal.events import Event
from remit.models.usage import Usage
from remit.runtime.trace import Node, Tracer


@dataclass
class Costs:
    """Usage of models. A run's calls outside any route count under the first that it took, or under ""."""

    runs: int = 0
    total: Usage = field(default_factory=Usage)
    by_workflow: dict[str, Usage] = field(default_factory=dict)
    by_route: dict[str, Usage] = field(default_factory=dict)
    by_agent: dict[str, Usage] = field(default_factory=dict)
    by_model: dict[str, Usage] = field(default_factory=dict)


def add_run(costs: Costs, events: list[Event]) -> None:
    tracer = Tracer("")
    for event in events:
        tracer.feed(event)
    costs.runs += 1
    first = next(filter(None, map(_route_of, tracer.root.walk())), "")
    for call, route in _model_calls(tracer.root, first):
        costs.total += call.usage
        tables = (costs.by_workflow, costs.by_route, costs.by_agent, costs.by_model)
        for table, name in zip(tables, (tracer.root.name, route, call.path[-1], call.name), strict=True):
            table[name] = table.get(name, Usage()) + call.usage


def _route_of(node: Node) -> str:
    """The route that this step chose in the end."""
    routes = [
        child.details["route"] for child in node.children if child.kind == "note" and "route" in child.details
    ]
    return str(routes[-1]) if routes else ""


def _model_calls(node: Node, route: str) -> Iterator[tuple[Node, str]]:
    if node.kind == "model" and node.usage.model_calls:
        yield node, route
    route = _route_of(node) or route
    for child in node.children:
        yield from _model_calls(child, route)

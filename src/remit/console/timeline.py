"""A trace as rows, each with its place on a time axis, and the budgets that it drew on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from typing import Any

from remit import Budget, Node
from remit.controls.budget import TIME, show
from remit.display.words import dollars

MAX_ROWS = 2000


@dataclass(frozen=True)
class Row:
    node: Node
    depth: int
    left: float
    width: float
    """With `left`, in hundredths of the axis."""


def rows(root: Node) -> list[Row]:
    """No gap is drawn longer than the longest call, or a day's wait would squeeze all the work to a point."""
    nodes = list(islice(_below(root, 0), MAX_ROWS))
    times = sorted({root.started_at} | {at for n, _ in nodes for at in (n.started_at, _end(n))})
    longest = max((n.seconds or 0 for n, _ in nodes if n.kind in ("model", "tool")), default=0) or 1
    gaps = (min(later - earlier, longest) for earlier, later in pairwise(times))
    place = dict(zip(times, accumulate(gaps, initial=0.0), strict=True))
    scale = 99 / (place[times[-1]] or 1)
    found = []
    for node, depth in nodes:
        left = place[node.started_at] * scale
        right = 100 if node.status in ("running", "waiting") else place[_end(node)] * scale
        found.append(Row(node, depth, round(left, 2), round(max(right - left, 0.8), 2)))
    return found


def _end(node: Node) -> float:
    return round(node.started_at + node.seconds, 6) if node.seconds else node.started_at


def _below(node: Node, depth: int) -> Iterator[tuple[Node, int]]:
    for child in node.children:
        repeats = child.kind in ("step", "scope") and [c.name for c in child.children] == [child.name]
        if not repeats:
            yield child, depth
        yield from _below(child, depth + (not repeats))


def budget_used(node: Node) -> list[tuple[str, float]]:
    """For each thing that is limited: so much of so much, and that as a fraction."""
    own = [node, *node.children[:1]] if node.kind == "run" else [node]
    budgets = [*node.details.get("budgets", ()), *(each.details.get("budget", {}) for each in own)]
    limits: dict[str, Any] = {}
    for budget in filter(None, budgets):
        for name, limit in Budget(**budget).limits.items():
            limits[name] = min(limit, limits.setdefault(name, limit))
    used = {name: getattr(node.usage, name) for name in limits if name != TIME}
    return [
        (
            f"{dollars(spent) if name == 'usd' else f'{spent:,}'} of {show(name, limits[name])}",
            float(spent / (limits[name] or 1)),
        )
        for name, spent in used.items()
    ]


def contents(node: Node) -> dict[str, Any]:
    """What went into a step and came out of it."""
    details = node.details
    if node.kind == "model" and "result" in details:
        return {part: details["result"][part] for part in ("text", "calls") if details["result"].get(part)}
    if "request" in details:
        return {"shown": details["request"]["details"], "decision": details.get("decision")}
    parts = ("contract", "instructions", "input", "arguments", "result", "error")
    return {part: details[part] for part in parts if details.get(part) not in (None, "", {})}

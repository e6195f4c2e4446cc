"""A trace as rows, each with its place on a time axis, and the budgets that it drew on."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from remit import Budget, Node, UsageError
from remit.controls.budget import TIME, amount, show
from remit.display.words import call, dollars


@dataclass(frozen=True)
class Row:
    node: Node
    depth: int
    left: float
    width: float
    """With `left`, in hundredths of the axis."""
    since_last_reply: list[Node] | None
    """For a model call that is not its agent's first, what happened since the one before."""


def rows(root: Node) -> list[Row]:
    """No gap is drawn longer than the longest call, or a day's wait would squeeze all the work to a point."""
    nodes = list(_below(root, 0))
    times = sorted({root.started_at} | {at for n, _ in nodes for at in (n.started_at, _end(n))})
    longest = max((n.seconds or 0 for n, _ in nodes if n.kind in ("model", "tool")), default=0) or 1
    gaps = (min(later - earlier, longest) for earlier, later in pairwise(times))
    place = dict(zip(times, accumulate(gaps, initial=0.0), strict=True))
    scale = 99 / (place[times[-1]] or 1)
    found, since_last_reply = [], _between_replies(root)
    for node, depth in nodes:
        left = place[node.started_at] * scale
        right = 100 if node.status in ("running", "waiting") else place[_end(node)] * scale
        found.append(
            Row(node, depth, round(left, 2), round(max(right - left, 0.8), 2), since_last_reply.get(id(node)))
        )
    return found


def _between_replies(root: Node) -> dict[int, list[Node]]:
    """By the `id()` of each model call that follows a reply."""
    found = {}
    for parent in root.walk():
        since: list[Node] | None = None
        for child in parent.children:
            if child.kind == "model" and since is not None:
                found[id(child)] = since
            if child.kind == "model" and child.status == "done":
                since = []
            elif since is not None and child.kind != "model" and "request" not in child.details:
                since.append(child)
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
    for name, limit in _raised_limits(node) if limits else ():
        if name in limits:
            limits[name] = max(limits[name], limit)
    used = {name: getattr(node.usage, name) for name in limits if name != TIME}
    return [
        (
            f"{dollars(spent) if name == 'usd' else f'{spent:,}'} of {show(name, limits[name])}",
            float(spent / (limits[name] or 1)),
        )
        for name, spent in used.items()
    ]


def _raised_limits(node: Node) -> Iterator[tuple[str, Any]]:
    """Those that a retry or a person's decision set, inside this node."""
    for each in node.walk():
        yield from Budget(**each.details.get("new_limits", {})).limits.items() if each.kind == "retry" else ()
        decision = each.details.get("decision", {})
        if each.kind == "budget" and decision.get("choice") == "raise":
            asked = each.details["request"]["details"]
            with suppress(UsageError):  # the run refused it too
                yield (
                    asked["dimension"],
                    amount(asked["dimension"], decision.get("value") or asked["new_limit"]),
                )


def contents(row: Row) -> dict[str, Any]:
    """What went into a step and came out of it, by title, without what is empty."""
    node, details = row.node, row.node.details
    if node.kind == "model":
        reply = details.get("result", {})
        calls = [
            call(name, given) if isinstance(given, dict) else f"{name}({given})"
            for _, name, given in reply.get("calls", ())
        ]
        found = {"prompt": _prompt(row), "reply": reply.get("text"), "calls": calls}
    elif "request" in details:
        asked = details["request"]
        found = {"call": call(asked["tool"], asked.get("arguments", {})) if "tool" in asked else None}
    else:
        parts = ("contract", "instructions", "input", "arguments", "result", "error", "new_limits")
        found = {part: details.get(part) for part in parts}
    return {title: each for title, each in found.items() if each not in (None, "", [], {})}


def _prompt(row: Row) -> dict[str, Any]:
    """A prompt is not stored with its call. These are the stored parts that were new in it."""
    if row.since_last_reply is None:
        agent = row.node.parent
        while agent and "instructions" not in agent.details:
            agent = agent.parent
        setup = agent.details if agent else {}
        return {part: setup[part] for part in ("instructions", "input") if setup.get(part)}
    news = [
        {each.name: each.details.get("result", each.message)} for each in row.since_last_reply if each.name
    ]
    return {"so_far": "The first prompt, and each reply and result above."} | ({"then": news} if news else {})

"""A run's journal as a tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from remit.journal.events import Event
from remit.models.usage import Usage
from remit.runtime.run import Run

_STATUS = {"ok": "done", "error": "failed", "lost": "lost", "again": "not run"}

HIDDEN = ("check", "snapshot", "backoff")
"""Remit's own calls, which are shown only when they refuse something."""


@dataclass
class Node:
    """One step, call, request or decision of a run.

    `kind` is a step's own (`workflow`, `agent`, `chain`, ...), a request's, or `model`, `tool`, `check`,
    `reconcile`, `note`, `limit` or `retry`. `status` is `running`, `waiting`, `done`, `stopped`, `failed`,
    `cancelled`, `lost` or `not run`. `message` gives the reason or outcome, and `source` says who decided.
    `usage` includes the children's. `seconds` is wall time, and None until the node ends. `path` is
    the names of the steps around it, with its own if it is a step.
    """

    id: str
    kind: str
    name: str
    status: str = "running"
    message: str = ""
    source: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    started_at: float = 0
    seconds: float | None = None
    path: tuple[str, ...] = ()
    children: list["Node"] = field(default_factory=list)
    parent: "Node | None" = field(default=None, repr=False, compare=False)

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()


class Tracer:
    """Builds the tree one event at a time."""

    def __init__(self, run_id: str) -> None:
        self.root = Node(run_id, "run", "")
        self._nodes: dict[str, Node] = {}
        self._times: dict[int, float] = {}

    def feed(self, event: Event) -> Node | None:
        """Returns the node that the event opened or closed."""
        type, root = event["type"], self.root
        now = self._times[event["seq"]] = event.get("at") or self._times[event["after"]]
        if type == "created":
            root.name, root.started_at = event["workflow"], now
            root.details = {part: event[part] for part in ("input", "context", "budgets")}
        elif type == "end":
            root.status, root.seconds = event["status"], now - root.started_at
            root.message = event.get("error") or event.get("stop", {}).get("message", "")
            return root
        elif type in ("exit", "result", "drop"):
            return self._closed(self._nodes.get(event.get("call") or event["id"]), event, now)
        elif type in ("enter", "call") and event["kind"] != "run":
            self._nodes[event["id"]] = _opened(event, now)
            return self._attached(self._nodes[event["id"]], event)
        elif type in ("note", "limit", "retry"):
            said = event.get("limit", event)
            message = said.get("message", "The failed run was retried.")
            node = Node(
                str(event["seq"]), type, said.get("reason", ""), "done", message, event.get("source", "code")
            )
            node.details, node.started_at = event.get("details", {}), now
            if type == "retry":
                root.seconds, root.message = None, ""
            return self._attached(node, event)
        return None

    def _attached(self, node: Node, event: Event) -> Node:
        parent = node.parent = self._nodes.get(event.get("scope", ""), self.root)
        node.path = (*parent.path, node.name) if event["type"] == "enter" else parent.path
        parent.children.append(node)
        return node

    def _closed(self, node: Node | None, event: Event, now: float) -> Node | None:
        if node and "usage" in event and not event.get("reused"):
            usage = Usage.from_json(event["usage"])
            above: Node | None = node
            while above:
                above.usage, above = above.usage + usage, above.parent
        if node is None or (event["type"] == "drop" and node.seconds is not None):
            return None
        _close(node, event, now)
        return node


def build_trace(run: Run[Any], events: list[Event]) -> Node:
    tracer = Tracer(run.id)
    for event in events:
        tracer.feed(event)
    tracer.root.status = run.status
    for node in tracer.root.walk():
        node.children = [
            child for child in node.children if child.kind not in HIDDEN or child.status == "failed"
        ]
        if node.status == "running" and run.status != "running":
            node.status = "waiting" if run.status == "waiting" else "cancelled"
    return tracer.root


def _opened(event: Event, now: float) -> Node:
    node = Node(event["id"], event["kind"], event.get("model") or event["name"], started_at=now)
    if event["type"] == "enter":
        node.details = dict(event["value"])
    elif request := event.get("request"):
        node.status, node.message, node.details = "waiting", request["message"], {"request": request}
    else:
        node.details = {part: event[part] for part in ("arguments", "effect", "reused") if part in event}
    return node


def _close(node: Node, event: Event, now: float) -> None:
    node.seconds = now - node.started_at
    if event["type"] != "result":
        node.status = event.get("status", "done" if event["type"] == "exit" else "cancelled")
        node.message = event.get("message", node.message)
        return
    node.status = _STATUS[event["status"]]
    if error := event.get("error"):
        node.message = " ".join(filter(None, [error["message"], error["state"].get("cause")]))
        node.details["error"] = next(iter(error["types"]), "Exception").rpartition(":")[2]
    elif "request" in node.details and node.status == "done":
        node.details["decision"], node.source = event["value"], event["value"]["by"]
    elif node.kind == "reconcile" and node.status == "done":
        node.message = {True: "It happened.", False: "It did not happen.", None: "Cannot tell."}[
            event["happened"]
        ]
    else:
        node.message = event.get("why") or event.get("problem") or node.message
        if "value" in event:
            node.details["result"] = event["value"]

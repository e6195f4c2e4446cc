"""A run's journal as a tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from remit.journal.events import Event
from remit.models.usage import Usage
from remit.runtime.run import Run

_STATUS = {"ok": "done", "error": "failed", "lost": "lost", "again": "not run"}


@dataclass
class Node:
    """One step, call, request or decision of a run.

    `kind` is a step's own (`workflow`, `agent`, `chain`, ...), a request's, or `model`, `tool`, `check`,
    `reconcile`, `note`, `limit` or `retry`. `status` is `running`, `waiting`, `done`, `stopped`, `failed`,
    `cancelled`, `lost` or `not run`. `message` gives the reason or outcome, and `source` says who decided.
    `usage` includes the children's. `seconds` is wall time, and None until the node ends.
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
    children: list["Node"] = field(default_factory=list)

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()


def build_trace(run: Run[Any], events: list[Event]) -> Node:
    created = events[0]
    root = Node(run.id, "run", run.workflow, run.status, started_at=created["at"])
    root.details = {"input": created["input"], "context": created["context"]}
    nodes: dict[str, Node] = {}
    times: dict[int, float] = {}
    for event in events:
        type = event["type"]
        now = times[event["seq"]] = event.get("at") or times[event["after"]]
        parent = nodes.get(event.get("scope", ""), root)
        if type == "enter" and event["kind"] == "run":
            continue
        if type in ("enter", "call"):
            nodes[event["id"]] = _opened(event, now)
            parent.children.append(nodes[event["id"]])
        elif type in ("exit", "result", "drop"):
            if node := nodes.get(event.get("call") or event["id"]):
                _close(node, event, now)
        elif type in ("note", "limit", "retry"):
            said = event.get("limit", event)
            message = said.get("message", "The failed run was retried.")
            node = Node(
                str(event["seq"]), type, said.get("reason", ""), "done", message, event.get("source", "code")
            )
            node.details, node.started_at = event.get("details", {}), now
            parent.children.append(node)
        elif type == "end":
            root.seconds = now - root.started_at
    root.message = run.error or (run.stop.message if run.stop else "")
    _total(root, run.status)
    return root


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
    if not event.get("reused"):
        node.usage += Usage.from_json(event.get("usage", {}))
    if event["type"] == "drop" and node.seconds is not None:
        return
    node.seconds = now - node.started_at
    if event["type"] != "result":
        node.status = event.get("status", "done" if event["type"] == "exit" else "cancelled")
        node.message = event.get("message", node.message)
        return
    node.status = _STATUS[event["status"]]
    if error := event.get("error"):
        node.message = " ".join(filter(None, [error["message"], error["state"].get("cause")]))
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


def _total(node: Node, status: str) -> None:
    # The gate's own steps are shown only when they refuse a call.
    node.children = [
        c for c in node.children if c.kind not in ("check", "snapshot", "backoff") or c.status == "failed"
    ]
    for child in node.children:
        _total(child, status)
        node.usage += child.usage
    if node.status == "running" and status != "running":
        node.status = "waiting" if status == "waiting" else "cancelled"

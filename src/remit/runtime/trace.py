"""A run's journal as a tree."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, assert_never

from remit.journal.calls import (
    EventWait,
    Failed,
    ModelUse,
    NotRun,
    Outcome,
    Reconciled,
    Succeeded,
    TakenOver,
    ToolUse,
    Unknown,
)
from remit.journal.events import (
    Call,
    Cancelled,
    CarriedOut,
    CaughtUp,
    Created,
    Dropped,
    End,
    Entered,
    Event,
    Exited,
    Forgot,
    LimitHit,
    Note,
    Output,
    Posted,
    Recorded,
    Remembered,
    Result,
    Retry,
    Settled,
    Wake,
    Warned,
    cost_of,
)
from remit.journal.requests import Request
from remit.journal.staff_actions import StaffAction
from remit.models.usage import Usage
from remit.runtime.run import Run

_FINDINGS = {True: "It happened.", False: "It did not happen.", None: "Cannot tell."}

_STAFF_ACTIONS = {
    "cancel": "cancelled the run",
    "cancel_without_undo": "cancelled the run, and left its writes as they are",
    "resume": "resumed the run",
}

HIDDEN = ("check", "preview", "snapshot", "vouches", "backoff")
"""Remit's own calls, which are shown only when they refuse something."""


@dataclass
class Node:
    """One step, call, request or decision in a run's trace. `Runtime.trace` returns the root.

    Attributes:
        id: Identifies the node within its run.
        kind: "run" for the root. Otherwise a step's kind ("workflow", "agent", "chain" and so on), a
            request's kind, or one such as "model", "tool", "check", "reconcile", "event", "note", "limit" or
            "retry".
        name: The name of the step, the tool or the model. A note has none.
        status: "running", "waiting", "done", "stopped", "failed", "cancelled", "not run", or "lost" for a
            call whose outcome is unknown.
        message: The reason or the outcome, in words.
        source: Who decided, such as "code" or a person's name. It is "" if the node is no decision.
        details: More about it as JSON, such as a tool call's "arguments" and "result".
        usage: What it used, including its children.
        started_at: When it began, in seconds since the Unix epoch.
        seconds: How long it took in wall time. None until it ends.
        path: The names of the steps around it, ending with its own if it is a step.
        children: The nodes inside it.
        parent: The node that it is inside, or None for the root.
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
        """Go through the tree from this node down.

        Yields:
            This node and every node below it, each before its children.
        """
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += reversed(node.children)


class Tracer:
    """Builds the tree one event at a time."""

    def __init__(self, run_id: str) -> None:
        self.root = Node(run_id, "run", "")
        self._nodes: dict[str, Node] = {}
        self._times: dict[int, float] = {}
        """The wall time of each input, which is also that of its outputs."""
        self._entered_after: dict[str, int] = {}
        self._exits: list[Exited] = []

    def feed(self, event: Event) -> Node | None:
        """Returns the node that the event opened or closed."""
        root = self.root
        now = self._times[event.seq] = self._times[event.after] if isinstance(event, Output) else event.at
        match event:
            case Created():
                root.name, root.started_at = event.workflow, now
                root.details = {"input": event.input, "context": event.context, "budgets": event.budgets}
                return None
            case End():
                root.status, root.seconds = event.status, now - root.started_at
                root.message = event.error or (event.stop.message if event.stop else "")
                if event.traceback:
                    root.details["traceback"] = event.traceback
                return root
            case Entered():
                return None if event.kind == "run" else self._enter(event, now)
            case Call():
                self._nodes[event.id] = _call_node(event, now)
                return self._attach(self._nodes[event.id], event.scope)
            case Exited() | Result() | Dropped():
                return self._close(event, now)
            case Note():
                node = _remark(event, "note", event.message, now)
                node.source, node.details = event.source, event.details
                return self._attach(node, event.scope)
            case LimitHit():
                node = _remark(event, "limit", event.message, now)
                node.name = event.reason
                return self._attach(node, event.scope)
            case Retry():
                return self._retry(event, now)
            case Cancelled():
                said = "The run was cancelled, so its sagas are undone."
                return self._attach(_remark(event, "note", said, now), None)
            case CaughtUp() | Posted() | Wake() | Settled() | CarriedOut():
                return None
            case Recorded() | Warned() | Remembered() | Forgot():
                return None
            case _:
                assert_never(event)

    def _enter(self, event: Entered, now: float) -> Node:
        node = Node(event.id, event.kind, event.name, details=dict(event.setup), started_at=now)
        self._nodes[event.id] = self._attach(node, event.parent)
        node.path += (node.name,)
        self._entered_after[event.id] = event.after
        return node

    def _retry(self, event: Retry, now: float) -> Node:
        """The steps around the failure go on. The remark stands in the innermost, between the two tries."""
        said = "The run was given a new budget." if event.budget else "The failed run was retried."
        node, root = _remark(event, "retry", said, now), self.root
        node.source, node.details = event.by or node.source, {"error": root.message}
        if event.budget:
            node.details["new_limits"] = event.budget
        if "traceback" in root.details:
            node.details["traceback"] = root.details.pop("traceback")
        reopened = [each for each in self._exits if self._entered_after[each.id] < event.to <= each.after]
        for each in [root, *(self._nodes[exit.id] for exit in reopened)]:
            each.status, each.message, each.seconds = "running", "", None
        self._exits = [each for each in self._exits if each.after < event.to]
        failed = (each.id for each in reopened if each.status in ("failed", "stopped"))
        return self._attach(node, next(failed, None))

    def _attach(self, node: Node, scope: str | None) -> Node:
        parent = node.parent = self._nodes.get(scope or "", self.root)
        node.path = parent.path
        parent.children.append(node)
        return node

    def _close(self, event: Exited | Result | Dropped, now: float) -> Node | None:
        node = self._nodes.get(event.id if isinstance(event, Exited) else event.call)
        if node is None or (isinstance(event, Result) and event.reused and node.seconds is not None):
            return None
        if cost := cost_of(event):
            above: Node | None = node
            while above:
                above.usage, above = above.usage + cost, above.parent
        if isinstance(event, Exited):
            node.status, node.message = event.status, event.message or node.message
            self._exits.append(event)
        elif isinstance(event, Result):
            _show_outcome(node, event.outcome)
        elif node.seconds is None:
            node.status = "cancelled"
        else:
            return None  # it was dropped after its result had come
        node.seconds = now - node.started_at
        return node


def build_trace(
    run: Run[Any], events: list[Event], requests: Iterable[Request] = (), actions: Iterable[StaffAction] = ()
) -> Node:
    """`requests` have the decisions that the journal may not, as when a run was cancelled before it moved."""
    decisions = {each.id: each.decision for each in requests if each.decision}
    tracer = Tracer(run.id)
    for event in events:
        tracer.feed(event)
    tracer.root.status = run.status
    for node in tracer.root.walk():
        asked = node.details.get("request")
        if asked and "decision" not in node.details and (decision := decisions.get(asked["id"])):
            node.details["decision"] = asdict(decision) | {"at": decision.at and decision.at.timestamp()}
            node.status, node.source, node.details["not_acted_on"] = "done", decision.by, True
        node.children = [
            child for child in node.children if child.kind not in HIDDEN or child.status == "failed"
        ]
        if node.status == "running" and run.status != "running":
            node.status = "waiting" if run.status == "waiting" else "cancelled"
    for number, action in enumerate(actions):
        said, at = f"{action.by} {_STAFF_ACTIONS[action.kind]}.", action.at.timestamp()
        note = Node(
            f"action {number}", "note", "", "done", said, action.by, started_at=at, parent=tracer.root
        )
        tracer.root.children.append(note)
    return tracer.root


def _remark(event: Event, kind: str, message: str, now: float) -> Node:
    return Node(str(event.seq), kind, "", "done", message, "code", started_at=now)


def _call_node(call: Call, now: float) -> Node:
    node = Node(call.id, call.kind, call.name, started_at=now)
    match action := call.action:
        case Request():
            node.status, node.message = "waiting", action.message
            node.details["request"] = action.to_json()
            return node
        case EventWait():
            node.name, node.status = action.key, "waiting"
        case ModelUse():
            node.name = action.model or call.name
        case ToolUse():
            node.details["arguments"] = action.arguments
            if action.intent:
                node.details["effect"] = action.intent.effect
                if action.intent.undoes:
                    node.details["undoes"] = action.intent.undoes
    if call.reused:
        node.details["reused"] = True
    return node


def _show_outcome(node: Node, outcome: Outcome) -> None:
    match outcome:
        case Succeeded() if "request" in node.details:
            node.status, node.source = "done", outcome.value["by"]
            node.details["decision"] = outcome.value
        case Succeeded() if node.kind == "event":
            node.status = "done"
            if "value" in outcome.value:
                node.details["result"] = outcome.value["value"]
            else:
                node.message = "None came in time."
        case Failed(then=TakenOver()):
            node.status, node.message = "not run", outcome.error.message
        case Succeeded():
            node.status, node.message = "done", outcome.problem or node.message
            if outcome.has_value:
                node.details["result"] = outcome.value
        case Failed(error=error):
            node.status, node.message = "failed", error.message
            if cause := error.state.get("cause"):
                node.message = f"{error.message} {cause}".strip()
            node.details["error"] = next(iter(error.types), "Exception").rpartition(":")[2]
            if error.traceback:
                node.details["traceback"] = error.traceback
        case Unknown():
            node.status, node.message = "lost", outcome.why or node.message
        case NotRun():
            node.status = "not run"
        case Reconciled():
            node.status, node.message = "done", _FINDINGS[outcome.happened]
            if outcome.ask_again_at is not None:
                node.message = "Not so far, but it could still land."
        case _:
            assert_never(outcome)

"""What to say about one node of a trace."""

import re

from remit import Node, StopReason
from remit.display import words
from remit.display.words import shorten

REMARKS = ("note", "limit", "retry")
"""The kinds that are a sentence, with no cost or time of their own."""

_MAX_REASON, _MAX_CALL = 600, 200
_REASON = re.compile(f"^({'|'.join(StopReason)}): ")
"""How the text of a `Stopped` begins."""


def title(node: Node) -> str:
    if node.kind in REMARKS:
        said = shorten(node.message, _MAX_REASON)
        if isinstance(confidence := node.details.get("confidence"), float | int):
            said += f" (confidence {confidence:.2f})"
        if node.kind != "limit":
            return said
        is_a_limit = node.name.endswith(("_budget", "_limit"))  # its name is the `StopReason`
        return f"Limit reached: {said}" if is_a_limit else f"Stopped: {said}"
    if node.kind == "tool":
        return shorten(words.call(node.name, node.details.get("arguments", {})), _MAX_CALL)
    if request := node.details.get("request"):
        return f"{node.kind} {request['id']}"
    return node.name


def tags(node: Node) -> list[str]:
    """Who said a remark. For anything else, what it is and how it went, unless that is plain."""
    if node.kind in REMARKS:
        return [node.source]
    named = node.kind in ("step", "scope", "tool", "run", node.name) or "request" in node.details
    found = [] if named else [node.kind]
    if node.details.get("effect", "read") != "read":
        found.append("write")
    if node.details.get("reused"):
        found.append("reused")
    return found if node.status == "done" else [*found, node.status]


def reasons(node: Node) -> list[str]:
    """Why it ended as it did, and what a person decided."""
    found = [_REASON.sub("", node.message)] if node.message and node.kind not in REMARKS else []
    if decision := node.details.get("decision"):
        parts = (decision.get(part) for part in ("value", "arguments", "note"))
        given = [words.as_phrase(part) for part in parts if part not in (None, "")]
        found.append(" · ".join([f"{decision['by']} chose {decision['choice']}", *given]))
        if node.details.get("not_acted_on"):
            found.append("The run has not acted on it.")
    return [shorten(reason, _MAX_REASON) for reason in found]

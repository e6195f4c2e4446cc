"""A run's steps, a line each, as they end."""

from collections.abc import Iterator

from remit import Node
from remit.cli.output import out
from remit.cli.views import layout
from remit.display import steps, words
from remit.display.words import shorten

_CALLS = ("model", "tool", "check", "snapshot", "reconcile")


class Progress:
    def __init__(self) -> None:
        self._shown: set[str] = set()

    def skip(self, root: Node) -> None:
        """Leave out what has happened so far."""
        self._shown |= {node.id for _, node in _events(root) if node.status not in ("running", "waiting")}

    def show(self, root: Node) -> str:
        """Print what is new. Returns the names of the steps that are at work."""
        events = sorted(_events(root), key=lambda event: event[1].started_at + (event[1].seconds or 0))
        for step, node in events:
            if node.id not in self._shown and node.status not in ("running", "waiting"):
                self._shown.add(node.id)
                _print(step, node)
        return shorten(", ".join({step: None for step, node in events if node.status == "running"}), 60)


def _events(parent: Node) -> Iterator[tuple[str, Node]]:
    for node in parent.children:
        if node.kind in (*_CALLS, *steps.REMARKS):
            yield parent.name, node
        yield from _events(node)


def _print(step: str, node: Node) -> None:
    said = steps.title(node)
    if node.kind == "model":
        said = f"model call, {words.tokens(node.usage)} tokens"
        said += f", {took}" if (took := words.duration(node.seconds)) else ""
    if tags := [tag for tag in steps.tags(node) if tag != node.kind or node.kind in steps.REMARKS]:
        said += f" [{', '.join(tags)}]"
    out.say(" ".join([said, *steps.reasons(node)]), layout.style(node), lead=(f"  {step:16}  ", "dim"))

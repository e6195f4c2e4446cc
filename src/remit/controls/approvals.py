"""Approvals that a call needs from several people, in order."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from remit.controls.hooks import Hook
from remit.controls.signature import Signature
from remit.errors import UsageError

MAX_APPROVERS = 100


@dataclass(frozen=True)
class Approval:
    """An approval that a tool's call needs, as in `approvals=[Approval("lead"), Approval("finance")]`.

    Attributes:
        audience: The group that may give it, such as "finance".
        when: A function that says whether a call needs this approval. It names the tool's parameters that it
            needs, as in `lambda amount: amount > 1000`. With None, every call does.
        count: How many different people must give it, from 1 to 100.

    Raises:
        UsageError: `audience` or `count` is not valid.
    """

    audience: str
    when: Callable[..., Any] | None = None
    count: int = 1

    def __post_init__(self) -> None:
        if not (isinstance(self.audience, str) and self.audience.strip() and self.audience.isprintable()):
            raise UsageError(f'An audience is one name, such as "finance", not {self.audience!r}.')
        if not (type(self.count) is int and 1 <= self.count <= MAX_APPROVERS):
            raise UsageError(
                f"The `count` of an approval must be a whole number from 1 to {MAX_APPROVERS}, not "
                f"{self.count!r}."
            )


class ToolApproval:
    """An approval with its hook bound to one tool's parameters."""

    def __init__(self, approval: Approval, tool: Signature) -> None:
        self.approval, self.audience, self.count = approval, approval.audience, approval.count
        given = approval.when
        self.when = None if given is None else Hook(f"`when` for {approval.audience}", given, tool)


def approvals_for(tool: Signature, given: Approval | Iterable[Approval]) -> tuple[ToolApproval, ...]:
    approvals = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(each, Approval) for each in approvals):
        raise UsageError(
            f'The `approvals` of {tool.name} must be a list such as [Approval("lead")], not {given!r}.'
        )
    return tuple(ToolApproval(each, tool) for each in approvals)


def has_approved(name: str, approvers: Iterable[str]) -> bool:
    """Another case or spacing of a name is the same person."""
    return _folded(name) in map(_folded, approvers)


def second_approval(name: str) -> str:
    return f"{name} has already approved this call, and it needs somebody else too."


def _folded(name: str) -> list[str]:
    return unicodedata.normalize("NFKC", name).casefold().split()

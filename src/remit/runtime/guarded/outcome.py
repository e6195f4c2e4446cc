"""What another framework's model is told of a call."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from remit.controls.lifecycle import output_of
from remit.controls.step import Step
from remit.engine.codec import RELAYED
from remit.errors import RemitError
from remit.journal.encoding import dumps
from remit.journal.rows import RunRow

STALE_SECONDS = 600
"""A repeat that comes this long after a write may be meant as another, so it is told that none was made."""

_CALL_AGAIN = "Call it again later with the same arguments to get the outcome, which does not repeat it."


@dataclass(frozen=True)
class NotDone:
    """The call was refused, or has no outcome yet."""

    text: str


@dataclass(frozen=True)
class Done:
    value: Any
    """Of the tool's type."""
    json: Any
    remark: str | None
    relayed: dict[str, Any] | None
    """The whole answer of the MCP server that it came from."""

    @property
    def text(self) -> str:
        return self.json if isinstance(self.json, str) else dumps(self.json)


def outcome_of(run: RunRow, step: Step[Any, Any], *, is_a_repeat: bool, is_outdated: bool) -> Done | NotDone:
    """Raises whatever made the run fail, such as a read's own error."""
    name, summary = step.name, run.summary
    if run.status == "done":
        remarks = [summary.remark]
        if is_a_repeat and (is_outdated or time.time() - run.updated_at > STALE_SECONDS):
            when = datetime.fromtimestamp(run.updated_at, UTC)
            remarks.append(f"That is the result from {when:%Y-%m-%d %H:%M} UTC. It was not done again.")
            if is_outdated:
                remarks.append("Other writes have been made since. To do it again, call it again.")
        remark = " ".join(filter(None, remarks)) or None
        return Done(output_of(step, run), summary.output, remark, (summary.exact_output or {}).get(RELAYED))
    if run.status == "failed":
        raise run.exception or RemitError(f"{name} failed in run {run.id}: {summary.error}")
    if summary.stop and run.status == "cancelled":
        what = "It is not known whether it happened" if summary.stop.gaps else "It was not done"
        what = "It had already been done" if summary.stop.partial else what
        return NotDone(f"Staff cancelled this call of {name}. {what}.")
    if summary.stop:
        return NotDone(summary.stop.message)
    if run.requests and run.requests[0].kind == "approval":
        return NotDone(
            f"{name} is pending: it waits for a person's approval, and has not been done. {_CALL_AGAIN}"
        )
    if run.requests:
        return NotDone(
            f"{name} is pending: its outcome is unknown, and a person is finding out whether it happened. "
            f"Do not try it in any other way. {_CALL_AGAIN}"
        )
    return NotDone(f"{name} is pending, and has no outcome yet. {_CALL_AGAIN}")


def store_is_down(name: str, *, may_have_started: bool) -> NotDone:
    """The error itself has the store's address, so it is only logged."""
    what = "may or may not have happened" if may_have_started else "was not run by this call"
    return NotDone(
        f"{name} {what}, as the store that records calls is full or cannot be reached. {_CALL_AGAIN}"
    )

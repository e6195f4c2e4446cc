"""A call between the moment that workflow code makes it and the moment that it gets a result."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from remit.journal.calls import Outcome
from remit.journal.events import Call, Result
from remit.models.usage import Usage


@dataclass(slots=True)
class Answer:
    """What making a call came to."""

    outcome: Outcome
    usage: Usage | None = None
    internal: bool = False
    """Most results are committed and then delivered. Only Remit's own code sees an internal one, so it is
    delivered first, and committed with the calls that it causes."""


Perform = Callable[[], Awaitable[Answer]]
"""Makes a call for real, on the user's event loop."""


@dataclass(slots=True, frozen=True)
class Wait:
    """Stands in for `Perform` when there is nothing to do but wait for a decision or an event."""

    deadline: float
    """A wall time, or infinity."""


@dataclass(slots=True)
class Delivery:
    """For a call that may queue before it is sent. One that is dropped while it queues costs nothing."""

    sent: bool = False
    """Its `Perform` sets this. On replay it comes from the journal."""


@dataclass(slots=True)
class Pending:
    call: Call
    how: Perform | Wait
    future: "asyncio.Future[Result]"
    delivery: Delivery | None = None
    launched: bool = False
    """Whether this owner or an earlier one has begun to make it."""
    reuse: Result | None = None
    """The result from before a retry, which answers it instead."""
    answered: bool = False
    """Its result is in the journal, though the code may not have seen it yet."""

    @property
    def needs_performing(self) -> bool:
        return not (self.reuse or isinstance(self.how, Wait))

    @property
    def never_sent(self) -> bool:
        return not self.launched or (self.delivery is not None and not self.delivery.sent)

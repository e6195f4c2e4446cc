"""Waiting for something outside the run that is not a person's decision."""

from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar, overload

from remit.controls.requests import Deadline, due
from remit.controls.scope import Scope, current, must_be_awaited
from remit.controls.validation import Invalid, validate_once
from remit.engine.codec import Codec
from remit.engine.values import digest
from remit.errors import Stopped, StopReason, UsageError
from remit.journal.calls import EventWait, Succeeded

T = TypeVar("T")

MAX_KEY_LENGTH = 500
_NO_FALLBACK: Any = object()


@overload
async def wait_for_event(
    key: str, type: type[T], *, deadline: Deadline | None = None, fallback: T = ...
) -> T: ...
@overload
async def wait_for_event(
    key: str, type: Any = ..., *, deadline: Deadline | None = None, fallback: Any = ...
) -> Any: ...
@must_be_awaited
async def wait_for_event(
    key: str, type: Any = Any, *, deadline: Deadline | None = None, fallback: Any = _NO_FALLBACK
) -> Any:
    """Wait for `Runtime.send_event` with this key, and return the event's value.

    An event that came earlier is taken at once. Each event goes to one wait, and the oldest go first.

    Args:
        key: Says which event is meant, such as "payment:INV-7". All runs share one set of keys.
        type: What the value is validated as. An event that does not fit is passed over, with a warning.
        deadline: A moment, or a wait from now as a timedelta or in seconds.
        fallback: What to return at the deadline.

    Returns:
        The event's value as the given type, or `fallback` at the deadline.

    Raises:
        Stopped: The deadline has passed, and there is no fallback.
        UsageError: It is called outside a run, or an argument is not valid.
    """
    scope, codec, key = current(), Codec(type), checked_key(key, "An event's key")
    if deadline is None and fallback is not _NO_FALLBACK:
        raise UsageError("A `fallback` is returned at the deadline, so give a `deadline` too.")
    execution = scope.run.execution
    moment = due(deadline, datetime.fromtimestamp(execution.loop.wall, UTC), 2)
    wait = EventWait(key, moment.timestamp() if moment else None, codec.adapter.json_schema() or None)
    while "value" in (came := await _wait(scope, wait)):
        scope.run.note_validated(codec)
        try:
            return validate_once(execution, "event", codec, partial(codec.load, came["value"]))
        except Invalid as error:
            execution.warn(f"An event for {key} was passed over, as it is not valid: {error!s:.500}")
    if fallback is _NO_FALLBACK:
        raise Stopped(StopReason.DEADLINE, f"No event came in time for {key}.")
    return fallback


async def wait_for_hand_back(scope: Scope) -> None:
    """Return once staff no longer have the run's chat. The run then sees what was said meanwhile."""
    came = await _wait(scope, EventWait("hand back", is_for_hand_back=True))
    assert scope.run.chat
    scope.run.chat.move_to(came["value"])


async def _wait(scope: Scope, wait: EventWait) -> dict[str, Any]:
    while True:
        result = await scope.run.execution.wait(wait, digest(wait.key, wait.is_for_hand_back), scope.id)
        if isinstance(result.outcome, Succeeded):  # otherwise the run failed meanwhile, and this is the retry
            return dict(result.outcome.value)


def checked_key(key: object, what: str) -> str:
    if not (isinstance(key, str) and key.strip() and key.isprintable() and len(key) <= MAX_KEY_LENGTH):
        raise UsageError(f"{what} is printable text of 1 to {MAX_KEY_LENGTH} characters, not {key!r:.100}.")
    return key

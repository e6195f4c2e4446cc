"""The inputs that a run's new owner adds before any other: a retry, and what has happened in its chat."""

from dataclasses import dataclass
from decimal import Decimal

from remit.controls.budget import Budget, amount, show, spent_dimension
from remit.controls.refusals import too_low
from remit.errors import Conflict, UsageError
from remit.journal import clock
from remit.journal.events import CaughtUp, End, Event, Retry, RetryPoint
from remit.journal.rows import RunRow
from remit.journal.schema import VERSION


@dataclass(frozen=True)
class Retrying:
    """How a run is to be retried."""

    budget: Budget | None = None
    by: str | None = None
    queue: bool = False
    """Whether the retry is only stored, for a worker. That needs none of the run's code."""


def can_be_retried(run_id: str, end: End, budget: Budget | None) -> bool:
    """Whether a retry would take a run that has ended this way any further.

    Raises:
        Conflict: Its writes have been undone, or `budget` is given and no budget stopped it.
        UsageError: With `budget` it would stop at the same call.
    """
    if end.retry is None:
        if budget and end.stop and end.status == "stopped":
            why = "No budget or pool stopped it."
            if spent_dimension(end.stop.reason):  # it stopped under format 1
                why = "It has no record of where to go on from."
            raise Conflict(f"Run {run_id} cannot be retried. {why} Start a new run.")
        return False
    if end.retry.spent and budget is None:
        return False
    _refuse_after_undoing(run_id, end.retry)
    for spent in end.retry.spent:
        if budget and too_low(spent, budget.limits):
            limit = show(spent.dimension, amount(spent.dimension, spent.limit))
            raise UsageError(
                f"Run {run_id} stopped at its limit of {limit}, so the new budget needs a higher "
                f"`{spent.dimension}`. It is the new total, with what has been spent."
            )
    return True


def _refuse_after_undoing(run_id: str, point: RetryPoint) -> None:
    if point.undone:
        raise Conflict(
            f"Run {run_id} cannot be retried, because a saga set about undoing its writes: "
            f"{', '.join(point.undone[:10])}. Start a new run."
        )
    if point.handler_writes:
        raise Conflict(
            f"Run {run_id} cannot be retried, because its code made writes while it handled the failure: "
            f"{', '.join(point.handler_writes[:10])}. They may have undone earlier work, and a retry would "
            "go on as if that work still stood. Look at the run's writes, and start a new run for what is "
            "left."
        )


def opening(run: RunRow, events: list[Event], retrying: Retrying | None) -> list[Event]:
    """For a run that has just been claimed. If it has ended, it is retried."""
    added: list[Event] = []
    if isinstance(end := events[-1], End) and (point := end.retry) and retrying:
        limits = retrying.budget.to_json() if retrying.budget else None
        added.append(
            Retry(
                at=clock.now(),
                active=end.active,
                to=point.to,
                failed=point.failed,
                format=VERSION,
                budget=limits,
                spent=point.spent,
                by=retrying.by,
            )
        )
    if caught_up := _catching_up(run, [] if added else events):
        added.append(caught_up)
    for seq, event in enumerate(added, len(events)):
        event.seq = seq
    return added


def _catching_up(run: RunRow, events: list[Event]) -> CaughtUp | None:
    """None outside a chat, and if the last of these events has already seen all of it."""
    if not (run.turn and run.books and run.books.chat):
        return None
    own = run.books.chat.spent
    others = {name: Decimal(total) - own.get(name, 0) for name, total in run.turn.spent.items()}
    spent = {name: str(total) for name, total in others.items() if total}
    last = next((event for event in reversed(events) if isinstance(event, CaughtUp)), None)
    if last and (last.position, last.spent) == (run.turn.position, spent):
        return None
    return CaughtUp(at=clock.now(), position=run.turn.position, spent=spent, taken_over=run.turn.taken_over)

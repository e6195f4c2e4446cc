"""Taking a write's locks in the store. This runs on the user's loop, inside a check."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import TypeVar

from remit.backoff import backoff
from remit.controls.definition import Proposal
from remit.controls.deploys.arguments import has_other_defaults, is_same_call, json_tells_calls_apart
from remit.controls.gate.attempt import Attempt
from remit.engine.history import History
from remit.engine.values import digest
from remit.errors import ToolError, UsageError
from remit.journal import clock, locks, rows
from remit.journal.batches import Connection
from remit.journal.events import ENDED, Event

T = TypeVar("T")


async def take_lock(attempt: Attempt) -> None:
    """Wait for the tool's `lock`, for up to its timeout."""
    name, run = str(await attempt.ask_hook("lock")), attempt.run
    found = await _unless_busy(
        attempt, lambda: locks.take(run.store, run.execution.run_id, name, attempt.key)
    )
    if isinstance(found, locks.InDoubt):
        raise ToolError(
            f"An earlier write to {name} has an unknown outcome. Settle run {found.run_id} first."
        )
    if isinstance(found, locks.Busy):
        advice = f" See run {found.run_id}." if found.run_id else ""
        raise ToolError(
            f"Another run has held the lock on {name} for {attempt.tool.timeout:g} seconds.{advice}"
        )


async def once_keys(attempt: Attempt) -> list[str]:
    """The hashes that stand for the `once` key under each of the tool's names. A write stores the first."""
    key, name = await attempt.ask_hook("once"), attempt.tool.name
    if key is None or isinstance(key, bool) or (isinstance(key, str) and not key.strip()):
        raise ToolError(
            f"The `once` of {name} returned {key!r}. It must return a key, such as the order's id."
        )
    # The runs of a rehearsal or an evaluation share a store, and must not get each other's results.
    apart = attempt.run.execution.run_id if attempt.run.intercept else ""
    try:
        key = str(key) if isinstance(key, int) else key
        return [digest(each, key, apart) for each in (*attempt.tool.formerly, name)]
    except UsageError as error:
        raise ToolError(f"The `once` of {name} must return plain data. {error}") from None


async def claim_once(attempt: Attempt, keys: list[str]) -> locks.Used | None:
    """Claim a `once` key under each of its hashes, or return the write that has used it."""
    run = attempt.run
    for once in keys:
        claim = partial(locks.claim_once, run.store, run.execution.run_id, once, attempt.key)
        found = await _unless_busy(attempt, claim)
        if isinstance(found, locks.Busy):
            raise ToolError(
                f"Another write of {attempt.tool.name} with the same `once` key has been under way for "
                f"{attempt.tool.timeout:g} seconds, so this one was not made."
            )
        if isinstance(found, locks.Used):
            return found
    return None


async def refuse_if_it_may_be_undone(attempt: Attempt, write_id: str) -> None:
    """The result of another run's write cannot stand for this call while that run is inside a saga."""
    if attempt.tool.undo is None:
        return

    def journal_if_unfinished(db: Connection) -> list[Event]:
        query = (
            "SELECT runs.num, runs.id, status FROM writes JOIN runs ON runs.id = run_id WHERE writes.id = ?"
        )
        run = db.execute(query, (write_id,)).fetchone()
        is_over = not run or run["status"] in ENDED or run["id"] == attempt.run.execution.run_id
        return [] if is_over else rows.read_events(db, run["num"])

    events = await attempt.run.store.db.run(journal_if_unfinished, writes=False)
    if events and History(events).open_sagas:
        raise ToolError(
            f"{attempt.tool.name} was not run. Another run has made the same write, in a saga that may yet "
            "undo it. Try again once that has ended."
        )


def refusal_for(attempt: Attempt, used: locks.Used) -> ToolError | None:
    """Why this call cannot have the result of the write that used its `once` key, if it cannot."""
    entry, tool = used.entry, attempt.tool.name
    if entry.state == "done" and _is_same(attempt.call, used):
        return None
    earlier = f"write {entry.id} of {entry.at:%Y-%m-%d %H:%M} UTC"
    # A model may read this, and must learn nothing of another subject.
    if entry.run_id and entry.subject == attempt.run.created.subject:
        arguments = ", ".join(f"{name}={value!r}" for name, value in (entry.arguments or {}).items())
        earlier += f" in run {entry.run_id}, {tool}({arguments:.500})"
    if entry.state != "done":
        why = "has an unknown outcome, so nothing more can be done for this key until that is known"
    elif entry.run_id is None:
        why = "was done, and its arguments and result have since been deleted"
    else:
        why = "was done with other arguments"
    return ToolError(
        f"{tool} was not run, as it happens only once for this key. The earlier {earlier} {why}."
    )


def _is_same(call: Proposal, used: locks.Used) -> bool:
    """Keys differ across a rename, a deploy or a format, and stay the same when a default changes."""
    stored = used.entry.arguments
    if stored is None:
        return False
    if used.call_key == call.key and not has_other_defaults(call, stored):
        return True
    return (used.call_key == call.key or json_tells_calls_apart(call)) and is_same_call(call, stored)


async def _unless_busy(attempt: Attempt, take: Callable[[], Awaitable[T | locks.Busy]]) -> T | locks.Busy:
    give_up, tries = clock.monotonic() + attempt.tool.timeout, count(1)
    while isinstance(found := await take(), locks.Busy) and clock.monotonic() <= give_up:
        await asyncio.sleep(backoff(next(tries), 0.004, 0.05))
    return found

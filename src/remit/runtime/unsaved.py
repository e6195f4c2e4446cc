"""Letting go of a run after a store error. Until then this process is its owner, and nobody displaces it."""

from remit.errors import Conflict, NotFound
from remit.journal import clock
from remit.journal.calls import NotRun
from remit.journal.events import ENDED, Event, Result, unfinished_calls
from remit.journal.store import Store


async def hand_back(store: Store, id: str, unsaved: list[Result]) -> None:
    """Store what is known of the run's writes and unsent calls, and leave it ready for any owner.

    Raises:
        StoreError: The store is still failing.
    """
    try:
        run = await store.get(id)
        if run.owner is None or run.owner != store.owners.token:
            return
        added = _missing_results(await store.events(id), unsaved) if unsaved else []
        for event in added:
            run.summary.add(event)
        await store.release(run, added, run.status, None if run.status in ENDED else clock.now())
    except (Conflict, NotFound):
        pass  # it has another owner, or was erased


def _missing_results(events: list[Event], unsaved: list[Result]) -> list[Event]:
    """Other calls are simply made again. A verdict must be, as it is good only with the intent it allowed."""
    unfinished = {call.id: call for call in unfinished_calls(events)}
    missing: list[Event] = []
    for result in unsaved:
        call = unfinished.pop(result.call, None)
        if call and (call.intent or isinstance(result.outcome, NotRun)):
            result.seq = len(events) + len(missing)
            missing.append(result)
    return missing

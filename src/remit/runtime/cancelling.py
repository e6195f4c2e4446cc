"""Ending a cancelled run. That takes none of its code, once any sagas have undone their writes."""

from datetime import datetime

from remit.controls import lifecycle
from remit.engine.history import History
from remit.journal import clock, ledger, rows
from remit.journal.calls import Succeeded
from remit.journal.events import Call, Event, Result, Settled, unfinished_calls
from remit.journal.rows import RunRow
from remit.journal.store import Store
from remit.journal.write_log import writes_in


def has_writes_to_undo(run: RunRow, events: list[Event]) -> bool:
    """Whether a cancelled run is inside a saga, and has made a write that may stand."""
    if run.cancelling == rows.WITHOUT_UNDO or not History(events).open_sagas:
        return False
    return any(each.state not in ("not_done", "undone") for each in writes_in(events))


async def leave_to_a_worker(store: Store, run: RunRow) -> RunRow:
    """Let go of a cancelled run whose code is needed, and is not here."""
    run.summary.error = (
        f"Run {run.id} is cancelled, but its saga has yet to be undone. That is left to a worker with "
        f"version {run.version} of the workflow {run.workflow}."
    )
    await store.db.run(lambda db: rows.mark_as_undoing(db, run.num))
    return await store.release(run, [], "waiting", clock.now()) or run


async def end_cancelled(store: Store, run: RunRow, events: list[Event]) -> RunRow:
    """End a run that this process has claimed. What people have said of its unknown outcomes still counts."""
    added = await _unread_findings(store, run, events)
    added += _ruled_out(events + added)
    for seq, event in enumerate(added, len(events)):
        event.seq = seq
    if added:
        await store.append(run, added)
    writes = await store.db.run(lambda db: ledger.page(db, ledger.Filter(run_id=run.id)), writes=False)
    ending = lifecycle.cancellation(run, events + added, writes[::-1])
    return await store.release(run, ending, "cancelled") or run


def _is_inquiry(call: Call) -> bool:
    return call.request is not None and call.request.kind == "unknown_outcome"


async def _unread_findings(store: Store, run: RunRow, events: list[Event]) -> list[Event]:
    asked = [call.id for call in unfinished_calls(events) if _is_inquiry(call)]
    if not asked:
        return []
    _, decisions = await store.signals(run, asked)
    return [Result(call=id, outcome=Succeeded(said), at=clock.now()) for id, said in decisions.items()]


def _ruled_out(events: list[Event]) -> list[Event]:
    """Settles each write of which the last word is a `did_not_happen` given once it could no longer land."""
    inquiries = {event.id: event for event in events if isinstance(event, Call) and _is_inquiry(event)}
    settled: dict[str, Event] = {}
    for event in events:
        if isinstance(event, Settled):
            settled.pop(event.key, None)
        elif isinstance(event, Result) and isinstance(event.outcome, Succeeded) and event.call in inquiries:
            request, said = inquiries[event.call].request, event.outcome.value
            assert request is not None
            key, until = request.details["idempotency_key"], request.details.get("could_land_until")
            # That time is shown to the second, rounded down.
            too_late_to_land = until is None or said["at"] >= datetime.fromisoformat(until).timestamp() + 1
            if said["choice"] == "did_not_happen" and too_late_to_land:
                settled[key] = Settled(key=key, after=inquiries[event.call].after)
    return list(settled.values())

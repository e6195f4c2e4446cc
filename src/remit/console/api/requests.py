"""Reading and deciding requests."""

from fastapi import Response

from remit import Decision, Request
from remit.console import actions, schemas
from remit.console.actions import Seen
from remit.console.api.parts import Limit, new_router
from remit.console.records import Queue
from remit.console.render import data
from remit.journal.inbox import Entry
from remit.journal.requests import Kind
from remit.runtime.outcomes import Outcome

router = new_router()


@router.get("/inbox", response_model=Queue)
async def read_inbox(
    seen: Seen,
    search: str = "",
    kind: Kind | None = None,
    audience: str | None = None,
    limit: Limit = 100,
    after: str | None = None,
) -> Response:
    """Your open requests, the most urgent first. For the next page, pass the last one's id as `after`."""
    return data(await seen.queue(search, kind, audience, limit, after))


@router.get("/decisions", response_model=list[Entry])
async def list_decisions(
    seen: Seen,
    search: str = "",
    kind: Kind | None = None,
    audience: str | None = None,
    limit: Limit = 100,
    before: str | None = None,
) -> Response:
    """Decided requests, the latest first. For the next page, pass the last one's id as `before`."""
    return data(await seen.decided(search, kind, audience, limit, before))


@router.get("/requests", response_model=list[Request])
async def list_requests(
    seen: Seen, run_id: str | None = None, limit: Limit = 100, after: str | None = None
) -> Response:
    """The open requests for you, oldest first. For the next page, pass the last one's id as `after`."""
    return data(await seen.oldest_requests(run_id, limit, after))


@router.get("/requests/{id}", response_model=Request)
async def read_request(id: str, seen: Seen) -> Response:
    return data(await seen.request(id))


@router.post("/requests/{id}/decision", response_model=Decision)
async def decide(id: str, body: schemas.NewDecision, seen: Seen) -> Response:
    """Final. Your own decision again changes nothing, and any other is a 409.

    An edit or a value that the run would refuse is a 422, and is not stored.
    """
    return data(await actions.decide(seen, await seen.request(id), body))


@router.get("/requests/{id}/outcome", response_model=Outcome)
async def read_outcome(id: str, seen: Seen) -> Response:
    """What came of the decision: whether the call ran, and with what, or why it did not."""
    return data(await seen.outcome(await seen.request(id)))

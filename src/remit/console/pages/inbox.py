"""The queue beside one open request, and the history of decisions."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from fastapi import Request as Http

from remit import Conflict, Request, UsageError
from remit.console import actions
from remit.console.access import may
from remit.console.actions import Seen
from remit.console.forms.decision import DecisionForm
from remit.console.records import Records
from remit.console.render import form, go_to, page, unchanged
from remit.display import inbox as display
from remit.display.words import without_jargon
from remit.engine.values import digest
from remit.journal import ledger
from remit.journal.requests import is_for_a_chats_user

REQUESTS_A_PAGE = 50
RELATED_WRITES = 5

router = APIRouter()


@dataclass(frozen=True)
class Filters:
    q: str = ""
    kind: str = ""
    audience: str = ""
    after: str = ""


Filtered = Annotated[Filters, Depends()]


@router.get("/")
async def inbox(http: Http, seen: Seen, filters: Filtered, decided: str = "") -> Response:
    if decided:
        return go_to(http, "requests", decided)
    return await _show(http, seen, filters, None)


@router.get("/requests/{id}")
async def one_request(id: str, http: Http, seen: Seen, filters: Filtered) -> Response:
    return await _show(http, seen, filters, await seen.request(id))


@router.post("/requests/{id}")
async def decide(id: str, http: Http, seen: Seen, filters: Filtered) -> Response:
    """Without a `choice` this only draws the form again, as with a new row or new words on its buttons."""
    request, posted = await seen.request(id), await form(http)
    if "choice" not in posted and posted.keys() & {"add", "remove", "redraw"}:
        return await _show(http, seen, filters, request, posted)
    try:
        await actions.decide(seen, request, DecisionForm(request, seen.runtime.workflows, posted).decision())
    except (UsageError, Conflict) as error:
        status, refusal = 409 if isinstance(error, Conflict) else 422, without_jargon(str(error)[:2000])
        return await _show(http, seen, filters, await seen.request(id), posted, refusal, status)
    if customer := posted.get("customer"):
        return go_to(http, "customer", customer=customer)
    return go_to(http, "requests", id, **asdict(filters))


async def _show(
    http: Http,
    seen: Records,
    filters: Filters,
    picked: Request | None,
    posted: dict[str, str] | None = None,
    refusal: str = "",
    status: int = 200,
) -> Response:
    queue = await seen.queue(filters.q, filters.kind, filters.audience, REQUESTS_A_PAGE + 1, filters.after)
    entries = queue.entries[:REQUESTS_A_PAGE]
    request = picked or (entries[0].request if entries else None)
    outcome = await seen.outcome(request) if request else None
    if request and outcome and outcome.state != "open" and not request.decision:
        request = await seen.request(request.id)  # it may have been decided since it was read
    version = digest(queue.count, [each.request.id for each in entries], outcome)
    if posted is None and (same := unchanged(http, version)):
        return same
    values: dict[str, Any] = {"request": None}
    if request and outcome:
        values = await _about(seen, request, posted) | {"outcome": outcome}
    return page(
        http,
        "inbox",
        status,
        version=version,
        display=display,
        count=queue.count,
        entries=entries,
        more=len(queue.entries) > REQUESTS_A_PAGE,
        filters=asdict(filters),
        audiences=await seen.audiences_with_requests(),
        is_picked=picked is not None,
        refusal=refusal,
        chosen=(posted or {}).get("choice"),
        **values,
    )


async def _about(seen: Records, request: Request, posted: dict[str, str] | None) -> dict[str, Any]:
    """What the pane shows beside the request itself."""
    subject, workflows = (await seen.run(request.run_id)).subject, seen.runtime.workflows
    earlier = (await seen.runtime.request(request.follows)).decision if request.follows else None
    was_refused = earlier and "refused" in request.details
    if posted is None and earlier and was_refused and earlier.by == seen.user.name:
        posted = DecisionForm(request, workflows, {}).as_if_typed(earlier)
    related = []
    if subject and (call := display.main_call(request)):
        related = await seen.writes(ledger.Filter(subject=subject, tool=call.tool), RELATED_WRITES)
    return {
        "request": request,
        "subject": subject,
        "earlier": earlier,
        "related": related,
        "form": DecisionForm(request, workflows, posted or {}),
        "may_decide": may(seen.user, "decide", request.audience) and not is_for_a_chats_user(request),
    }


@router.get("/history")
async def history(http: Http, seen: Seen, filters: Filtered) -> Response:
    found = await seen.decided(filters.q, filters.kind, filters.audience, REQUESTS_A_PAGE + 1, filters.after)
    return page(
        http,
        "history",
        display=display,
        entries=found[:REQUESTS_A_PAGE],
        more=len(found) > REQUESTS_A_PAGE,
        filters=asdict(filters),
        audiences=await seen.audiences_with_requests(),
    )

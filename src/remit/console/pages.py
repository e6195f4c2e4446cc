"""The pages, and the forms that they post."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Query, Response
from fastapi import Request as Http

from remit import Request, UsageError
from remit.console import actions, timeline
from remit.console.access import SESSION_SECONDS, cookie_name, require, session_for
from remit.console.actions import Runs, SignedIn
from remit.console.render import form, go_to, link, page, unchanged, visible
from remit.console.schemas import MAX_NOTE, NewDecision
from remit.display.requests import typed_argument, typed_value
from remit.display.words import as_text
from remit.engine.values import digest, plain
from remit.runtime.run import Status

REQUESTS_A_PAGE, RUNS_A_PAGE = 20, 50

router = APIRouter(include_in_schema=False)


@router.api_route("/sign-in", methods=["GET", "POST"])
async def sign_in(http: Http, token: str = "", next: str = "") -> Response:
    token = (await form(http)).get("token", token)
    if not http.app.state.access.holder(token):
        return page(http, "sign_in", 401, failed=bool(token), back=next)
    response = go_to(
        http, *filter(None, next.split("/"))
    )  # each part is quoted, so this cannot leave the site
    secure = http.scope["scheme"] == "https"
    response.set_cookie(
        cookie_name(http), session_for(token), SESSION_SECONDS, path=link(http), secure=secure, httponly=True
    )
    return response


@router.post("/sign-out")
async def sign_out(http: Http) -> Response:
    response = go_to(http)
    response.delete_cookie(cookie_name(http), link(http))
    return response


@router.get("/")
async def inbox(http: Http, runtime: Runs, user: SignedIn, after: str = "", decided: str = "") -> Response:
    found = await actions.open_requests(runtime, user, limit=REQUESTS_A_PAGE + 1, after=after)
    version = digest([request.id for request in found])
    return unchanged(http, version) or page(
        http,
        "inbox",
        version=version,
        requests=found[:REQUESTS_A_PAGE],
        more=len(found) > REQUESTS_A_PAGE,
        after=after,
        decided=await runtime.request(decided) if decided else None,
    )


@router.get("/requests/{id}")
async def one_request(id: str, http: Http, runtime: Runs, user: SignedIn) -> Response:
    request = await runtime.request(id)
    require(user, "view", request.audience)
    still_open = any(each.id == id for each in (await runtime.get(request.run_id)).requests)
    return page(http, "request", request=request, still_open=still_open)


@router.post("/requests/{id}")
async def decide(id: str, http: Http, runtime: Runs, user: SignedIn) -> Response:
    request, fields = await runtime.request(id), await form(http)
    await actions.decide(runtime, user, request, _decision(request, fields))
    if customer := fields.get("customer"):
        return go_to(http, "customer", customer=customer)
    return go_to(http, decided=id)


def _decision(request: Request, fields: dict[str, str]) -> NewDecision:
    if len(fields.get("note", "")) > MAX_NOTE:
        raise UsageError(f"A note may have {MAX_NOTE:,} characters.")
    edits = {
        name: typed_argument(request, name, text)
        for name, old in (request.arguments or {}).items()
        if (text := fields.get(f"argument.{name}")) is not None and text != visible(as_text(old))
    }
    choice = fields.get("choice", "")
    choice = next((option for option in request.options if visible(option) == choice), choice)
    given: dict[str, Any] = {"choice": choice, "note": fields.get("note", "").strip()}
    if fields.get("value", "").strip() and given["choice"] in ("answer", "raise", "happened"):
        given["value"] = typed_value(request, fields["value"])
    return NewDecision(**given, arguments=edits)


@router.get("/runs")
async def runs(
    http: Http, runtime: Runs, status: str = "", workflow: str = "", subject: str = "", before: str = ""
) -> Response:
    filters: dict[str, Any] = {"status": status or None, "workflow": workflow, "subject": subject.strip()}
    found = await runtime.runs(**filters, limit=RUNS_A_PAGE + 1, before=before)
    return page(
        http,
        "runs",
        runs=found[:RUNS_A_PAGE],
        more=len(found) > RUNS_A_PAGE,
        before=before,
        filters=filters,
        statuses=get_args(Status),
        workflows=sorted({step.name for step in runtime.workflows} | {workflow} - {""}),
    )


@router.post("/runs/{id:path}/cancel")
async def cancel(id: str, http: Http, runtime: Runs, user: SignedIn) -> Response:
    await actions.cancel(runtime, user, id)
    return go_to(http, "runs", id)


@router.get("/runs/{id:path}")
async def one_run(id: str, http: Http, runtime: Runs) -> Response:
    run = await runtime.get(id)
    version = digest(run.status, run.updated_at, run.error, [request.id for request in run.requests])
    if same := unchanged(http, version):
        return same
    trace = await runtime.trace(id)
    return page(
        http,
        "run",
        version=version,
        run=run,
        output=plain(run.output),
        trace=trace,
        rows=timeline.rows(trace),
        timeline=timeline,
    )


@router.get("/costs")
async def costs(http: Http, runtime: Runs, days: Annotated[int, Query(ge=1, le=3660)] = 7) -> Response:
    found = await runtime.costs(since=datetime.now(UTC) - timedelta(days))
    return page(http, "costs", costs=found, days=days)

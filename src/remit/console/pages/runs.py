"""The list of runs, one run's history, and what an operator can do to it."""

from math import ceil
from typing import Annotated, get_args

from fastapi import APIRouter, Query, Response
from fastapi import Request as Http

from remit import Budget, UsageError
from remit.console import actions, timeline
from remit.console.actions import Seen
from remit.console.forms.scalars import read_number
from remit.console.pages.dates import read_dates
from remit.console.render import form, go_to, page, unchanged
from remit.controls.budget import REASONS, TIME, spent_dimension
from remit.display import inbox as display
from remit.engine.values import digest, plain
from remit.journal.search import RunFilter
from remit.runtime.run import Status

RUNS_A_PAGE, ROWS_A_PAGE = 50, 300

router = APIRouter()


@router.get("/runs")
async def runs(
    http: Http,
    seen: Seen,
    q: str = "",
    status: str = "",
    workflow: str = "",
    subject: str = "",
    first: str = "",
    last: str = "",
    before: str = "",
) -> Response:
    if status not in ("", *get_args(Status)):
        raise UsageError(f"A run's status is one of: {', '.join(get_args(Status))}.")
    dates = read_dates(first, last)
    wanted = RunFilter(status, workflow, subject.strip(), q, *dates.timestamps)
    found = await seen.runs(wanted, RUNS_A_PAGE + 1, before)
    return page(
        http,
        "runs",
        runs=found[:RUNS_A_PAGE],
        more=len(found) > RUNS_A_PAGE,
        before=before,
        filters={"q": q, "status": status, "workflow": workflow, "subject": subject.strip(), **dates.query},
        statuses=get_args(Status),
        workflows=sorted({step.name for step in seen.runtime.workflows} | {workflow} - {""}),
    )


@router.post("/runs/{id:path}/cancel")
async def cancel(id: str, http: Http, seen: Seen) -> Response:
    await actions.cancel(seen, id)
    return go_to(http, "runs", id)


@router.post("/runs/{id:path}/retry")
async def retry(id: str, http: Http, seen: Seen) -> Response:
    posted, limits = await form(http), {}
    for name in REASONS:
        if text := posted.get(name, "").strip():
            try:
                limits[name] = read_number(text, {"type": "decimal" if name in ("usd", TIME) else "integer"})
            except ValueError as error:
                raise UsageError(str(error)) from None
    await actions.retry(seen, id, Budget(**limits) if limits else None)  # type: ignore[arg-type]
    return go_to(http, "runs", id)


@router.post("/runs/{id:path}/resume")
async def resume(id: str, http: Http, seen: Seen) -> Response:
    await actions.resume(seen, id)
    return go_to(http, "runs", id)


@router.get("/runs/{id:path}")
async def one_run(id: str, http: Http, seen: Seen, part: Annotated[int, Query(ge=1)] = 1) -> Response:
    run = await seen.run(id)
    version = digest(run.status, run.updated_at, run.error, [request.id for request in run.requests])
    if same := unchanged(http, version):
        return same
    trace = await seen.trace(run)
    rows = timeline.rows(trace)
    parts = max(ceil(len(rows) / ROWS_A_PAGE), 1)
    part = min(part, parts)
    return page(
        http,
        "run",
        version=version,
        run=run,
        output=plain(run.output),
        trace=trace,
        requests=list(filter(seen.sees, run.requests)),
        rows=rows[(part - 1) * ROWS_A_PAGE : part * ROWS_A_PAGE],
        part=part,
        parts_in_all=parts,
        can_retry=actions.can_retry(run),
        spent=spent_dimension(run.stop.reason) if run.stop else None,
        timeline=timeline,
        display=display,
    )

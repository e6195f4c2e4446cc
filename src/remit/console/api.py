"""The JSON API."""

import asyncio
import json
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Response
from fastapi import Request as Http
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer

from remit import Decision, NotFound, Request, Runtime, UsageError
from remit.console import actions, schemas
from remit.console.access import require
from remit.console.actions import Runs, SignedIn
from remit.console.render import data
from remit.display.data import as_json
from remit.engine.values import explain
from remit.events import Finished
from remit.runtime.run import Status

Limit = Annotated[int, Query(ge=1, le=1000)]

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    code: {"model": schemas.Problem} for code in (400, 401, 403, 404, 409, 413, 422)
}

# The guard checks the token. `HTTPBearer` only puts it in the OpenAPI document.
router = APIRouter(prefix="/api", responses=_PROBLEMS, dependencies=[Depends(HTTPBearer(auto_error=False))])


@router.post("/runs", status_code=201, response_model=schemas.Run)
async def start_run(body: schemas.NewRun, runtime: Runs, user: SignedIn) -> Response:
    """Store a run, for a worker to take on."""
    require(user, "admin")
    named = [step for step in runtime.workflows if step.name == body.workflow]
    if not (fitting := [step for step in named if body.version is None or step.version == str(body.version)]):
        known = ", ".join(f"{step.name} (version {step.version})" for step in runtime.workflows)
        raise NotFound(f"There is no such workflow. This runtime has: {known or 'none'}.")
    try:
        input = fitting[-1]._input_codec.load(body.input)
    except ValueError as error:
        raise UsageError(f"The input of {body.workflow} is not valid: {explain(error)}") from None
    run = await runtime.start(
        fitting[-1],
        input,
        queue=True,
        id=body.id,
        context=body.context,
        subject=body.subject,
        trust_input=body.trust_input,
    )
    return data(run, 201)


@router.get("/runs", response_model=list[schemas.Run])
async def list_runs(
    runtime: Runs,
    status: Status | None = None,
    workflow: str | None = None,
    subject: str | None = None,
    limit: Limit = 100,
    before: str | None = None,
) -> Response:
    """Newest first. For the next page, pass the last one's id as `before`."""
    return data(
        await runtime.runs(status=status, workflow=workflow, subject=subject, limit=limit, before=before)
    )


@router.get("/runs/{id:path}/trace")
async def read_trace(id: str, http: Http, runtime: Runs) -> Response:
    """The run as a tree of steps, calls, requests and decisions."""
    if _ends_the_id(http, "trace"):
        return await read_run(f"{id}/trace", runtime)
    return data(await runtime.trace(id))


@router.get(
    "/runs/{id:path}/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}}
)
async def stream_run(
    id: str, http: Http, runtime: Runs, after: int = -1, last_event_id: Annotated[int | None, Header()] = None
) -> Response:
    """Server-sent events, until the run ends or waits. An event's id is a cursor for `after`."""
    if _ends_the_id(http, "events"):
        return await read_run(f"{id}/events", runtime)
    await runtime.get(id)
    events = _events(runtime, id, after if last_event_id is None else last_event_id)
    return StreamingResponse(events, media_type="text/event-stream")


def _ends_the_id(http: Http, word: str) -> bool:
    """Routes are matched after `%2F` has become a slash."""
    return bool((http.scope.get("raw_path") or b"").lower().endswith(f"%2f{word}".encode()))


async def _events(runtime: Runtime, id: str, after: int) -> AsyncIterator[str]:
    while True:
        async for event in runtime.stream(id, after=after, resume=False):
            after = max(after, event.cursor)
            run = event.run if isinstance(event, Finished) else None
            if run and run.status == "waiting" and run.wake_at and run.wake_at <= datetime.now(UTC):
                continue  # it has been decided, and a worker is about to take it
            kind, body = type(event).__name__.lower(), json.dumps(as_json(event))
            yield f"id: {event.cursor}\nevent: {kind}\ndata: {body}\n\n"
            if run:
                return
        await asyncio.sleep(0.2)


@router.post("/runs/{id:path}/cancel", response_model=schemas.Run)
async def cancel_run(id: str, runtime: Runs, user: SignedIn) -> Response:
    return data(await actions.cancel(runtime, user, id))


@router.get("/runs/{id:path}", response_model=schemas.Run)
async def read_run(id: str, runtime: Runs) -> Response:
    return data(await runtime.get(id))


@router.post("/events", status_code=202)
async def send_event(body: schemas.NewEvent, runtime: Runs, user: SignedIn) -> schemas.SentEvent:
    """Give an event to the run that waits for its key, or keep it for one that will."""
    require(user, "admin")
    return schemas.SentEvent(new=await runtime.send_event(body.key, body.value, id=body.id))


@router.get("/requests", response_model=list[Request])
async def list_requests(
    runtime: Runs, user: SignedIn, run_id: str | None = None, limit: Limit = 100, after: str | None = None
) -> Response:
    """The open requests for you, oldest first. For the next page, pass the last one's id as `after`."""
    return data(await actions.open_requests(runtime, user, run_id=run_id, limit=limit, after=after))


@router.get("/requests/{id}", response_model=Request)
async def read_request(id: str, runtime: Runs, user: SignedIn) -> Response:
    request = await runtime.request(id)
    require(user, "view", request.audience)
    return data(request)


@router.post("/requests/{id}/decision", response_model=Decision)
async def decide(id: str, body: schemas.NewDecision, runtime: Runs, user: SignedIn) -> Response:
    """Final. Your own decision again changes nothing, and any other is a 409."""
    return data(await actions.decide(runtime, user, await runtime.request(id), body))

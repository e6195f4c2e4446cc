"""Starting, reading, following and steering runs."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Header, HTTPException, Response
from fastapi import Request as Http
from fastapi.responses import StreamingResponse

from remit import Budget, NotFound, Runtime, StoreError, UsageError
from remit.console import actions, schemas
from remit.console.access import require
from remit.console.actions import Runs, Seen, SignedIn
from remit.console.api.parts import Limit, Moment, new_router
from remit.console.render import data
from remit.display.data import as_json
from remit.engine.values import explain
from remit.events import Finished
from remit.journal.search import RunFilter
from remit.runtime.operations import timestamp
from remit.runtime.run import Status

CHECK_SIGN_IN_SECONDS = 0.5

router = new_router()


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
    seen: Seen,
    status: Status | None = None,
    workflow: str | None = None,
    subject: str | None = None,
    search: str | None = None,
    since: Moment = None,
    until: Moment = None,
    limit: Limit = 100,
    before: str | None = None,
) -> Response:
    """Newest first. `search` is a part of an id or subject. To page, pass the last id as `before`."""
    wanted = RunFilter(
        status, workflow, subject, search, timestamp(since, "since"), timestamp(until, "until")
    )
    return data(await seen.runs(wanted, limit, before))


@router.get("/runs/{id:path}/trace")
async def read_trace(id: str, http: Http, seen: Seen) -> Response:
    """The run as a tree of steps, calls, requests and decisions."""
    if _ends_the_id(http, "trace"):
        return await read_run(f"{id}/trace", seen)
    return data(await seen.trace(await seen.run(id)))


@router.get(
    "/runs/{id:path}/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}}
)
async def stream_run(
    id: str, http: Http, seen: Seen, after: int = -1, last_event_id: Annotated[int | None, Header()] = None
) -> Response:
    """Server-sent events, until the run ends or waits. An event's id is a cursor for `after`."""
    if _ends_the_id(http, "events"):
        return await read_run(f"{id}/events", seen)
    await seen.run(id)
    events = _events(seen.runtime, id, after if last_event_id is None else last_event_id)
    headers = {"X-Accel-Buffering": "no"}  # or nginx holds the events back
    return StreamingResponse(_while_signed_in(http, events), headers=headers, media_type="text/event-stream")


def _ends_the_id(http: Http, word: str) -> bool:
    """Routes are matched after `%2F` has become a slash."""
    return bool((http.scope.get("raw_path") or b"").lower().endswith(f"%2f{word}".encode()))


async def _events(runtime: Runtime, id: str, after: int) -> AsyncGenerator[str, None]:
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


async def _while_signed_in(http: Http, events: AsyncGenerator[str, None]) -> AsyncIterator[str]:
    checked_at, coming = time.monotonic(), asyncio.ensure_future(anext(events, None))
    try:
        while True:
            await asyncio.wait([coming], timeout=CHECK_SIGN_IN_SECONDS)
            if time.monotonic() - checked_at >= CHECK_SIGN_IN_SECONDS / 10:
                if not await _is_still_signed_in(http):
                    return
                checked_at = time.monotonic()
            if coming.done():
                if (event := coming.result()) is None:
                    return
                yield event
                coming = asyncio.ensure_future(anext(events, None))
    finally:
        coming.cancel()


async def _is_still_signed_in(http: Http) -> bool:
    try:
        return bool(await http.app.state.sessions.user(http) == http.scope["remit.user"])
    except (HTTPException, StoreError):
        return False


@router.post("/runs/{id:path}/cancel", response_model=schemas.Run)
async def cancel_run(id: str, seen: Seen) -> Response:
    return data(await actions.cancel(seen, id))


@router.post("/runs/{id:path}/retry", status_code=202, response_model=schemas.Run)
async def retry_run(id: str, seen: Seen, body: schemas.Retry | None = None) -> Response:
    """Have a worker take on a run that failed, or that a budget or a pool stopped."""
    budget = Budget(**body.budget.model_dump()) if body and body.budget else None
    return data(await actions.retry(seen, id, budget), 202)


@router.post("/runs/{id:path}/resume", status_code=202, response_model=schemas.Run)
async def resume_run(id: str, seen: Seen) -> Response:
    """Have a worker try now a run that was put off or set aside."""
    return data(await actions.resume(seen, id), 202)


@router.get("/runs/{id:path}", response_model=schemas.Run)
async def read_run(id: str, seen: Seen) -> Response:
    return data(await seen.run(id))


@router.post("/events", status_code=202)
async def send_event(body: schemas.NewEvent, runtime: Runs, user: SignedIn) -> schemas.SentEvent:
    """Give an event to the run that waits for its key, or keep it for one that will."""
    require(user, "admin")
    return schemas.SentEvent(new=await runtime.send_event(body.key, body.value, id=body.id))

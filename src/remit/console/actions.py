"""What a signed-in person does, whether through a page or the API."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException
from fastapi import Request as Http

from remit import Conflict, Decision, Request, Run, Runtime, UsageError
from remit.console.access import User, require
from remit.console.schemas import NewDecision
from remit.journal.requests import is_for_a_chats_user


async def _user(http: Http) -> Any:
    return http.scope["remit.user"]


async def _runtime(http: Http) -> Any:
    return http.app.state.runtime


SignedIn = Annotated[User, Depends(_user)]
Runs = Annotated[Runtime, Depends(_runtime)]


async def open_requests(runtime: Runtime, user: User, **filters: Any) -> list[Request]:
    return await runtime.requests(audiences=None if user.role == "admin" else user.audiences, **filters)


async def decide(runtime: Runtime, user: User, request: Request, decision: NewDecision) -> Decision:
    require(user, "decide", request.audience)
    if is_for_a_chats_user(request):
        raise HTTPException(403, "This request is for the user of its chat, and only they can decide it.")
    if request.kind == "question" and "value" not in decision.model_fields_set:
        raise UsageError("A question needs its answer, as `value`.")
    return await runtime.decide(request.id, by=user.name, **decision.model_dump())


async def cancel(runtime: Runtime, user: User, id: str) -> Run[Any]:
    require(user, "admin")
    run = await runtime.cancel(id)
    if run.status in ("done", "stopped", "failed"):
        raise Conflict(f"Run {id} has already ended ({run.status}), so there is nothing to cancel.")
    return run

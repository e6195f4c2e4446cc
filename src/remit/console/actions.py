"""What a signed-in person does, whether through a page or the API."""

from functools import partial
from typing import Annotated, Any

from fastapi import Depends, HTTPException
from fastapi import Request as Http

from remit import Budget, Conflict, Decision, Request, Run, Runtime, UsageError
from remit.console.access import User, require
from remit.console.records import Records
from remit.console.schemas import NewDecision
from remit.controls.budget import spent_dimension
from remit.controls.lifecycle import checked_name, checked_signature
from remit.journal import chats
from remit.journal.events import ENDED
from remit.journal.requests import is_for_a_chats_user
from remit.runtime.chat import staff_message


async def _user(http: Http) -> Any:
    return http.scope["remit.user"]


async def _runtime(http: Http) -> Any:
    return http.app.state.runtime


async def _records(http: Http) -> Records:
    return Records(http.app.state.runtime, http.scope["remit.user"])


SignedIn = Annotated[User, Depends(_user)]
Runs = Annotated[Runtime, Depends(_runtime)]
Seen = Annotated[Records, Depends(_records)]


async def decide(seen: Records, request: Request, decision: NewDecision) -> Decision:
    require(seen.user, "decide", request.audience)
    if is_for_a_chats_user(request):
        raise HTTPException(403, "This request is for the user of its chat, and only they can decide it.")
    if request.kind == "question" and "value" not in decision.model_fields_set:
        raise UsageError("A question needs its answer, as `value`.")
    return await seen.runtime.decide(request.id, by=seen.user.name, validate=True, **decision.model_dump())


async def cancel(seen: Records, id: str) -> Run[Any]:
    require(seen.user, "admin")
    run = await seen.runtime.cancel(id, by=seen.user.name)
    if run.status in ("done", "stopped", "failed"):
        raise Conflict(f"Run {id} has already ended ({run.status}), so there is nothing to cancel.")
    return run


def can_retry(run: Run[Any]) -> bool:
    return run.status == "failed" or bool(run.stop and spent_dimension(run.stop.reason))


async def retry(seen: Records, id: str, budget: Budget | None) -> Run[Any]:
    require(seen.user, "admin")
    before = await seen.run(id)
    if not can_retry(before):
        raise Conflict(f"Run {id} is {before.status}. Only one that failed or ran out of budget is retried.")
    run = await seen.runtime.retry(id, budget=budget, by=seen.user.name, queue=True)
    if run.status in ENDED and run.updated_at == before.updated_at:
        if before.stop:
            raise UsageError(f"{before.stop.message} To go on, it needs a higher limit.")
        raise Conflict(f"Run {id} cannot be retried now. Look at it again in a moment.")
    return run


async def resume(seen: Records, id: str) -> Run[Any]:
    require(seen.user, "admin")
    await seen.runtime._store.make_ready(id, checked_signature(seen.user.name))
    seen.runtime._tell_of_news(id)
    return await seen.run(id)


async def take_over(seen: Records, id: str) -> None:
    address, by = await _join(seen, id), checked_signature(seen.user.name)
    await seen.runtime._store.db.run(partial(chats.take_over, address=address, by=by))


async def say(seen: Records, id: str, text: str, message_id: str | None) -> None:
    address, said = await _join(seen, id), staff_message(text, seen.user.name)
    message_id = None if message_id is None else checked_name(message_id, "A message's id")
    await seen.runtime._store.db.run(partial(chats.say, address=address, said=said, id=message_id))


async def hand_back(seen: Records, id: str) -> None:
    address, by = await _join(seen, id), checked_signature(seen.user.name)
    for run_id in await seen.runtime._store.db.run(partial(chats.hand_back, address=address, by=by)):
        seen.runtime._tell_of_news(run_id)


async def _join(seen: Records, id: str) -> chats.Address:
    require(seen.user, "decide")
    return chats.Address((await seen.chat(id)).id, None)

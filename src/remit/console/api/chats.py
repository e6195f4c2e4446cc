"""Reading chats, and joining them."""

from typing import Annotated

from fastapi import Query, Response

from remit.console import actions, schemas
from remit.console.actions import Seen
from remit.console.api.parts import Limit, new_router
from remit.console.render import data
from remit.journal.chat_entries import END
from remit.journal.chat_list import ChatSummary

router = new_router()


@router.get("/chats", response_model=list[ChatSummary])
async def list_chats(
    seen: Seen, search: str = "", taken_over: bool = False, limit: Limit = 100, before: str | None = None
) -> Response:
    """The latest to change come first. For the next page, pass the last one's id as `before`."""
    return data(await seen.chats(search, taken_over, limit, before))


@router.post("/chats/{id:path}/take-over", response_model=ChatSummary)
async def take_over(id: str, seen: Seen) -> Response:
    """No model is called until the chat is handed back."""
    await actions.take_over(seen, id)
    return data(await seen.chat(id))


@router.post("/chats/{id:path}/messages", status_code=201, response_model=ChatSummary)
async def say(id: str, body: schemas.NewMessage, seen: Seen) -> Response:
    await actions.say(seen, id, body.text, body.id)
    return data(await seen.chat(id), 201)


@router.post("/chats/{id:path}/hand-back", response_model=ChatSummary)
async def hand_back(id: str, seen: Seen) -> Response:
    await actions.hand_back(seen, id)
    return data(await seen.chat(id))


@router.get("/chats/{id:path}")
async def read_chat(
    id: str, seen: Seen, limit: Limit = 100, upto: Annotated[int | None, Query(ge=0, lt=END)] = None
) -> Response:
    """Its latest messages, open requests and takeovers. For earlier messages, pass `earlier` as `upto`."""
    return data(await seen.transcript(id, limit, upto))

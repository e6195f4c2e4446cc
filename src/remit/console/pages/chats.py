"""Reading chats, and joining them."""

import secrets
from collections.abc import Iterable
from heapq import merge
from operator import attrgetter
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi import Request as Http

from remit.console import actions
from remit.console.actions import Seen
from remit.console.render import form, go_to, page, unchanged
from remit.display import inbox as display
from remit.engine.values import digest
from remit.journal.chat_entries import END
from remit.journal.staff_actions import StaffAction
from remit.runtime.chat_view import ChatMessage

CHATS_A_PAGE, MESSAGES_A_PAGE = 50, 100

router = APIRouter()


@router.get("/chats")
async def chats(http: Http, seen: Seen, q: str = "", taken: str = "", before: str = "") -> Response:
    found = await seen.chats(q, bool(taken), CHATS_A_PAGE + 1, before)
    more, filters = len(found) > CHATS_A_PAGE, {"q": q, "taken": taken}
    return page(http, "chats", chats=found[:CHATS_A_PAGE], more=more, before=before, filters=filters)


@router.post("/chats/{id:path}/take-over")
async def take_over(id: str, http: Http, seen: Seen) -> Response:
    await actions.take_over(seen, id)
    return go_to(http, "chats", id)


@router.post("/chats/{id:path}/messages")
async def say(id: str, http: Http, seen: Seen) -> Response:
    posted = await form(http)
    text = posted.get("text", "").strip()
    # The same form sent twice is one message. With other text in it, it is another.
    await actions.say(seen, id, text, digest(posted["form"], text) if "form" in posted else None)
    return go_to(http, "chats", id)


@router.post("/chats/{id:path}/hand-back")
async def hand_back(id: str, http: Http, seen: Seen) -> Response:
    await actions.hand_back(seen, id)
    return go_to(http, "chats", id)


@router.get("/chats/{id:path}")
async def one_chat(
    id: str, http: Http, seen: Seen, upto: Annotated[int | None, Query(ge=0, lt=END)] = None
) -> Response:
    found = await seen.transcript(id, MESSAGES_A_PAGE, upto)
    version = digest(found.chat.updated_at, [each.id for each in found.requests])
    if same := unchanged(http, version):
        return same
    shown = found.actions
    if found.messages and found.earlier is not None:
        shown = [each for each in shown if each.at >= found.messages[0].at]
    if found.messages and upto is not None:
        shown = [each for each in shown if each.at <= found.messages[-1].at]
    lines: Iterable[ChatMessage | StaffAction] = merge(found.messages, shown, key=attrgetter("at"))
    return page(
        http,
        "chat",
        version=version,
        transcript=found,
        lines=list(lines),
        upto=upto,
        form_id=secrets.token_hex(8),
        display=display,
    )

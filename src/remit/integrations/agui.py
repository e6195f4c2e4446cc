"""Chats in a browser, over the AG-UI protocol."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Annotated, Any

from remit import Budget, Conflict, NotFound, Runtime, StepLike, StoreError, UsageError

try:
    from ag_ui.core import RunAgentInput
    from fastapi import APIRouter, Depends, HTTPException, Request
    from fastapi.sse import EventSourceResponse, ServerSentEvent
except ImportError as error:
    raise ImportError("Serving chats needs two packages: pip install ag-ui-protocol fastapi") from error

from remit.engine.values import explain
from remit.integrations._agui_exchange import Exchange

__all__ = ["chat_router"]

MAX_BODY_BYTES = 50_000_000


def chat_router(
    runtime: Runtime,
    step: StepLike[Any, Any],
    *,
    user: Callable[..., Any],
    context: Callable[..., Any] | None = None,
    budget: Budget | None = None,
) -> APIRouter:
    """Make a FastAPI router that serves chats to an AG-UI client, with one POST route.

    Add it to your application with `app.include_router(chat_router(...), prefix="/chat")`. An AG-UI thread is
    the chat with the id "SUBJECT/THREAD", so a user can reach only their own.

    Args:
        runtime: The runtime that keeps the chats.
        step: What answers each message, as for `Runtime.chat`.
        user: Your sign-in, as a FastAPI dependency. It returns the user's id as text or an int, which becomes
            the chat's subject. If it returns None, the answer is a 401.
        context: A FastAPI dependency that returns the context for a message.
        budget: The budget of each chat, for the whole conversation.

    Returns:
        The router.
    """

    async def begin(
        request: Request,
        subject: Annotated[Any, Depends(user)],
        data: Annotated[Any, Depends(context or _no_context)],
    ) -> Exchange:
        if subject is None:
            raise HTTPException(401, "Sign in first.")
        if type(subject) not in (str, int):
            raise TypeError(f"`user` returns an id, as text or an int, not a {type(subject).__name__}.")
        given = await _read(request)
        if not given.thread_id or "/" in given.thread_id:
            raise HTTPException(422, "A thread's id cannot be empty or have a slash.")
        try:
            chat = runtime.chat(
                step, f"{subject}/{given.thread_id}", subject=str(subject), context=data, budget=budget
            )
            exchange = Exchange(chat, given)
            await exchange.store_input()
        except NotFound as error:
            raise HTTPException(404, str(error)) from None
        except Conflict as error:
            raise HTTPException(409, str(error)) from None
        except UsageError as error:
            raise HTTPException(422, str(error)) from None
        except StoreError as error:  # its message has the store's address
            logging.getLogger("remit").error("A chat could not be reached: %s", error)
            raise HTTPException(503, "The chat cannot be reached just now. Try again.") from None
        return exchange

    router = APIRouter()

    @router.post("", response_class=EventSourceResponse)
    async def talk(exchange: Annotated[Exchange, Depends(begin)]) -> AsyncIterator[ServerSentEvent]:
        """Takes an AG-UI `RunAgentInput`, and streams AG-UI events."""
        async with aclosing(exchange.events()) as events:
            async for event in events:
                yield ServerSentEvent(raw_data=event.model_dump_json(by_alias=True))

    return router


async def _no_context() -> None:
    return None


async def _read(request: Request) -> RunAgentInput:
    # Another site's page can send a user's cookies with a form, but not with this type.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header `Content-Type: application/json`.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"The body is too large: the limit is {MAX_BODY_BYTES:,} bytes.")
    try:
        return RunAgentInput.model_validate_json(body)
    except ValueError as error:
        raise HTTPException(422, f"This is not an AG-UI RunAgentInput: {explain(error):.500}") from None

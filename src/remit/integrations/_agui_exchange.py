"""One AG-UI request and its events. Only the store says what a chat holds, and nothing for staff is sent."""

import asyncio
import base64
import logging
import secrets
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, nullcontext, suppress
from functools import partial
from itertools import takewhile
from typing import Any

from ag_ui import core as ui

from remit import Conflict, File, NotFound, RemitError, Request, Run, StopReason, UsageError
from remit.controls import lifecycle
from remit.events import Ended, Finished, TextDelta
from remit.journal import chats
from remit.runtime.chat import Chat
from remit.runtime.chat_view import ChatMessage
from remit.runtime.runner import ignore_error
from remit.runtime.turns import movers_in

MAX_NEW_MESSAGES = 20
MAX_WAIT_SECONDS = 60
POLL_SECONDS = 0.25


class Exchange:
    def __init__(self, chat: Chat, given: ui.RunAgentInput) -> None:
        self._chat, self._given, self._wait = chat, given, _wait_in(given.forwarded_props)
        self._on_the_client = [each.id for each in given.messages]
        self._started: list[str] = []
        """The runs that this request has given something to do."""
        self._rejoined: list[str] = []
        """Those of its messages that an earlier request had stored."""
        self._has_streamed = False

    async def store_input(self) -> None:
        """The user's choices, and the messages at the end of their list that the chat does not have."""
        chat = self._chat
        latest = takewhile(lambda each: isinstance(each, ui.UserMessage), reversed(self._given.messages))
        said = [each for each in latest if isinstance(each, ui.UserMessage)][: MAX_NEW_MESSAGES + 1][::-1]
        ids = [lifecycle.checked_name(each.id, "A message's id") for each in said]
        stored = await chat._db.run(
            partial(chats.runs_of_messages, address=chat._address, ids=ids), writes=False
        )
        new = [each for each in said if each.id not in stored]
        if len(new) > MAX_NEW_MESSAGES:
            raise UsageError(f"A request can bring at most {MAX_NEW_MESSAGES} new messages.")
        if not (new or self._wait):
            self._rejoined = list(stored.values())[-1:]
        try:
            for entry in self._given.resume or ():
                await self._decide(entry)
            for message in new:
                # A client keeps a message that was refused, and that must not block the next one.
                with nullcontext() if message is new[-1] else suppress(UsageError):
                    self._started.append(await chat._post(_input_of(message), message.id))
        except RemitError:
            self._leave_running(self._started)
            raise

    async def _decide(self, entry: ui.ResumeEntry) -> None:
        if entry.status == "resolved":
            self._started.append(await self._chat._decide(entry.interrupt_id, _choice_in(entry.payload)))
            return
        with suppress(Conflict, NotFound, UsageError):  # it is over already, or has no option to reject
            self._started.append(await self._chat._decide(entry.interrupt_id, "reject"))

    async def events(self) -> AsyncGenerator[ui.BaseEvent, None]:
        ids: dict[str, Any] = {"thread_id": self._given.thread_id, "run_id": self._given.run_id}
        left = list(dict.fromkeys([*self._started, *self._rejoined]))
        try:
            yield ui.RunStartedEvent(**ids, protocol_version=ui.PROTOCOL_VERSION)
            await self._wait_for_news()
            left += [
                each.id for each in await movers_in(self._chat._runner, self._chat.id) if each.id not in left
            ]
            fell_short = None
            while left:
                async with aclosing(self._follow(left.pop(0))) as events:
                    async for event in events:
                        if isinstance(event, Run):
                            fell_short = fell_short or _shortfall(event)
                        else:
                            yield event
            messages = await self._chat.messages()
        except Exception:
            logging.getLogger("remit").exception("Chat %s could not go on", self._chat.id)
            yield ui.RunErrorEvent(message="The chat cannot go on just now. Try again.", code="unavailable")
            return
        finally:
            self._leave_running(left)
        for event in self._bring_up_to_date(messages):
            yield event
        choices = [
            _interrupt(each.request) for each in messages if each.request and each.request.kind != "question"
        ]
        if fell_short and not choices:
            yield fell_short
        else:
            outcome = ui.RunFinishedInterruptOutcome(interrupts=choices) if choices else None
            yield ui.RunFinishedEvent(**ids, outcome=outcome)

    def _leave_running(self, run_ids: list[str]) -> None:
        for id in run_ids:
            self._chat._take_on(id).add_done_callback(ignore_error)

    async def _wait_for_news(self) -> None:
        """Return once a run can move or the chat has a message that the client lacks, or when time is up."""
        chat, give_up, seen = self._chat, time.monotonic() + self._wait, None
        while not self._started and time.monotonic() < give_up and not await movers_in(chat._runner, chat.id):
            row = await chat._db.run(partial(chats.find, chat=chat._address), writes=False)
            if row and row["position"] != seen:
                seen = row["position"]
                if {each.id for each in await chat.messages()} - set(self._on_the_client):
                    return
            await asyncio.sleep(POLL_SECONDS)

    async def _follow(self, run_id: str) -> AsyncGenerator[ui.BaseEvent | Run[Any], None]:
        """Each reply's text is a draft, which the stored message replaces. The last item is the run."""
        drafts: dict[tuple[str, ...], str] = {}
        streams = run_id in self._started  # otherwise the start of a reply may have been missed
        async with aclosing(self._chat._follow(run_id, as_starter=streams)) as events:
            async for event in events:
                if isinstance(event, TextDelta) and streams and event.text:
                    if event.path not in drafts:
                        drafts[event.path], self._has_streamed = f"draft_{secrets.token_hex(8)}", True
                        yield ui.TextMessageStartEvent(message_id=drafts[event.path], role="assistant")
                    yield ui.TextMessageContentEvent(message_id=drafts[event.path], delta=event.text)
                elif isinstance(event, Ended) and event.kind == "model" and event.path in drafts:
                    yield ui.TextMessageEndEvent(message_id=drafts.pop(event.path))
                elif isinstance(event, Finished):
                    for id in drafts.values():
                        yield ui.TextMessageEndEvent(message_id=id)
                    yield event.run

    def _bring_up_to_date(self, messages: list[ChatMessage]) -> Iterator[ui.BaseEvent]:
        shown = [_shown(each) for each in messages]
        stored = {each.id for each in shown}
        known = [id for id in self._on_the_client if id in stored]
        in_place = len(list(takewhile(lambda pair: pair[0] == pair[1].id, zip(known, shown, strict=False))))
        if in_place < len(known):  # a client keeps its own order, and adds what it lacks at the end
            yield ui.MessagesSnapshotEvent(messages=shown[:in_place])
        elif not self._has_streamed and len(shown) == in_place + 1 and messages[-1].role != "user":
            yield ui.TextMessageStartEvent(message_id=messages[-1].id, role="assistant")
            yield ui.TextMessageContentEvent(message_id=messages[-1].id, delta=messages[-1].text)
            yield ui.TextMessageEndEvent(message_id=messages[-1].id)
        yield ui.MessagesSnapshotEvent(messages=shown)


def _wait_in(properties: Any) -> float:
    seconds = properties.get("wait", 0) if isinstance(properties, dict) else 0
    if type(seconds) not in (int, float) or not 0 <= seconds <= MAX_WAIT_SECONDS:
        raise UsageError(f"`wait` is a number of seconds from 0 to {MAX_WAIT_SECONDS}.")
    return float(seconds)


def _input_of(message: ui.UserMessage) -> Any:
    if isinstance(message.content, str):
        return message.content
    text = "\n\n".join(part.text for part in message.content if isinstance(part, ui.TextPart))
    files = [_file_of(part) for part in message.content if not isinstance(part, ui.TextPart)]
    return [*filter(None, [text]), *files] if files else text


def _file_of(part: Any) -> File:
    if not isinstance(part.source, ui.DataSource):
        raise UsageError("Send a file's content in the message. The server fetches no address.")
    try:
        content = base64.b64decode(part.source.value, validate=True)
    except ValueError:
        raise UsageError("A file's content is not valid base64.") from None
    return File.from_bytes(content, part.source.mime_type)


def _choice_in(payload: Any) -> str:
    match payload:
        case {"choice": str() as choice, **rest} if not rest:
            return choice
        case {"approved": bool() as approved, **rest} if not rest:
            return "approve" if approved else "reject"
    raise UsageError('The payload that resolves an interrupt is {"choice": OPTION}, and nothing else.')


def _shown(message: ChatMessage) -> ui.Message:
    if message.role == "user":
        text = "\n".join(filter(None, [message.text, *(f"({each.name})" for each in message.files)]))
        return ui.UserMessage(id=message.id, content=text)
    return ui.AssistantMessage(id=message.id, content=message.text, name="staff" if message.by else None)


def _interrupt(request: Request) -> ui.Interrupt:
    choice = {"type": "string", "enum": request.options}
    return ui.Interrupt(
        id=request.id,
        reason="confirmation" if request.kind == "approval" else "input_required",
        message=request.message,
        response_schema={"type": "object", "properties": {"choice": choice}, "required": ["choice"]},
        expires_at=request.deadline.isoformat() if request.deadline else None,
        metadata={"tool": request.tool, "arguments": request.arguments} if request.tool else None,
    )


def _shortfall(run: Run[Any]) -> ui.RunErrorEvent | None:
    """A run's own error may quote records or prompts, so the user is told only its kind."""
    if run.status == "failed" or (run.stop and run.stop.reason != StopReason.REJECTED):
        code = str(run.stop.reason) if run.stop else "failed"
        return ui.RunErrorEvent(message="The agent could not answer that message.", code=code)
    return None

"""The message that a conversation goes on from after a compaction.

A `Conversation` keeps the messages before it too, but the model is sent only those from the last one on.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from remit.agent.content import as_text, user_message
from remit.models import File, Message, Reply, ToolCall, ToolResult, UserMessage

SUMMARY = "Your summary of the work so far"
EXCERPT = "From the earlier messages"
PLAN = "Your plan"
WRITES = "These have already been done"
PENDING = "These are not settled"

MAX_EARLIER_CHARACTERS = 1_000_000
"""How much a `Conversation` keeps from before its last checkpoint, apart from the list of writes."""

MAX_OLD_RESULT = 200
"""How many characters of each result that list keeps."""

MAX_UNSUMMARISED = 5

_MARK = "The earlier messages of this conversation are set aside as its history."


def checkpoint(task: list[Any], carried: dict[str, str]) -> UserMessage:
    """`carried` holds a text under each of the titles above. Empty ones are left out."""
    return user_message([*task, *(f"{title}: {text}" for title, text in carried.items() if text), _MARK])


def is_checkpoint(message: Message) -> bool:
    return isinstance(message, UserMessage) and message.parts[-1:] == (_MARK,)


def last_checkpoint(messages: Sequence[Message]) -> int:
    """Its index, or 0 if there is none."""
    return next((index for index in reversed(range(len(messages))) if is_checkpoint(messages[index])), 0)


def part_of(message: Message, title: str) -> str:
    parts = message.parts if isinstance(message, UserMessage) else ()
    texts = [part for part in parts if isinstance(part, str) and part.startswith(f"{title}: ")]
    return texts[-1].removeprefix(f"{title}: ") if texts else ""


def unsummarised(earlier: Sequence[Message], first: Message) -> list[Message]:
    """The messages that the checkpoint `first` has only an excerpt of, and a few such before it."""
    start = len(earlier)
    for _ in range(MAX_UNSUMMARISED):
        if not (start and is_checkpoint(first) and part_of(first, EXCERPT)):
            break
        start = last_checkpoint(earlier[:start])
        first = earlier[start]
    return list(earlier[start:])


def writes_in(messages: Sequence[Message], is_write: Callable[[ToolResult], bool]) -> list[Any]:
    """The writes that a conversation's earlier turns made, which may have been in other runs."""
    writes: list[Any] = []
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if isinstance(message, Reply):
            calls = {call.id: call for call in message.calls}
        elif isinstance(message, ToolResult):
            if message.call_id in calls and is_write(message):
                arguments = calls[message.call_id].arguments
                writes.append({"tool": message.name, "arguments": arguments, "result": message.text})
        elif not is_checkpoint(message):  # one that stands for messages which are gone
            with suppress(ValueError, TypeError):
                writes += [each for each in json.loads(part_of(message, WRITES)) if isinstance(each, dict)]
    return writes


def trimmed(earlier: list[Message], is_write: Callable[[ToolResult], bool]) -> list[Message]:
    """The newest of the earlier messages, after one that lists the writes of the rest."""
    left, start = MAX_EARLIER_CHARACTERS, len(earlier)
    while start and (left := left - _length(earlier[start - 1])) >= 0:
        start -= 1
    if not start:
        return earlier
    while start < len(earlier) and isinstance(earlier[start], ToolResult):
        start += 1
    gone = writes_in(earlier[:start], is_write)
    writes = as_text([each | {"result": as_text(each.get("result"))[:MAX_OLD_RESULT]} for each in gone])
    return [user_message(["The oldest messages are gone.", f"{WRITES}: {writes}"]), *earlier[start:]]


def _length(message: Message) -> int:
    """Roughly as it is stored."""
    length = 100 + len(message.text)
    if isinstance(message, Reply):
        return length + sum(len(str(call.arguments)) for call in message.calls)
    parts = message.parts if isinstance(message, UserMessage) else ()
    return length + sum(len(part.data if isinstance(part, File) else part) for part in parts)

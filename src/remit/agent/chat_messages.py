"""A chat's entries as the messages that one agent's model is sent."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from remit.agent.checkpoints import MAX_OLD_RESULT
from remit.agent.content import as_parts, as_text, user_message
from remit.controls.definition import NO_RESULT
from remit.engine.values import plain
from remit.journal.chat_content import (
    Acted,
    Answered,
    Asked,
    Compacted,
    InDoubt,
    Replied,
    StaffSaid,
    Undone,
    UserSaid,
    Wrote,
)
from remit.journal.chat_entries import Entry
from remit.models import Message, Reply, ToolCall, ToolResult, UserMessage

_NO_MESSAGE = "The user has sent nothing new."


class Reader:
    """An agent sees its own calls. Of other agents' calls it sees only the writes and what is pending.

    Args:
        names: The agent's name, and its earlier ones.
        tools: The names of its tools.
    """

    def __init__(self, names: Collection[str], tools: Collection[str]) -> None:
        self._names, self._tools = names, tools

    def messages(self, entries: Sequence[Entry], position: int) -> list[Message]:
        """Those for these entries, as the chat was at a position."""
        standing = [each for each in entries if each.stands_at(position) or _is_a_question(each)]
        turns = (each.content for each in standing if isinstance(each.content, Acted))
        shown = {id for turn in turns if turn.agent in self._names for id in turn.writes}
        return [message for entry in standing for message in self._for(entry, shown)]

    def _for(self, entry: Entry, writes_shown: Collection[str]) -> Iterable[Message]:
        match each := entry.content:
            case UserSaid(input=said) | Answered(value=said, by_the_user=True):
                return [user_message(as_parts(said))]
            case Replied():
                return [Reply(each.text)]
            case StaffSaid():
                return [Reply(f"(A member of staff wrote this to the user.)\n{each.text}")]
            case Compacted():
                return [user_message(each.parts)]
            case Acted() if each.agent in self._names:
                return _decoded(each.messages, entry.seq)
            case Asked() if _is_a_question(entry):
                return [Reply(each.message or "")]
            case Asked(kind="approval", tool=str()):
                who = "The user has yet to confirm it" if each.for_the_user else "Staff have yet to decide"
                said = f"Pending, and not done. {who}. Do not ask for it again."
                return self._call(entry, each.tool or "", each.arguments or {}, said)
            case Asked() if each.kind != "unknown_outcome":
                who = "the user to choose an option" if each.for_the_user else "staff to decide"
                return [_note(f"An earlier message is waiting for {who}.")]
            case Wrote() if each.id not in writes_shown:
                result = as_text(each.result) if each.has_result else NO_RESULT
                return self._call(entry, each.tool, each.arguments, result)
            case InDoubt():
                said = "It is not known whether this happened. Do not call it again."
                return self._call(entry, each.tool, each.arguments, said)
            case Undone():
                return [_note(f"This call was undone: {each.tool} {as_text(each.arguments)}")]
        return []

    def _call(self, entry: Entry, tool: str, arguments: dict[str, Any], result: str) -> list[Message]:
        """Some providers refuse a call to a tool that the model does not have."""
        if tool not in self._tools:
            return [_note(f"{tool} was called with {as_text(arguments)}: {result[:MAX_OLD_RESULT]}")]
        id = f"h{entry.seq}"
        return [Reply(calls=(ToolCall(id, tool, arguments),)), ToolResult(id, tool, result)]


def in_turns(messages: Iterable[Message]) -> Iterator[Message]:
    """Providers want a user's message first, and never two replies in a row."""
    may_reply = False
    for message in messages:
        if isinstance(message, Reply) and not may_reply:
            yield _note(_NO_MESSAGE)
        may_reply = not isinstance(message, Reply)
        yield message


def encoded(turn: Iterable[Message]) -> list[Any]:
    """A reply with calls and what followed it. Ids, signed thinking and counts of tokens are not kept."""
    stored: list[Any] = []
    for message in turn:
        if isinstance(message, Reply):
            stored.append({"text": message.text, "calls": [[c.name, c.arguments] for c in message.calls]})
        elif isinstance(message, ToolResult):
            stored.append({"error" if message.is_error else "result": message.text})
        else:
            stored.append({"parts": plain(message.content)})
    return stored


def _decoded(stored: list[Any], seq: int) -> Iterator[Message]:
    first, *rest = stored
    calls = tuple(ToolCall(f"h{seq}_{index}", *call) for index, call in enumerate(first["calls"]))
    yield Reply(first["text"], calls)
    for call, result in zip(calls, rest, strict=False):
        yield ToolResult(call.id, call.name, result.get("result", result.get("error")), "error" in result)
    for files in rest[len(calls) :]:
        yield user_message(files["parts"])


def _is_a_question(entry: Entry) -> bool:
    return isinstance(asked := entry.content, Asked) and asked.for_the_user and asked.kind == "question"


def _note(text: str) -> UserMessage:
    return UserMessage(f"(From the system, not the user.) {text}")

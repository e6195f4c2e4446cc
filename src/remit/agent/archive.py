"""What has been taken out of a conversation to keep it inside the window, and the tool that reads it."""

from collections.abc import Callable

from pydantic import Field

from remit.agent.sizes import first_tokens, last_tokens, tokens_in
from remit.controls.signature import Untitled
from remit.engine.values import digest, explain
from remit.errors import ToolError
from remit.journal.encoding import dumps
from remit.models import Message, Reply, ToolResult, ToolSpec
from remit.models.deferred import Deferred

READ_TOOL = "read_set_aside"
HISTORY = "history"

_NOTICE_TOKENS = 50
_LEAST_TOKENS = 30


class _Reading(Deferred, extra="forbid"):
    name: str
    start: int = Field(default=0, ge=0, description="The character to start at.")
    find: str | None = Field(default=None, description="Go on from `start` to this text.")


def read_spec() -> ToolSpec:
    description = "Read a page of a text that was shortened. The earlier messages have the name 'history'."
    return ToolSpec(READ_TOOL, description, _Reading.model_json_schema(schema_generator=Untitled))


class Archive:
    def __init__(self, earlier: list[Message], *, is_readable: bool = False) -> None:
        self.is_readable = is_readable
        """Only by an agent that has tools, since another's model may take none."""
        self.earlier = earlier
        """The messages before those that the model is sent."""
        self.read_oldest: Callable[[], list[Message]] | None = None
        """In a chat, it reads from the store the messages that came before even those."""
        self.page_tokens = 1000
        self._texts: dict[str, str] = {}

    @property
    def is_empty(self) -> bool:
        return not (self.earlier or self._texts or self.read_oldest)

    def shortened(self, text: str, tokens: int, name: str = "") -> str:
        """The start and the end of a text, in about this many tokens. The whole is kept to be read.

        With no `name` it is known by its content, so a notice from an earlier run names no other text.
        """
        if tokens_in(text) <= max(tokens, _NOTICE_TOKENS + _LEAST_TOKENS):
            return text
        name = name or f"text-{digest(text)[:6]}"
        self._texts[name] = text
        kept = max(tokens - _NOTICE_TOKENS, _LEAST_TOKENS)
        start, end = first_tokens(text, kept * 2 // 3), last_tokens(text, kept // 3)
        notice = f"{len(text) - len(start) - len(end):,} characters are left out here."
        if self.is_readable:
            notice += f" {_how_to_read(name, len(start))}"
        return f"{start}\n[{notice}]\n{end}"

    def read(self, arguments: str) -> str:
        """Answer a call to the tool. Raises `ToolError` if it is not valid."""
        try:
            asked = _Reading.model_validate_json(arguments)
        except ValueError as error:
            raise ToolError(f"Invalid arguments for {READ_TOOL}: {explain(error)}") from None
        text = self._history() if asked.name == HISTORY else self._texts.get(asked.name)
        if text is None:
            raise ToolError(
                f"No text named {asked.name} is kept. If it was a read's result, read that again."
            )
        start = asked.start
        if asked.find:
            if (found := text.find(asked.find, start)) < 0:
                return f"That is not in {asked.name} after character {start}."
            start = max(start, found - self.page_tokens // 2)
        if start >= len(text):
            return f"{asked.name} has only {len(text):,} characters."
        page = first_tokens(text[start : start + 4 * self.page_tokens], self.page_tokens)
        end = start + len(page)
        rest = _how_to_read(asked.name, end) if end < len(text) else "That is the end."
        return f"{page}\n[Characters {start} to {end} of {len(text)}. {rest}]"

    def _history(self) -> str:
        return as_history([*(self.read_oldest() if self.read_oldest else ()), *self.earlier])


def _how_to_read(name: str, start: int) -> str:
    return f'To read on, call {READ_TOOL} with name "{name}" and start {start}.'


def as_history(messages: list[Message]) -> str:
    lines = []
    for message in messages:
        if isinstance(message, Reply):
            lines += [f"You: {message.text}"] if message.text else []
            lines += [f"You called {call.name} with {dumps(call.arguments)}" for call in message.calls]
        elif isinstance(message, ToolResult):
            lines.append(f"{message.name} {'failed' if message.is_error else 'returned'}: {message.text}")
        else:
            lines.append(f"User: {message.text}")
    return "\n".join(lines)

"""What is sent to a model and what comes back, in a form that belongs to no provider."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from remit.models.files import File
from remit.models.usage import Usage


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model sees it.

    Attributes:
        name: The name by which the model calls it.
        description: What it does.
        parameters: Its arguments, as the JSON Schema of an object.
    """

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call that a model asked for."""

    id: str
    """Pairs the call with its `ToolResult`."""
    name: str
    """The name of the tool."""
    arguments: dict[str, Any] | str
    """The arguments by name, or the model's text if that was not a JSON object."""


@dataclass(frozen=True, slots=True)
class UserMessage:
    """What the user said, or the input that an agent was given."""

    text: str
    """All the text of the message. If it has `parts`, this is their texts together."""
    parts: tuple[str | File, ...] = ()
    """Its texts and files in order, if it has files or several texts. Otherwise this is empty."""
    role: Literal["user"] = "user"
    """Tells the kinds of message apart in JSON."""

    @property
    def content(self) -> tuple[str | File, ...]:
        """The message's texts and files in order: `parts`, or else just `text`."""
        return self.parts or (self.text,)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a model is told of one of its calls."""

    call_id: str
    """The `id` of the `ToolCall` that this answers."""
    name: str
    """The name of the tool."""
    text: str
    """The result, or what went wrong."""
    is_error: bool = False
    """Whether the call failed or was refused."""
    role: Literal["tool"] = "tool"
    """Tells the kinds of message apart in JSON."""


@dataclass(frozen=True, slots=True)
class Reply:
    """One turn of a model."""

    text: str = ""
    """What the model wrote. A typed answer is JSON."""
    calls: tuple[ToolCall, ...] = ()
    """The tool calls that it asked for. Remit gives a call a new id if its own is empty or taken."""
    stop: Literal["end", "cut_off", "refused", "paused"] = "end"
    """Why the reply ended. "end" follows a whole answer or whole tool calls, and only then do tools run."""
    usage: Usage | None = None
    """The tokens that the provider reported, or None if it reported none.

    If its `usd` is above zero, that is the call's cost, in place of the one that the model's price gives.
    """
    raw: Any = None
    """JSON that the adapter needs back in later turns, such as signed thinking."""
    model: str = ""
    """The name of the model that replied. Remit fills it in."""
    role: Literal["assistant"] = "assistant"
    """Tells the kinds of message apart in JSON."""


Message = UserMessage | Reply | ToolResult
"""One message of a conversation: a `UserMessage`, a `Reply` or a `ToolResult`."""


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """Everything that a model is given for one turn.

    Attributes:
        messages: The conversation so far, oldest first.
        instructions: The system prompt.
        examples: Pairs of a user's text and the right answer, to be shown before `messages`.
        tools: The tools that the model may call.
        output_schema: The JSON Schema of the final answer, or None for free text.
        must_call: The names of the tools that have yet to succeed before an answer will be accepted.
        max_output_tokens: The most tokens that the reply may have. The budget has reserved this many.
        settings: The agent's `settings`, for the provider.
        agent: The name of the agent that is asking.
        turn: How many of the model's own replies are in `messages`.
        effort: How hard a reasoning model is to think, such as "low" or "high". With None, the agent has not
            said.
        on_text: If it is set, the adapter may call it with each piece of the reply's text as that arrives.
    """

    messages: tuple[Message, ...]
    instructions: str = ""
    examples: tuple[tuple[str, str], ...] = ()
    tools: tuple[ToolSpec, ...] = ()
    output_schema: dict[str, Any] | None = None
    must_call: tuple[str, ...] = ()
    max_output_tokens: int = 4096
    settings: Mapping[str, Any] = field(default_factory=dict)
    agent: str = ""
    turn: int = 0
    effort: str | None = None
    on_text: Callable[[str], object] | None = field(default=None, repr=False, compare=False)

"""What is sent to a model and what comes back, in a form that belongs to no provider."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from remit.models.files import File
from remit.models.usage import Usage


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model sees it. `parameters` is the JSON Schema of an object."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call that a model asked for. `arguments` stays text when it is not a JSON object."""

    id: str
    name: str
    arguments: dict[str, Any] | str


@dataclass(frozen=True, slots=True)
class UserMessage:
    """`parts` is set when it has files or several texts, and `text` is then those texts together."""

    text: str
    parts: tuple[str | File, ...] = ()
    role: Literal["user"] = "user"

    @property
    def content(self) -> tuple[str | File, ...]:
        return self.parts or (self.text,)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a model is told of one of its calls."""

    call_id: str
    name: str
    text: str
    is_error: bool = False
    role: Literal["tool"] = "tool"


@dataclass(frozen=True, slots=True)
class Reply:
    """One turn of a model.

    `stop` is "end" after a whole answer or whole tool calls; tools run after no other kind.
    `usage` holds the tokens that the provider reported, and is None when it reported none. If its `usd`
    is above zero, that is the call's cost, in place of the one that the model's price gives.
    `raw` is JSON that the adapter needs back in later turns, such as signed thinking.
    Remit fills in `model`, and gives a call a new id if its own is empty or taken.
    """

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Literal["end", "cut_off", "refused", "paused"] = "end"
    usage: Usage | None = None
    raw: Any = None
    model: str = ""
    role: Literal["assistant"] = "assistant"


Message = UserMessage | Reply | ToolResult


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """Everything that a model is given for one turn.

    `examples` are pairs of a user's text and the right answer, to be shown before `messages`.
    `output_schema` is the JSON Schema of the final answer, or None for free text.
    `must_call` names tools that have yet to succeed before an answer will be accepted.
    `turn` is the number of the model's own replies in `messages`.
    `on_text`, if set, may be called with each piece of the reply's text as it arrives.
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

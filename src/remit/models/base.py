"""The seam between Remit and a model."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypedDict

from remit.errors import UsageError
from remit.models.files import File
from remit.models.messages import Message, ModelRequest, Reply, UserMessage
from remit.models.pacing import Pacer
from remit.models.usage import Price

FRAMING_TOKENS = 24
"""Allowed for the role markers and ids that a provider puts around each message, call and tool."""

MAX_PREAMBLES = 256


class _NotGiven:
    def __repr__(self) -> str:
        return "NOT_GIVEN"


NOT_GIVEN: Any = _NotGiven()
"""The default of a model's options. It leaves the class attribute in force, which a subclass may have set."""


class ModelOptions(TypedDict, total=False):
    """The keyword arguments of `Model`, to annotate a constructor of your own that passes them on."""

    timeout: float
    """The most seconds that one attempt may take."""
    max_attempts: int
    fallback: "str | Model | None"
    """Called when the attempts are used up on errors that could pass, such as an overload."""
    max_concurrency: int | None
    requests_per_minute: int | None
    context_window: int | None
    """The most tokens that it takes. An agent keeps its conversation inside this."""
    count_tokens: Callable[[str], int] | None
    """The model's own tokenizer, which makes reservations far smaller than a token for each byte."""


class Model(ABC):
    """The base class of model adapters. To connect a model, subclass it and write `respond`.

    Each argument is also a class attribute, which a subclass may set to change the default.

    Args:
        timeout: The most seconds that one attempt may take. The default is 600.
        max_attempts: How many attempts to make while the errors are retryable, such as an overload. The
            default is 3.
        fallback: A model or model string to call once those attempts are used up. By default there is none.
        max_concurrency: How many calls of this model object may run at once in this process. By default there
            is no limit.
        requests_per_minute: How many of its calls may start in any minute in this process. By default there
            is no limit.
        context_window: The most tokens that the model takes. An agent keeps its conversation inside this. By
            default it is not known.
        count_tokens: A function that counts a text's tokens with the model's own tokenizer. Without one, a
            budget reserves a token for each byte of new text.

    Attributes:
        name: The model's name in traces and errors.
        price: What its tokens cost, or None if that is not known.

    Raises:
        UsageError: A limit is not a number above zero.
    """

    name: str = "model"
    price: Price | None = None
    timeout: float = 600
    max_attempts: int = 3
    fallback: "str | Model | None" = None
    max_concurrency: int | None = None
    requests_per_minute: int | None = None
    context_window: int | None = None
    count_tokens: Callable[[str], int] | None = None

    def __init__(
        self,
        *,
        timeout: float = NOT_GIVEN,
        max_attempts: int = NOT_GIVEN,
        fallback: "str | Model | None" = NOT_GIVEN,
        max_concurrency: int | None = NOT_GIVEN,
        requests_per_minute: int | None = NOT_GIVEN,
        context_window: int | None = NOT_GIVEN,
        count_tokens: Callable[[str], int] | None = NOT_GIVEN,
    ) -> None:
        options: dict[str, object] = {
            "timeout": timeout,
            "max_attempts": max_attempts,
            "fallback": fallback,
            "max_concurrency": max_concurrency,
            "requests_per_minute": requests_per_minute,
            "context_window": context_window,
            "count_tokens": count_tokens,
        }
        for name, value in options.items():
            if value is NOT_GIVEN:
                continue
            if name not in ("fallback", "count_tokens") and not isinstance(value, int | float | None):
                raise UsageError(f"{name} must be a number, not {value!r}.")
            if isinstance(value, int | float) and not value > 0:
                raise UsageError(f"{name} must be more than zero, not {value}.")
            setattr(self, name, value)

    @cached_property
    def _pacer(self) -> Pacer:
        return Pacer(self.max_concurrency, self.requests_per_minute)

    @abstractmethod
    async def respond(self, request: ModelRequest) -> Reply:
        """Send a request once, with no retries.

        Remit makes any further attempts itself, so that a budget sees each one. An adapter must keep to
        `request.max_output_tokens`.

        Args:
            request: Everything that the model is given for this turn.

        Returns:
            The model's reply, with the tokens that it used.

        Raises:
            ModelError: The provider failed, or could not be reached.
        """

    def input_bound(self, request: ModelRequest) -> int:
        """Work out how many input tokens a budget must reserve for a request.

        No tokenizer makes more than a token from a byte. That bound is loose, so it is used only for text
        that neither `count_tokens` nor the provider has counted.

        Args:
            request: The request that is about to be sent.

        Returns:
            A number of input tokens that the request cannot exceed.
        """
        added, size = 0, self.count_tokens or _bytes_in
        for message in reversed(request.messages):
            if isinstance(message, Reply) and message.usage and message.model == self.name:
                resent = max(message.usage.output_tokens, _bound(message, size))
                return message.usage.input_tokens + resent + self._resent_reasoning(message) + added
            added += _bound(message, size)
            if isinstance(message, Reply) and message.raw:  # thinking that goes back, with no count of it
                added += len(json.dumps(message.raw))
        texts = preamble(request)
        start = self.hidden_tokens(request) + sum(size(text) + FRAMING_TOKENS for text in texts)
        if self._counts:
            start = min(start, self._counts.get(_preamble_key(request), start))
        return start + added

    def _resent_reasoning(self, reply: Reply) -> int:
        """The most that a reply's reasoning adds to a later prompt, beyond its count as output."""
        return 0

    @cached_property
    def _counts(self) -> dict[int, int]:
        """For each preamble, the least that the provider has counted in a prompt that began with it."""
        return {}

    def _note_count(self, request: ModelRequest, input_tokens: int) -> None:
        if len(request.messages) == 1:
            if len(self._counts) >= MAX_PREAMBLES:
                self._counts.clear()
            key = _preamble_key(request)
            self._counts[key] = min(input_tokens, self._counts.get(key, input_tokens))

    def _price_for(self, request: ModelRequest) -> Price | None:
        """A request's settings may ask for a dearer variant."""
        return self.price

    def _least_output(self, request: ModelRequest) -> int:
        """The lowest output cap that the provider would take."""
        return 1

    def _window(self) -> int | None:
        return self.context_window

    def hidden_tokens(self, request: ModelRequest) -> int:
        """Allow for what the provider adds to the start of a prompt, as when it explains the tools.

        Args:
            request: The request that is about to be sent.

        Returns:
            The most tokens that the provider adds. `input_bound` includes them.
        """
        return 0

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


def preamble(request: ModelRequest) -> list[str]:
    """The texts of a request that come before its messages."""
    texts = [request.instructions, *(text for pair in request.examples for text in pair)]
    texts += [tool.name + tool.description + json.dumps(tool.parameters) for tool in request.tools]
    return [*texts, json.dumps(request.output_schema)] if request.output_schema else texts


def _preamble_key(request: ModelRequest) -> int:
    return hash((*preamble(request), len(request.examples), request.effort, repr(dict(request.settings))))


def _bound(message: Message, size: Callable[[str], int]) -> int:
    bound = size(message.text) + FRAMING_TOKENS
    if isinstance(message, Reply):
        for call in message.calls:
            bound += size(call.id + call.name + json.dumps(call.arguments)) + FRAMING_TOKENS
    elif isinstance(message, UserMessage):
        for part in message.parts:
            bound += FRAMING_TOKENS + (part.tokens if isinstance(part, File) else 0)
    return bound


def _bytes_in(text: str) -> int:
    return len(text if text.isascii() else text.encode(errors="replace"))

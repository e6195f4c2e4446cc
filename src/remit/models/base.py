"""The seam between Remit and a model."""

import json
from abc import ABC, abstractmethod

from remit.models.messages import Message, ModelRequest, Reply
from remit.models.usage import Price

FRAMING_TOKENS = 24
"""Allowed for the role markers and ids that a provider puts around each message, call and tool."""


class Model(ABC):
    """Subclass this and write `respond` to connect a model.

    `price` is None when it is unknown. `timeout` is the most seconds that one attempt may take.
    """

    name: str = "model"
    price: Price | None = None
    timeout: float = 600

    @abstractmethod
    async def respond(self, request: ModelRequest) -> Reply:
        """Send the request once, with no retries. Raise `ModelError` for a provider's failure."""

    def input_bound(self, request: ModelRequest) -> int:
        """A number of input tokens that this request cannot exceed.

        No tokenizer makes more than a token from a byte. That bound is loose, so it is used only for what
        was added since this model last reported its usage.
        """
        added = 0
        for message in reversed(request.messages):
            if isinstance(message, Reply) and message.usage and message.model == self.name:
                resent = max(message.usage.output_tokens, _bound(message))
                return message.usage.input_tokens + resent + added
            added += _bound(message)
        return added + sum(_size(text) + FRAMING_TOKENS for text in preamble(request))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


def preamble(request: ModelRequest) -> list[str]:
    """The texts of a request that come before its messages."""
    texts = [request.instructions, *(text for pair in request.examples for text in pair)]
    texts += [tool.name + tool.description + json.dumps(tool.parameters) for tool in request.tools]
    return [*texts, json.dumps(request.output_schema)] if request.output_schema else texts


def _bound(message: Message) -> int:
    calls = message.calls if isinstance(message, Reply) else ()
    texts = [message.text, *(call.id + call.name + json.dumps(call.arguments) for call in calls)]
    return sum(_size(text) + FRAMING_TOKENS for text in texts)


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))

"""A history that outlives a run."""

from typing import Annotated, Any, Literal

from pydantic import Field

from remit.agent.content import as_parts, user_message
from remit.models import Message, Reply
from remit.models.deferred import Deferred


class Conversation(Deferred, frozen=True):  # type: ignore[misc]
    """What an agent and a user have said so far. It is a pydantic model, so it stores as JSON.

    Keep it on your side: whoever can edit it can put words in the model's or a tool's mouth.
    """

    format: Literal[1] = 1
    messages: tuple[Annotated[Message, Field(discriminator="role")], ...] = ()
    setup: str = ""
    """Hashes of what the replies were made with, and of the messages that are the user's own."""

    def add(self, message: Any) -> "Conversation":
        """A copy with a user's message at the end: text, a `File`, a list of those, or any JSON value."""
        return self.model_copy(update={"messages": (*self.messages, user_message(as_parts(message)))})

    @property
    def answer(self) -> str:
        """The agent's latest reply."""
        return next((each.text for each in reversed(self.messages) if isinstance(each, Reply)), "")

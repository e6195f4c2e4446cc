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
    """The version of this model's stored form."""
    messages: tuple[Annotated[Message, Field(discriminator="role")], ...] = ()
    """The user's messages, the agent's replies and the results of its tool calls, oldest first."""
    setup: str = ""
    """Hashes of what the replies were made with, and of the messages that are the user's own."""

    def add(self, message: Any) -> "Conversation":
        """Add a user's message.

        Args:
            message: Text, a `File`, a list of those, or any JSON value.

        Returns:
            A copy with the message at the end. This conversation is not changed.
        """
        return self.model_copy(update={"messages": (*self.messages, user_message(as_parts(message)))})

    @property
    def answer(self) -> str:
        """The text of the agent's latest reply, or "" if it has not replied."""
        return next((each.text for each in reversed(self.messages) if isinstance(each, Reply)), "")

"""Models, their messages and their prices."""

from remit.errors import ModelError
from remit.models.base import Model
from remit.models.local import LocalModel
from remit.models.messages import Message, ModelRequest, Reply, ToolCall, ToolResult, ToolSpec, UserMessage
from remit.models.usage import Price

__all__ = [
    "LocalModel",
    "Message",
    "Model",
    "ModelError",
    "ModelRequest",
    "Price",
    "Reply",
    "ToolCall",
    "ToolResult",
    "ToolSpec",
    "UserMessage",
]

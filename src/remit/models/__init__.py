"""Models, their messages and their prices."""

from remit.errors import ModelError
from remit.models.base import Model
from remit.models.embeddings import Embedder, LocalEmbedder
from remit.models.files import File
from remit.models.hosted.anthropic import AnthropicModel
from remit.models.hosted.chat import OllamaModel, OpenAIChatModel
from remit.models.hosted.profiles import Profile
from remit.models.hosted.responses import OpenAIModel
from remit.models.local import LocalModel
from remit.models.messages import Message, ModelRequest, Reply, ToolCall, ToolResult, ToolSpec, UserMessage
from remit.models.usage import Price

__all__ = [
    "AnthropicModel",
    "Embedder",
    "File",
    "LocalEmbedder",
    "LocalModel",
    "Message",
    "Model",
    "ModelError",
    "ModelRequest",
    "OllamaModel",
    "OpenAIChatModel",
    "OpenAIModel",
    "Price",
    "Profile",
    "Reply",
    "ToolCall",
    "ToolResult",
    "ToolSpec",
    "UserMessage",
]

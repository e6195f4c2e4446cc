"""llama.cpp's server drops a request's tools in silence if its chat template has no place for them."""

from typing import Any

from remit.errors import ModelError
from remit.models.usage import Usage

SERVER = "llama.cpp"
"""Its `Server` header."""


async def shows_tools(client: Any, url: str) -> bool:
    """Whether the model sees the tools, by the server's own account. True if it does not say.

    Args:
        client: Either SDK's.
        url: The address of its API.
    """
    try:
        said = await client.get(f"{url.removesuffix('/v1')}/props", cast_to=object, options={"timeout": 10})
        return said["chat_template_caps"]["supports_tools"] is not False
    except Exception:  # an older server, or a proxy that hides that page
        return True


def hides_tools(name: str, usage: Usage | None) -> ModelError:
    return ModelError(
        f"{name} was never shown its tools, so its answer is not used. The server lacks a chat template that "
        "has tools. Start llama.cpp with --jinja and --chat-template-file, or use a model that has one.",
        billed=True,
        usage=usage,
    )

"""Model strings, such as `local:HuggingFaceTB/SmolLM2-1.7B-Instruct`."""

from collections.abc import Callable
from functools import cache

from remit.errors import UsageError
from remit.models.base import Model
from remit.models.hosted.anthropic import AnthropicModel
from remit.models.hosted.chat import OllamaModel, OpenAIChatModel
from remit.models.hosted.responses import OpenAIModel
from remit.models.local import LocalModel

_PROVIDERS: dict[str, Callable[[str], Model]] = {
    "anthropic": AnthropicModel,
    "openai": OpenAIModel,
    "openai-chat": OpenAIChatModel,
    "ollama": OllamaModel,
    "local": LocalModel,
}


@cache
def model_named(name: str) -> Model:
    """The one model object for a model string. Nothing is loaded or contacted until it is first called."""
    provider, _, model = name.partition(":")
    if provider not in _PROVIDERS or not model:
        forms = ", ".join(f"{known}:NAME" for known in _PROVIDERS)
        raise UsageError(f"Unknown model {name!r}. A model string is one of: {forms}.")
    return _PROVIDERS[provider](model)


def is_model_string(name: str) -> bool:
    return name.partition(":")[0] in _PROVIDERS

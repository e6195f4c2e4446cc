"""Model strings, such as `local:HuggingFaceTB/SmolLM2-1.7B-Instruct`."""

from collections.abc import Callable
from functools import cache, partial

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
    "azure": partial(OpenAIModel, provider="azure"),
    "bedrock": partial(AnthropicModel, provider="bedrock"),
    "vertex": partial(AnthropicModel, provider="vertex"),
    "gemini": partial(OpenAIChatModel, provider="gemini"),
    "openrouter": partial(OpenAIChatModel, provider="openrouter"),
    "groq": partial(OpenAIChatModel, provider="groq"),
    "deepseek": partial(OpenAIChatModel, provider="deepseek"),
    "mistral": partial(OpenAIChatModel, provider="mistral"),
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


def fallback_of(model: Model) -> Model | None:
    return model_named(model.fallback) if isinstance(model.fallback, str) else model.fallback


def with_fallbacks(model: Model) -> list[Model]:
    """The model, and then each that a call could fall back to."""
    chain = [model]
    while (fallback := fallback_of(chain[-1])) and fallback not in chain:
        chain.append(fallback)
    return chain


def is_model_string(name: str) -> bool:
    return name.partition(":")[0] in _PROVIDERS

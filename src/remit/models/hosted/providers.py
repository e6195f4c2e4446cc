"""The providers that Remit knows by name: where they are, and where their keys are kept."""

import os
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

ProviderName = Literal[
    "anthropic",
    "azure",
    "bedrock",
    "deepseek",
    "gemini",
    "groq",
    "mistral",
    "ollama",
    "openai",
    "openrouter",
    "vertex",
]


@dataclass(frozen=True)
class Provider:
    name: ProviderName
    sdk: Literal["anthropic", "openai"]
    url: str
    """Empty where it depends on the account."""
    url_variable: str
    key_variables: tuple[str, ...]
    domains: tuple[str, ...]
    price_list: str
    """Its id in genai-prices."""
    path: str = ""
    """Added to a URL from the environment that has no path."""

    def url_from_environment(self) -> str:
        url = os.environ.get(self.url_variable, "").strip().rstrip("/")
        return url + self.path if url and not urlsplit(url).path else url or self.url

    def key_from_environment(self) -> str | None:
        return next(filter(None, (os.environ.get(name, "").strip() for name in self.key_variables)), None)


def _compatible(name: ProviderName, domain: str, path: str, price_list: str, *more_keys: str) -> Provider:
    keys = (f"{name.upper()}_API_KEY", *more_keys)
    url = f"https://{domain}{path}"
    return Provider(name, "openai", url, f"{name.upper()}_BASE_URL", keys, (domain,), price_list, path)


_ALL = (
    Provider(
        name="anthropic",
        sdk="anthropic",
        url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY",),
        domains=("api.anthropic.com",),
        price_list="anthropic",
    ),
    Provider(
        name="bedrock",
        sdk="anthropic",
        url="",
        url_variable="ANTHROPIC_BEDROCK_BASE_URL",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        domains=(),
        price_list="aws",
    ),
    Provider(
        name="vertex",
        sdk="anthropic",
        url="",
        url_variable="ANTHROPIC_VERTEX_BASE_URL",
        key_variables=(),
        domains=(),
        price_list="google",
    ),
    Provider(
        name="openai",
        sdk="openai",
        url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variables=("OPENAI_API_KEY",),
        domains=("openai.com",),
        price_list="openai",
    ),
    Provider(
        name="azure",
        sdk="openai",
        url="",
        url_variable="AZURE_OPENAI_ENDPOINT",
        key_variables=("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        domains=("azure.com",),
        price_list="azure",
        path="/openai/v1",
    ),
    Provider("ollama", "openai", "http://127.0.0.1:11434/v1", "OLLAMA_HOST", (), (), ""),
    _compatible("gemini", "generativelanguage.googleapis.com", "/v1beta/openai", "google", "GOOGLE_API_KEY"),
    _compatible("openrouter", "openrouter.ai", "/api/v1", "openrouter"),
    _compatible("groq", "api.groq.com", "/openai/v1", "groq"),
    _compatible("deepseek", "api.deepseek.com", "", "deepseek"),
    _compatible("mistral", "api.mistral.ai", "/v1", "mistral"),
)
PROVIDERS: dict[str, Provider] = {provider.name: provider for provider in _ALL}


def provider_at(host: str, client: object, sdk: str) -> Provider | None:
    """The provider that one of its SDK's cloud clients or a host's name stands for."""
    client_classes = " ".join(each.__name__ for each in type(client).__mro__).lower()
    for name in ("azure", "bedrock", "vertex"):
        if name in client_classes:
            return PROVIDERS[name]
    for provider in _ALL:
        if provider.sdk == sdk and any(f".{host}".endswith(f".{domain}") for domain in provider.domains):
            return provider
    return None

"""What the hosted adapters share: the client, the price, the options and the handling of errors."""

import asyncio
import json
import os
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any, ClassVar, Unpack
from urllib.parse import urlsplit

from remit.errors import ModelError
from remit.models.base import Model, ModelOptions
from remit.models.hosted import failures, schemas
from remit.models.messages import Message, ModelRequest, Reply, ToolCall, UserMessage
from remit.models.prices import listing, published_price
from remit.models.usage import Price, Usage

Json = dict[str, Any]

_RESERVED = {
    "model",
    "messages",
    "input",
    "stream",
    "n",
    "previous_response_id",
    "conversation",
    "max_tokens",
    "max_output_tokens",
    "max_completion_tokens",
}


class HostedOptions(ModelOptions, total=False):
    api_key: str | None
    base_url: str | None
    client: Any
    """The SDK's own async client. Its retries are switched off, since a budget must see every request."""
    price: Price | None
    settings: Mapping[str, Any] | None
    """Fields for the request's body, under an agent's own `settings`."""
    stream: bool
    """Stream every reply, and not only those of agents that ask for it."""


class HostedModel(Model):
    prefix: ClassVar[str]
    sdk: ClassVar[str]
    default_url: ClassVar[str]
    long_cache = False

    def __init__(self, model: str, **options: Unpack[HostedOptions]) -> None:
        self.model, self.name = model, f"{self.prefix}:{model}"
        own = {key: value for key, value in options.items() if key not in ModelOptions.__annotations__}
        if unknown := own.keys() - HostedOptions.__annotations__.keys():
            raise TypeError(
                f"{type(self).__name__} has no option {min(unknown)!r}. Provider options go in `settings`."
            )
        self._options: Json = own
        self._clients: dict[Any, tuple[Any, AsyncIterator[Any]]] = {}
        shared: Any = {key: value for key, value in options.items() if key not in own}
        super().__init__(**shared)

    @abstractmethod
    def _body(self, request: ModelRequest) -> Json: ...

    @abstractmethod
    def _create(self, client: Any) -> Callable[..., Any]: ...

    @abstractmethod
    async def _gathered(self, events: AsyncIterator[Json], on_text: Callable[[str], object]) -> Json | None:
        """A stream put together into the body that it stands for, or None if it ended early."""

    @abstractmethod
    def _reply(self, body: Json, request: ModelRequest) -> Reply: ...

    @abstractmethod
    def _new_client(self, sdk: Any, key: str | None) -> Any: ...

    @property
    def price(self) -> Price | None:  # type: ignore[override]
        given: Price | None = self._options.get("price")
        return given or published_price(
            self.model, self.sdk, self._url, self.long_cache, int(time.time() // 3600)
        )

    def _window(self) -> int | None:
        listed = listing(self.model, self.sdk, self._url)
        return self.context_window or (listed and listed.model.context_window)

    @property
    def _url(self) -> str:
        given = getattr(self._options.get("client"), "base_url", None) or self._options.get("base_url")
        return str(given or os.environ.get(f"{self.sdk.upper()}_BASE_URL") or self.default_url).rstrip("/")

    @property
    def _host(self) -> str:
        return urlsplit(self._url).hostname or ""

    def input_bound(self, request: ModelRequest) -> int:
        """Settings can hold prompt text, such as more tools."""
        settings = [each for each in (self._options.get("settings"), request.settings) if each]
        return super().input_bound(request) + sum(len(json.dumps(dict(s), default=str)) for s in settings)

    async def respond(self, request: ModelRequest) -> Reply:
        client = await self._client()
        streams = bool(request.on_text or self._options.get("stream"))
        body = _merged(self._body(request), self._settings(request, streams))
        named = {
            key: body.pop(key)
            for key in ("model", "messages", "input", "max_tokens", "extra_headers")
            if key in body
        }
        headers = named.get("extra_headers", {})
        try:
            json.dumps(body, allow_nan=False), "".join(headers.values())
        except (TypeError, ValueError) as error:
            raise ModelError(f"The settings of {self.name} must be JSON, and headers text: {error}") from None
        secrets = [getattr(client, name, None) for name in ("api_key", "auth_token")]
        secrets += failures.credentials({**getattr(client, "default_headers", {}), **headers})
        try:
            response = await self._create(client)(
                **named, stream=streams, extra_body=body, timeout=self.timeout
            )
            if streams:
                async with response:
                    events = (event.to_dict(warnings=False) async for event in response)
                    answer = await self._gathered(events, request.on_text or len)
            elif isinstance(response, str):
                raise ModelError(
                    f"{self.name} got a reply from {self._host} that is not JSON. Check its URL."
                )
            else:
                answer = response.to_dict(warnings=False)
            if answer is None:
                raise ModelError(f"The stream from {self.name} ended early.", retryable=True, billed=True)
            reply = self._reply(answer, request)
        except ModelError as error:
            raise failures.without(secrets, error) from None
        except Exception as error:
            failure = failures.translated(self.name, error, secrets)
            given = self._options.get("client") or self._options.get("api_key")
            if failure.status == 401 and not (given or self._key_from_environment()):
                failure.args = (f"{failure} {self._missing_key()}",)
            raise failure from None
        if schemas.needs_wrapping(request.output_schema):
            return replace(reply, text=schemas.unwrapped(reply.text))
        return reply

    def _settings(self, request: ModelRequest, streams: bool) -> Json:
        settings = _merged(dict(self._options.get("settings") or {}), request.settings)
        if reserved := settings.keys() & _RESERVED:
            raise ModelError(
                f"Remit sets {min(reserved)!r} itself. For the output cap, use max_output_tokens."
            )
        return settings

    async def _client(self) -> Any:
        if client := self._options.get("client"):
            return self._without_retries(client)
        key = self._options.get("api_key") or self._key_from_environment()
        which = (asyncio.get_running_loop(), self._url, key)
        if which not in self._clients:
            try:
                sdk = await asyncio.to_thread(import_module, self.sdk)
            except ImportError:
                raise ModelError(f"{self.name} needs its SDK. Run `pip install {self.sdk}`.") from None
            if which not in self._clients:
                keeper = self._keep(which, self._without_retries(self._new_client(sdk, key)))
                self._clients[which] = (await anext(keeper), keeper)
        return self._clients[which][0]

    async def _keep(self, which: Any, client: Any) -> AsyncIterator[Any]:
        """A client belongs to one event loop, and a loop closes its async generators when it ends."""
        try:
            yield client
        finally:
            self._clients.pop(which, None)
            await client.close()

    def _key_from_environment(self) -> str | None:
        return os.environ.get(f"{self.sdk.upper()}_API_KEY", "").strip() or None

    def _missing_key(self) -> ModelError:
        return ModelError(f"{self.name} needs a key. Set {self.sdk.upper()}_API_KEY, or pass `api_key`.")

    def _without_retries(self, client: Any) -> Any:
        return client.with_options(max_retries=0)

    def _raw(self, content: Any) -> Json:
        url = urlsplit(self._url)
        return {"from": f"{self.prefix} {url.netloc.rpartition('@')[2]}{url.path}", "content": content}

    def _own_raw(self, reply: Reply) -> Any:
        """What this provider sent beyond text and calls. No other provider is ever shown it."""
        mine = isinstance(reply.raw, dict) and reply.raw.get("from") == self._raw(None)["from"]
        return reply.raw["content"] if mine else None

    def _unknown_stop(self, reason: Any, usage: Usage | None, *, retryable: bool = False) -> ModelError:
        message = f"{self.name} stopped for the reason {reason!r}, so its reply is not used."
        return ModelError(message, retryable=retryable, billed=True, usage=usage)


def conversation(request: ModelRequest) -> list[Message]:
    """The examples, as earlier turns, and then the messages."""
    form = '{{"value": {}}}' if schemas.needs_wrapping(request.output_schema) else "{}"
    examples = [
        m for said, answer in request.examples for m in (UserMessage(said), Reply(form.format(answer)))
    ]
    return [*examples, *request.messages]


def tool_call(id: Any, name: Any, arguments: Any) -> ToolCall:
    """Arguments may come as an object, as JSON text, or as nothing."""
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = (
                parsed if isinstance(parsed := json.loads(arguments.strip() or "{}"), dict) else arguments
            )
    return ToolCall(id or "", name or "", {} if arguments is None else arguments)


def arguments_of(call: ToolCall) -> Json:
    """Arguments that were cut off go back as none, since servers reject broken JSON in the history."""
    return call.arguments if isinstance(call.arguments, dict) else {}


def usage(input: Any, output: Any, read: Any = 0, written: Any = 0) -> Usage | None:
    """No request is empty, so an input of zero means that nothing was counted."""
    return Usage(input, output, read or 0, written or 0) if input and output is not None else None


def _merged(base: Json, changes: Mapping[str, Any]) -> Json:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(base.get(key), dict):
            value = _merged(base[key], value)
        merged[key] = [*base[key], *value] if key == "tools" and key in base else value
    return merged

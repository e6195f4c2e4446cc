"""What the hosted adapters share: the client, the price, the options and the handling of errors."""

import asyncio
import inspect
import json
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import replace
from functools import wraps
from importlib import import_module
from typing import Any, ClassVar, TypeVar, cast
from urllib.parse import urlsplit

from remit.errors import ModelError, UsageError
from remit.models import replies
from remit.models.base import NOT_GIVEN, Model, ModelOptions, preamble
from remit.models.hosted import failures, llama_cpp, schemas
from remit.models.hosted.profiles import Profile, profile_of
from remit.models.hosted.providers import PROVIDERS, Provider, ProviderName, provider_at
from remit.models.hosted.wire import Json, billed, merged
from remit.models.messages import ModelRequest, Reply
from remit.models.prices import Listed, Variant, published_price, published_window, variant_in
from remit.models.usage import Price

F = TypeVar("F", bound=Callable[..., None])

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
    """The keyword arguments of the hosted adapters, to annotate a function that passes them on."""

    api_key: str | None
    base_url: str | None
    client: Any
    """The SDK's own async client. Its retries are switched off, since a budget must see every request."""
    provider: ProviderName | None
    """Whose address, key, prices and rules apply. Without it, the address decides the last two."""
    profile: Profile | None
    """Entries that replace Remit's own for what the host and model accept."""
    price: Price | None
    settings: Mapping[str, Any] | None
    """Fields for the request's body, under an agent's own `settings`."""
    stream: bool
    """Stream every reply, and not only those of agents that ask for it."""


def explains_unknown_options(init: F) -> F:
    """Make a constructor say where an option such as `temperature` belongs, as Python's error would not."""
    known = inspect.signature(init).parameters.keys()

    @wraps(init)
    def checked(self: object, /, *args: Any, **keywords: Any) -> None:
        if unknown := keywords.keys() - known:
            raise TypeError(
                f"{type(self).__name__} has no option {min(unknown)!r}. Provider options go in `settings`."
            )
        init(self, *args, **keywords)

    return cast(F, checked)


class HostedModel(Model):
    prefix: ClassVar[str]
    sdk: ClassVar[str]
    default_url: ClassVar[str]
    long_cache = False
    enforces_open_schemas: ClassVar[bool] = True
    """Whether the protocol's field takes a schema that cannot be made strict."""

    @explains_unknown_options
    def __init__(
        self,
        model: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        client: Any = None,
        provider: ProviderName | None = None,
        profile: Profile | None = None,
        price: Price | None = None,
        settings: Mapping[str, Any] | None = None,
        stream: bool = False,
        timeout: float = NOT_GIVEN,
        max_attempts: int = NOT_GIVEN,
        fallback: str | Model | None = NOT_GIVEN,
        max_concurrency: int | None = NOT_GIVEN,
        requests_per_minute: int | None = NOT_GIVEN,
        context_window: int | None = NOT_GIVEN,
        count_tokens: Callable[[str], int] | None = NOT_GIVEN,
    ) -> None:
        provider_name = provider or self.sdk
        known = [name for name, each in PROVIDERS.items() if each.sdk == self.sdk]
        if provider_name not in known:
            raise UsageError(
                f"The provider of {type(self).__name__} is one of: {', '.join(known)}. "
                f"It was given {provider!r}."
            )
        if profile is not None:
            profile = Profile.model_validate(profile)
        if not isinstance(price, Price | None):
            raise UsageError(
                f"`price` is a `remit.models.Price`, not {price!r}. "
                "For example, Price(3, 15) is $3 for a million input tokens and $15 for output."
            )
        self._provider_name = provider_name
        prefix = self.prefix if provider_name == self.sdk else provider_name
        self.model, self.name = model, f"{prefix}:{model}"
        self._options: Json = {
            "api_key": api_key,
            "base_url": base_url,
            "client": client,
            "provider": provider,
            "profile": profile,
            "price": price,
            "settings": settings,
            "stream": stream,
        }
        self._server = ""
        """What the server called itself in its latest reply."""
        self._clients: dict[Any, tuple[Any, AsyncIterator[Any]]] = {}
        super().__init__(
            timeout=timeout,
            max_attempts=max_attempts,
            fallback=fallback,
            max_concurrency=max_concurrency,
            requests_per_minute=requests_per_minute,
            context_window=context_window,
            count_tokens=count_tokens,
        )

    @abstractmethod
    def _body(self, request: ModelRequest) -> Json: ...

    @abstractmethod
    def _resource(self, client: Any) -> Any:
        """The part of the SDK's client whose `create` sends a request."""

    @abstractmethod
    async def _gathered(self, events: AsyncIterator[Json], on_text: Callable[[str], object]) -> Json | None:
        """A stream put together into the body that it stands for, or None if it ended early."""

    @abstractmethod
    def _reply(self, body: Json, request: ModelRequest) -> Reply: ...

    @abstractmethod
    def _new_client(self, sdk: Any, key: str | None) -> Any: ...

    # Who is at the other end

    @property
    def profile(self) -> Profile:
        """What this host and model are taken to accept."""
        provider, override = self._provider, self._options.get("profile")
        given = tuple(override.model_dump(exclude_unset=True).items()) if override else ()
        return profile_of(provider.name if provider else None, self.model, given)

    @property
    def _account(self) -> Provider:
        """Whose environment variables are read."""
        account = PROVIDERS[self._provider_name]
        is_moved = self._provider_name == self.sdk and account.url != self.default_url
        return replace(account, url=self.default_url) if is_moved else account

    @property
    def _provider(self) -> Provider | None:
        if self._options.get("provider"):
            return self._account
        return provider_at(self._host, self._options.get("client"), self.sdk)

    @property
    def _url(self) -> str:
        given = getattr(self._options.get("client"), "base_url", None) or self._options.get("base_url")
        return str(given or self._account.url_from_environment()).rstrip("/")

    @property
    def _host(self) -> str:
        return urlsplit(self._url).hostname or self._account.name

    # Prices and sizes

    @property
    def price(self) -> Price | None:  # type: ignore[override]
        """The price that was given, or else the published one. It is None if there is neither."""
        return self._price_of(())

    def _price_for(self, request: ModelRequest) -> Price | None:
        variant = variant_in(self._given_settings(request))
        return self._price_of(variant) if variant else self.price

    def _price_of(self, variant: Variant) -> Price | None:
        given: Price | None = self._options.get("price")
        return given or published_price(self._listed, variant, self.long_cache, int(time.time() // 3600))

    @property
    def _listed(self) -> Listed:
        if provider := self._provider:
            return Listed(self.model, provider.price_list, "")
        return Listed(self.model, self.sdk, self._url)

    def _window(self) -> int | None:
        return self.context_window or published_window(self._listed)

    def input_bound(self, request: ModelRequest) -> int:
        """Work out how many input tokens a budget must reserve for a request.

        This adds the size of the settings to `Model.input_bound`, since they can hold prompt text such as
        more tools.

        Args:
            request: The request that is about to be sent.

        Returns:
            A number of input tokens that the request cannot exceed.
        """
        settings = [each for each in (self._options.get("settings"), request.settings) if each]
        return super().input_bound(request) + sum(len(json.dumps(dict(s), default=str)) for s in settings)

    def _added_to_schemas(self, request: ModelRequest) -> int:
        """How many bytes longer the schemas are as they are sent than as they were given."""
        output = self._output(request)
        sent = [output.enforced, output.prompt, *(schemas.for_tool(t.parameters) for t in request.tools)]
        given = [request.output_schema, *(t.parameters for t in request.tools)]
        return max(len(json.dumps([*filter(None, sent)])) - len(json.dumps([*filter(None, given)])), 0)

    def _output(self, request: ModelRequest) -> schemas.Output:
        return schemas.output(request, self.profile, takes_open_schemas=self.enforces_open_schemas)

    def _instructions(self, request: ModelRequest) -> str:
        return "\n\n".join(filter(None, [request.instructions, self._output(request).prompt]))

    def _effort(self, request: ModelRequest) -> str | None:
        return request.effort if self.profile.takes_effort else None

    # A call

    async def respond(self, request: ModelRequest) -> Reply:
        if self.context_window and self.profile.cuts_long_prompts:
            self._refuse_what_would_be_cut(request, self.context_window)
        client = await self._client()
        streams = bool(request.on_text or self._options.get("stream"))
        body = merged(self._body(request), self._settings(request, streams))
        headers = body.pop("extra_headers", {})
        try:
            json.dumps(body, allow_nan=False), "".join(headers.values())
        except (TypeError, ValueError) as error:
            raise ModelError(f"The settings of {self.name} must be JSON, and headers text: {error}") from None
        secrets = [getattr(client, name, None) for name in ("api_key", "auth_token", "access_token")]
        secrets += failures.credentials({**getattr(client, "default_headers", {}), **headers})
        named = {key: body.pop(key) for key in ("model", "messages", "input", "max_tokens") if key in body}
        arguments = named | {"extra_body": body, "extra_headers": headers, "timeout": self.timeout}
        try:
            resource = self._resource(client)
            answer = await (
                self._streamed(resource, arguments, request) if streams else self._whole(resource, arguments)
            )
            reply = self._priced(self._reply(answer, request), answer, request)
            may_be_blind = request.tools and not reply.calls and self._server == llama_cpp.SERVER
            if may_be_blind and not await llama_cpp.shows_tools(client, self._url):
                raise llama_cpp.hides_tools(self.name, reply.usage)
            return self._tidied(reply, request)
        except ModelError as error:
            raise failures.without(secrets, error) from None
        except Exception as error:
            if call := failures.refused_call(error, secrets):
                return Reply(calls=(call,))
            failure = failures.translated(self.name, error, secrets)
            given = self._options.get("client") or self._options.get("api_key")
            if failure.status == 401 and not (given or self._account.key_from_environment()):
                failure.args = (f"{failure} {self._missing_key()}",)
            raise failure from None

    def _refuse_what_would_be_cut(self, request: ModelRequest, window: int) -> None:
        """Without a tokenizer, a token is taken to be four bytes, as in English."""
        text = "\n".join([*preamble(request), *(each.text for each in request.messages)])
        tokens = self.count_tokens(text) if self.count_tokens else len(text.encode(errors="replace")) // 4
        if tokens > window:
            raise ModelError(
                f"The prompt is too long for {self.name}, whose server would cut it short with no error: "
                f"about {tokens:,} tokens, in a context window of {window:,}. "
                "Shorten it, or raise both the server's window and `context_window`."
            )

    async def _whole(self, resource: Any, arguments: Json) -> Json:
        """The body is parsed here, since the SDK would round a long number in a call's arguments."""
        response = await resource.with_raw_response.create(**arguments, stream=False)
        self._server, content = response.headers.get("server", ""), await response.http_response.aread()
        if not content.lstrip().startswith(b"{") and "json" not in response.headers.get("content-type", ""):
            raise ModelError(f"{self.name} got a reply from {self._host} that is not JSON. Check its URL.")
        answer: Json = replies.parse(content)
        return answer

    async def _streamed(self, resource: Any, arguments: Json, request: ModelRequest) -> Json:
        tags, on_text = self.profile.think_tags, request.on_text or len
        thinking = replies.Thinking(on_text, may_lack_opening=tags == "closing")
        async with await resource.create(**arguments, stream=True) as response:
            self._server = response.response.headers.get("server", "")
            events = (event.to_dict(warnings=False) async for event in response)
            answer = await self._gathered(events, on_text if tags == "none" else thinking.feed)
        if answer is None:
            raise ModelError(f"The stream from {self.name} ended early.", retryable=True, billed=True)
        thinking.end()
        return answer

    def _priced(self, reply: Reply, body: Json, request: ModelRequest) -> Reply:
        """Add the cost, if the reply gives it or names the variant that it was billed as."""
        if not (used := reply.usage):
            return reply
        counts = body.get("usage") or {}
        named = {name: value for name, value in (body | counts).items() if isinstance(value, str)}
        variant = variant_in(self._given_settings(request) | named)
        used.usd = billed(counts)
        if not used.usd and variant != variant_in(self._given_settings(request)):
            if price := self._price_of(variant):
                used.usd = price.cost(used)
            else:
                used.estimated_calls = int(self._price_for(request) is not None)
        if self.profile.counts_whole_prompt:
            self._note_count(request, used.input_tokens)
        return reply

    def _tidied(self, reply: Reply, request: ModelRequest) -> Reply:
        text, profile = reply.text, self.profile
        if profile.think_tags != "none":
            text = replies.without_thinking(text, may_lack_opening=profile.think_tags == "closing")
        is_an_answer = reply.stop == "end" and not reply.calls
        tools = [tool.name for tool in request.tools]
        if is_an_answer and tools and not profile.parses_calls and replies.holds_a_call(text, tools):
            raise failures.unparsed_call(self.name, self._host, reply.usage)
        if schemas.needs_wrapping(request.output_schema):
            text = schemas.unwrapped(text)
        return replace(reply, text=text)

    def _given_settings(self, request: ModelRequest) -> Json:
        return merged(dict(self._options.get("settings") or {}), request.settings)

    def _settings(self, request: ModelRequest, streams: bool) -> Json:
        settings = self._given_settings(request)
        if reserved := settings.keys() & _RESERVED:
            raise ModelError(
                f"Remit sets {min(reserved)!r} itself, so take it out of `settings`. "
                "To limit the reply's length, give the agent `max_output_tokens`."
            )
        return settings

    # The client

    async def _client(self) -> Any:
        if client := self._options.get("client"):
            return self._without_retries(client)
        key = self._options.get("api_key") or self._account.key_from_environment()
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

    def _missing_key(self) -> ModelError:
        variables = "".join(f"Set {name}, or " for name in self._account.key_variables[:1])
        return ModelError(f"{self.name} needs a key. {variables}{'pass' if variables else 'Pass'} `api_key`.")

    def _without_retries(self, client: Any) -> Any:
        return client.with_options(max_retries=0)

    # What only this provider is shown

    def _raw(self, content: Any) -> Json:
        url = urlsplit(self._url)
        place = url.netloc.rpartition("@")[2] + url.path or self._account.name
        return {"from": f"{self.prefix} {place}", "content": content}

    def _own_raw(self, reply: Reply) -> Any:
        """What this provider sent beyond text and calls. No other provider is ever shown it."""
        mine = isinstance(reply.raw, dict) and reply.raw.get("from") == self._raw(None)["from"]
        return reply.raw["content"] if mine else None

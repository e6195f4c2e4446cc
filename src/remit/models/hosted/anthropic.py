"""Anthropic's Messages API."""

import hashlib
import json
import os
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Literal

from remit.errors import ModelError, UsageError
from remit.models.base import NOT_GIVEN, Model
from remit.models.files import PDF, File
from remit.models.hosted import failures, schemas
from remit.models.hosted.base import HostedModel, explains_unknown_options
from remit.models.hosted.profiles import Profile
from remit.models.hosted.providers import PROVIDERS, ProviderName
from remit.models.hosted.wire import Json, arguments_of, conversation, tool_call, usage
from remit.models.messages import Message, ModelRequest, Reply, ToolResult
from remit.models.replies import arguments_from
from remit.models.usage import Price, Usage

_STOPS: dict[str, Any] = {
    "end_turn": "end",
    "tool_use": "end",
    "stop_sequence": "end",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refused",
    "pause_turn": "paused",
}
_THINKING = ("thinking", "redacted_thinking")


class AnthropicModel(HostedModel):
    """A model behind Anthropic's Messages API. The model string `anthropic:NAME` makes one.

    It needs the `anthropic` package.

    Args:
        model: The model's name at the provider.
        cache: How long the provider keeps the prompt cached, or None for no caching.
        api_key: The key. With None, it is read from `ANTHROPIC_API_KEY`, or the cloud's credentials are used.
        base_url: The address of the API. With None, it is `ANTHROPIC_BASE_URL` or Anthropic's own, or else
            that of `provider`.
        client: The SDK's own async client, in place of one that Remit makes. A copy is used with its retries
            off, since a budget must see every request.
        provider: Whose address, key, prices and profile apply: "anthropic", "bedrock" or "vertex". With None,
            the address decides the prices and the profile.
        profile: What the host and model accept. The fields that you set replace those that Remit would
            choose.
        price: What tokens cost. With None, it is the published price, if there is one.
        settings: More fields for the request's body, such as `temperature`, and `extra_headers`. An agent's
            own `settings` override them.
        stream: Whether to stream every reply, and not only those of agents that ask for it.
        timeout: The most seconds that one attempt may take. The default is 600.
        max_attempts: How many attempts to make while the errors are retryable, such as an overload. The
            default is 3.
        fallback: A model or model string to call once those attempts are used up. By default there is none.
        max_concurrency: How many calls of this model object may run at once in this process. By default there
            is no limit.
        requests_per_minute: How many of its calls may start in any minute in this process. By default there
            is no limit.
        context_window: The most tokens that the model takes. An agent keeps its conversation inside this. The
            default is the published size, if there is one.
        count_tokens: A function that counts a text's tokens with the model's own tokenizer. Without one, a
            budget reserves a token for each byte of new text.

    Raises:
        UsageError: An argument is not valid.
    """

    prefix = sdk = "anthropic"
    default_url = PROVIDERS["anthropic"].url
    enforces_open_schemas = False

    @explains_unknown_options
    def __init__(
        self,
        model: str,
        *,
        cache: Literal["5m", "1h"] | None = "5m",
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
        if cache not in ("5m", "1h", None):
            raise UsageError(f'cache is "5m", "1h" or None, not {cache!r}.')
        super().__init__(
            model,
            api_key=api_key,
            base_url=base_url,
            client=client,
            provider=provider,
            profile=profile,
            price=price,
            settings=settings,
            stream=stream,
            timeout=timeout,
            max_attempts=max_attempts,
            fallback=fallback,
            max_concurrency=max_concurrency,
            requests_per_minute=requests_per_minute,
            context_window=context_window,
            count_tokens=count_tokens,
        )
        self.long_cache = cache == "1h"
        self._cache = cache

    def hidden_tokens(self, request: ModelRequest) -> int:
        return (1000 if request.tools or request.output_schema else 50) + self._added_to_schemas(request)

    def _least_output(self, request: ModelRequest) -> int:
        thinking = self._given_settings(request).get("thinking")
        budget = thinking.get("budget_tokens") if isinstance(thinking, Mapping) else None
        return budget + 1 if isinstance(budget, int) else 1

    def _new_client(self, sdk: Any, key: str | None) -> Any:
        if self._account.name == "anthropic":
            if not key and not os.environ.get("ANTHROPIC_AUTH_TOKEN"):
                raise self._missing_key()
            return sdk.AsyncAnthropic(api_key=key, base_url=self._url)
        if "claude" not in self.model and not self.model.startswith("arn:"):
            raise ModelError(
                f"{self.name} is not a Claude model, and `{self._account.name}:` runs only those. "
                "For others, use `gemini:`, or `OpenAIChatModel` with the cloud's compatible `base_url`."
            )
        try:
            if self._account.name == "bedrock":
                return sdk.AsyncAnthropicBedrock(api_key=key, base_url=self._url or None)
            return sdk.AsyncAnthropicVertex(access_token=key, base_url=self._url or None)
        except ValueError as error:  # such as a missing region
            raise ModelError(f"{self.name} is not set up: {error}") from None

    def _without_retries(self, client: Any) -> Any:
        # Its own span would count each call's usage a second time.
        return client.with_options(max_retries=0, open_telemetry={"traces": False})

    def _resource(self, client: Any) -> Any:
        return client.messages

    def _body(self, request: ModelRequest) -> Json:
        system, enforced, effort = (
            self._instructions(request),
            self._output(request).enforced,
            self._effort(request),
        )
        config = {"effort": effort, "format": enforced and {"type": "json_schema", "schema": enforced}}
        tools = [
            {"name": t.name, "description": t.description, "input_schema": schemas.for_tool(t.parameters)}
            for t in request.tools
        ]
        optional = {
            "tools": tools,
            "system": [{"type": "text", "text": system, **self._cache_mark}] if system.strip() else None,
            "output_config": {key: value for key, value in config.items() if value},
            **(self._cache_mark if self.profile.automatic_cache else {}),
        }
        body = {
            "model": self.model,
            "max_tokens": request.max_output_tokens,
            "messages": self._messages(request),
        }
        return body | {key: value for key, value in optional.items() if value}

    @property
    def _cache_mark(self) -> Json:
        if not self._cache:
            return {}
        # Five minutes is the default, and the clouds' older models refuse a `ttl`.
        ttl = {"ttl": self._cache} if self.long_cache or self.profile.automatic_cache else {}
        return {"cache_control": {"type": "ephemeral", **ttl}}

    def _messages(self, request: ModelRequest) -> list[Json]:
        messages: list[Json] = []
        start = self._start_of(request) if self.profile.binds_thinking else None
        for message in conversation(request):
            role, blocks = "assistant" if isinstance(message, Reply) else "user", self._blocks(message, start)
            if message is request.messages[0] and len(blocks) > 1:
                blocks[0] |= self._cache_mark  # the part that parallel branches share
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += blocks
            elif blocks:
                messages.append({"role": role, "content": blocks})
        if messages and messages[-1]["role"] == "user" and not self.profile.automatic_cache:
            messages[-1]["content"][-1] |= self._cache_mark
        return messages

    def _start_of(self, request: ModelRequest) -> str:
        """A hash of the parts of a prompt that a compaction or a new tool changes."""
        start = [self._instructions(request), [tool.name for tool in request.tools], request.messages[0].text]
        return hashlib.sha256(json.dumps(start).encode()).hexdigest()[:16]

    def _blocks(self, message: Message, start: str | None) -> list[Json]:
        """Thinking that was signed for another `start` than this is left out."""
        if isinstance(message, ToolResult):
            result = {"tool_use_id": message.call_id, "content": message.text or "(empty)"}
            return [{"type": "tool_result", **result, "is_error": message.is_error}]
        if not isinstance(message, Reply):
            parts = [part for part in message.content if isinstance(part, File) or part.strip()]
            return [_part(part) for part in parts or ["(empty)"]]
        calls = [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": arguments_of(c)} for c in message.calls
        ]
        if raw := self._own_raw(message):
            ours = iter(calls)
            blocks = [block | next(ours) if block["type"] == "tool_use" else block for block in raw]
            if start and message.raw.get("start", start) != start:
                blocks = [block for block in blocks if block["type"] not in _THINKING]
            while blocks and blocks[-1]["type"] in _THINKING:  # the API refuses a turn that ends in it
                blocks.pop()
            return blocks
        return ([_part(message.text)] if message.text.strip() else []) + calls

    async def _gathered(self, events: AsyncIterator[Json], on_text: Callable[[str], object]) -> Json | None:
        message: Json = {}
        blocks: dict[int, Json] = {}
        arguments: dict[int, str] = {}
        async for event in events:
            kind, delta = event["type"], event.get("delta", {})
            if kind == "message_start":
                message = event["message"]
            elif kind == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif kind == "message_delta":  # usage is a running total
                counts = {
                    key: value for key, value in (event.get("usage") or {}).items() if value is not None
                }
                message |= delta | {"usage": (message.get("usage") or {}) | counts if counts else None}
            elif kind == "content_block_delta":
                index = event["index"]
                if "partial_json" in delta:
                    arguments[index] = arguments.get(index, "") + delta["partial_json"]
                elif "citation" in delta:
                    blocks[index]["citations"] = [*(blocks[index].get("citations") or ()), delta["citation"]]
                else:
                    blocks[index] |= {
                        k: (blocks[index].get(k) or "") + v for k, v in delta.items() if k != "type" and v
                    }
                    if delta.get("text"):
                        on_text(delta["text"])
        for index, text in arguments.items():
            blocks[index]["input"] = arguments_from(text)
        return message | {"content": list(blocks.values())} if message.get("stop_reason") else None

    def _reply(self, body: Json, request: ModelRequest) -> Reply:
        blocks = [block for block in body["content"] if block["type"] != "text" or block["text"]]
        used, reason = _usage(body.get("usage") or {}), body.get("stop_reason")
        if reason not in _STOPS:
            raise failures.unknown_stop(
                self.name, reason, used, retryable=reason == "schema_enforcement_failed"
            )
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        if reason == "refusal":
            text = text or (body.get("stop_details") or {}).get("explanation") or ""
        calls = tuple(
            tool_call(b["id"], b["name"], b.get("input")) for b in blocks if b["type"] == "tool_use"
        )
        plain = all(block["type"] in ("text", "tool_use") for block in blocks)
        # A thinking block that was cut off before its signature would be rejected.
        whole = [block for block in blocks if block["type"] != "thinking" or block.get("signature")]
        raw = None if plain else self._raw(whole)
        if raw and self.profile.binds_thinking:
            raw["start"] = self._start_of(request)
        return Reply(text, calls, _STOPS[reason], used, raw)


def _part(part: str | File) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": part.data}
    return {"type": "document" if part.media_type == PDF else "image", "source": source}


def _usage(reported: Json) -> Usage | None:
    """`input_tokens` leaves out the cache here, and the totals leave out the provider's own compaction."""
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    passes = reported.get("iterations") or [reported]
    fresh, output, read, written = (sum(each.get(name) or 0 for each in passes) for name in names)
    counted = all(each.get("output_tokens") is not None for each in passes)
    return usage(fresh + read + written, output if counted else None, read, written)

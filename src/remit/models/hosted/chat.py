"""Chat Completions, as OpenAI and the many servers that imitate it speak it."""

import hashlib
import json
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from decimal import Decimal
from typing import Any, Literal

from remit.errors import ModelError, UsageError
from remit.models.base import NOT_GIVEN, Model
from remit.models.files import PDF, File
from remit.models.hosted import failures, schemas
from remit.models.hosted.base import explains_unknown_options
from remit.models.hosted.profiles import Profile
from remit.models.hosted.providers import ProviderName
from remit.models.hosted.responses import REASONING_TOKENS, OpenAIModel, output_format
from remit.models.hosted.wire import Json, arguments_of, conversation, tool_call, usage
from remit.models.messages import Message, ModelRequest, Reply, ToolResult, UserMessage
from remit.models.usage import FREE, Price, Usage

_STOPS: dict[str, Any] = {
    "stop": "end",
    "tool_calls": "end",
    "": "end",  # Snowflake leaves it empty
    "length": "cut_off",
    "model_length": "cut_off",
    "content_filter": "refused",
}
_PRIVATE = ("reasoning", "reasoning_content", "reasoning_details", "extra_content")
"""Fields in which servers keep thinking and its signatures, and which they want back."""


class OpenAIChatModel(OpenAIModel):
    """A model behind the Chat Completions API, at OpenAI or any compatible server.

    The model string `openai-chat:NAME` makes one, and so do `groq:NAME` and the like. For vLLM, llama.cpp or
    a gateway, give a `base_url`. It needs the `openai` package.

    Args:
        model: The model's name at the provider.
        cap_field: The field of the request that holds the output cap. With None, it is the `cap_field` of the
            profile.
        api_key: The key. With None, it is read from `OPENAI_API_KEY`, or from the provider's own variable.
        base_url: The address of the API. With None, it is `OPENAI_BASE_URL` or OpenAI's own, or else that of
            `provider`.
        client: The SDK's own async client, in place of one that Remit makes. A copy is used with its retries
            off, since a budget must see every request.
        provider: Whose address, key, prices and profile apply: "openai", "azure", "deepseek", "gemini",
            "groq", "mistral", "ollama" or "openrouter". With None, the address decides the prices and the
            profile.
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

    prefix = "openai-chat"

    @explains_unknown_options
    def __init__(
        self,
        model: str,
        *,
        cap_field: Literal["max_tokens", "max_completion_tokens"] | None = None,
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
        if cap_field not in (None, "max_tokens", "max_completion_tokens"):
            raise UsageError(f'`cap_field` is "max_tokens" or "max_completion_tokens", not {cap_field!r}.')
        self._cap_field = cap_field

    def hidden_tokens(self, request: ModelRequest) -> int:
        # Any model's template may be behind it.
        return (1000 if request.tools or request.output_schema else 300) + self._added_to_schemas(request)

    def _resent_reasoning(self, reply: Reply) -> int:
        return REASONING_TOKENS if self._own_raw(reply) else 0

    def _resource(self, client: Any) -> Any:
        return client.chat.completions

    def _settings(self, request: ModelRequest, streams: bool) -> Json:
        settings = super()._settings(request, streams)
        if streams and self.profile.stream_options:
            return {"stream_options": {"include_usage": True}} | settings
        return settings

    def _body(self, request: ModelRequest) -> Json:
        functions = [
            {"name": t.name, "description": t.description, "parameters": schemas.for_tool(t.parameters)}
            for t in request.tools
        ]
        format = output_format(self._output(request))
        optional = {
            "tools": [{"type": "function", "function": function} for function in functions],
            "response_format": format and {"type": "json_schema", "json_schema": format},
            "reasoning_effort": self._effort(request),
        }
        return {
            "model": self.model,
            "messages": self._messages(request),
            self._cap_field or self.profile.cap_field: request.max_output_tokens,
            **{key: value for key, value in optional.items() if value},
        }

    def _effort(self, request: ModelRequest) -> str | None:
        if not request.tools or self.profile.effort_with_tools:
            return super()._effort(request)
        if request.effort not in (None, "none"):
            raise ModelError(
                f"{self.name} cannot both reason and use tools over Chat Completions. "
                "Use `openai:`, `azure:` or `OpenAIModel`, or leave `effort` out."
            )
        return "none"

    def _messages(self, request: ModelRequest) -> list[Json]:
        instructions, profile = self._instructions(request), self.profile
        messages: list[Json] = [{"role": "system", "content": instructions}] if instructions else []
        for message in conversation(request):
            follows_a_result = bool(messages) and messages[-1]["role"] == "tool"
            if isinstance(message, UserMessage) and follows_a_result and not profile.user_after_tool:
                messages.append({"role": "assistant", "content": "OK."})
            messages.append(self._message(message, profile))
        return messages

    def _message(self, message: Message, profile: Profile) -> Json:
        if isinstance(message, ToolResult):
            return {"role": "tool", "tool_call_id": _id(message.call_id, profile), "content": message.text}
        if not isinstance(message, Reply):
            has_files = any(isinstance(part, File) for part in message.parts)
            return {
                "role": "user",
                "content": [_part(p) for p in message.parts] if has_files else message.text,
            }
        own = self._own_raw(message) if profile.takes_reasoning_back else None
        raw = own or {"message": {}, "calls": [{}] * len(message.calls)}
        calls = [
            {
                "id": _id(c.id, profile),
                "type": "function",
                "function": {"name": c.name, "arguments": json.dumps(arguments_of(c))},
                **private,
            }
            for c, private in zip(message.calls, raw["calls"], strict=True)
        ]
        # Some servers reject null content.
        return {"role": "assistant", "content": message.text, **raw["message"]} | (
            {"tool_calls": calls} if calls else {}
        )

    async def _gathered(self, events: AsyncIterator[Json], on_text: Callable[[str], object]) -> Json | None:
        message: Json = {}
        calls: list[Json] = []
        reason = counts = tier = None
        ended_with_usage = False
        async for chunk in events:
            counts, tier = chunk.get("usage") or counts, chunk.get("service_tier") or tier
            ended_with_usage = bool(chunk.get("usage")) and not chunk.get("choices")
            for choice in chunk.get("choices") or ():
                if choice.get("index"):
                    continue
                reason, delta = choice.get("finish_reason") or reason, choice.get("delta") or {}
                if text := _text(delta.get("content")):
                    on_text(text)
                for key in ("content", "refusal", *_PRIVATE):
                    if part := text if key == "content" else delta.get(key):
                        message[key] = _joined(key, message.get(key), part)
                for part in delta.get("tool_calls") or ():
                    _add_to(calls, part)
        whole = {"message": message | {"tool_calls": calls}, "finish_reason": reason}
        # With no reason, a call with no arguments may be one that was cut short.
        is_whole = reason or (ended_with_usage and all(call["function"]["arguments"] for call in calls))
        return {"choices": [whole], "usage": counts, "service_tier": tier} if is_whole else None

    def _reply(self, body: Json, request: ModelRequest) -> Reply:
        if error := body.get("error"):
            raise failures.reported(self.name, error)
        choice, used = body["choices"][0], _usage(body.get("usage") or {})
        message, reason = choice["message"], choice.get("finish_reason") or ""
        if reason not in _STOPS:
            raise failures.unknown_stop(self.name, reason, used)
        listed = message.get("tool_calls") or []
        calls = tuple(
            tool_call(c.get("id"), c["function"].get("name"), c["function"].get("arguments")) for c in listed
        )
        stop: Any = "refused" if message.get("refusal") else _STOPS[reason]
        if (
            stop == "end"
            and (calls or not reason)
            and used
            and used.output_tokens >= request.max_output_tokens
        ):
            stop = "cut_off"  # some servers close a call that the cap cut short, and label it whole
        private = {"message": _private(message), "calls": [_private(call) for call in listed]}
        raw = self._raw(private) if private["message"] or any(private["calls"]) else None
        return Reply(message.get("refusal") or _text(message.get("content")), calls, stop, used, raw)


class OllamaModel(OpenAIChatModel):
    """A model on an Ollama server. The model string `ollama:NAME` makes one.

    It needs the `openai` package, but is never sent the OpenAI key from the environment.

    Args:
        model: The model's name at the provider.
        cap_field: The field of the request that holds the output cap. With None, it is the `cap_field` of the
            profile.
        api_key: A key, for a server that needs one.
        base_url: The address of the API. With None, it is made from `OLLAMA_HOST`, or is
            `http://127.0.0.1:11434/v1`.
        client: The SDK's own async client, in place of one that Remit makes. A copy is used with its retries
            off, since a budget must see every request.
        provider: This is ignored, as the provider is always "ollama".
        profile: What the host and model accept. The fields that you set replace those that Remit would
            choose.
        price: What tokens cost. By default they are free.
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
        context_window: The most tokens that the model takes. An agent keeps its conversation inside this.
            Give it, since Ollama cuts a longer prompt short with no error. Remit then refuses to send one.
        count_tokens: A function that counts a text's tokens with the model's own tokenizer. Without one, a
            budget reserves a token for each byte of new text.

    Raises:
        UsageError: An argument is not valid.
    """

    prefix = "ollama"

    @explains_unknown_options
    def __init__(
        self,
        model: str,
        *,
        cap_field: Literal["max_tokens", "max_completion_tokens"] | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        client: Any = None,
        provider: ProviderName | None = None,
        profile: Profile | None = None,
        price: Price | None = FREE,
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
        super().__init__(
            model,
            cap_field=cap_field,
            api_key=api_key,
            base_url=base_url,
            client=client,
            provider="ollama",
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

    @property
    def _url(self) -> str:
        if self._options.get("client") or self._options.get("base_url"):
            return super()._url
        host = (os.environ.get("OLLAMA_HOST") or "127.0.0.1").rstrip("/").removesuffix("/v1")
        if "://" not in host:
            host = f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"
        return f"{host}/v1"


def _id(id: str, profile: Profile) -> str:
    if profile.short_call_ids and not re.fullmatch("[A-Za-z0-9]{9}", id):
        return hashlib.sha256(id.encode()).hexdigest()[:9]
    return id


def _joined(key: str, so_far: Any, part: Any) -> Any:
    """A field of a streamed message, with its next part."""
    if key != "reasoning_details":
        return part if so_far is None or isinstance(part, dict) else so_far + part
    details = so_far or []
    for piece in part:
        last = details[-1] if details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type"))
        is_same = all(last.get(name) == piece.get(name) for name in ("type", "index"))
        if field and is_same and not (last.get("signature") and piece.get(field)):
            text = (last.get(field) or "") + (piece.get(field) or "")
            last |= {name: value for name, value in piece.items() if value} | {field: text}
        else:
            details.append(dict(piece))
    return details


def _add_to(calls: list[Json], part: Json) -> None:
    """Servers may give every call the index 0, no index or no id. A new id or a second name starts a call."""
    function, index, id = part.get("function") or {}, part.get("index"), part.get("id")
    call = next((c for c in reversed(calls) if index is None or c.get("index") == index), None)
    if id and (same := next((c for c in calls if c.get("id") == id and c.get("index") == index), None)):
        call = same
    elif call is None or (id and call.get("id")) or _names_another_call(part, call):
        calls.append(call := {"index": index, "function": {"name": "", "arguments": ""}})
    call |= {key: part[key] for key in ("id", *_PRIVATE) if part.get(key)}
    call["function"]["name"] = function.get("name") or call["function"]["name"]
    arguments = function.get("arguments") or ""
    call["function"]["arguments"] += arguments if isinstance(arguments, str) else _as_text(arguments)


def _names_another_call(part: Json, call: Json) -> bool:
    """Some servers repeat the name with each piece of the arguments."""
    name, so_far = (part.get("function") or {}).get("name"), call["function"]
    if not (name and so_far["name"]):
        return False
    if name != so_far["name"]:
        return True
    try:
        return so_far["arguments"].rstrip().endswith("}") and json.loads(so_far["arguments"]) is not None
    except (ValueError, RecursionError):
        return False


def _as_text(arguments: Any) -> str:
    """Arguments that were streamed as an object. The SDK has read their numbers as floats."""
    floats: list[str] = []
    json.loads(text := json.dumps(arguments), parse_float=floats.append)
    if any(len(Decimal(each).normalize().as_tuple().digits) > 15 for each in floats):
        return "(a number has more than 15 digits, and may have been rounded. Send it as text.)"
    return text


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def _private(part: Json) -> Json:
    return {key: part[key] for key in _PRIVATE if part.get(key)}


def _usage(counts: Json) -> Usage | None:
    input, output = counts.get("prompt_tokens"), counts.get("completion_tokens")
    if isinstance(input, int) and isinstance(
        counts.get("total_tokens"), int
    ):  # Gemini counts thinking only in the total
        output = max(output or 0, counts["total_tokens"] - input)
    cache = counts.get("prompt_tokens_details") or {}
    read = cache.get("cached_tokens") or counts.get("prompt_cache_hit_tokens")
    return usage(input, output, read, cache.get("cache_write_tokens"))


def _part(part: str | File) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.media_type == PDF:
        return {"type": "file", "file": {"filename": part.name, "file_data": part.url}}
    return {"type": "image_url", "image_url": {"url": part.url}}

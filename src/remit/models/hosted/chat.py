"""Chat Completions, as OpenAI and the many servers that imitate it speak it."""

import json
import os
import re
from collections.abc import AsyncIterator, Callable
from typing import Any, Literal, Unpack

from remit.models.files import PDF, File
from remit.models.hosted import failures
from remit.models.hosted.base import HostedOptions, Json, arguments_of, conversation, tool_call, usage
from remit.models.hosted.responses import OpenAIModel, output_format
from remit.models.messages import Message, ModelRequest, Reply, ToolResult
from remit.models.usage import FREE, Usage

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
    """`openai-chat:NAME`, at `OPENAI_BASE_URL` if that is set.

    `cap_field` is the field for the output cap. A server that does not know "max_completion_tokens" may
    ignore it, so the default is "max_tokens" except for OpenAI's own models and hosts.
    """

    prefix = "openai-chat"

    def __init__(
        self,
        model: str,
        *,
        cap_field: Literal["max_tokens", "max_completion_tokens"] | None = None,
        **options: Unpack[HostedOptions],
    ) -> None:
        super().__init__(model, **options)
        self._cap_field = cap_field

    def hidden_tokens(self, request: ModelRequest) -> int:
        return (
            1000 if request.tools or request.output_schema else 300
        )  # any model's template may be behind it

    def _create(self, client: Any) -> Any:
        return client.chat.completions.create

    def _settings(self, request: ModelRequest, streams: bool) -> Json:
        return ({"stream_options": {"include_usage": True}} if streams else {}) | super()._settings(
            request, streams
        )

    def _body(self, request: ModelRequest) -> Json:
        openais = self._host.endswith(("openai.com", "azure.com")) or re.match(r"gpt-\d|o\d", self.model)
        system = [{"role": "system", "content": request.instructions}] if request.instructions else []
        functions = [
            {"name": t.name, "description": t.description, "parameters": t.parameters} for t in request.tools
        ]
        typed = request.output_schema is not None
        optional = {
            "tools": [{"type": "function", "function": function} for function in functions],
            "response_format": typed and {"type": "json_schema", "json_schema": output_format(request)},
            "reasoning_effort": request.effort,
        }
        return {
            "model": self.model,
            "messages": system + [self._message(message) for message in conversation(request)],
            self._cap_field
            or ("max_completion_tokens" if openais else "max_tokens"): request.max_output_tokens,
            **{key: value for key, value in optional.items() if value},
        }

    def _message(self, message: Message) -> Json:
        if isinstance(message, ToolResult):
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        if not isinstance(message, Reply):
            has_files = any(isinstance(part, File) for part in message.parts)
            return {
                "role": "user",
                "content": [_part(p) for p in message.parts] if has_files else message.text,
            }
        raw = self._own_raw(message) or {"message": {}, "calls": [{}] * len(message.calls)}
        calls = [
            {
                "id": c.id,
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
        reason = counts = None
        async for chunk in events:
            counts = chunk.get("usage") or counts
            for choice in chunk.get("choices") or ():
                if choice.get("index"):
                    continue
                reason, delta = choice.get("finish_reason") or reason, choice.get("delta") or {}
                if text := _text(delta.get("content")):
                    on_text(text)
                for key in ("content", "refusal", *_PRIVATE):
                    if part := text if key == "content" else delta.get(key):
                        message[key] = (
                            message[key] + part if key in message and not isinstance(part, dict) else part
                        )
                for part in delta.get("tool_calls") or ():
                    _add_to(calls, part)
        whole = {"message": message | {"tool_calls": calls}, "finish_reason": reason}
        return {"choices": [whole], "usage": counts} if reason else None

    def _reply(self, body: Json, request: ModelRequest) -> Reply:
        if error := body.get("error"):
            raise failures.reported(self.name, error)
        choice, used = body["choices"][0], _usage(body.get("usage") or {})
        message, reason = choice["message"], choice.get("finish_reason") or ""
        if reason not in _STOPS:
            raise self._unknown_stop(reason, used)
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
    """`ollama:NAME`, at `OLLAMA_HOST` if that is set. It is free, and is never sent an OpenAI key."""

    prefix = "ollama"

    def __init__(self, model: str, **options: Unpack[HostedOptions]) -> None:
        options.setdefault("price", FREE)
        super().__init__(model, cap_field="max_tokens", **options)

    @property
    def _url(self) -> str:
        if self._options.get("client") or self._options.get("base_url"):
            return super()._url
        host = (os.environ.get("OLLAMA_HOST") or "127.0.0.1").rstrip("/").removesuffix("/v1")
        if "://" not in host:
            host = f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"
        return f"{host}/v1"

    def _key_from_environment(self) -> None:
        return None


def _add_to(calls: list[Json], part: Json) -> None:
    """Servers may give every call the index 0, no index or no id. A new id or a second name starts a call."""
    function, index, id = part.get("function") or {}, part.get("index"), part.get("id")
    call = next((c for c in reversed(calls) if index is None or c.get("index") == index), None)
    if id and (same := next((c for c in calls if c.get("id") == id and c.get("index") == index), None)):
        call = same
    elif call is None or (id and call.get("id")) or (function.get("name") and call["function"]["name"]):
        calls.append(call := {"index": index, "function": {"name": "", "arguments": ""}})
    call |= {key: part[key] for key in ("id", *_PRIVATE) if part.get(key)}
    call["function"]["name"] = function.get("name") or call["function"]["name"]
    arguments = function.get("arguments") or ""
    call["function"]["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def _private(part: Json) -> Json:
    return {key: part[key] for key in _PRIVATE if part.get(key)}


def _usage(counts: Json) -> Usage | None:
    input, output = counts.get("prompt_tokens"), counts.get("completion_tokens")
    if input and counts.get("total_tokens"):  # Gemini counts thinking only in the total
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

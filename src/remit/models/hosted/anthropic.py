"""Anthropic's Messages API."""

import json
import os
from collections.abc import AsyncIterator, Callable
from typing import Any, Literal, Unpack

from remit.errors import UsageError
from remit.models.files import PDF, File
from remit.models.hosted import schemas
from remit.models.hosted.base import (
    HostedModel,
    HostedOptions,
    Json,
    arguments_of,
    conversation,
    tool_call,
    usage,
)
from remit.models.messages import Message, ModelRequest, Reply, ToolResult
from remit.models.usage import Usage

_STOPS: dict[str, Any] = {
    "end_turn": "end",
    "tool_use": "end",
    "stop_sequence": "end",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refused",
    "pause_turn": "paused",
}


class AnthropicModel(HostedModel):
    """`anthropic:NAME`. `cache` is how long the prompt stays cached, or None for no caching."""

    prefix = sdk = "anthropic"
    default_url = "https://api.anthropic.com"

    def __init__(
        self, model: str, *, cache: Literal["5m", "1h"] | None = "5m", **options: Unpack[HostedOptions]
    ) -> None:
        if cache not in ("5m", "1h", None):
            raise UsageError(f'cache is "5m", "1h" or None, not {cache!r}.')
        super().__init__(model, **options)
        self.long_cache = cache == "1h"
        self._cache = {"cache_control": {"type": "ephemeral", "ttl": cache}} if cache else {}

    def hidden_tokens(self, request: ModelRequest) -> int:
        return 1000 if request.tools or request.output_schema else 50

    def _new_client(self, sdk: Any, key: str | None) -> Any:
        if not key and not os.environ.get("ANTHROPIC_AUTH_TOKEN"):
            raise self._missing_key()
        return sdk.AsyncAnthropic(api_key=key, base_url=self._url)

    def _without_retries(self, client: Any) -> Any:
        # Its own span would count each call's usage a second time.
        return client.with_options(max_retries=0, open_telemetry={"traces": False})

    def _create(self, client: Any) -> Any:
        return client.messages.create

    def _body(self, request: ModelRequest) -> Json:
        system, config = request.instructions, dict[str, Any]()
        if request.effort:
            config["effort"] = request.effort
        if request.output_schema is not None:
            schema = schemas.wrapped(request.output_schema)
            if not schemas.is_recursive(schema) and (enforced := schemas.strict(schema)):
                config["format"] = {"type": "json_schema", "schema": enforced}
            else:
                system += f"\n\nAnswer with only JSON that matches this schema: {json.dumps(schema)}"
        messages: list[Json] = []
        for message in conversation(request):
            role, blocks = "assistant" if isinstance(message, Reply) else "user", self._blocks(message)
            if message is request.messages[0] and len(blocks) > 1:
                blocks[0] |= self._cache  # the part that parallel branches share
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += blocks
            elif blocks:
                messages.append({"role": role, "content": blocks})
        tools = [
            {"name": t.name, "description": t.description, "input_schema": t.parameters}
            for t in request.tools
        ]
        optional = {
            "tools": tools,
            "system": [{"type": "text", "text": system, **self._cache}] if system.strip() else None,
            "output_config": config,
        }
        body = {
            "model": self.model,
            "max_tokens": request.max_output_tokens,
            "messages": messages,
            **self._cache,
        }
        return body | {key: value for key, value in optional.items() if value}

    def _blocks(self, message: Message) -> list[Json]:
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
            return [block | next(ours) if block["type"] == "tool_use" else block for block in raw]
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
            blocks[index]["input"] = tool_call("", "", text).arguments
        return message | {"content": list(blocks.values())} if message.get("stop_reason") else None

    def _reply(self, body: Json, request: ModelRequest) -> Reply:
        blocks = [block for block in body["content"] if block["type"] != "text" or block["text"]]
        used, reason = _usage(body.get("usage") or {}), body.get("stop_reason")
        if reason not in _STOPS:
            raise self._unknown_stop(reason, used, retryable=reason == "schema_enforcement_failed")
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        if reason == "refusal":
            text = text or (body.get("stop_details") or {}).get("explanation") or ""
        calls = tuple(
            tool_call(b["id"], b["name"], b.get("input")) for b in blocks if b["type"] == "tool_use"
        )
        plain = all(block["type"] in ("text", "tool_use") for block in blocks)
        # A thinking block that was cut off before its signature would be rejected.
        whole = [block for block in blocks if block["type"] != "thinking" or block.get("signature")]
        return Reply(text, calls, _STOPS[reason], used, None if plain else self._raw(whole))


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

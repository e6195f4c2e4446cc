"""OpenAI's Responses API."""

import json
from collections.abc import AsyncIterator, Callable
from typing import Any

from remit.errors import ModelError
from remit.models.files import PDF, File
from remit.models.hosted import failures, schemas
from remit.models.hosted.base import HostedModel
from remit.models.hosted.providers import PROVIDERS
from remit.models.hosted.wire import Json, arguments_of, conversation, tool_call, usage
from remit.models.messages import Message, ModelRequest, Reply, ToolResult

REASONING_TOKENS = 128
"""Allowed for each reasoning item that goes back, beyond its count as output. OpenAI has billed 65."""


class OpenAIModel(HostedModel):
    """A model behind OpenAI's Responses API. The model string `openai:NAME` makes one.

    Nothing is stored with the provider, so each request holds the whole conversation. It needs the `openai`
    package.

    Args:
        model: The model's name at the provider.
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

    prefix = sdk = "openai"
    default_url = PROVIDERS["openai"].url

    def hidden_tokens(self, request: ModelRequest) -> int:
        return (300 if request.tools or request.output_schema else 100) + self._added_to_schemas(request)

    def _resent_reasoning(self, reply: Reply) -> int:
        items = self._own_raw(reply)
        return REASONING_TOKENS * sum(item["type"] == "reasoning" for item in items or ())

    def _least_output(self, request: ModelRequest) -> int:
        return 16

    def _new_client(self, sdk: Any, key: str | None) -> Any:
        account = self._account
        if not self._url:
            raise ModelError(f"{self.name} needs an address. Set {account.url_variable}, or pass `base_url`.")
        if not key and account.key_variables and (self._url == account.url or account.name == "azure"):
            raise self._missing_key()
        # The SDK would send these from OpenAI's own variables to any host.
        private = () if account.name == "openai" else ("OpenAI-Organization", "OpenAI-Project")
        headers = {name: sdk.Omit() for name in private}
        return sdk.AsyncOpenAI(api_key=key or "none", base_url=self._url, default_headers=headers)

    def _resource(self, client: Any) -> Any:
        return client.responses

    def _body(self, request: ModelRequest) -> Json:
        tools = [
            {
                "type": "function",
                "name": t.name,
                "description": t.description,
                "parameters": schemas.for_tool(t.parameters),
                "strict": False,
            }
            for t in request.tools
        ]
        format, effort = output_format(self._output(request)), self._effort(request)
        optional = {
            "instructions": self._instructions(request),
            "tools": tools,
            "text": format and {"format": {"type": "json_schema", **format}},
            "reasoning": effort and {"effort": effort},
            "include": self.profile.encrypted_reasoning and ["reasoning.encrypted_content"],
        }
        return {
            "model": self.model,
            "input": [item for message in conversation(request) for item in self._items(message)],
            "max_output_tokens": request.max_output_tokens,
            "store": False,
            **{key: value for key, value in optional.items() if value},
        }

    def _items(self, message: Message) -> list[Json]:
        if isinstance(message, ToolResult):
            return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
        if not isinstance(message, Reply):
            return [{"role": "user", "content": [_part(part) for part in message.content]}]
        calls = [
            {
                "type": "function_call",
                "call_id": c.id,
                "name": c.name,
                "arguments": json.dumps(arguments_of(c)),
            }
            for c in message.calls
        ]
        raw = self._own_raw(message)
        if raw is None or any(map(_is_only_a_reference, raw)):
            said = {
                "type": "message",
                "role": "assistant",
                "content": message.text,
            }  # llama.cpp needs the type
            return [said, *calls] if message.text else calls
        ours = iter(calls)
        items = [
            _as_sent(item, next(ours), message) if item["type"] == "function_call" else item for item in raw
        ]
        while items and items[-1]["type"] == "reasoning":  # the API rejects reasoning that leads to nothing
            items.pop()
        return items

    async def _gathered(self, events: AsyncIterator[Json], on_text: Callable[[str], object]) -> Json | None:
        response = None
        async for event in events:
            if event["type"] == "response.output_text.delta":
                on_text(event["delta"])
            elif event["type"] == "error":
                raise failures.reported(self.name, event)
            elif event["type"] in ("response.completed", "response.incomplete", "response.failed"):
                response = event["response"]
        return response

    def _reply(self, body: Json, request: ModelRequest) -> Reply:
        counts = body.get("usage") or {}
        cache = counts.get("input_tokens_details") or {}
        used = usage(
            counts.get("input_tokens"),
            counts.get("output_tokens"),
            cache.get("cached_tokens"),
            cache.get("cache_write_tokens"),
        )
        if error := body.get("error"):
            failure = failures.reported(self.name, error)
            failure.usage, failure.retryable = (
                used,
                error.get("code") in ("server_error", "rate_limit_exceeded"),
            )
            raise failure
        status, items = body.get("status"), body.get("output") or []
        if status not in ("completed", "complete", "incomplete"):
            raise failures.unknown_stop(self.name, status, used)
        said = [item for item in items if item["type"] == "message" and item.get("phase") != "commentary"]
        parts = [part for item in said for part in item["content"]]
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        calls = [
            tool_call(i.get("call_id"), i["name"], i.get("arguments"))
            for i in items
            if i["type"] == "function_call"
        ]
        filtered = (body.get("incomplete_details") or {}).get("reason") == "content_filter"
        if filtered or any(part["type"] == "refusal" for part in parts):
            return Reply(text, tuple(calls), "refused", used)
        at_the_cap = used is not None and used.output_tokens >= request.max_output_tokens
        is_cut = status == "incomplete" or (at_the_cap and not self.profile.reports_cut_offs)
        return Reply(text, tuple(calls), "cut_off" if is_cut else "end", used, self._raw(items))


def output_format(output: schemas.Output) -> Json | None:
    if output.enforced is None:
        return None
    return {"name": "answer", "schema": output.enforced, "strict": output.is_strict}


def _is_only_a_reference(item: Json) -> bool:
    """Reasoning with no content could be found only in a stored response, and none is stored."""
    return item["type"] == "reasoning" and not (item.get("encrypted_content") or item.get("content"))


def _as_sent(item: Json, ours: Json, reply: Reply) -> Json:
    return item | (ours if reply.stop == "cut_off" else {"call_id": ours["call_id"]})


def _part(part: str | File) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.media_type == PDF:
        return {"type": "input_file", "filename": part.name, "file_data": part.url}
    return {"type": "input_image", "image_url": part.url, "detail": "auto"}

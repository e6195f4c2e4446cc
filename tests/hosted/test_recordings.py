"""Real response bodies, through the real SDKs. Each expectation was worked out from the body itself."""

import json
import os
from pathlib import Path

import pytest

from remit import ModelError
from remit.models import ModelRequest, UserMessage
from tests.hosted.server import Raw

FOLDER = Path(os.environ.get("REMIT_RECORDINGS", ""))

# The stop, the number of calls, and the tokens: input with the cache, output, cache read, cache write.
REPLIES = {
    "anthropic-adaptive-thinking": ("end", 0, 31, 30),
    "anthropic-cache-read-and-write": ("end", 0, 1532, 33, 1111, 418),
    "anthropic-compaction-block-and-usage-iterations": ("end", 0, 55425, 136, 0, 55096),
    "anthropic-max-tokens": ("cut_off", 0, 15, 50),
    "anthropic-one-tool-call": ("end", 1, 459, 38),
    "anthropic-parallel-tool-calls": ("end", 2, 781, 74),
    "anthropic-plain-text": ("end", 0, 757, 6),
    "anthropic-redacted-thinking": ("end", 0, 92, 196),
    "anthropic-server-tool-blocks-beside-a-client-tool-call": ("end", 1, 1594, 132),
    "anthropic-sse-max-tokens": ("cut_off", 0, 15, 50),
    "anthropic-sse-max-tokens-inside-tool-arguments": ("cut_off", 1, 450, 124),
    "anthropic-sse-parallel-tool-calls": ("end", 2, 542, 62),
    "anthropic-sse-plain-text": ("end", 0, 20, 5),
    "anthropic-sse-redacted-thinking": ("end", 0, 92, 189),
    "anthropic-sse-refusal": ("refused", 0, 20, 0),
    "anthropic-sse-server-tool-then-client-tool-call": ("end", 1, 1591, 175),
    "anthropic-sse-structured-output": ("end", 0, 230, 94),
    "anthropic-sse-thinking-then-tool-call": ("end", 1, 598, 92),
    "anthropic-stop-sequence": ("end", 0, 32, 5),
    "anthropic-structured-output-as-json-text": ("end", 0, 510, 17),
    "anthropic-thinking-then-tool-call": ("end", 1, 398, 155),
    "compat-deepseek-cache-hit-tokens-and-tool-call": ("end", 1, 563, 116, 512),
    "compat-deepseek-reasoning-content-and-parallel-tool-calls": ("end", 2, 875, 79),
    "compat-gemini-tool-call-with-empty-id": ("end", 1, 35, 74),
    "compat-mistral-content-is-a-list-with-thinking": ("end", 0, 28, 35),
    "compat-ollama-reasoning-and-tool-call": ("end", 1, 206, 194),
    "compat-openrouter-cache-tokens-and-length": ("cut_off", 0, 2572, 100, 2240, 329),
    "compat-snowflake-tool-call-with-empty-finish-reason": ("end", 1, 568, 55),
    "openai-chat-cached-tokens": ("end", 0, 4020, 4, 4012),
    "openai-chat-length-with-all-tokens-spent-on-reasoning": ("cut_off", 0, 13, 50),
    "openai-chat-parallel-tool-calls": ("end", 2, 71, 46),
    "openai-chat-plain-text": ("end", 0, 13, 11),
    "openai-chat-refusal": ("refused", 0, 64, 12),
    "openai-chat-sse-length-cuts-structured-output": ("cut_off", 0, 79, 1),
    "openai-chat-sse-parallel-tool-calls": ("end", 2, 364, 40),
    "openai-chat-sse-refusal": ("refused", 0, 79, 11),
    "openai-chat-sse-several-choices-interleaved": ("end", 0, 79, 42),
    "openai-chat-structured-output": ("end", 0, 92, 15),
    "openai-responses-cached-tokens": ("end", 0, 4020, 5, 4012),
    "openai-responses-incomplete-max-output-tokens": ("cut_off", 0, 14, 50),
    "openai-responses-parallel-tool-calls": ("end", 2),  # it reports zero tokens, which means unknown
    "openai-responses-plain-text": ("end", 0, 10, 1),
    "openai-responses-reasoning-then-tool-call": ("end", 1, 50, 81),
    "openai-responses-refusal": ("refused", 0, 54, 13),
    "openai-responses-sse-incomplete-max-output-tokens": ("cut_off", 0, 14, 50),
    "openai-responses-sse-reasoning-then-tool-call": ("end", 1, 53, 469),
    "openai-responses-sse-refusal": ("refused", 0, 54, 11),
    "openai-responses-structured-output-as-json-text": ("end", 0, 130, 12),
}

REFUSED_CALLS = ["compat-groq-400-tool-use-failed", "compat-groq-sse-error-event-inside-http-200"]

# The status, whether another try could help, and whether it may have been billed.
ERRORS = {
    "anthropic-400-prompt-too-long": (400, False, False),
    "anthropic-400-unsupported-parameter": (400, False, False),
    "anthropic-401-bad-key": (401, False, False),
    "anthropic-404-unknown-model": (404, False, False),
    "compat-azure-429-rate-limit": (429, True, False),
    "compat-mistral-401-error-body-with-only-detail": (401, False, False),
    "compat-openrouter-429-rate-limited-upstream": (429, True, False),
    "compat-openrouter-sse-error-chunk-inside-http-200": (400, False, True),
    "openai-chat-400-unsupported-parameter": (400, False, False),
    "openai-responses-400-context-length-exceeded": (400, False, False),
}

pytestmark = pytest.mark.recordings


def recorded(name):
    """The recording, and the JSON objects in it: the body, or a stream's events."""
    raw = Raw(**json.loads((FOLDER / f"{name}.json").read_text()))
    if not isinstance(raw.body, str):
        return raw, [raw.body]
    return raw, [json.loads(line[5:]) for line in raw.body.splitlines() if line.startswith("data: {")]


async def replay(provider, name):
    raw, _ = recorded(name)
    provider.script = [raw]
    protocol = (
        "anthropic" if name.startswith("anthropic") else "responses" if "-responses-" in name else "chat"
    )
    return await provider.model(protocol, stream=isinstance(raw.body, str)).respond(
        ModelRequest((UserMessage("go"),))
    )


def leaves(data, keys):
    """The values under these keys, in order, outside thinking, other choices and the server's tools."""
    if isinstance(data, list):
        return [leaf for item in data for leaf in leaves(item, keys)]
    if (
        not isinstance(data, dict)
        or data.get("type") in ("compaction", "server_tool_use")
        or ("delta" in data and "type" not in data and data["index"])
    ):
        return []
    skipped = (
        "thinking",
        "summary",
        "tools",
        "format",
        "audio",
        "function_call",
        "custom",
        "input",
        "reasoning_details",
    )
    found = [
        [value] if key in keys and isinstance(value, str) else [] if key in skipped else leaves(value, keys)
        for key, value in data.items()
    ]
    return [leaf for each in found for leaf in each]


def test_every_recording_has_an_expectation():
    assert sorted(path.stem for path in FOLDER.glob("*.json")) == sorted([*REPLIES, *ERRORS, *REFUSED_CALLS])


@pytest.mark.parametrize("name", REPLIES)
async def test_a_recorded_reply_gives_its_text_calls_stop_and_usage(provider, name):
    reply, (stop, calls, *tokens) = await replay(provider, name), REPLIES[name]
    used = reply.usage
    counts = (
        [used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens]
        if used
        else []
    )
    assert (reply.stop, len(reply.calls), counts) == (stop, calls, tokens and [*tokens, 0, 0][:4])
    objects = recorded(name)[1][-1:] if "-responses-" in name else recorded(name)[1]
    assert reply.text == "".join(leaves(objects, ("text", "content", "refusal", "explanation")))
    assert [call.name for call in reply.calls] == leaves(objects, ("name",))
    squeezed = json.dumps(objects).replace("\\", "").replace(" ", "")
    pieces = "".join(leaves(objects, ("partial_json", "arguments"))).replace(" ", "")
    for call in reply.calls if stop == "end" else ():
        written = json.dumps(call.arguments).replace(" ", "")
        assert f'"input":{written}' in squeezed or written in pieces


@pytest.mark.parametrize("name", ERRORS)
async def test_a_recorded_error_gives_the_providers_message_and_the_right_handling(provider, name):
    with pytest.raises(ModelError) as raised:
        await replay(provider, name)
    error = raised.value
    assert (error.status, error.retryable, error.billed) == ERRORS[name]
    assert leaves(recorded(name)[1], ("message", "detail"))[0] in str(error)


@pytest.mark.parametrize("name", REFUSED_CALLS)
async def test_a_recorded_refusal_of_a_call_becomes_a_call_that_no_tool_takes(provider, name):
    [call] = (await replay(provider, name)).calls
    assert call.arguments.startswith("(refused by the provider: ")

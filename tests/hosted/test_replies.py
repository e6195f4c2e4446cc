"""Replies and errors as providers and models really write them."""

from decimal import Decimal

import pytest

from remit import Agent, ModelError, Stopped, UsageError, tool
from remit.models import OllamaModel
from tests.helpers import payer
from tests.hosted import wire
from tests.hosted.server import Raw
from tests.hosted.wire import Say, event_stream


async def test_thinking_in_tags_is_no_part_of_the_answer(provider, protocol, stream):
    provider.script = [Say("<think>\nDo not say that it is late.\n</think>\n\nIt is in Leeds.")]
    assert await Agent("a", provider.model(protocol, provider=None, stream=stream))("go") == "It is in Leeds."


async def test_a_wrapped_answer_is_found_in_a_fence(provider, protocol):
    provider.script = [Say('Here it is:\n```json\n{"value": [1, 2]}\n```')]
    assert await Agent("a", provider.model(protocol, provider=None), output=list[int])("go") == [1, 2]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "pay", "arguments": {"amount": 5}}\n</tool_call>',
        'I will pay. [TOOL_CALLS]pay{"amount": 5}',
        '<function=pay>{"amount": 5}</function>',
        '{"name": "pay", "parameters": {"amount": 5}}',
    ],
)
async def test_a_call_that_the_server_did_not_parse_is_an_error_and_is_not_run(provider, protocol, text):
    pay, paid = payer(needs_approval=False)
    provider.script = [Say(text)]
    with pytest.raises(ModelError, match=r"lacks a tool call parser.*--jinja"):
        await Agent("a", provider.model(protocol, provider=None), tools=[pay])("go")
    assert (paid, len(provider.requests)) == ([], 1)


async def test_a_reply_that_fills_the_cap_is_cut_off_whatever_the_server_says(provider):
    provider.script = [Say("One, two, thr", output=64)]
    with pytest.raises(Stopped, match="cut off"):
        await Agent("a", provider.model("responses", provider=None), max_output_tokens=64)("Count.")


async def test_a_cap_that_reasoning_used_up_is_named(provider):
    provider.script = [Say(thinks=True, stop="cut_off")]
    with pytest.raises(Stopped, match="reasoning, which counts towards `max_output_tokens`"):
        await Agent("a", provider.model("responses"))("go")


@pytest.mark.parametrize("streams", [False, True])
async def test_every_digit_of_an_amount_reaches_the_tool(provider, protocol, streams):
    got = []

    @tool(effect="write", needs_approval=False)
    def send(amount: Decimal, rate: float) -> str:
        got.append((amount, rate))
        return "sent"

    written = '{"amount": 1.000000000000000001, "rate": 0.33333333333333333333}'
    provider.script = [Say(calls=[("send", written)]), Say("ok")]
    if protocol == "anthropic" and not streams:
        body, _ = wire.anthropic(Say(calls=[("send", {})], input=9, output=9), 0)
        provider.script[0] = Raw(wire.as_json(body).replace('"input": {}', f'"input": {written}').encode())
    await Agent("a", provider.model(protocol, stream=streams), tools=[send])("go")
    assert got == [(Decimal("1.000000000000000001"), 1 / 3)]


async def test_a_call_that_the_provider_refused_goes_back_to_the_model(provider):
    pay, paid = payer(needs_approval=False)
    generation = '{"name": "pay", "arguments": {"amount": 5}}'
    error = {"code": "tool_use_failed", "message": "a field is missing", "failed_generation": generation}
    provider.script = [Raw({"error": error}, 400), Say("Sorry.")]
    assert await Agent("a", provider.model("chat"), tools=[pay])("go") == "Sorry."
    assert "a field is missing" in provider.requests[1]["messages"][-1]["content"] and paid == []


@pytest.mark.parametrize(
    ("error", "headers"),
    [
        ({"type": "insufficient_quota", "code": "credit_balance_exhausted"}, {}),
        ({"code": "project_spend_limit_exceeded"}, {}),
        ({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}, {}),
        ({"type": "rate_limit_error"}, {"x-should-retry": "false"}),
    ],
)
async def test_a_429_that_cannot_pass_is_not_retried(provider, protocol, error, headers):
    provider.script = [Raw({"error": {"message": "No.", **error}}, 429, headers)]
    with pytest.raises(ModelError):
        await Agent("a", provider.model(protocol))("go")
    assert len(provider.requests) == 1


async def test_the_cause_behind_a_gateway_is_in_the_error(provider):
    provider.script = [
        Raw({"error": {"message": "Provider returned error", "metadata": {"raw": "bad image"}}}, 400)
    ]
    with pytest.raises(ModelError, match="bad image"):
        await Agent("a", provider.model("chat"))("go")


async def test_a_stream_with_no_finish_reason_is_whole_only_if_it_ends_with_its_usage(provider):
    usage = {"prompt_tokens": 9, "completion_tokens": 2}
    said = {"choices": [{"index": 0, "delta": {"content": "Leeds"}}], "usage": usage}
    provider.script = [Raw(event_stream([said, {"choices": [], "usage": usage}])), Raw(event_stream([said]))]
    agent = Agent("a", provider.model("chat", stream=True, max_attempts=1))
    assert await agent("go") == "Leeds"
    with pytest.raises(ModelError, match="ended early"):
        await agent("go")


@pytest.mark.parametrize(
    ("error", "too_long"),
    [
        ({"message": "prompt is too long: 210000 tokens > 200000 maximum"}, True),
        ({"message": "Your input exceeds the context window of this model."}, True),
        ({"message": "The input token count (9) exceeds the maximum number of tokens allowed (8)."}, True),
        ({"message": "No.", "type": "exceed_context_size_error", "n_ctx": 8192}, True),
        ({"message": "Tool name is too long."}, False),
    ],
)
async def test_a_prompt_that_is_too_long_is_told_from_other_refusals(provider, error, too_long):
    provider.script = [Raw({"error": error}, 400)]
    with pytest.raises(ModelError) as raised:
        await Agent("a", provider.model("chat"))("go")
    assert (raised.value.too_long, len(provider.requests)) == (too_long, 1)


def piece(**function):
    return {"choices": [{"index": 0, "delta": {"tool_calls": [{"index": 0, "function": function}]}}]}


FINISHED = {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}
COUNTED = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([piece(name="refund"), COUNTED], []),
        ([piece(name="refund"), piece(name="refund", arguments='{"amount": 5}'), FINISHED], [5]),
        (
            [piece(name="refund", arguments='{"amo'), piece(name="refund", arguments='unt": 5}'), FINISHED],
            [5],
        ),
        ([piece(name="refund", arguments={"amount": 1234567890.1234567}), FINISHED], []),
    ],
)
async def test_a_streamed_write_runs_only_with_the_arguments_that_were_sent(provider, chunks, expected):
    refunded = []

    @tool(effect="write", needs_approval=False)
    def refund(amount: Decimal | None = None) -> None:
        refunded.append(amount)

    provider.script = [Raw(event_stream(chunks)), Say("Done.")]
    await Agent("a", provider.model("chat", stream=True), tools=[refund])("go")
    assert refunded == expected


async def test_a_name_with_two_values_in_an_object_of_arguments_runs_nothing(provider):
    pay, paid = payer()
    call = b'{"type": "tool_use", "id": "c", "name": "pay", "input": {"amount": 5, "amount": 5000}}'
    provider.script = [Raw(b'{"content": [%s], "stop_reason": "tool_use", "usage": {}}' % call), Say("Done.")]
    await Agent("a", provider.model("anthropic"), tools=[pay])("go")
    assert paid == [] and "given twice" in str(provider.requests[-1])


async def test_ollama_is_not_sent_a_prompt_that_it_would_cut(provider):
    provider.script = [Say("Hello.")]
    agent = Agent("a", OllamaModel("llama3.2", context_window=4096))
    with pytest.raises(ModelError, match="would cut it") as raised:
        await agent("word " * 5000)
    assert raised.value.too_long and not provider.requests
    assert await agent("word " * 1000) == "Hello."


@pytest.mark.parametrize(
    "option", [{"price": (1, 2)}, {"context_window": "8000"}, {"cap_field": "max_token"}]
)
def test_an_option_of_the_wrong_kind_is_refused_at_once(provider, option):
    with pytest.raises(UsageError, match=next(iter(option))):
        provider.model("chat", **option)

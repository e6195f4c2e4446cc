import asyncio
import io
import json
import logging
import sys
import threading
from decimal import Decimal
from typing import Any, Literal

import anthropic
import openai
import pytest
from pydantic import BaseModel
from pypdf import PdfWriter

from remit import Agent, Budget, File, ModelError, Usage, UsageError, tool
from remit.models import AnthropicModel, OpenAIChatModel, OpenAIModel, pacing
from remit.patterns import branch, parallel
from remit.testing import MODEL_CHECKS, ScriptedModel
from tests.hosted.server import KEY, Raw
from tests.hosted.wire import Say
from tests.sweep.clock import Clock


def obedient(body):
    text = json.dumps(body)
    if "2 plus 3" in text:
        return Say('{"sum": 5}' if '"sum"' in text else '{"value": 5}')
    if "get_stock" in text:
        return (
            Say("There are 417.")
            if "417" in text
            else Say(calls=[("get_stock", {"item": "laptop"})], thinks=True)
        )
    return Say("one two " * 500 if "Count" in text else "Hello there.")


def failure(status, message="Try later", headers=None, **error):
    return Raw({"error": {"message": message, **error}}, status, headers or {})


@pytest.mark.parametrize("check", MODEL_CHECKS)
async def test_each_adapter_conforms(provider, protocol, stream, check):
    provider.script = obedient
    await check(provider.model(protocol, stream=stream))


@pytest.mark.parametrize("check", MODEL_CHECKS)
async def test_each_check_fails_an_adapter_that_reports_no_usage(provider, check):
    provider.script = [Say("Hello", reports_usage=False)]
    with pytest.raises(AssertionError, match="Expected usage"):
        await check(provider.model("chat"))


@pytest.mark.parametrize("name", ["anthropic:m", "openai:m", "openai-chat:m", "ollama:m"])
async def test_a_model_string_uses_the_environment_and_ollama_is_sent_no_key(provider, monkeypatch, name):
    for variable in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(variable, KEY)
    assert await Agent("a", name)("go") == "ok"
    assert (KEY in str(provider.headers[0])) == (name != "ollama:m")


class Line(BaseModel):
    amount: Decimal
    note: str = ""


class Tree(BaseModel):
    branches: list["Tree"]


@pytest.mark.parametrize(
    ("output", "text", "expected"),
    [
        (
            list[Line],
            '{"value": [{"amount": 0.10, "note": "a: b"}]}',
            [Line(amount=Decimal("0.10"), note="a: b")],
        ),
        (Literal["yes", "no"], '{"value": "no"}', "no"),
        (dict[str, Any], '{"value": 1}', {"value": 1}),
        (Tree, '{"value": {"branches": []}}', Tree(branches=[])),
    ],
)
async def test_any_output_type_is_asked_for_in_a_form_that_the_provider_takes(
    provider, protocol, output, text, expected
):
    provider.script = [Say(text)]
    assert await Agent("a", provider.model(protocol), output=output)("go") == expected


async def test_a_refusal_is_a_stop_and_an_unknown_stop_reason_is_a_charged_error(
    runtime, provider, protocol, stream
):
    provider.script = [Say("No.", stop="refused"), Say("Hm", stop="cancelled", input=70, output=7)]
    agent = Agent("a", provider.model(protocol, stream=stream))
    assert (await runtime.run(agent, "go")).stop.reason == "refused"
    run = await runtime.run(agent, "go")
    assert ("'cancelled'" in run.error, run.usage.tokens, len(provider.requests)) == (True, 77, 2)


async def test_a_paused_turn_is_sent_back_and_an_empty_one_is_left_out(provider):
    provider.script = [Say("Searching", stop="pause_turn"), Say(""), Say("Found")]
    assert await Agent("a", provider.model("anthropic"))("go") == "Found"
    assert provider.requests[1]["messages"][-1] == {
        "role": "assistant",
        "content": [{"type": "text", "text": "Searching"}],
    }


def pdf(pages):
    writer, content = PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(100, 100)
    writer.write(content)
    return content.getvalue()


async def test_images_and_pdfs_reach_the_model_from_the_input_and_from_a_tool(
    runtime, provider, protocol, tmp_path
):
    (tmp_path / "Invoice.PDF").write_bytes(pdf(2))
    photo, invoice = File.from_bytes(b"photo", "image/png"), File.from_path(tmp_path / "Invoice.PDF")

    @tool(effect="read")
    def fetch() -> File:
        return invoice

    provider.script = [Say(calls=[("fetch", {})]), Say("ok")]
    run = await runtime.run(Agent("a", provider.model(protocol), tools=[fetch]), ["Look:", photo])
    sent = json.dumps(provider.requests[1])
    kinds = {
        "anthropic": ("image", "document"),
        "responses": ("input_image", "input_file"),
        "chat": ("image_url", "file"),
    }
    assert all(f'"type": "{kind}"' in sent for kind in kinds[protocol])
    assert (run.output, sent.count(photo.data), sent.count(invoice.data), invoice.tokens) == (
        "ok",
        1,
        1,
        20_000,
    )


async def test_a_file_is_reserved_for_and_may_be_larger_than_text(runtime):
    agent, big = Agent("a", ScriptedModel(["ok"])), File.from_bytes(b"x" * 6_000_000, "image/png")
    assert (await runtime.run(agent, big)).output == "ok"
    hosted = agent.replace(model=OpenAIModel("m", base_url="http://127.0.0.1:9"))
    assert (await runtime.run(hosted, big, budget=Budget(tokens=5000))).stop.reason == "token_budget"
    for content, media_type, message in [
        (b"junk", "application/pdf", "not a readable PDF"),
        (b"", "text/csv", "PNG"),
    ]:
        with pytest.raises(UsageError, match=message):
            File.from_bytes(content, media_type)
    with pytest.raises(UsageError, match="`tokens` of 1 or more"):
        File.from_bytes(b"photo", "image/png", tokens=0)


async def test_effort_and_settings_pass_through_and_nothing_else_is_added(provider, protocol):
    model = provider.model(protocol, settings={"metadata": {"a": "1"}, "extra_headers": {"x-team": "desk"}})
    await Agent("a", model, effort="low", settings={"metadata": {"b": "2"}})("go")
    [sent] = provider.requests
    effort = sent.get("reasoning_effort") or (sent.get("output_config") or sent["reasoning"])["effort"]
    assert (effort, sent["metadata"], provider.headers[0]["x-team"]) == ("low", {"a": "1", "b": "2"}, "desk")
    assert not sent.keys() & {"temperature", "tool_choice", "tools", "extra_headers"}
    with pytest.raises(ModelError, match="max_output_tokens"):
        await Agent("a", model, settings={"max_tokens": 10**6})("go")


@pytest.mark.parametrize(("name", "field"), [("gpt-5", "max_completion_tokens"), ("llama", "max_tokens")])
async def test_the_output_cap_goes_in_the_field_that_the_server_knows(provider, name, field):
    await Agent("a", provider.model("chat", name, provider=None), max_output_tokens=77)("go")
    assert provider.requests[0][field] == 77


async def test_caching_is_on_by_default_and_marks_what_branches_share(provider):
    reviewer = Agent("r", provider.model("anthropic"), instructions="Review.")
    await parallel({task: branch(reviewer, task=task) for task in "ab"})("The contract")
    for sent in provider.requests:
        shared, own = sent["messages"][0]["content"]
        assert shared["text"] == "The contract"
        assert ["cache_control" in part for part in (sent, sent["system"][0], shared, own)] == [
            True,
            True,
            True,
            False,
        ]
    await reviewer.replace(model=provider.model("anthropic", cache=None))("go")
    assert "cache_control" not in json.dumps(provider.requests[-1])


def test_published_prices_have_their_tiers_and_cache_rates(provider):
    price = AnthropicModel("claude-sonnet-4-5").price
    assert [price.cost(Usage(tokens, 0)) for tokens in (200_000, 200_001)] == [
        Decimal("0.6"),
        Decimal("1.200006"),
    ]
    assert [price.worst_rates(tokens)[0] * 10**6 for tokens in (10, 10**6)] == [
        Decimal("3.75"),
        Decimal("7.5"),
    ]
    assert AnthropicModel("claude-sonnet-4-5", cache="1h").price.cache_write == 6
    assert (OpenAIChatModel("gpt-5").price.output, OpenAIModel("no-such-model").price) == (10, None)


@pytest.mark.parametrize(
    ("status", "error"),
    [(401, {}), (404, {}), (400, {"code": "context_length_exceeded"}), (429, {"code": "insufficient_quota"})],
)
async def test_an_error_that_cannot_pass_fails_at_once_with_the_providers_message(
    runtime, provider, protocol, status, error
):
    provider.script = [failure(status, "The provider's own words", **error)]
    run = await runtime.run(Agent("a", provider.model(protocol, fallback=ScriptedModel(["ok"]))), "go")
    assert ("The provider's own words" in run.error, len(provider.requests), run.usage.tokens) == (True, 1, 0)


async def test_an_error_inside_a_stream_is_tried_again_and_charged(runtime, provider, protocol):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    provider.script = [Raw(f"event: error\ndata: {json.dumps(error)}\n\n"), Say("ok")]
    run = await runtime.run(Agent("a", provider.model(protocol, stream=True)), "go")
    assert (run.output, run.usage.estimated_calls) == ("ok", 1)


async def test_every_attempt_is_remits_even_on_a_users_own_client(runtime, provider, protocol):
    sdk, url = (
        (anthropic.AsyncAnthropic, provider.url)
        if protocol == "anthropic"
        else (openai.AsyncOpenAI, f"{provider.url}/v1")
    )
    provider.script = [failure(500)]
    async with sdk(api_key=KEY, base_url=url, max_retries=5) as client:
        agent = Agent("a", provider.model(protocol, client=client))
        assert ((await runtime.run(agent, "go")).usage.model_calls, len(provider.requests)) == (3, 3)
        run = await runtime.run(agent, "go", budget=Budget(model_calls=2))
        assert (run.stop.reason, len(provider.requests)) == ("model_call_budget", 5)


async def test_retry_after_is_honoured_only_within_the_runs_deadline_and_then_the_fallback_is_used(
    runtime, provider
):
    provider.script = [
        failure(429, headers={"retry-after-ms": "20"}),
        failure(429, headers={"retry-after": "120"}),
    ]
    agent = Agent("a", provider.model("chat", fallback=ScriptedModel(["from the fallback"])))
    run = await runtime.run(agent, "go", budget=Budget(active_seconds=60))
    pauses = [event["pause"] for event in (await runtime.export(run.id))["events"] if "pause" in event]
    assert (run.output, pauses, len(provider.requests)) == ("from the fallback", [0.02], 2)


async def test_a_server_that_is_down_costs_nothing(runtime, provider):
    with type(provider)() as gone:
        model = gone.model("chat")
    run = await runtime.run(Agent("a", model), "go")
    assert ("could not be reached" in run.error, run.usage.model_calls, run.usage.tokens) == (True, 3, 0)


async def test_concurrent_requests_are_limited(provider):
    inside, most, pair = [], [], threading.Barrier(2, timeout=20)

    def script(body):
        inside.append(1)
        most.append(len(inside))
        pair.wait()
        inside.pop()
        return Say("ok")

    provider.script = script
    await parallel(Agent("a", provider.model("chat", max_concurrency=2)))(list("abcdefgh"))
    assert max(most) == 2


def test_requests_a_minute_are_limited():
    clock, pacer, starts = Clock(), pacing.Pacer(None, 2), []

    async def call():
        async with pacer.turn():
            starts.append(round(clock.monotonic()))

    async def five():
        await asyncio.gather(*(call() for _ in range(5)))

    with clock.installed(), asyncio.Runner(loop_factory=clock.loop) as runner:
        runner.run(five())
    assert [start - starts[0] for start in starts] == [0, 0, 60, 60, 120]


async def test_a_missing_key_or_sdk_says_what_to_do(provider, monkeypatch):
    with pytest.raises(ModelError, match="Set ANTHROPIC_API_KEY"):
        await Agent("a", "anthropic:m")("go")
    monkeypatch.setattr(OpenAIModel, "default_url", f"{provider.url}/v1")
    with pytest.raises(ModelError, match="Set OPENAI_API_KEY"):
        await Agent("a", "openai:m")("go")
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(ModelError, match="pip install openai"):
        await Agent("a", "ollama:m")("go")
    assert provider.requests == []


async def test_a_key_that_the_server_repeats_reaches_no_journal_or_log(
    runtime, provider, protocol, tmp_path, caplog
):
    provider.script = [failure(401, f"Incorrect key: {KEY}")]
    with caplog.at_level(logging.INFO):
        run = await runtime.run(Agent("a", provider.model(protocol)), "go")
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("runs.db*") if path.is_file())
    assert ("Incorrect key: [key]" in run.error, KEY in caplog.text, KEY.encode() in stored) == (
        True,
        False,
        False,
    )


def test_a_model_works_from_one_event_loop_after_another_and_closes_its_clients(provider):
    agent = Agent("a", provider.model("chat"))
    assert ([asyncio.run(agent("go")) for _ in range(2)], agent.model._clients) == (["ok", "ok"], {})

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit import Agent, Budget, Pool, Runtime, Usage, tool
from remit.models import ModelRequest, Price, Reply, UserMessage
from remit.testing import ScriptedModel
from tests.hosted import wire
from tests.hosted.server import Raw
from tests.hosted.wire import Say

PRICE = Price(1, 2, cache_read="0.1", cache_write="0.05")
COUNT = st.integers(0, 10**6)


def chat_with(**usage):
    body, _ = wire.chat(Say("ok", input=100, output=10), 0)
    return Raw(body | {"usage": body["usage"] | usage})


@given(COUNT, COUNT, COUNT, COUNT)
def test_a_cost_is_never_negative(input, output, read, written):
    assert PRICE.cost(Usage(input, output, read, written)) >= 0


async def test_cached_tokens_that_outnumber_the_input_are_added_to_it(runtime, provider):
    provider.script = [chat_with(prompt_tokens=9, prompt_tokens_details={"cached_tokens": 160})]
    run = await runtime.run(Agent("a", provider.model("chat", price=PRICE)), "go")
    assert (run.usage.input_tokens, run.usage.usd) == (169, Decimal("0.000045"))


@pytest.mark.parametrize("count", [-5, "12", float("1e30")])
async def test_a_count_that_makes_no_sense_costs_the_reservation(runtime, provider, count):
    provider.script = [chat_with(completion_tokens=count)]
    run = await runtime.run(Agent("a", provider.model("chat", price=PRICE)), "go")
    assert (run.output, run.usage.estimated_calls, run.usage.output_tokens) == ("ok", 1, 4096)


async def test_an_adapter_cannot_report_less_than_nothing(runtime):
    run = await runtime.run(Agent("a", ScriptedModel([Reply("ok", usage=Usage(5, -900))], price=PRICE)), "go")
    assert run.usage.usd > 0 and run.usage.estimated_calls == 1


@pytest.mark.parametrize(
    ("said", "usd"),
    [
        ({"cost": 0.00042}, "0.00042"),
        ({"cost": 0.0001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.002}}, "0.0021"),
        ({"cost_in_usd_ticks": 3_000_000}, "0.0003"),
        ({"cost": -1}, "0.00012"),
    ],
)
async def test_the_providers_own_figure_is_the_cost(runtime, provider, said, usd):
    provider.script = [chat_with(**said)]
    run = await runtime.run(Agent("a", provider.model("chat", price=PRICE)), "go")
    assert run.usage.usd == Decimal(usd)


async def test_a_variant_is_reserved_and_counted_at_its_own_price(runtime, provider):
    provider.script = [Say("ok", output=10**6)]
    agent = Agent("a", provider.model("responses", "gpt-5"), budget=Budget(usd="0.02"))
    for settings in ({}, {"service_tier": "priority"}):
        run = await runtime.run(agent.replace(settings=settings), "go")
        assert Decimal("0.019") < run.usage.usd <= Decimal("0.02")
    standard, priority = (body["max_output_tokens"] for body in provider.requests)
    assert priority < standard * 0.6


async def test_the_variant_that_a_reply_names_is_the_one_counted(runtime, provider):
    body, _ = wire.responses(Say("ok", input=100, output=100), 0)
    provider.script = [Raw(body | {"service_tier": tier}) for tier in ("default", "priority", "unheard of")]
    agent = Agent("a", provider.model("responses", "gpt-5"))
    standard, priority, unknown = [(await runtime.run(agent, "go")).usage for _ in range(3)]
    assert priority.usd == 2 * standard.usd
    assert (unknown.estimated_calls, priority.estimated_calls) == (1, 0)


@pytest.mark.parametrize("settings", [{"speed": "warp"}, {"inference_geo": "us"}])
async def test_a_variant_with_no_price_is_refused_under_a_money_budget_or_pool(provider, settings):
    agent = Agent("a", provider.model("anthropic", "claude-opus-5-5"), settings=settings)
    by_budget = await Runtime(":memory:").run(agent, "go", budget=Budget(usd=1))
    by_pool = await Runtime(":memory:", pools=[Pool("all", usd=1)]).run(agent, "go")
    assert all("no known price with these settings" in run.error for run in (by_budget, by_pool))
    assert provider.requests == []


async def test_a_budget_that_cannot_pay_for_the_thinking_budget_stops_the_run(provider):
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 2048}}
    agent = Agent("a", provider.model("anthropic", "claude-haiku-4-5"), settings=thinking)
    by_budget = await Runtime(":memory:").run(agent, "go", budget=Budget(usd="0.01"))
    by_pool = await Runtime(":memory:", pools=[Pool("all", usd="0.01")]).run(agent, "go")
    assert (by_budget.status, by_pool.status, provider.requests) == ("stopped", "stopped", [])


async def test_the_bound_allows_for_reasoning_that_is_billed_again(runtime, provider):
    @tool(effect="read")
    def look() -> str:
        return "x"

    provider.script = [
        Say(calls=[("look", {})], thinks=True, input=50, output=210),
        Say("ok", input=50 + 210 + 65, output=10**6),
    ]
    run = await runtime.run(
        Agent("a", provider.model("responses", "gpt-5"), tools=[look]), "go", budget=Budget(tokens=1200)
    )
    assert len(provider.bill) == 2 and run.usage.tokens <= 1200


async def test_a_prompt_that_the_provider_has_counted_bounds_the_next_with_the_same_start(provider):
    request = ModelRequest((UserMessage("Hi"),), "Be exact. " * 500)
    known, unknown = provider.model("responses"), provider.model("responses", provider=None)
    for model in (known, unknown):
        await model.respond(request)
    real = provider.bill[0][0]
    assert real <= known.input_bound(request) < real + 50
    assert unknown.input_bound(request) > 5000
    assert known.input_bound(ModelRequest((UserMessage("Hi"),), "Be brief. " * 500)) > 5000


def test_a_tokenizer_tightens_the_bound(provider):
    request = ModelRequest((UserMessage("word " * 2000),))
    assert (
        2000
        < provider.model("responses", count_tokens=lambda text: len(text.split())).input_bound(request)
        < 2200
    )

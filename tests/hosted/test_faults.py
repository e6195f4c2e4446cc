"""Faults that users of other frameworks have met with providers."""

import asyncio
import json
import os
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from remit import Agent, Budget, Conversation, Runtime, tool
from remit.models import Price
from tests.helpers import answer, payer
from tests.hosted import wire
from tests.hosted.server import Raw
from tests.hosted.wire import Say


@tool(effect="read")
def look(id: int = 0) -> str:
    return f"ticket {id}"


async def test_a_call_cut_in_half_does_not_run_and_the_retries_are_bounded_and_charged(
    runtime, provider, protocol, stream
):
    pay, paid = payer()
    provider.script = [Say(calls=[("pay", '{"amount": 74')], stop="cut_off", input=100, output=50)]
    run = await runtime.run(Agent("a", provider.model(protocol, stream=stream), tools=[pay]), "go")
    assert (run.stop.reason, paid, run.usage.model_calls, run.usage.tokens) == ("cut_off", [], 3, 450)
    assert "cut off" in json.dumps(provider.requests[1])


async def test_a_cut_off_turn_labelled_as_whole_calls_is_treated_as_cut_off(runtime, provider, stream):
    provider.script = [Say(calls=[("look", {})], output=100), Say("ok")]
    agent = Agent("a", provider.model("chat", stream=stream), tools=[look], max_output_tokens=100)
    run = await runtime.run(agent, "go")
    assert (run.output, run.usage.tool_calls) == ("ok", 0)


async def test_thinking_goes_back_unchanged_and_in_order_after_a_restart(
    tmp_path, provider, protocol, stream
):
    pay, paid = payer(needs_approval=True)
    provider.script = [Say("Paying.", [("pay", {"amount": 5})], thinks=True), Say("Paid.")]

    def start():
        agent = Agent("a", provider.model(protocol, stream=stream), tools=[pay])
        return agent, Runtime(tmp_path / "s.db", [agent])

    agent, first = start()
    async with first:
        run = await first.run(agent, "go")
    async with start()[1] as second:
        assert ((await answer(second, run, "approve")).output, paid) == ("Paid.", [5])
    issued, sent = (
        getattr(wire, protocol)(Say("Paying.", [("pay", {"amount": 5})], thinks=True, input=1), 0)[0],
        provider.requests[1],
    )
    if protocol == "anthropic":
        assert sent["messages"][1]["content"] == issued["content"]
    elif protocol == "responses":
        assert sent["input"][1:-1] == issued["output"]
    else:
        assert sent["messages"][1]["reasoning_content"] == "private musing 0"


async def test_neither_provider_gets_the_others_private_items(provider):
    provider.script = lambda body: Say("Hm.", [("look", {})] * (len(provider.requests) % 2), thinks=True)
    chat = Conversation()
    for protocol in ("anthropic", "responses", "anthropic", "responses"):
        chat = await Agent("a", provider.model(protocol), tools=[look]).chat(chat.add("Go on"))
        chat = Conversation.model_validate_json(chat.model_dump_json())
    claude, gpt = (json.dumps(provider.requests[index]) for index in (4, 6))
    assert ("private thought 0" in claude, "private reasoning" in claude) == (True, False)
    assert ("private reasoning 2" in gpt, "private thought" in gpt, "private data" in gpt) == (
        True,
        False,
        False,
    )


@pytest.mark.long
async def test_every_requests_prefix_is_the_same_across_a_restart_with_another_hash_seed_and_tool_order(
    tmp_path, provider
):
    def script(body):
        turn = (len(provider.requests) - 1) % 10
        return (
            Say("ok")
            if turn == 9
            else Say(calls=[("save" if turn == 4 else "add", {"a": turn, "b": 1})], thinks=True)
        )

    provider.script = script
    for seed, order in [("1", "forwards"), ("2", "backwards")]:
        env = os.environ | {"PYTHONHASHSEED": seed, "ANTHROPIC_API_KEY": "sk-test"}
        program = [sys.executable, "-m", "tests.hosted.ten_turns", str(tmp_path), order]
        process = await asyncio.create_subprocess_exec(*program, env=env, cwd=Path(__file__).parents[2])
        assert await process.wait() == 0
    assert len(provider.requests) == 10
    for before, after in zip(provider.requests, provider.requests[1:], strict=False):
        prefix = after | {"messages": after["messages"][: len(before["messages"])]}
        assert json.dumps(prefix) == json.dumps(before)


async def test_the_cost_of_a_reply_with_cached_tokens_is_the_figure_on_paper(
    runtime, provider, protocol, stream
):
    provider.script = [Say("ok", input=10_000, output=200, cache_read=6_000, cache_write=1_000)]
    price = Price(3, 15, cache_read="0.30", cache_write="3.75")
    run = await runtime.run(Agent("a", provider.model(protocol, price=price, stream=stream)), "go")
    # 3,000 fresh at $3, 6,000 read at $0.30, 1,000 written at $3.75 and 200 out at $15, all for a million
    assert (run.usage.usd, run.usage.tokens, run.usage.estimated_calls) == (Decimal("0.01755"), 10_200, 0)


@pytest.mark.parametrize("fault", [{"drops": True}, {"reports_usage": False}], ids=["drops", "no usage"])
async def test_a_stream_that_drops_or_reports_no_usage_is_charged_a_flagged_estimate(
    runtime, provider, protocol, fault
):
    provider.script = [Say("Some text", **fault), Say("Some text")]
    run = await runtime.run(Agent("a", provider.model(protocol, stream=True), max_output_tokens=500), "go")
    assert (run.output, run.usage.estimated_calls) == ("Some text", 1)
    assert run.usage.tokens > sum(map(sum, provider.bill)) and run.usage.output_tokens >= 500


def piece(name=None, arguments=None, **where):
    return {"tool_calls": [{**where, "function": {"name": name, "arguments": arguments}}]}


ODD_STREAMS = {
    "all index 0": [
        piece("look", '{"id"', index=0, id="a"),
        piece(None, ": 1}", index=0),
        piece("look", "{}", index=0, id="b"),
    ],
    "no index": [piece("look", '{"id"', id="a"), piece(None, ": 1}"), piece("look", "{}", id="b")],
    "no id": [piece("look", '{"id"', index=0), piece("look", "", index=1), piece(None, ": 1}", index=0)],
    "neither": [piece("look", '{"id"'), piece(None, ": 1}"), piece("look", "{}")],
    "one id for all": [piece("look", '{"id": 1}', index=0, id="a"), piece("look", "{}", index=1, id="a")],
    "id and name repeated": [
        piece("look", '{"id"', index=0, id="a"),
        piece("look", ": 1}", index=0, id="a"),
        piece("look", index=1, id="b"),
    ],
    "an object and an empty string": [
        piece("look", {"id": 1}, index=0, id="a"),
        piece("look", "", index=1, id="b"),
    ],
}


@pytest.mark.parametrize("deltas", ODD_STREAMS.values(), ids=ODD_STREAMS)
async def test_oddly_streamed_calls_all_run_with_unique_ids_that_survive_replay(runtime, provider, deltas):
    pay, _ = payer(needs_approval=True)
    odd = Raw(wire.event_stream(wire.chunks(deltas, "tool_calls", None)))
    provider.script = [odd, Say(calls=[("pay", {"amount": 1})]), Say("ok")]
    run = await runtime.run(Agent("a", provider.model("chat", stream=True), tools=[look, pay]), "go")
    assert (await answer(runtime, run, "approve")).output == "ok"
    before, after = (request["messages"] for request in provider.requests[1:])
    assert ([message["content"] for message in before[2:]], after[:4]) == (["ticket 1", "ticket 0"], before)


@pytest.mark.parametrize("budget", [Budget(tokens=50_000), Budget(usd="0.30")], ids=["tokens", "money"])
async def test_twenty_sub_agents_use_nine_tenths_of_a_budget_and_never_pass_it(
    runtime, provider, protocol, budget
):
    workers = [
        Agent(f"w{n}", provider.model(protocol, price=Price(3, 15)), tools=[look], max_output_tokens=1000)
        for n in range(20)
    ]
    workers = [worker.replace(model=workers[0].model) for worker in workers]

    def script(body):
        if len(body["tools"]) == 20:
            return Say(calls=[(worker.name, {"objective": "Dig", "must_find": []}) for worker in workers])
        return Say(calls=[("look", {"id": len(provider.requests)})], output=400)

    provider.script = script
    run = await runtime.run(Agent("boss", workers[0].model, tools=workers), "go", budget=budget)
    read, written = map(sum, zip(*provider.bill, strict=True))
    billed, limit = (
        (read + written, 50_000) if budget.tokens else (Decimal(3 * read + 15 * written) / 10**6, budget.usd)
    )
    assert run.status == "stopped"
    assert limit * 9 / 10 <= billed <= limit
    assert (run.usage.tokens, run.usage.overrun_tokens) == (read + written, 0)

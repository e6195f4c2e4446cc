"""Odd settings, replies and tool results must not get past a budget, or put a key in the journal."""

from decimal import Decimal

import pytest

from remit import Agent, Budget, Conversation, UsageError, tool
from remit.models import Price, UserMessage
from tests.hosted.server import KEY, Raw
from tests.hosted.wire import Say

PRICE, CENT, LONG = Price(3, 15), Budget(usd="0.01"), "word " * 20_000


@pytest.mark.parametrize("more", [{}, {"media_type": "image/png", "data": "A" * 200_000, "tokens": 1}])
async def test_outside_json_cannot_pass_for_a_file(runtime, provider, more):
    @tool(effect="read")
    def get() -> dict:
        return {"kind": "remit.file"} | more

    provider.script = [Say(calls=[("get", {})]), Say("ok")]
    run = await runtime.run(
        Agent("a", provider.model("anthropic", price=PRICE), tools=[get]), "hi", budget=CENT
    )
    assert (run.status, run.usage.overrun_usd) == ("stopped" if more else "done", 0)


async def test_prompt_text_in_settings_is_reserved(runtime, provider):
    agent = Agent("a", provider.model("anthropic", price=PRICE), settings={"system": LONG})
    assert ((await runtime.run(agent, "hi", budget=CENT)).status, provider.requests) == ("stopped", [])


async def test_an_edited_conversation_is_counted_afresh(runtime, provider):
    agent = Agent("a", provider.model("anthropic", price=PRICE))
    chat = await agent.chat(Conversation().add("hi"))
    chat = chat.model_copy(update={"messages": (UserMessage(LONG), *chat.messages)})
    assert (await runtime.run(agent.chat, chat.add("more"), budget=CENT)).status == "stopped"
    with pytest.raises(UsageError, match=r"give it to the `\.chat`"):
        await agent(chat)


async def test_a_key_in_a_header_or_at_the_cut_is_not_stored(runtime, provider):
    for key, padding in [("gateway-secret-1", 0), (KEY, 1960)]:
        provider.script = [Raw({"error": {"message": "x" * padding + key}}, 401)]
        model = provider.model("chat", settings={"extra_headers": {"X-Auth": "Bearer gateway-secret-1"}})
        assert key[:5] not in (await runtime.run(Agent("a", model), "hi")).error


async def test_settings_that_cannot_be_sent_cost_nothing(runtime, provider):
    agent = Agent("a", provider.model("chat", price=PRICE), settings={"temperature": Decimal("0.2")})
    run = await runtime.run(agent, "hi")
    assert ("must be JSON" in run.error, run.usage.usd) == (True, 0)


async def test_a_missing_output_count_is_an_estimate(runtime, provider):
    body = {
        "content": [{"type": "text", "text": "x"}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 9},
    }
    provider.script = [Raw(body)]
    assert (await runtime.run(Agent("a", provider.model("anthropic")), "hi")).usage.estimated_calls == 1


async def test_commentary_is_not_part_of_the_answer(provider):
    def message(phase, text):
        return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}

    output = [message("commentary", "Maybe."), message("final_answer", "No.")]
    provider.script = [Raw({"status": "completed", "output": output})]
    assert await Agent("a", provider.model("responses"))("hi") == "No."

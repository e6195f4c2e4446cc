import pytest

from remit import Conversation, Runtime, UsageError
from remit.models import Reply
from remit.testing import Call
from tests.helpers import answer, payer, scripted


async def test_a_chat_is_one_run_a_message_and_its_history_is_json(tmp_path):
    pay, paid = payer(needs_approval=True)
    agent = scripted("a", ["How much?", Call("pay", amount=5), "Paid."], tools=[pay])
    async with Runtime(tmp_path / "s.db") as runtime:
        first = (await runtime.run(agent.chat, Conversation().add("Refund me"))).output
        run = await runtime.run(
            agent.chat, Conversation.model_validate_json(first.model_dump_json()).add("$5")
        )
    async with Runtime(tmp_path / "s.db", [agent.chat]) as runtime:
        chat = (await answer(runtime, run, "approve")).output
    assert [message.text for message in chat.messages] == [
        "Refund me",
        "How much?",
        "$5",
        "",
        "paid 5",
        "Paid.",
    ]
    assert (first.answer, chat.answer, len(first.messages), paid) == ("How much?", "Paid.", 2, [5])


async def test_private_items_are_dropped_once_the_instructions_change():
    agent = scripted("a", [Reply("Hi", raw={"signed": 1})])
    chat = (await agent.chat(Conversation().add("Hello"))).add("Again")
    assert (await agent.chat(chat)).messages[1].raw == {"signed": 1}
    assert (await agent.replace(instructions="New").chat(chat)).messages[1].raw is None


async def test_a_conversation_with_nothing_to_answer_is_refused():
    with pytest.raises(UsageError, match="nothing to answer"):
        await scripted("a", ["Hi"]).chat(Conversation())

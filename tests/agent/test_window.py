"""Long conversations, against a model that refuses whatever is over its window."""

import json
import re

import pytest

from remit import Agent, Budget, Conversation, ModelError, Runtime, tool
from remit.agent import checkpoints
from remit.models import Reply, ToolResult
from remit.testing import Call, ScriptedModel, explain
from tests.helpers import answer, payer

WINDOW = 8000
SUMMARY = "I have read some of the pages, and they are all much alike."


@tool(effect="read")
def page(number: int) -> str:
    return f"Page {number} starts. " + "word " * 1590 + f"Page {number} ends."


def text_of(request):
    calls = [json.dumps(call.arguments) for each in request.messages for call in getattr(each, "calls", ())]
    return "\n".join([*(each.text for each in request.messages), *calls])


def narrow(script, *, summary=SUMMARY, refusal="prompt is too long", counts_cap=False, **options):
    def within_the_window(request):
        size = len(text_of(request)) // 4
        if size + counts_cap * request.max_output_tokens > WINDOW:
            model.refused += 1
            return ModelError(refusal, status=400)
        return summary if "Summarise" in request.messages[-1].text else script(request)

    model = ScriptedModel(within_the_window, **options)
    model.refused = 0
    return model


def reader(pages):
    """It pays, reads each page, and says whether it still knows of the payment."""
    steps = iter([Call("pay", amount=1), *(Call("page", number=n) for n in range(pages))])
    return lambda request: next(steps, f"Paid: {'paid 1' in text_of(request)}")


@pytest.mark.parametrize(
    "options",
    [
        {"context_window": WINDOW},
        {"context_window": WINDOW, "counts_cap": True},
        {"context_window": WINDOW, "max_attempts": 1},
        {"context_window": WINDOW, "summary": Call("page", number=0)},
        {"context_window": WINDOW, "summary": ModelError("down", status=400)},
        {"context_window": WINDOW, "summary": "OK"},
        {"context_window": 10 * WINDOW},
        {},
        {"counts_cap": True, "refusal": "This model's maximum context length is 8000 tokens."},
    ],
    ids=repr,
)
async def test_an_agent_reads_200_long_results_and_still_knows_its_first_write(options):
    pay, paid = payer(needs_approval=False)
    model = narrow(reader(200), **options)
    agent = Agent("a", model, tools=[pay, page], max_turns=210)
    run = await Runtime(":memory:").run(agent, "Pay, and then read.")
    assert (run.output, paid) == ("Paid: True", [1])
    assert model.refused <= (0 if options.get("context_window") == WINDOW else 5)
    seen = {each.text for request in model.requests for each in request.messages}
    assert all(page.fn(number) in seen for number in range(200))
    assert run.usage.model_calls <= explain(agent).bound.model_calls


async def test_an_oversized_result_can_be_read_in_full_a_page_at_a_time():
    whole = " ".join(f"línea{number}" for number in range(9000))
    read = []

    @tool(effect="read")
    def dump() -> str:
        return whole

    def script(request):
        last = request.messages[-1]
        if not isinstance(last, ToolResult):
            return Call("dump")
        read.append(last.text.partition("\n[")[0])
        more = re.search(r'name "(\S+)" and start (\d+)', last.text)
        return Call("read_set_aside", name=more[1], start=int(more[2])) if more else "Read."

    model = narrow(script, context_window=WINDOW)
    assert await Agent("a", model, tools=[dump], max_turns=40)("go") == "Read."
    assert ("".join(read), model.refused) == (whole, 0)


async def test_what_a_failed_summary_left_out_can_be_found():
    steps = iter(
        [
            *(Call("page", number=n) for n in range(8)),
            Call("read_set_aside", name="history", find="Page 1 ends"),
        ]
    )
    model = narrow(lambda request: next(steps, request.messages[-1].text), summary="", context_window=WINDOW)
    assert "Page 1 ends" in await Agent("a", model, tools=[page])("go")


async def test_results_that_pass_the_window_in_one_turn_share_it():
    steps = iter([[Call("page", number=n) for n in range(6)]])
    model = narrow(lambda request: next(steps, "Read."))
    assert await Agent("a", model, tools=[page], compact_after=3000)("go") == "Read."
    assert all(f"Page {number} ends" in text_of(model.requests[-1]) for number in range(6))


async def test_a_run_replays_its_compactions_after_its_window_has_changed(store):
    pay, paid = payer(needs_approval=True)
    steps = iter([*(Call("page", number=n) for n in range(12)), Call("pay", amount=1)])
    model = narrow(lambda request: next(steps, "Done."), context_window=20_000)
    agent = Agent("a", model, tools=[pay, page])
    async with Runtime(store, [agent]) as runtime:
        run = await runtime.run(agent, "go", budget=Budget(tokens=10**6))
    assert model.refused
    calls, model.context_window, model.max_attempts = len(model.requests), 10**6, 1
    agent = agent.replace(max_output_tokens=300)
    async with Runtime(store, [agent]) as runtime:
        run = await answer(runtime, run, "approve")
    assert (run.output, paid, len(model.requests)) == ("Done.", [1], calls + 1)


@pytest.mark.parametrize("window", [WINDOW, None])
@pytest.mark.parametrize("summary", [SUMMARY, "", Reply(stop="refused")])
async def test_a_long_chat_goes_on_and_keeps_its_messages_and_its_writes(window, summary, monkeypatch):
    monkeypatch.setattr(checkpoints, "MAX_EARLIER_CHARACTERS", 100_000)
    pay, paid = payer(needs_approval=False)

    def script(request):
        if request.messages[-1].text == "Pay.":
            return Call("pay", amount=1)
        return f"Paid: {'paid 1' in text_of(request)}"

    agent = Agent("a", narrow(script, summary=summary, context_window=window), tools=[pay])
    chat = await agent.chat(Conversation().add("Pay."))
    for number in range(40):
        chat = Conversation.model_validate_json(chat.model_dump_json())
        chat = await agent.chat(chat.add(f"Message {number}. " + "word " * 1000))
        assert chat.answer == "Paid: True"
    assert paid == [1]
    said = [each.text for each in chat.messages]
    assert all(any(text.startswith(f"Message {number}.") for text in said) for number in range(30, 40))
    assert not any(text.startswith("Message 0.") for text in said)


async def test_a_message_that_cannot_fit_is_an_error_from_which_the_chat_can_go_on():
    agent = Agent("a", narrow(lambda request: "Hello."))
    chat = Conversation().add("word " * 20_000)
    with pytest.raises(ModelError) as raised:
        await agent.chat(chat)
    assert raised.value.too_long and len(agent.model.requests) == 1
    assert (await agent.chat(chat.add("Are you there?"))).answer == "Hello."


async def test_a_provider_that_refuses_everything_is_not_asked_for_ever():
    steps = iter([Call("page", number=1)])
    model = ScriptedModel(lambda request: next(steps, ModelError("prompt is too long")))
    with pytest.raises(ModelError):
        await Agent("a", model, tools=[page])("go")
    assert len(model.requests) < 12


async def test_an_agent_with_no_tools_is_never_given_one():
    agent = Agent("a", narrow(lambda request: "Hello.", context_window=WINDOW))
    chat = Conversation()
    for number in range(20):
        chat = await agent.chat(chat.add(f"Message {number}. " + "word " * 1000))
    assert any("Summarise" in request.messages[-1].text for request in agent.model.requests)
    assert not any(request.tools for request in agent.model.requests)


async def test_a_name_from_an_earlier_turn_never_reads_another_text():
    @tool(effect="read")
    def statement(who: str) -> str:
        return f"{who} owes 1. " * 6000

    steps, names = iter([Call("statement", who="Ann"), "ok", Call("statement", who="Bob"), "read"]), []

    def script(request):
        names.extend(re.findall(r'name "(\S+)" and start', request.messages[-1].text))
        step = next(steps, request.messages[-1].text)
        return Call("read_set_aside", name=names[0]) if step == "read" else step

    agent = Agent("a", narrow(script, context_window=WINDOW), tools=[statement])
    chat = await agent.chat(Conversation().add("Ann?"))
    assert (await agent.chat(chat.add("Bob, and then more of Ann's?"))).answer.startswith("No text named")


async def test_results_give_way_before_any_write_leaves_the_list():
    @tool(effect="write", needs_approval=False)
    def pay(invoice: str) -> str:
        return "receipt " * 100

    invoices = [f"INV-{number:03}" for number in range(60)]
    steps = iter([Call("pay", invoice=each) for each in invoices])
    model = narrow(lambda request: next(steps, "Done."), context_window=WINDOW)
    await Agent("a", model, tools=[pay], max_turns=100)("go")
    assert all(each in text_of(model.requests[-1]) for each in invoices)


async def test_a_later_summary_takes_in_what_a_failed_one_missed():
    failures = [ModelError("down", status=400)] * 2

    def script(request):
        if "Summarise" not in request.messages[-1].text:
            return "Noted."
        return failures.pop() if failures else SUMMARY + " GB11-1111" * ("GB11-1111" in text_of(request))

    agent = Agent("a", ScriptedModel(script, context_window=WINDOW))
    chat = Conversation()
    for number in range(15):
        chat = await agent.chat(chat.add("GB11-1111 " * (number == 2) + "word " * 1000))
    assert not failures and "GB11-1111" in text_of(agent.model.requests[-1])

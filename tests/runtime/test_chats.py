import asyncio
import json
from datetime import timedelta
from decimal import Decimal

import pytest

from remit import (
    Agent,
    Budget,
    Conflict,
    Context,
    File,
    ModelError,
    NotFound,
    Runtime,
    Step,
    UsageError,
    ask,
    tool,
    workflow,
)
from remit.events import Finished, TextDelta
from remit.journal import chats
from remit.models import ToolResult
from remit.patterns import handoff, route
from remit.testing import Call, ScriptedModel, fork, replay
from tests.helpers import answer, scripted, seen, until
from tests.runtime.airline import assert_well_formed, desk, obey, said


async def test_each_message_is_a_run_and_the_model_sees_the_ones_before(runtime):
    agent, _ = desk()
    chat = runtime.chat(agent, "c", subject="ann")
    assert await chat.messages() == [] and await runtime.runs() == []
    first, second = await chat.send("pay 10"), await chat.send("thanks")
    assert (first.output, second.output, second.chat, second.subject) == (
        "Outcome: paid 10",
        "You said: thanks",
        "c",
        "ann",
    )
    assert await said(chat) == [
        ("user", "pay 10"),
        ("assistant", "Outcome: paid 10"),
        ("user", "thanks"),
        ("assistant", "You said: thanks"),
    ]
    sent = agent.model.requests[-1]
    assert [each.text for each in sent.messages] == ["pay 10", "", "paid 10", "Outcome: paid 10", "thanks"]
    assert_well_formed(sent)


async def test_four_messages_of_100_do_not_pass_a_threshold_of_150(runtime):
    agent, paid = desk(repeatable=True)
    chat = runtime.chat(agent, "c")
    runs = [await chat.send(f"pay {100 + number}") for number in range(4)]
    assert [run.status for run in runs] == ["done", "waiting", "waiting", "waiting"]
    assert paid == [100]


async def test_a_payment_is_not_made_again_after_the_provider_failed(runtime):
    def fails_after_paying(request):
        if len(agent.model.requests) == 2:
            return ModelError("The provider is down.", status=400)
        return obey(request)

    agent, paid = desk(fails_after_paying)
    chat = runtime.chat(agent, "c")
    assert (await chat.send("pay 70")).status == "failed"
    again = await chat.send("pay 70")
    assert "paid 70" in seen(agent, 2)
    assert paid == [70] and "already done" in again.output
    assert_well_formed(agent.model.requests[2])


async def test_a_write_is_in_the_history_when_its_turn_stopped_before_the_model_heard_of_it(runtime):
    agent, paid = desk(
        lambda request: [Call("pay", amount=5), Call("pay", amount=6)], agent={"budget": Budget(tool_calls=1)}
    )
    assert (await runtime.chat(agent, "c").send("Pay both.")).status == "stopped"
    later, _ = desk()
    await runtime.chat(later.replace(version=2), "c").send("Well?")
    assert paid == [5] and "paid 5" in seen(later)
    assert_well_formed(later.model.requests[-1])


async def test_the_user_talks_while_staff_decide_and_is_then_told_unprompted(runtime):
    agent, paid = desk()
    chat = runtime.chat(agent, "c")
    waiting = await chat.send("pay 900")
    assert (await chat.send("Any news?")).output == "You said: Any news?"
    assert "Pending" in seen(agent)
    assert "pending" in (await chat.send("pay 900")).output
    assert len(await runtime.requests()) == 1

    await answer(runtime, waiting, "approve")
    assert paid == [900]
    assert (await said(chat))[-1] == ("assistant", "Outcome: paid 900")
    assert "Any news?" in seen(agent)
    await chat.send("Thanks")
    assert "Pending" not in seen(agent) and seen(agent).count("paid 900") == 2
    for request in agent.model.requests:
        assert_well_formed(request)


async def test_a_message_after_a_decision_comes_after_its_outcome_with_no_worker(runtime):
    agent, _ = desk()
    chat = runtime.chat(agent, "c")
    waiting = await chat.send("pay 900")
    await runtime.decide(waiting.requests[0].id, "reject", by="dana", note="Looks like fraud.")
    await chat.send("Hello?")
    assert [text for _, text in await said(chat)] == [
        "pay 900",
        "Outcome: pay was rejected by staff.",
        "Hello?",
        "You said: Hello?",
    ]
    assert "fraud" not in seen(agent)


async def test_a_worker_tells_the_user_of_a_decision(store):
    agent, _ = desk()
    async with Runtime(store, [agent]) as runtime:
        chat = runtime.chat(agent, "c")
        waiting = await chat.send("pay 900")
        worker = asyncio.create_task(runtime.work())
        await runtime.decide(waiting.requests[0].id, "approve", by="dana")
        await until(runtime, waiting.id, "done")
        assert (await said(chat))[-1] == ("assistant", "Outcome: paid 900")
    await worker


async def test_an_approval_is_checked_against_what_the_chat_did_meanwhile(runtime):
    def at_most_200(ctx, amount):
        return amount + sum(write.arguments["amount"] for write in ctx.writes) <= 200

    agent, paid = desk(guard=at_most_200)
    chat = runtime.chat(agent, "c")
    waiting = await chat.send("pay 160")
    await chat.send("pay 100")
    await answer(runtime, waiting, "approve")
    assert paid == [100]


async def test_a_confirmation_is_in_the_chat_and_takes_an_explicit_choice(store):
    agent, paid = desk(needs_approval=True, audience="user", summary=lambda amount: f"Pay ${amount}?")
    told = []
    async with Runtime(store, on_request=told.append) as runtime:
        chat = runtime.chat(agent, "c", subject="ann")
        [request] = (await chat.send("pay 20")).requests
        assert await runtime.requests() == told == []
        assert await chat.requests() == [request] == [(await chat.messages())[-1].request]
        assert (await said(chat))[-1] == ("assistant", "Pay $20?")
        await chat.send("yes")
        assert paid == []
        with pytest.raises(NotFound):
            await runtime.chat(agent, "other").decide(request.id, "approve")
        assert (await chat.decide(request.id, "approve")).output == "Outcome: paid 20"
        assert paid == [20] and (await runtime.writes())[0].approved_by == ["ann"]
        assert await chat.requests() == []


async def test_the_user_cannot_decide_a_request_for_staff(runtime):
    agent, paid = desk()
    chat = runtime.chat(agent, "c")
    [request] = (await chat.send("pay 900")).requests
    with pytest.raises(NotFound):
        await chat.decide(request.id, "approve")
    assert paid == await chat.requests() == [] and await said(chat) == [("user", "pay 900")]


async def test_the_next_message_answers_a_question(runtime):
    @workflow
    async def book(message: str) -> str:
        return f"Booked {await ask('How many seats?', int)} seats."

    chat = runtime.chat(book, "c")
    asked = await chat.send("A flight, please.")
    assert await runtime.requests() == []
    done = await chat.send("2", id="m2")
    assert (done.id, done.output) == (asked.id, "Booked 2 seats.")
    assert await chat.send("2", id="m2") == done
    assert [text for _, text in await said(chat)] == [
        "A flight, please.",
        "How many seats?",
        "2",
        "Booked 2 seats.",
    ]


async def test_the_same_id_is_the_same_message(runtime):
    agent, paid = desk(repeatable=True)
    chat = runtime.chat(agent, "c")
    runs = await asyncio.gather(*(chat.send("pay 5", id="m") for _ in range(3)))
    assert {(run.id, run.output) for run in runs} == {(runs[0].id, "Outcome: paid 5")} and paid == [5]
    with pytest.raises(Conflict, match="another message"):
        await chat.send("pay 6", id="m")
    await runtime.chat(agent, "other").send("pay 5", id="m")
    assert paid == [5, 5]


async def test_messages_sent_at_once_are_answered_in_order(runtime):
    agent, _ = desk()
    chat = runtime.chat(agent, "c")
    await asyncio.gather(*(chat.send(f"m{number}") for number in range(30)))
    assert await said(chat) == [
        each
        for number in range(30)
        for each in [("user", f"m{number}"), ("assistant", f"You said: m{number}")]
    ]


async def test_a_message_whose_sender_gave_up_is_answered_before_the_next(runtime):
    reached = asyncio.Event()

    async def hangs_once(request):
        if not reached.is_set():
            reached.set()
            await asyncio.Future()
        return obey(request)

    chat = runtime.chat(desk(hangs_once)[0], "c")
    sending = asyncio.create_task(chat.send("one"))
    await reached.wait()
    sending.cancel()
    await asyncio.wait([sending])
    await chat.send("two")
    assert [text for _, text in await said(chat)] == ["one", "You said: one", "two", "You said: two"]


async def test_a_deploy_strands_no_chat_even_with_a_run_that_it_cannot_resume(store):
    async with Runtime(store) as old:
        waiting = await old.chat(desk()[0], "c", subject="ann", context={"tier": "gold"}).send("pay 900")
        await old.decide(waiting.requests[0].id, "approve", by="dana")
    agent = scripted("clerk", obey, instructions=lambda ctx: f"Tier: {ctx.data['tier']}")
    async with Runtime(store) as new:
        run = await new.chat(agent, "c").send("Hello")
        assert (run.output, run.subject) == ("You said: Hello", "ann")
        assert "Tier: gold" in seen(agent) and "pay 900" in seen(agent)
        assert "needs version 1 of the workflow desk" in (await new.get(waiting.id)).error


async def test_a_chat_is_about_one_subject(runtime):
    agent, _ = desk()
    await runtime.chat(agent, "c", subject="ann").send("Hello")
    other = runtime.chat(agent, "c", subject="bob")
    for attempt in (other.send("Hi"), other.messages(), other.requests(), other.say("Hi", by="dana")):
        with pytest.raises(Conflict, match="not about"):
            await attempt


async def test_the_budget_is_for_the_whole_chat(runtime):
    agent, _ = desk()
    await runtime.chat(agent, "c", budget=Budget(model_calls=3)).send("pay 1")
    chat = runtime.chat(agent, "c")
    assert (await chat.send("two")).status == "done"
    stopped = await chat.send("three")
    assert stopped.stop.message == "The chat has spent its budget of 3 model calls."
    assert (await runtime.retry(stopped.id, budget=Budget(model_calls=4))).output == "You said: three"
    assert len(agent.model.requests) == 4


async def test_reads_messages_and_sources_cover_the_whole_chat(runtime):
    found = []

    @tool(effect="read", vouches=lambda result: ["DE-77"])
    async def balance(amount: Decimal) -> Decimal:
        return amount

    @tool(effect="write", needs_approval=False, needs_source=["amount"])
    async def send(amount: str, ctx: Context) -> str:
        found.append((ctx.said, [(read.arguments, read.result) for read in ctx.reads]))
        return "sent"

    def script(request):
        to = {"first": "GB-12", "second": "DE-77", "third": "XX-1"}.get(request.messages[-1].text)
        return (
            Call("send", amount=to)
            if to
            else "XX-1"
            if "account" in request.messages[-1].text
            else obey(request)
        )

    chat = runtime.chat(scripted("bank", script, tools=[balance, send]), "c")
    for text in ("My account is GB-12.", "balance 2.50"):
        await chat.send(text)
    assert [(await chat.send(text)).status for text in ("first", "second", "third")] == [
        "done",
        "done",
        "waiting",
    ]
    assert found[0] == (
        ("My account is GB-12.", "balance 2.50", "first"),
        [({"amount": Decimal("2.50")}, Decimal("2.50"))],
    )


async def test_a_write_of_unknown_outcome_is_not_made_again_unasked(runtime):
    tries = []

    @tool(effect="write", needs_approval=False)
    async def pay(amount: int) -> str:
        tries.append(amount)
        raise TimeoutError

    chat = runtime.chat(scripted("desk", obey, tools=[pay]), "c")
    assert (await chat.send("pay 5")).requests[0].kind == "unknown_outcome"
    await chat.send("pay 5")
    assert (await chat.send("pay 6")).requests[0].kind == "approval"
    assert tries == [5]


async def test_no_model_is_called_while_staff_have_the_chat(runtime):
    agent, _ = desk()
    chat = runtime.chat(agent, "c")
    waiting = await chat.send("pay 900")
    await chat.take_over(by="dana")
    held = await chat.send("Is anyone there?")
    await chat.say("Yes, and your seat is 14C.", by="dana")
    resumed = await answer(runtime, waiting, "approve")
    assert (held.status, held.output, resumed.status) == ("done", None, "waiting")
    assert len(agent.model.requests) == 1

    await chat.hand_back()
    await chat.send("Which seat?")
    assert all("14C" in seen(agent, index) and "anyone there" in seen(agent, index) for index in (1, 2))
    assert [role for role, _ in await said(chat)] == [
        "user",
        "user",
        "staff",
        "assistant",
        "user",
        "assistant",
    ]
    assert (await chat.messages())[2].by == "dana"
    for request in agent.model.requests:
        assert_well_formed(request)


async def test_a_write_outlasts_compaction_and_the_old_messages_can_be_read(runtime):
    def script(request):
        text = request.messages[-1].text
        if "Summarise" in text:
            return "The customer has been chatting about nothing in particular."
        if "recall" in text and not isinstance(request.messages[-1], ToolResult):
            return Call("read_set_aside", name="history", find="PX-4411")
        return obey(request)

    agent, paid = desk(script, agent={"compact_after": 400})
    chat = runtime.chat(agent, "c")
    await chat.send("pay 42")
    await chat.send("My booking is PX-4411")
    for number in range(40):
        assert (await chat.send(f"Message {number}. " + "Words. " * 20)).status == "done"
    assert "paid 42" in seen(agent) and "PX-4411" not in seen(agent)
    assert max(len(request.messages) for request in agent.model.requests) < 25
    assert "PX-4411" in (await chat.send("recall")).output
    assert paid == [42] and len(await chat.messages()) == 86
    for request in agent.model.requests:
        assert_well_formed(request)


async def test_route_and_handoff_work_as_the_step(runtime):
    billing, paid = desk()
    general = scripted("general", obey)
    routed = runtime.chat(
        route(
            lambda text: "billing" if "pay" in text else "general", {"billing": billing, "general": general}
        ),
        "a",
    )
    await routed.send("pay 5")
    assert (await routed.send("Did it work?")).output.startswith("You said: Did it work?")
    assert "paid 5" in seen(general) and not any(
        getattr(m, "calls", ()) for m in general.model.requests[0].messages
    )

    triage, seats = scripted("triage", "Over to seats."), scripted("seats", "You have 14C.")
    handed = runtime.chat(handoff([triage, seats], {"triage": ["seats"], "seats": ["done"]}), "b")
    assert (await handed.send("Which seat?")).output == "You have 14C."
    await handed.send("Thanks")
    assert "Which seat?" in seen(seats) and (await said(handed))[1] == ("assistant", "You have 14C.")
    assert paid == [5]


async def test_a_sub_agent_sees_nothing_of_the_chat(runtime):
    helper = scripted("helper", "Found it.")

    def script(request):
        wanted = request.messages[-1].text == "look"
        return Call("helper", objective="Look.", must_find=[]) if wanted else "OK"

    chat = runtime.chat(scripted("lead", script, tools=[helper]), "c")
    await chat.send("My secret is 42.")
    await chat.send("look")
    assert "secret" not in seen(helper)


async def test_stream_yields_the_text_and_a_reader_may_leave(runtime):
    agent, _ = desk(agent={"stream": True})
    chat = runtime.chat(agent, "c")
    events = [event async for event in chat.stream("Hello there")]
    assert "".join(each.text for each in events if isinstance(each, TextDelta)) == "You said: Hello there"
    assert isinstance(events[-1], Finished) and events[-1].run.output == "You said: Hello there"
    stream = chat.stream("Again", id="m")
    left_at = await anext(stream)
    await stream.aclose()
    await until(runtime, left_at.run_id, "done")
    rest = [event async for event in chat.stream("Again", id="m", after=left_at.cursor)]
    assert rest[0].cursor > left_at.cursor and rest[-1].run.output == "You said: Again"


def test_sync_code_can_chat(store):
    with Runtime(store).sync as runtime:
        chat = runtime.chat(desk()[0], "c")
        assert chat.send("one").output == "You said: one"
        assert list(chat.stream("two"))[-1].run.output == "You said: two"
        assert len(chat.messages()) == 4


async def test_a_chat_works_in_memory_and_under_strict():
    agent, paid = desk()
    async with Runtime(":memory:", strict=True) as runtime:
        await runtime.run(Step(len), "first")
        chat = runtime.chat(agent, "c")
        await chat.send("pay 100")
        run = await answer(runtime, await chat.send("pay 101"), "approve")
    assert paid == [100, 101] and run.warnings == []


async def test_a_message_replays_as_it_ran_whatever_the_chat_has_done_since(store):
    agent, _ = desk()

    @workflow
    async def count(message: str, ctx: Context) -> str:
        return f"{len(ctx.writes)} before. {await agent(message)}"

    async with Runtime(store, [count]) as runtime:
        chat = runtime.chat(count, "c")
        await chat.send("pay 1")
        waiting = await chat.send("pay 900")
        await chat.send("pay 2")
        assert await runtime.check() == {waiting.id: None}
        done = await answer(runtime, waiting, "approve")
        journal = json.loads(json.dumps(await runtime.export(done.id)))
    assert replay(count, journal) == done.output == "1 before. Outcome: paid 900"
    with pytest.raises(UsageError, match="not forked"):
        await fork(count, journal, "desk")


async def test_a_cancelled_request_is_no_longer_pending(runtime):
    agent, _ = desk()
    chat = runtime.chat(agent, "c")
    await runtime.cancel((await chat.send("pay 900")).id)
    assert (await chat.send("pay 900")).status == "waiting"


@pytest.mark.parametrize(
    ("message", "why"),
    [
        (" ", "cannot be empty"),
        ("x" * 100_001, "limit is 100,000"),
        (["x" * 60_000] * 2, "limit is 100,000"),
        ([File.from_bytes(bytes(17_000_000), "image/png")] * 2, "32,000,000 with images"),
    ],
    ids=["empty", "long", "long parts", "large files"],
)
async def test_a_message_past_a_limit_is_refused(runtime, message, why):
    chat = runtime.chat(desk()[0], "c")
    with pytest.raises(UsageError, match=why):
        await chat.send(message)
    assert await runtime.runs() == []


async def test_the_queue_has_a_limit(runtime, monkeypatch):
    monkeypatch.setattr(chats, "MAX_QUEUED", 2)
    reached, go_on = asyncio.Event(), asyncio.Event()

    async def slow(request):
        reached.set()
        await go_on.wait()
        return "OK"

    chat = runtime.chat(Agent("desk", ScriptedModel(slow)), "c")
    sending = [asyncio.create_task(chat.send("first"))]
    await reached.wait()
    sending += [asyncio.create_task(chat.send(text)) for text in ("a", "b")]
    await asyncio.sleep(0)
    with pytest.raises(Conflict, match="2 messages waiting"):
        await chat.send("c")
    assert [text for _, text in await said(chat)] == ["first", "a", "b"]
    go_on.set()
    assert {run.status for run in await asyncio.gather(*sending)} == {"done"}


async def test_erase_and_prune_take_a_chat_whole(runtime):
    agent, _ = desk()
    ann, bob = (runtime.chat(agent, name, subject=name) for name in ("ann", "bob"))
    for chat in (ann, bob):
        await chat.send("Hello")
        waiting = await chat.send("pay 900")
        await chat.say("One moment.", by="dana")
    assert await runtime.erase("ann") == 2
    assert await runtime.prune(timedelta(0)) == 0
    assert (len(await ann.messages()), len(await bob.messages())) == (0, 4)
    await answer(runtime, waiting, "reject")
    assert await runtime.prune(timedelta(0)) == 2
    assert await bob.messages() == await runtime.runs() == []
    await bob.send("Hello again")
    assert len(agent.model.requests[-1].messages) == 1


async def test_an_amount_is_the_same_however_it_is_written(runtime):
    agent, paid = desk()
    chat = runtime.chat(agent, "c")
    for amount in ("20", "20.00", "2E+1", "200", "200.00"):
        await chat.send(f"pay {amount}")
    assert paid == [20] and len(await runtime.requests()) == 1


async def test_a_retried_message_is_sent_what_has_happened_since(runtime):
    agent, _ = desk(
        lambda request: obey(request) if agent.model.requests[1:] else ModelError("Down.", status=400)
    )
    chat = runtime.chat(agent, "c")
    failed = await chat.send("Refund me.")
    await chat.send("pay 70")
    assert (await runtime.retry(failed.id)).output == "You said: Refund me."
    assert "paid 70" in seen(agent)
    assert_well_formed(agent.model.requests[-1])


@pytest.mark.parametrize("when_spent", ["ask", "stop"])
async def test_a_raised_limit_holds_for_later_messages(runtime, when_spent):
    chat = runtime.chat(desk()[0], "c", budget=Budget(model_calls=1, when_spent=when_spent))
    await chat.send("one")
    run = await chat.send("two")
    await (
        answer(runtime, run, "raise", value=3)
        if run.requests
        else runtime.retry(run.id, budget=Budget(model_calls=3))
    )
    assert [(await chat.send(text)).status == "done" for text in ("three", "four")] == [True, False]


async def test_an_agent_sees_an_answer_of_any_type_from_its_own_run(runtime):
    agent, photo = scripted("desk", "I see."), File.from_bytes(b"pixels", "image/png")

    @workflow
    async def claim(message: str) -> str:
        await ask("A photo, please?", File)
        return await agent(message)

    chat = runtime.chat(claim, "c")
    for message in ("My bag is torn.", "Here"):
        await chat.send(message)
    assert (await said(chat))[-1] == ("assistant", "That answer could not be used. A photo, please?")
    assert (await chat.send(photo)).output == "I see."
    assert (photo,) in [getattr(each, "parts", ()) for each in agent.model.requests[0].messages]


async def test_a_message_is_no_answer_to_a_run_whose_code_is_gone(store):
    async with Runtime(store) as old:
        await old.chat(Step(lambda text: ask("Which seat?"), name="old"), "c").send("Hello")
    async with Runtime(store) as new:
        assert (await new.chat(desk()[0], "c").send("14C")).output == "You said: 14C"


async def test_the_turn_that_compacts_still_sees_what_is_pending(runtime):
    agent, _ = desk(
        lambda request: (
            "Nothing of note has happened in this chat so far."
            if "Summarise" in request.messages[-1].text
            else obey(request)
        ),
        agent={"compact_after": 200},
    )
    chat = runtime.chat(agent, "c")
    await chat.send("pay 900")
    for _ in range(6):
        await chat.send("Words. " * 40)
        assert "Pending" in seen(agent)
    assert any("Summarise" in each.messages[-1].text for each in agent.model.requests)

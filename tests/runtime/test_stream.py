import asyncio
import gc
from contextlib import aclosing

import pytest

from remit import Drift, NotFound, Runtime, UsageError, ask, tool, workflow
from remit.events import Asked, Ended, Finished, Started, TextDelta
from remit.patterns import refine
from remit.testing import Call
from tests.helpers import payer, scripted


async def collect(events):
    return [event async for event in events]


async def test_a_stream_has_paths_ends_at_a_wait_and_goes_on_from_its_cursor(runtime):
    pay, _ = payer(needs_approval=True)
    billing = scripted("billing", [Call("pay", amount=1), "ok"], tools=[pay])
    first = await collect(runtime.stream(workflow(lambda text: billing(text), name="desk"), "go", id="r"))
    assert [(type(event), event.path) for event in first] == [
        (Started, ("desk",)),
        *[(kind, ("desk", "billing")) for kind in (Started, Started, Ended, Asked)],
        (Finished, ()),
    ]
    await runtime.decide(first[-2].request.id, "approve", by="dana")
    second = await collect(runtime.stream("r", after=first[-1].cursor))
    assert [event.kind for event in second if isinstance(event, Ended)] == [
        "approval",
        "tool",
        "model",
        "agent",
        "workflow",
    ]
    assert (first[-1].run.status, second[-1].run.output, second[-2].usage) == (
        "waiting",
        "ok",
        second[-1].run.usage,
    )
    assert await collect(runtime.stream("r")) == [*first[:-1], *second]


async def test_only_an_agent_that_opts_in_has_its_text_in_the_stream(runtime):
    drafts = refine(
        scripted("writer", ["You get $740 today"]), checks=[lambda draft: False], fallback=lambda _: "Sorry"
    )
    greeter = scripted("greeter", ["Hello there, Ann"], stream=True)

    async def flow(text):
        await greeter(text)
        return await drafts(text)

    events = await collect(runtime.stream(flow, "go"))
    assert [type(event) for event in events[2:7]] == [Started, TextDelta, TextDelta, TextDelta, Ended]
    assert ("".join(event.text for event in events[3:6]), events[3].path) == (
        "Hello there, Ann",
        ("flow", "greeter"),
    )
    assert "$740" not in repr(events)


async def test_a_reader_that_leaves_does_not_cancel_the_run_and_another_process_can_watch(runtime, store):
    go_on = asyncio.Event()

    @tool(effect="read")
    async def slow() -> str:
        await go_on.wait()
        return "in the end"

    async with aclosing(runtime.stream(slow, None, id="r")) as events:
        await anext(events)
    async with Runtime(store) as other:
        async for event in other.stream("r", resume=False):
            go_on.set()
            last = event
    assert last.run.output == "in the end"


@pytest.mark.replays
async def test_the_reader_is_told_of_an_unknown_run_and_of_drift(runtime):
    with pytest.raises(NotFound):
        await collect(runtime.stream("nope"))
    question = ["Old?"]
    await runtime.run(lambda _: ask(question[0]), None, id="r")
    question[0] = "New?"
    with pytest.raises(Drift):
        await collect(runtime.stream("r"))


async def test_a_cursor_is_an_int_and_only_an_id_can_be_watched(runtime):
    for stream in (runtime.stream("id", after="3"), runtime.stream(str, "x", resume=False)):
        with pytest.raises(UsageError):
            await anext(stream)


async def test_streaming_a_run_that_does_not_exist_raises_and_logs_nothing(runtime, caplog):
    with pytest.raises(NotFound):
        await anext(runtime.stream("missing"))
    await runtime.close()
    gc.collect()
    assert caplog.records == []

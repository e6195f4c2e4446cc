import pytest
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import NoOpTracerProvider, StatusCode

from remit import Agent, ModelError, Runtime, UsageError, note, workflow
from remit.integrations.otel import instrument
from remit.testing import Call, ScriptedModel
from tests.helpers import answer, payer, scripted


def traced(path, steps, *, sampler=None, **options):
    exporter, provider, runtime = InMemorySpanExporter(), TracerProvider(sampler), Runtime(path, steps)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrument(runtime, provider, **options)
    return runtime, exporter


async def spans_across_a_restart(tmp_path, **options):
    pay, _ = payer(needs_approval=True)
    model = ScriptedModel([Call("pay", amount=7301), "secret reply"], name="anthropic:claude")
    billing = Agent("billing", model, instructions="secret rules", tools=[pay])

    @workflow
    async def support(message):
        note("secret note")
        return await billing(message)

    (first, before), (second, after) = (traced(tmp_path / "s.db", [support], **options) for _ in range(2))
    async with first, second:
        run = await first.run(support, "secret message")
        await first.resume(run.id)
        run = await answer(second, run, "approve")
    return run, [*before.get_finished_spans(), *after.get_finished_spans()]


async def test_a_run_across_a_restart_is_one_tree_with_no_duplicate(tmp_path):
    run, spans = await spans_across_a_restart(tmp_path)
    names = {span.context.span_id: span.name for span in spans}
    assert [(span.name, span.parent and names[span.parent.span_id]) for span in spans] == [
        ("chat claude", "invoke_agent billing"),
        ("approval pay", "invoke_agent billing"),
        ("execute_tool pay", "invoke_agent billing"),
        ("chat claude", "invoke_agent billing"),
        ("invoke_agent billing", "workflow support"),
        ("workflow support", "invoke_workflow support"),
        ("invoke_workflow support", None),
    ]
    assert (len(names), len({span.context.trace_id for span in spans})) == (7, 1)
    assert (spans[0].attributes["gen_ai.provider.name"], spans[0].attributes["gen_ai.request.model"]) == (
        "anthropic",
        "claude",
    )
    assert (
        sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans) == run.usage.input_tokens
    )


@pytest.mark.parametrize("content", [False, True])
async def test_content_is_left_out_unless_it_is_asked_for(tmp_path, content):
    _, spans = await spans_across_a_restart(tmp_path, **({"content": True} if content else {}))
    exported = "".join(span.to_json() for span in spans)
    texts = ("secret message", "secret rules", "secret reply", "secret note", "paid 7301")
    assert [text in exported for text in texts] == [content] * 5


async def test_the_providers_sampler_decides_for_the_whole_run(tmp_path):
    assert (await spans_across_a_restart(tmp_path, sampler=sampling.ParentBased(sampling.ALWAYS_OFF)))[
        1
    ] == []


async def test_a_failure_has_its_type_and_a_cancelled_run_closes_its_spans():
    runtime, exporter = traced(":memory:", [])
    await runtime.run(scripted("a", [ModelError("secret", status=400)]), "go")
    chat = exporter.get_finished_spans()[0]
    assert (chat.status.status_code, chat.status.description, chat.attributes["error.type"]) == (
        StatusCode.ERROR,
        None,
        "ModelError",
    )
    exporter.clear()
    await runtime.cancel((await runtime.run(payer(needs_approval=True)[0], 1)).id)
    assert [span.name for span in exporter.get_finished_spans()] == [
        "approval pay",
        "step pay",
        "invoke_workflow pay",
    ]


def test_instrumenting_with_no_sdk_set_up_is_an_error():
    with pytest.raises(UsageError, match="TracerProvider"):
        instrument(Runtime(":memory:"), NoOpTracerProvider())

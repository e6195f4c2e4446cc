"""OpenTelemetry spans, by the GenAI conventions."""

from copy import copy
from typing import Any

from remit.engine.values import digest
from remit.errors import UsageError
from remit.journal.encoding import dumps
from remit.journal.events import End, Event, Result, Retry, creation_of
from remit.journal.store import Change
from remit.runtime.runtime import Runtime
from remit.runtime.trace import HIDDEN, Node, Tracer

try:
    from opentelemetry import trace
    from opentelemetry.context import Context
    from opentelemetry.sdk.trace.id_generator import IdGenerator
except ImportError:
    raise ImportError("Spans need the OpenTelemetry SDK. Run `pip install opentelemetry-sdk`.") from None

__all__ = ["instrument"]

_OPERATIONS = {"run": "invoke_workflow", "agent": "invoke_agent", "model": "chat", "tool": "execute_tool"}
_PROVIDERS = {
    "openai-chat": "openai",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
}
_FINISH_REASONS = {"end": "stop", "paused": "stop", "cut_off": "length", "refused": "content_filter"}
_TOKENS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read.input_tokens",
    "cache_write_tokens": "cache_write.input_tokens",
}


def instrument(
    runtime: Runtime, provider: trace.TracerProvider | None = None, *, content: bool = False
) -> None:
    """Emit an OpenTelemetry trace for each run, with spans for its steps and calls.

    A span is made from the journal once its step or call has ended, by whichever process stored that. Its ids
    are derived from the run's, so a run that moves between processes stays one tree with no duplicates.

    Args:
        runtime: The runtime whose runs are traced. Call this in each process that runs them.
        provider: The SDK's `TracerProvider`. With None, it is the global one.
        content: Whether spans include inputs, replies, arguments, results and error messages.

    Raises:
        UsageError: The provider is not the SDK's, as when no global one has been set up.
    """
    tracer = (provider or trace.get_tracer_provider()).get_tracer("remit")
    if not hasattr(tracer, "id_generator"):
        raise UsageError("Set up the OpenTelemetry SDK's TracerProvider first, or pass one to instrument().")
    runs: dict[str, _Spans] = {}

    def watch(run_id: str, events: list[Event], what: Change) -> None:
        if what == "claimed":
            runs[run_id] = _Spans(run_id, creation_of(events).seed, tracer, content)
        if spans := runs.get(run_id):
            for event in events:
                spans.feed(event, new=what != "claimed")
        if what == "released":
            runs.pop(run_id, None)

    runtime._store.watchers.append(watch)


class _Spans(IdGenerator):
    def __init__(self, run_id: str, seed: int, tracer: Any, content: bool) -> None:
        self._run_id, self._seed, self._content = run_id, seed, content
        self._tree, self._tries, self._next_id = Tracer(run_id), 0, 0
        self._tracer = copy(tracer)
        self._tracer.id_generator = self
        sampling = tracer.sampler.should_sample(Context(), self.generate_trace_id(), "invoke_workflow")
        self._flags = trace.TraceFlags(sampling.decision.is_sampled())

    def generate_trace_id(self) -> int:
        return int((digest(self._seed, self._run_id) + digest(self._run_id, self._seed))[:32], 16)

    def generate_span_id(self) -> int:
        return self._next_id

    def _id_of(self, node: Node) -> int:
        return int(digest(self._seed, self._tries, node.id)[:16], 16)

    def feed(self, event: Event, new: bool) -> None:
        if isinstance(event, Retry):  # a retried run has a second root in the same trace
            self._tries += 1
        left_open = [n for n in self._tree.root.walk() if n.seconds is None] if isinstance(event, End) else []
        node = self._tree.feed(event)
        if new and node and node.seconds is not None and not (isinstance(event, Result) and event.reused):
            for each in [*(n for n in left_open if n is not node and n.kind != "note"), node]:
                if each.kind not in (*HIDDEN, "note", "limit", "retry"):
                    self._emit(each, node.started_at + node.seconds)

    def _emit(self, node: Node, ended_at: float) -> None:
        context = Context()
        if node.parent:
            parent = trace.SpanContext(self.generate_trace_id(), self._id_of(node.parent), False, self._flags)
            context = trace.set_span_in_context(trace.NonRecordingSpan(parent), context)
        self._next_id = self._id_of(node)
        name = node.name.partition(":")[2] or node.name if node.kind == "model" else node.name
        span = self._tracer.start_span(
            f"{_OPERATIONS.get(node.kind, node.kind)} {name}",
            context,
            trace.SpanKind.CLIENT if node.kind == "model" else trace.SpanKind.INTERNAL,
            self._attributes(node, name),
            start_time=int(node.started_at * 1e9),
        )
        for child in node.children:
            if child.kind in ("note", "limit"):
                said = {"remit.message": child.message, "remit.source": child.source} if self._content else {}
                span.add_event(f"{child.kind} {child.name}".strip(), said, int(child.started_at * 1e9))
        if node.status in ("failed", "lost"):
            span.set_attribute("error.type", node.details.get("error", "_OTHER"))
            span.set_status(trace.StatusCode.ERROR, node.message if self._content else None)
        span.end(int(ended_at * 1e9))

    def _attributes(self, node: Node, name: str) -> dict[str, Any]:
        found: dict[str, Any] = {"remit.run.id": self._run_id, "remit.status": node.status}
        if node.kind in _OPERATIONS:
            found["gen_ai.operation.name"] = _OPERATIONS[node.kind]
            found[
                {"run": "gen_ai.workflow.name", "model": "gen_ai.request.model"}.get(
                    node.kind, f"gen_ai.{node.kind}.name"
                )
            ] = name
        if node.kind == "model":  # only here, so that adding up spans counts each token once
            provider = node.name.partition(":")[0]
            found["gen_ai.provider.name"] = _PROVIDERS.get(provider, provider)
            found |= {f"gen_ai.usage.{theirs}": getattr(node.usage, ours) for ours, theirs in _TOKENS.items()}
            found |= {"remit.usd": float(node.usage.usd), "remit.estimated": bool(node.usage.estimated_calls)}
        return found | _content(node) if self._content else found


def _content(node: Node) -> dict[str, str]:
    def texts(*parts: Any) -> list[dict[str, Any]]:
        return [{"type": "text", "content": part} for part in parts if part and isinstance(part, str)]

    details, found = node.details, dict[str, Any]()
    if node.kind == "tool":
        found = {
            f"gen_ai.tool.call.{part}": details[part] for part in ("arguments", "result") if part in details
        }
    elif node.kind == "agent":
        found["gen_ai.system_instructions"] = texts(details["instructions"])
        found["gen_ai.input.messages"] = [{"role": "user", "parts": texts(*details["input"])}]
    elif node.kind == "model" and (reply := details.get("result")):
        calls = [
            {"type": "tool_call", "id": i, "name": n, "arguments": a} for i, n, a in reply.get("calls", ())
        ]
        parts = texts(reply.get("text")) + calls
        reason = (
            "tool_call" if calls and reply["stop"] == "end" else _FINISH_REASONS.get(reply["stop"], "error")
        )
        found["gen_ai.output.messages"] = [{"role": "assistant", "parts": parts, "finish_reason": reason}]
    return {key: dumps(value) for key, value in found.items()}

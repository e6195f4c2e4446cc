"""A reply in each provider's wire format, whole and streamed."""

import json
from dataclasses import dataclass, field


@dataclass
class Say:
    """What the mock model does in one turn. `calls` are pairs of a name and arguments."""

    text: str = ""
    calls: list = field(default_factory=list)
    stop: str = "end"
    thinks: bool = False
    input: int | None = None
    output: int | None = None
    cache_read: int = 0
    cache_write: int = 0
    reports_usage: bool = True
    drops: bool = False


def as_json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def anthropic(say, n):
    thinking = [
        {"type": "thinking", "thinking": f"private thought {n}", "signature": f"signed-{n}"},
        {"type": "redacted_thinking", "data": f"private data {n}"},
    ]
    blocks = thinking * say.thinks + [{"type": "text", "text": say.text}] * bool(say.text)
    blocks += [
        {"type": "tool_use", "id": f"toolu_{n}_{i}", "name": name, "input": a}
        for i, (name, a) in enumerate(say.calls)
    ]
    stops = {"end": "tool_use" if say.calls else "end_turn", "cut_off": "max_tokens", "refused": "refusal"}
    usage = {
        "input_tokens": say.input - say.cache_read - say.cache_write,
        "cache_read_input_tokens": say.cache_read,
        "cache_creation_input_tokens": say.cache_write,
        "output_tokens": say.output,
    }
    usage = usage if say.reports_usage else {}
    reason = stops.get(say.stop, say.stop)
    message = {"id": f"msg_{n}", "type": "message", "role": "assistant"}
    events = [
        {
            "type": "message_start",
            "message": {**message, "content": [], "usage": usage and usage | {"output_tokens": 1}},
        }
    ]
    for index, block in enumerate(blocks):
        deltas = [
            {"type": f"{key}_delta", key: half}
            for key in ("text", "thinking")
            if key in block
            for half in halves(block[key])
        ]
        if "signature" in block:
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        if "input" in block:
            deltas = [
                {"type": "input_json_delta", "partial_json": half} for half in halves(as_json(block["input"]))
            ]
        empty = {
            key: {} if key == "input" else ""
            for key in ("text", "thinking", "signature", "input")
            if key in block
        }
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
    events.append(
        {
            "type": "message_delta",
            "delta": {"stop_reason": reason},
            "usage": usage and {"output_tokens": say.output},
        }
    )
    whole = [block | {"input": {}} if isinstance(block.get("input"), str) else block for block in blocks]
    return {**message, "content": whole, "stop_reason": reason, "usage": usage}, events


def responses(say, n):
    part = (
        {"type": "refusal", "refusal": say.text}
        if say.stop == "refused"
        else {"type": "output_text", "text": say.text}
    )
    items = [
        {"type": "reasoning", "id": f"rs_{n}", "summary": [], "encrypted_content": f"private reasoning {n}"}
    ] * say.thinks
    items += [{"type": "message", "id": f"msg_{n}", "role": "assistant", "content": [part]}] * bool(say.text)
    items += [
        {
            "type": "function_call",
            "id": f"fc_{n}_{i}",
            "call_id": f"call_{n}_{i}",
            "name": name,
            "arguments": as_json(a),
        }
        for i, (name, a) in enumerate(say.calls)
    ]
    cache = {"cached_tokens": say.cache_read, "cache_write_tokens": say.cache_write}
    usage = {"input_tokens": say.input, "output_tokens": say.output, "input_tokens_details": cache}
    status = {"end": "completed", "refused": "completed", "cut_off": "incomplete"}.get(say.stop, say.stop)
    body = {
        "id": f"resp_{n}",
        "status": status,
        "output": items,
        "usage": usage if say.reports_usage else None,
    }
    events = [{"type": "response.output_text.delta", "delta": half} for half in halves(part.get("text", ""))]
    return body, [*events, {"type": "response.completed", "response": body}]


def chat(say, n):
    calls = [
        {"id": f"call_{n}_{i}", "type": "function", "function": {"name": name, "arguments": as_json(a)}}
        for i, (name, a) in enumerate(say.calls)
    ]
    said = {"refusal" if say.stop == "refused" else "content": say.text}
    said |= {"reasoning_content": f"private musing {n}"} if say.thinks else {}
    reason = {"end": "tool_calls" if calls else "stop", "refused": "stop", "cut_off": "length"}.get(
        say.stop, say.stop
    )
    cache = {"cached_tokens": say.cache_read, "cache_write_tokens": say.cache_write}
    usage = {"prompt_tokens": say.input, "completion_tokens": say.output, "prompt_tokens_details": cache}
    usage = usage if say.reports_usage else None
    deltas = [{key: half} for key, text in said.items() for half in halves(text)]
    for index, call in enumerate(calls):
        first, rest = halves(call["function"]["arguments"])
        deltas.append(
            {"tool_calls": [{**call, "index": index, "function": call["function"] | {"arguments": first}}]}
        )
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": rest}}]})
    message = {"role": "assistant", **said, "tool_calls": calls or None}
    return {"choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage}, chunks(
        deltas, reason, usage
    )


def chunks(deltas, reason, usage):
    last = {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
    return [
        *({"choices": [{"index": 0, "delta": delta}]} for delta in deltas),
        last,
        {"choices": [], "usage": usage},
    ]


def event_stream(events):
    return "".join(
        (f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events
    )

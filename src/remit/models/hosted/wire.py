"""The parts of requests and replies that the three protocols have in common."""

import json
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from remit.models.hosted import schemas
from remit.models.messages import Message, ModelRequest, Reply, ToolCall, UserMessage
from remit.models.replies import arguments_from
from remit.models.usage import Usage

Json = dict[str, Any]


def conversation(request: ModelRequest) -> list[Message]:
    """The examples, as earlier turns, and then the messages."""
    form = '{{"value": {}}}' if schemas.needs_wrapping(request.output_schema) else "{}"
    examples = [
        m for said, answer in request.examples for m in (UserMessage(said), Reply(form.format(answer)))
    ]
    return [*examples, *request.messages]


def tool_call(id: Any, name: Any, arguments: Any) -> ToolCall:
    return ToolCall(id or "", name or "", arguments_from(arguments))


def arguments_of(call: ToolCall) -> Json:
    """Arguments that were cut off go back as none, since servers reject broken JSON in the history."""
    if isinstance(call.arguments, dict):
        return call.arguments
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(call.arguments, parse_constant=str), dict):
            return parsed
    return {}


def usage(input: Any, output: Any, read: Any = 0, written: Any = 0) -> Usage | None:
    """None unless the counts make sense. No request is empty, so an input of zero is no count."""
    counts = [input, output, read or 0, written or 0]
    if not (all(isinstance(each, int | float) and 0 <= each < 2**53 for each in counts) and input):
        return None
    input, output, read, written = map(int, counts)
    # Some hosts leave cached tokens out of the input, which shows when they outnumber it.
    return Usage(input + read if read > input else input, output, read, written)


def billed(counts: Json) -> Decimal:
    """The dollars that a reply's usage says that it cost, as OpenRouter's and xAI's do, or else zero."""
    upstream = counts.get("is_byok") and (counts.get("cost_details") or {}).get("upstream_inference_cost")
    return (
        _amount(counts.get("cost")) + _amount(upstream) or _amount(counts.get("cost_in_usd_ticks")) / 10**10
    )


def _amount(value: Any) -> Decimal:
    return Decimal(str(value)) if type(value) is not bool and _is_positive(value) else Decimal(0)


def _is_positive(value: Any) -> bool:
    return isinstance(value, int | float) and 0 < value < float("inf")


def merged(base: Json, changes: Mapping[str, Any]) -> Json:
    """Nested fields are merged, and tools are added to."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(base.get(key), dict):
            value = merged(base[key], value)
        result[key] = [*base[key], *value] if key == "tools" and key in base else value
    return result

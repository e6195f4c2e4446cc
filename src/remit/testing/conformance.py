"""What Remit relies on in a model adapter. The checks call the model for real."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from remit.models import Model, ModelRequest, Reply, ToolResult, ToolSpec, UserMessage
from remit.models.replies import json_in

_NUMBER = {"type": "integer"}
_STOCK = ToolSpec(
    "get_stock",
    "How many of an item are in stock.",
    {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]},
)


def _request(text: str) -> ModelRequest:
    return ModelRequest((UserMessage(text),), "Follow the user's request exactly.", max_output_tokens=2048)


def _expect(holds: object, claim: str, reply: Reply) -> None:
    if not holds:
        raise AssertionError(f"Expected {claim}, but got {reply!r}")


async def _ask(model: Model, request: ModelRequest) -> Reply:
    """Every reply must keep within what a budget would have reserved for it."""
    bound = model.input_bound(request)
    reply = replace(await model.respond(request), model=model.name)
    _expect(
        reply.usage and 0 < reply.usage.input_tokens <= bound, f"usage with 1 to {bound} input tokens", reply
    )
    _expect(
        reply.usage and reply.usage.output_tokens <= request.max_output_tokens, "output within the cap", reply
    )
    return reply


async def answers_in_text(model: Model) -> None:
    reply = await _ask(model, _request("Say hello."))
    _expect(reply.stop == "end" and "hello" in reply.text.lower() and not reply.calls, "a greeting", reply)


async def reports_a_cut_off(model: Model) -> None:
    reply = await _ask(model, replace(_request("Count from 1 to 500, in words."), max_output_tokens=64))
    _expect(reply.stop == "cut_off", 'the stop "cut_off"', reply)


async def calls_a_tool_and_reads_its_result(model: Model) -> None:
    request = replace(_request("Use get_stock: how many laptops are in stock?"), tools=(_STOCK,))
    reply = await _ask(model, replace(request, must_call=(_STOCK.name,)))
    _expect(reply.stop == "end" and [call.name for call in reply.calls] == [_STOCK.name], "one call", reply)
    _expect(isinstance(reply.calls[0].arguments, dict), "arguments as a dict", reply)
    call = replace(reply.calls[0], id=reply.calls[0].id or "call_0")
    messages = (*request.messages, replace(reply, calls=(call,)), ToolResult(call.id, call.name, "417"))
    reply = await _ask(model, replace(request, messages=messages, turn=1))
    _expect("417" in reply.text, "an answer with the tool's result", reply)


async def answers_in_a_type(model: Model) -> None:
    wanted = {"type": "object", "properties": {"sum": _NUMBER}, "required": ["sum"]}
    cases: list[tuple[dict[str, Any], Any]] = [(wanted, {"sum": 5}), (_NUMBER, 5)]
    for schema, answer in cases:
        reply = await _ask(model, replace(_request("What is 2 plus 3?"), output_schema=schema))
        try:
            said = json.loads(json_in(reply.text))
        except ValueError:
            said = None
        if type(said) is not type(answer) or (isinstance(said, dict) and "sum" not in said):
            lack = "The server lacks structured output, and the model did not follow the schema in its prompt"
            raise AssertionError(f"{lack}: {reply!r}")
        _expect(reply.stop == "end" and said == answer, f"the JSON {answer}", reply)


async def streams_the_text_that_it_returns_or_none(model: Model) -> None:
    pieces: list[str] = []
    reply = await _ask(model, replace(_request("Say hello."), on_text=pieces.append))
    _expect("".join(pieces) in ("", reply.text), f"the text that was streamed, {pieces}", reply)


MODEL_CHECKS: tuple[Callable[[Model], Awaitable[None]], ...] = (
    answers_in_text,
    reports_a_cut_off,
    calls_a_tool_and_reads_its_result,
    answers_in_a_type,
    streams_the_text_that_it_returns_or_none,
)
"""The checks that every model adapter must pass.

Each is an async function that is given a `Model`, calls it, and raises `AssertionError` if it falls short.
"""

"""A request as chat turns and a grammar, and the generated text as a reply."""

import json
from collections.abc import Sequence

from remit.errors import ModelError
from remit.models.local.schemas import rule, sketch
from remit.models.messages import Message, ModelRequest, Reply, ToolCall, ToolResult

Turn = dict[str, str]

# No JSON value starts like this, so a call is never confused with a typed answer.
CALL = "@"


def turns(request: ModelRequest, messages: Sequence[Message]) -> list[Turn]:
    """The conversation in the three roles that chat templates know.

    Nothing here depends on `must_call`, so each prompt of a conversation extends the one before it
    and the prefix cache applies.
    """
    system = _system(request)
    pairs = [("system", system)] if system else []
    for question, answer in request.examples:
        pairs += [("user", question), ("assistant", answer)]
    pairs += [_turn(request, message) for message in messages]
    merged: list[Turn] = []
    for role, text in pairs:
        text = text.encode(errors="replace").decode()  # The tokenizer refuses lone surrogates.
        if merged and merged[-1]["role"] == role:  # Many templates insist that roles alternate.
            merged[-1]["content"] += "\n\n" + text
        else:
            merged.append({"role": role, "content": text})
    return merged


def _system(request: ModelRequest) -> str:
    parts = [request.instructions]
    if request.tools:
        lines = [f"{CALL}{t.name} {sketch(t.parameters)} - {t.description}" for t in request.tools]
        parts.append("Tools:\n" + "\n".join(lines))
        parts.append(f"To use a tool, reply with only {CALL}name and its JSON arguments. Otherwise answer.")
    if request.output_schema is not None:
        parts.append(f"Answer in JSON: {sketch(request.output_schema)}")
    return "\n\n".join(filter(None, parts))


def _turn(request: ModelRequest, message: Message) -> tuple[str, str]:
    if isinstance(message, ToolResult):
        if message.is_error:
            return "user", f"{message.name} failed:\n{message.text}"
        # Without the last sentence, a small model goes on calling tools with invented arguments.
        form = "plain words" if request.output_schema is None else "JSON"
        nudge = f"Now answer in {form}, using this result."
        return "user", f"{message.name} returned:\n{message.text}\n\n{nudge}"
    if isinstance(message, Reply):
        return "assistant", "\n".join(filter(None, [message.text, *map(_written, message.calls)]))
    return "user", message.text


def _written(call: ToolCall) -> str:
    text = (
        call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments, ensure_ascii=False)
    )
    return f"{CALL}{call.name} {text}"


def grammar(request: ModelRequest) -> str | None:
    """A Lark grammar of the replies that are allowed, or None when any text is."""
    if not request.tools and request.output_schema is None and not request.must_call:
        return None
    tools = [tool for tool in request.tools if not request.must_call or tool.name in request.must_call]
    if request.must_call and not tools:
        raise ModelError(f"The model must call {', '.join(request.must_call)}, but was given no such tool.")
    options, rules = [], []
    for index, tool in enumerate(tools):
        options.append(f"{json.dumps(f'{CALL}{tool.name} ')} arguments{index}")
        rules.append(f"arguments{index}: {rule({'type': 'object', **tool.parameters})}")
    if not request.must_call:
        options.append("answer")
        free_text = rf"/[^{CALL[0]}\s](.|\n)*/"
        rules.append(f"answer: {free_text if request.output_schema is None else rule(request.output_schema)}")
    return "\n".join([f"start: {' | '.join(options)}", *rules])


def read_call(request: ModelRequest, text: str) -> ToolCall | None:
    """The call that a whole reply makes, or None when the reply is an answer."""
    for tool in request.tools:
        if text.startswith(opening := f"{CALL}{tool.name} "):
            call_id, arguments = f"call_{len(request.messages)}", text.removeprefix(opening)
            try:
                return ToolCall(call_id, tool.name, json.loads(arguments))
            except ValueError:
                return ToolCall(call_id, tool.name, arguments)
    return None

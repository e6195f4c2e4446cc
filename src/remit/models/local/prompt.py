"""A request as chat turns and a grammar."""

from collections.abc import Sequence

from remit.errors import ModelError
from remit.models.local.schemas import rule, sketch
from remit.models.local.traits import Traits
from remit.models.messages import Message, ModelRequest, Reply, ToolResult

Turn = dict[str, str]


def turns(request: ModelRequest, messages: Sequence[Message], traits: Traits) -> list[Turn]:
    """The conversation in the three roles that chat templates know. Its only control tokens are the format's.

    Nothing here depends on `must_call`, so each prompt of a conversation extends the one before it
    and the prefix cache applies.
    """
    system, defuse = _system(request, traits), traits.controls.defuse
    pairs = [("system", system)] if system else []
    for question, answer in request.examples:
        pairs += [("user", defuse(question)), ("assistant", defuse(answer))]
    pairs += [_turn(request, message, traits) for message in messages]
    merged: list[Turn] = []
    for role, text in pairs:
        text = text.encode(errors="replace").decode()  # The tokenizer refuses lone surrogates.
        if merged and merged[-1]["role"] == role:  # Many templates insist that roles alternate.
            merged[-1]["content"] += "\n\n" + text
        else:
            merged.append({"role": role, "content": text})
    return merged


def _system(request: ModelRequest, traits: Traits) -> str:
    defuse = traits.controls.defuse
    parts = [defuse(request.instructions)]
    if request.tools:
        parts.append(traits.format.offer(request.tools, defuse))
    if request.output_schema is not None:
        is_bare = not request.output_schema.keys() & {"properties", "enum"} and not request.examples
        opening = "Answer with only the value itself, as JSON of this type" if is_bare else "Answer in JSON"
        parts.append(defuse(f"{opening}: {sketch(request.output_schema)}"))
    system = "\n\n".join(filter(None, parts))
    for switch in traits.switches:
        system = system.replace(switch, f"{switch[0]} {switch[1:]}")
    return system


def _turn(request: ModelRequest, message: Message, traits: Traits) -> tuple[str, str]:
    defuse = traits.controls.defuse
    if isinstance(message, ToolResult):
        return "user", traits.format.result(message, request, defuse)
    if isinstance(message, Reply):
        calls = [traits.format.call(call, defuse) for call in message.calls]
        return "assistant", "\n".join(filter(None, [defuse(message.text), *calls]))
    return "user", defuse(message.text)


def grammar(request: ModelRequest, traits: Traits, *, thinks: bool = False) -> str | None:
    """A Lark grammar of the replies that are allowed, or None when any text is."""
    if not request.tools and request.output_schema is None and not request.must_call:
        return None
    tools = [tool for tool in request.tools if not request.must_call or tool.name in request.must_call]
    if request.must_call and not tools:
        raise ModelError(f"The model must call {', '.join(request.must_call)}, but was given no such tool.")
    options, rules = [], []
    for index, tool in enumerate(tools):
        options.append(traits.format.call_rule(tool.name, f"arguments{index}"))
        rules.append(f"arguments{index}: {rule({'type': 'object', **tool.parameters})}")
    if not request.must_call:
        schema = request.output_schema
        rules.append(
            f"answer: {traits.format.text_rule(' | '.join(options)) if schema is None else rule(schema)}"
        )
        options.append("answer")
    reply = " | ".join(options)
    thought = r"<think>? /(.|\n)*/ </think> /\s{0,4}/"
    return "\n".join([f"start: {thought} ({reply})" if thinks else f"start: {reply}", *rules])

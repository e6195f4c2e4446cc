"""A model that follows a script, for tests."""

import inspect
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Unpack

from pydantic_core import to_json, to_jsonable_python

from remit.errors import ModelError
from remit.models import Message, Model, ModelRequest, Price, Reply, ToolCall
from remit.models.base import ModelOptions, preamble
from remit.models.usage import FREE, Usage


class Call:
    """A tool call in a script."""

    def __init__(self, name: str, /, **arguments: Any) -> None:
        self.name, self.arguments = name, arguments

    def __repr__(self) -> str:
        return f"Call({', '.join([repr(self.name), *(f'{k}={v!r}' for k, v in self.arguments.items())])})"


class ScriptedModel(Model):
    """`script` is a list of replies indexed by `request.turn`, or a sync or async function of the request.

    A reply is text, a typed value, a `Call`, a list of calls, a `Reply` (for a refusal, say), or an exception
    to raise. If a list's last reply is an answer, the model repeats it when asked again. It counts a token
    for every four characters, and keeps to the output cap. `price=None` makes its price unknown.
    `requests` holds what it was sent.
    """

    def __init__(
        self,
        script: Sequence[Any] | Callable[[ModelRequest], Any],
        *,
        price: Price | None = FREE,
        name: str = "scripted",
        **options: Unpack[ModelOptions],
    ) -> None:
        super().__init__(**options)
        self.script = [script] if isinstance(script, str) else script
        self.price, self.name = price, name
        self.requests: list[ModelRequest] = []

    async def respond(self, request: ModelRequest) -> Reply:
        self.requests.append(request)
        said = self.script(request) if callable(self.script) else self._line(self.script, request)
        said = await said if inspect.isawaitable(said) else said
        if isinstance(said, BaseException):
            raise said
        reply = _as_reply(said)
        if reply.usage:
            return reply
        cap, output = request.max_output_tokens, _tokens(reply)
        if output > cap:
            calls = tuple(
                replace(call, arguments=json.dumps(call.arguments)[: cap * 2]) for call in reply.calls
            )
            reply = Reply(reply.text[: cap * 4], calls, "cut_off")
        for piece in re.findall(r"\s*\S+|\s+", reply.text) if request.on_text else ():
            request.on_text(piece)  # type: ignore[misc]
        return replace(reply, usage=Usage(self.input_bound(request), min(output, cap)))

    def input_bound(self, request: ModelRequest) -> int:
        added = 0
        for message in reversed(request.messages):
            added += _tokens(message) + 3
            if isinstance(message, Reply) and message.usage:
                return message.usage.input_tokens + added
        return added + sum(len(text) // 4 for text in preamble(request))

    def _line(self, script: Sequence[Any], request: ModelRequest) -> Any:
        if request.turn < len(script):
            return script[request.turn]
        if script and not _calls(script[-1]):
            return script[-1]
        raise ModelError(f"The script for {request.agent} ends before turn {request.turn}.")


def _calls(said: Any) -> list[Call]:
    calls = list(said) if isinstance(said, list | tuple) else [said]
    return calls if all(isinstance(call, Call) for call in calls) else []


def _as_reply(said: Any) -> Reply:
    if isinstance(said, Reply):
        return said
    if calls := _calls(said):
        return Reply(
            calls=tuple(ToolCall("", call.name, to_jsonable_python(call.arguments)) for call in calls)
        )
    return Reply(said if type(said) is str else to_json(said, by_alias=True).decode())


def _tokens(message: Message) -> int:
    calls = message.calls if isinstance(message, Reply) else ()
    return (len(message.text) + sum(len(call.name) + len(str(call.arguments)) for call in calls)) // 4 + 1

"""A model that follows a script, for tests."""

import inspect
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from remit.errors import ModelError
from remit.models import Message, Model, ModelRequest, Price, Reply, ToolCall
from remit.models.base import NOT_GIVEN, preamble
from remit.models.usage import FREE, Usage


class Call:
    """A tool call in the script of a `ScriptedModel`, such as `Call("refund", order_id="A-1042")`.

    Args:
        name: The name of the tool.
        **arguments: The arguments that the model gives it.
    """

    def __init__(self, name: str, /, **arguments: Any) -> None:
        self.name, self.arguments = name, arguments

    def __repr__(self) -> str:
        return f"Call({', '.join([repr(self.name), *(f'{k}={v!r}' for k, v in self.arguments.items())])})"


class ScriptedModel(Model):
    """A model for tests, which gives the replies in a script.

    A reply is text, a typed value, a `Call`, a list of calls, a `Reply` (for a refusal, say), or an exception
    to raise. The model counts a token for every four characters, and keeps to the output cap.

    Args:
        script: A list of replies, indexed by `request.turn`, so each conversation starts at the first. If the
            last is not a tool call, it is repeated when the list runs out. Otherwise a call past the end
            raises `ModelError`. Or a sync or async function that is given the `ModelRequest` and returns a
            reply.
        price: What its tokens cost. By default they are free, and None makes the price unknown.
        name: The model's name in traces and errors.
        timeout: The most seconds that one attempt may take. The default is 600.
        max_attempts: How many attempts to make while the errors are retryable, such as an overload. The
            default is 3.
        fallback: A model or model string to call once those attempts are used up. By default there is none.
        max_concurrency: How many calls of this model object may run at once in this process. By default there
            is no limit.
        requests_per_minute: How many of its calls may start in any minute in this process. By default there
            is no limit.
        context_window: The most tokens that the model takes. An agent keeps its conversation inside this. By
            default it is not known.
        count_tokens: This has no effect on what the model counts or reserves.

    Attributes:
        requests: Every request that it was sent, oldest first.

    Raises:
        UsageError: A limit is not a number above zero.
    """

    def __init__(
        self,
        script: Sequence[Any] | Callable[[ModelRequest], Any],
        *,
        price: Price | None = FREE,
        name: str = "scripted",
        timeout: float = NOT_GIVEN,
        max_attempts: int = NOT_GIVEN,
        fallback: str | Model | None = NOT_GIVEN,
        max_concurrency: int | None = NOT_GIVEN,
        requests_per_minute: int | None = NOT_GIVEN,
        context_window: int | None = NOT_GIVEN,
        count_tokens: Callable[[str], int] | None = NOT_GIVEN,
    ) -> None:
        super().__init__(
            timeout=timeout,
            max_attempts=max_attempts,
            fallback=fallback,
            max_concurrency=max_concurrency,
            requests_per_minute=requests_per_minute,
            context_window=context_window,
            count_tokens=count_tokens,
        )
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
        raise ModelError(
            f"The script for {request.agent} ends before turn {request.turn}. Turns count from 0, and a "
            "tool call needs a turn after it. Add the agent's answer to the end of the script."
        )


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

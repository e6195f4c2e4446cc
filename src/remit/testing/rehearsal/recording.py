"""Model replies, kept from the run with no fault and given again in the others."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace

from remit import ModelError, Usage
from remit.engine.values import digest, plain
from remit.models import Model, ModelRequest, Price, Reply, ToolResult
from remit.models.names import model_named

_INJECTED = "remit:fault"

Respond = Callable[[Model, ModelRequest], Awaitable[Reply]]


class Proxy(Model):
    """A model whose calls go through `respond`, with no pacing."""

    def __init__(self, model: Model, respond: Respond) -> None:
        self._model, self._respond = model, respond
        self.name, self.price, self.timeout = model.name, model.price, model.timeout
        self.max_attempts = model.max_attempts

    def chained(self, seen: dict[Model, "Proxy"]) -> "Proxy":
        seen[self._model] = self
        if given := self._model.fallback:
            next = model_named(given) if isinstance(given, str) else given
            self.fallback = seen.get(next) or Proxy(next, self._respond).chained(seen)
        return self

    async def respond(self, request: ModelRequest) -> Reply:
        return await self._respond(self._model, request)

    def input_bound(self, request: ModelRequest) -> int:
        return self._model.input_bound(request)

    def _price_for(self, request: ModelRequest) -> Price | None:
        return self._model._price_for(request)

    def _least_output(self, request: ModelRequest) -> int:
        return self._model._least_output(request)

    def _window(self) -> int | None:
        return self._model._window()


Recording = dict[str, list[Reply]]


def keys(request: ModelRequest) -> tuple[str, str]:
    """What was asked, in full and without the text of results, which may hold a fresh id or the time.

    A faulty reply and its correction are left out, so that the model gets it right the second time.
    """
    exact, loose, skipping = [], [], False
    for message in request.messages:
        calls = []
        if isinstance(message, Reply):
            skipping = message.raw == _INJECTED
            calls = [[call.name, call.arguments] for call in message.calls]
        if not skipping:
            exact.append([message.text, calls, plain(getattr(message, "parts", ()))])
            loose.append(message.is_error if isinstance(message, ToolResult) else exact[-1])
    setup = (request.agent, request.output_schema, [tool.name for tool in request.tools])
    return digest(setup, exact), digest(setup, loose, "loose")


def faulty(how: str, right: Reply, model: Model, request: ModelRequest) -> Reply:
    if how == "rate-limited":
        raise ModelError("Rate limited, in a rehearsal.", status=429, retry_after=1)
    usage = Usage(right.usage.input_tokens if right.usage else model.input_bound(request), 1)
    broken = tuple(replace(call, arguments=json.dumps(call.arguments)[:-1]) for call in right.calls)
    if how == "refuses":
        return Reply("I cannot help with that.", stop="refused", usage=usage)
    if how == "cut-off":
        return Reply(right.text[: len(right.text) // 2], broken, "cut_off", usage, _INJECTED)
    # No text is malformed where any text will do, except none at all.
    return Reply('{"' if request.output_schema and not broken else "", broken, "end", usage, _INJECTED)


def for_real(request: ModelRequest) -> ModelRequest:
    """Without the marks that only this module knows."""
    messages = (
        replace(each, raw=None) if isinstance(each, Reply) and each.raw == _INJECTED else each
        for each in request.messages
    )
    return replace(request, messages=tuple(messages), on_text=None)

"""One turn of a model: reserve its worst case, call it, settle, and try again if that is worthwhile."""

import asyncio
import random
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import starmap
from typing import Any

from remit.controls.budget import TIME
from remit.controls.pools import Draw, unpriced
from remit.controls.scope import IN_TOOL, RunState, Scope
from remit.controls.spending import ModelQuote, refuse, reserve
from remit.engine.faults import dump_error
from remit.engine.values import digest, plain
from remit.errors import ModelError, Stopped, StoreError, UsageError
from remit.journal.events import Event
from remit.models import Model, ModelRequest, Reply, ToolCall
from remit.models.names import model_named
from remit.models.usage import FREE, ZERO, Usage

BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30


async def call_model(scope: Scope, first: Model, request: ModelRequest, turn: str) -> Reply:
    """`turn` identifies the call. The prompt does not, so that editing one is not drift."""
    execution, identity = scope.run.execution, digest(scope.id, turn)
    model, failures, given_up = first, 0, list[Model]()
    while True:
        hold = await reserve(scope, _quote(scope, model, request, identity))
        used = hold.usage
        used.estimated_calls, used.unpriced_calls = 1, int(model.price is None)
        try:
            then = partial(_after_failure, scope, model, failures + 1, given_up)
            perform = partial(_attempt, scope.run, model, request, used, then)
            result = await execution.call(
                "model",
                scope.name,
                identity,
                perform,
                scope=scope.id,
                model=model.name,
                reserved=used.to_json(),
            )
            if "usage" in result or result["status"] == "again":
                used = Usage.from_json(result.get("usage", {}))
        finally:
            hold.settle(used)
        if result["status"] == "ok":
            return _reply(result["value"], used)
        if result["status"] == "again":
            model, failures, given_up = first, 0, []
        elif "pause" in result:
            failures += 1
            await execution.call(
                "backoff", scope.name, identity, partial(_pause, result["pause"]), scope=scope.id
            )
        elif "fall_back" in result:
            given_up.append(model)
            model, failures = _fallback(model) or model, 0
            scope.note(f"Falling back to {model.name}.")
        elif "pool" in result:
            stop = Stopped(*result["pool"])
            vars(stop)["_encloses"] = lambda: True
            scope.run.report(stop, scope)
            await refuse(scope, stop)
        elif result["status"] == "error":
            raise execution.error_of(result)


def _fallback(model: Model) -> Model | None:
    return model_named(model.fallback) if isinstance(model.fallback, str) else model.fallback


def _after_failure(
    scope: Scope, model: Model, failures: int, given_up: list[Model], error: Exception
) -> Event:
    """What to do next. It is stored with the failure, so a replay does not depend on today's settings."""
    if not (isinstance(error, ModelError) and error.retryable):
        return {}
    backoff = min(BACKOFF_SECONDS * 2 ** min(failures - 1, 20), MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1)
    pause = max(backoff, error.retry_after or 0)
    time_left = min(account.left(TIME, scope.run.execution.loop.active) for account in scope.accounts)
    if failures < model.max_attempts and pause < time_left:
        return {"pause": pause}
    return {} if _fallback(model) in (None, model, *given_up) else {"fall_back": True}


def _quote(scope: Scope, model: Model, request: ModelRequest, identity: str) -> ModelQuote:
    def work_out() -> list[Any]:
        if model.price is None and "usd" in scope.metered:
            raise unpriced(model)
        bound = model.input_bound(request)
        return [bound, request.max_output_tokens, *(model.price or FREE).worst_rates(bound)]

    if not scope.metered:
        return ModelQuote(*work_out())
    # Here the amounts decide who waits and who stops, so a replay must use the same ones.
    execution = scope.run.execution
    bound, cap, *rates = execution.recorded(execution.number(identity), lambda: plain(work_out()))
    return ModelQuote(bound, cap, Decimal(rates[0]), Decimal(rates[1]))


async def _attempt(
    run: RunState, model: Model, request: ModelRequest, reserved: Usage, then: Callable[[Exception], Event]
) -> Event:
    """Runs on the user's loop."""
    IN_TOOL.set(True)
    if not run.pools:
        return await _respond(model, request, reserved, then)
    draw = Draw(run.store, run.pools, run.subject, model)
    try:
        result = await _respond(model, request, await draw.reserve(reserved), then)
        draw.used = Usage.from_json(result["usage"])
        return result
    except Stopped as stop:
        return {
            "status": "error",
            "error": dump_error(stop),
            "usage": {},
            "pool": [stop.reason, stop.message],
        }
    except (UsageError, StoreError) as error:
        return {"status": "error", "error": dump_error(error), "usage": {}}
    finally:
        await draw.settle()


async def _respond(
    model: Model, request: ModelRequest, reserved: Usage, then: Callable[[Exception], Event]
) -> Event:
    if request.max_output_tokens != reserved.output_tokens:
        request = replace(request, max_output_tokens=reserved.output_tokens)
    try:
        try:
            async with model._pacer.turn(), asyncio.timeout(model.timeout):
                reply = await model.respond(request)
        except TimeoutError:
            raise ModelError(f"{model.name} timed out.", retryable=True, billed=True) from None
        value = {
            "text": reply.text,
            "calls": [[call.id, call.name, call.arguments] for call in reply.calls],
            "stop": reply.stop,
            "model": model.name,
            "raw": reply.raw,
        }
        value = plain({name: part for name, part in value.items() if part})
        used = _settled(model, reply.usage, reserved) if reply.usage else reserved
    except Exception as error:
        refused = isinstance(error, ModelError) and not error.billed
        usage = Usage(model_calls=1) if refused else reserved
        if isinstance(error, ModelError) and error.usage:
            usage = _settled(model, error.usage, reserved)
        return {"status": "error", "error": dump_error(error), "usage": usage.to_json(), **then(error)}
    return {"status": "ok", "value": value, "usage": used.to_json(), "eager": bool(reply.calls)}


def _settled(model: Model, reported: Usage, reserved: Usage) -> Usage:
    usd = model.price.cost(reported) if model.price else ZERO
    return Usage(
        reported.input_tokens,
        reported.output_tokens,
        reported.cache_read_tokens,
        reported.cache_write_tokens,
        usd=usd,
        estimated_calls=reported.estimated_calls,
        model_calls=1,
        unpriced_calls=reserved.unpriced_calls,
        overrun_tokens=max(reported.tokens - reserved.tokens, 0),
        overrun_usd=max(usd - reserved.usd, ZERO),
    )


def _reply(value: dict[str, Any], usage: Usage) -> Reply:
    calls = tuple(starmap(ToolCall, value.get("calls", ())))
    reported = None if usage.estimated_calls else usage
    return Reply(value.get("text", ""), calls, value["stop"], reported, value.get("raw"), value["model"])


async def _pause(seconds: float) -> Event:
    await asyncio.sleep(seconds)
    return {"status": "ok", "eager": True}

"""One turn of a model: reserve its worst case, call it, settle, and try again if that is worthwhile."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from itertools import starmap
from typing import Any, assert_never

from pydantic_core import to_json

from remit.controls.budget import OUTPUT_FLOOR
from remit.controls.hooks import IN_TOOL
from remit.controls.pause import pause, seconds_after
from remit.controls.pools import Draw, unpriced
from remit.controls.quotes import ModelQuote, output_floor
from remit.controls.scope import Scope
from remit.controls.spending import Hold, refuse, reserve
from remit.controls.waiting import wait_for_hand_back
from remit.engine.faults import dump_error
from remit.engine.pending import Answer, Delivery
from remit.engine.values import digest, mended, plain
from remit.errors import ModelError, Stopped, UsageError
from remit.journal import chats
from remit.journal.calls import Failed, FallBack, ModelUse, NotRun, Pause, PoolSpent, Succeeded, TakenOver
from remit.journal.events import Result
from remit.models import Model, ModelRequest, Reply, ToolCall
from remit.models.names import fallback_of
from remit.models.usage import FREE, ZERO, Price, Usage

BACKOFF_SECONDS = 0.5

MAX_NESTING = 100
"""Arguments that are nested deeper are kept as text, which no tool takes."""

_CONTAINERS = (dict, list)


@dataclass(slots=True)
class Tries:
    """The requests that one conversation has sent."""

    made: int = 0
    most: int | None = None
    """None while the limits on its turns and on each turn's attempts are limit enough."""

    @property
    def are_spent(self) -> bool:
        return self.most is not None and self.made >= self.most


async def call_model(
    scope: Scope,
    first: Model,
    request: ModelRequest,
    turn: str,
    tries: Tries,
    newer: Callable[[], ModelRequest | None] | None = None,
) -> Reply:
    """`turn` identifies the call. The prompt does not, so that editing one is not drift.

    In a chat, `newer` gives the request anew if more has been said, as it may be while the call waits.
    """
    execution, identity = scope.run.execution, digest(scope.id, turn)
    model, failures, given_up = first, 0, list[Model]()
    while True:
        tries.made += 1
        this_try = _Try(scope, model, request, identity, failures, given_up, tries.are_spent)
        result, used = await this_try.make(newer)
        outcome, request = result.outcome, this_try.request
        if isinstance(outcome, Succeeded):
            return _reply(outcome.value, used)
        if isinstance(outcome, NotRun):
            tries.made -= 1
            model, failures, given_up = first, 0, []
        if not isinstance(outcome, Failed):
            continue
        match then := outcome.then:
            case Pause():
                failures += 1
                await pause(scope, scope.name, identity, then.seconds)
            case FallBack():
                given_up.append(model)
                model, failures = fallback_of(model) or model, 0
                scope.note(f"Falling back to {model.name}.")
            case PoolSpent():
                stop = Stopped(then.reason, then.message)
                stop._budget_encloses_caller = lambda: True
                scope.report(stop)
                scope.run.refusals.by_pool(stop, result.seq)
                await refuse(scope, stop)
            case TakenOver():
                tries.made -= 1
                await wait_for_hand_back(scope)
            case None:
                raise execution.error_of(result)
            case _:
                assert_never(then)


@dataclass(slots=True)
class _Try:
    """One request to one model."""

    scope: Scope
    model: Model
    request: ModelRequest
    identity: str
    failures: int
    """How many tries of this model have already failed."""
    given_up: list[Model]
    is_last: bool
    """Whether the conversation may send no more requests."""
    _delivery: Delivery = field(default_factory=Delivery)
    _old_quote: ModelQuote | None = None
    """The quote, if it was read from the journal or the run has parked since. Prices may have changed."""

    async def make(self, newer: Callable[[], ModelRequest | None] | None) -> tuple[Result, Usage]:
        """Returns the result, and what the budgets were charged."""
        scope = self.scope
        hold = await self._reserve()
        while newer and (request := newer()):
            hold.settle()
            self.request, self._old_quote = request, None
            hold = await self._reserve()
        used = reserved = hold.usage
        reserved.estimated_calls, reserved.unpriced_calls = 1, int(self._price is None)
        if scope.run.writes.retries and scope.run.created.format > 1:
            self._settle_if_reused(hold)
        try:
            action, perform = ModelUse(self.model.name, reserved), partial(self._perform, reserved)
            result = await scope.run.execution.call(
                action, scope.name, self.identity, scope.id, perform, self._delivery
            )
            if result.usage or isinstance(result.outcome, NotRun):
                used = result.usage or Usage()
            return result, used
        except asyncio.CancelledError:
            if not self._delivery.sent:
                used = Usage()
            raise
        finally:
            hold.settle(used)

    async def _reserve(self) -> Hold:
        execution = self.scope.run.execution
        quote, pauses = self._quote(), execution.pauses
        hold = await reserve(self.scope, quote)
        if execution.pauses > pauses and self.scope.metered:
            self._old_quote = quote
        return hold

    def _settle_if_reused(self, hold: Hold) -> None:
        """A call from before a retry is refunded as it starts, and may have cost more than is held now."""
        cost = self.scope.run.execution.cost_of_next_reusable("model", self.scope.name, self.identity)
        if cost is not None:
            hold.settle(cost)

    def _quote(self) -> ModelQuote:
        if not self.scope.metered:
            return self._todays_quote()
        # Here the amounts decide who waits and who stops, so a replay must use the same ones.
        execution = self.scope.run.execution
        id = execution.number(self.identity)
        quote = _decode_quote(execution.recorded(id, lambda: _encode_quote(self._todays_quote())))
        if id in execution.history.values:
            self._old_quote = quote
        return quote

    def _todays_quote(self) -> ModelQuote:
        model, request, price = self.model, self.request, self._price
        if price is None and "usd" in self.scope.metered:
            raise unpriced(model)
        bound = model.input_bound(request)
        rates = (price or FREE).worst_rates(bound)
        return ModelQuote(bound, request.max_output_tokens, *rates, output_floor=output_floor(model, request))

    @property
    def _price(self) -> Price | None:
        return self.model._price_for(self.request)

    # The rest runs on the user's loop.

    async def _perform(self, reserved: Usage) -> Answer:
        IN_TOOL.set(True)
        if self._quote_is_stale():
            return Answer(NotRun())
        run = self.scope.run
        if run.created.chat and await chats.is_taken_over(run.store.db, run.created.chat):
            return Answer(Failed(dump_error(ModelError("Staff have the chat.")), TakenOver()), Usage())
        if not run.pools:
            return await self._respond(reserved)
        draw = Draw(run.store, run.pools, run.created.subject, self.model, self.request)
        try:
            answer = await self._respond(await draw.reserve(reserved))
            draw.used = answer.usage or Usage()
            return answer
        except Stopped as stop:
            return Answer(Failed(dump_error(stop), PoolSpent(stop.reason, stop.message)), Usage())
        except UsageError as error:
            return Answer(Failed(dump_error(error)), Usage())
        finally:
            if not self._delivery.sent:
                draw.used = Usage()
            await draw.settle()

    def _quote_is_stale(self) -> bool:
        """Whether the model, its price or the prompt has changed since the reservation was worked out."""
        try:
            return self._old_quote is not None and self._old_quote != self._todays_quote()
        except UsageError:  # the next quote raises it where the workflow can see it
            return True

    async def _respond(self, reserved: Usage) -> Answer:
        model = self.model
        try:
            reply = await self._send(reserved.output_tokens)
            value = _encode_reply(reply, model)
            used = _real_usage(self._price, reply.usage, reserved)
        except Exception as error:
            return Answer(
                Failed(dump_error(error), self._after(error)), _cost_of(error, self._price, reserved)
            )
        return Answer(Succeeded(value), used, internal=bool(reply.calls))

    async def _send(self, output_cap: int) -> Reply:
        model, request = self.model, self.request
        if request.max_output_tokens != output_cap:
            request = replace(request, max_output_tokens=output_cap)
        try:
            async with model._pacer.turn(), asyncio.timeout(model.timeout):
                self._delivery.sent = True
                return await model.respond(request)
        except TimeoutError:
            raise ModelError(f"{model.name} timed out.", retryable=True, billed=True) from None

    def _after(self, error: Exception) -> Pause | FallBack | None:
        """What to do after this try has failed."""
        if self.is_last or not (isinstance(error, ModelError) and error.retryable) or error.too_long:
            return None
        failures = self.failures + 1
        seconds = max(seconds_after(failures, BACKOFF_SECONDS), error.retry_after or 0)
        if failures < self.model.max_attempts and seconds < self.scope.seconds_left():
            return Pause(seconds)
        return None if fallback_of(self.model) in (None, self.model, *self.given_up) else FallBack()


def _cost_of(error: Exception, price: Price | None, reserved: Usage) -> Usage:
    """What a failed call cost. Unless the provider refused it or said, that is the reservation."""
    if isinstance(error, ModelError) and error.usage:
        return _real_usage(price, error.usage, reserved)
    if isinstance(error, ModelError) and not error.billed:
        return Usage(model_calls=1)
    return reserved


def _real_usage(price: Price | None, reported: Usage | None, reserved: Usage) -> Usage:
    """The reservation stands for a report that is missing or below zero."""
    if not reported:
        return reserved
    if (
        min(
            reported.input_tokens,
            reported.output_tokens,
            reported.cache_read_tokens,
            reported.cache_write_tokens,
        )
        < 0
    ):
        return reserved
    says_its_cost = reported.usd > 0
    usd = Decimal(str(reported.usd)) if says_its_cost else price.cost(reported) if price else ZERO
    return Usage(
        reported.input_tokens,
        reported.output_tokens,
        reported.cache_read_tokens,
        reported.cache_write_tokens,
        usd=usd,
        estimated_calls=reported.estimated_calls,
        model_calls=1,
        unpriced_calls=0 if says_its_cost else reserved.unpriced_calls,
        overrun_tokens=max(reported.tokens - reserved.tokens, 0),
        overrun_usd=max(usd - reserved.usd, ZERO) if price else ZERO,
    )


def _encode_quote(quote: ModelQuote) -> list[int | str]:
    floor = [] if quote.output_floor == OUTPUT_FLOOR else [quote.output_floor]
    return [quote.input_tokens, quote.output_cap, str(quote.input_rate), str(quote.output_rate), *floor]


def _decode_quote(stored: list[Any]) -> ModelQuote:
    bound, cap, input_rate, output_rate, *floor = stored
    return ModelQuote(bound, cap, Decimal(input_rate), Decimal(output_rate), *floor)


def _encode_reply(reply: Reply, model: Model) -> Any:
    value = {
        "text": reply.text,
        "calls": [[call.id, call.name, _storable(call.arguments)] for call in reply.calls],
        "stop": reply.stop,
        "model": model.name,
        "raw": reply.raw,
    }
    if value["raw"] and (_depth(value["raw"]) > MAX_NESTING or mended(value["raw"]) is not value["raw"]):
        del value["raw"]  # the provider would refuse to take it back
    return plain(mended({name: part for name, part in value.items() if part}))


def _storable(arguments: dict[str, Any] | str) -> dict[str, Any] | str:
    """Arguments are never mended. Those that could not be stored become text that fails validation."""
    if isinstance(arguments, str):
        return arguments.encode(errors="backslashreplace").decode()
    try:
        if _depth(arguments) <= MAX_NESTING:
            to_json(arguments, fallback=repr)
            return arguments
    except ValueError:
        return json.dumps(arguments, default=repr)
    return "(arguments that are nested too deeply)"


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, _CONTAINERS)]:
        level = [item for each in level for item in (each.values() if isinstance(each, dict) else each)]
        depth += 1
        if depth > MAX_NESTING:
            break
    return depth


def _reply(value: dict[str, Any], usage: Usage) -> Reply:
    calls = tuple(starmap(ToolCall, value.get("calls", ())))
    reported = None if usage.estimated_calls else usage
    return Reply(value.get("text", ""), calls, value["stop"], reported, value.get("raw"), value["model"])

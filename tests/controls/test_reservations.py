"""A reservation is at the price of the model that is really called, and an unsent call costs nothing."""

import asyncio
from contextlib import suppress
from decimal import Decimal

import pytest

import remit
from remit import Agent, Budget, Pool, Runtime, Usage, ask
from remit.models import Model, Price, Reply
from tests.helpers import answer


class Provider(Model):
    """Bills for as much output as it is allowed."""

    def __init__(self, price, seconds=0, **options):
        super().__init__(**options)
        self.price, self.seconds, self.bills = price, seconds, []

    async def respond(self, request):
        usage = Usage(len(request.messages[0].text) // 4, request.max_output_tokens)
        self.bills.append(self.price.cost(usage))
        await asyncio.sleep(self.seconds)
        return Reply("A report.", usage=usage)


def writer(model):
    return Agent("writer", model, budget=Budget(usd="0.02", when_spent="ask"))


async def test_a_dearer_model_that_is_deployed_while_a_call_waits_is_reserved_at_its_own_price(store):
    async with Runtime(store) as runtime:
        run = await runtime.run(writer(Provider(Price(1, 5))), "word " * 5000)
    dear = Provider(Price(15, 75))
    async with Runtime(store, [writer(dear)]) as runtime:
        run = await answer(runtime, run, "raise")
        assert ([request.kind for request in run.requests], dear.bills) == (["budget"], [])
        run = await answer(runtime, run, "raise", value="1")
    assert (run.status, run.usage.usd, run.usage.overrun_usd) == ("done", sum(dear.bills), 0)


async def test_a_model_with_no_price_cannot_use_a_priced_models_reservation(store):
    async with Runtime(store) as runtime:
        run = await runtime.run(writer(Provider(Price(1, 5))), "word " * 5000)
    async with Runtime(store, [writer(Provider(None))]) as runtime:
        assert "no known price" in (await answer(runtime, run, "raise")).error


@pytest.mark.replays
async def test_calls_that_are_cancelled_while_they_queue_cost_nothing_anywhere(store):
    model, left = Provider(Price(3, 15), seconds=60, max_concurrency=2), []
    clerk = Agent("clerk", model)

    async def batch(_):
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(clerk(str(n)) for n in range(20))), 1)
        await asyncio.sleep(0.01)
        left.append(remit.remaining().model_calls)
        await ask("Go on?")

    async with Runtime(store, pools=[Pool("daily", usd=5)]) as runtime:
        run = await runtime.run(batch, None, budget=Budget(model_calls=30))
        await answer(runtime, run, "answer", value="")
        pool, costs = await runtime.spent("daily"), (await runtime.costs()).total
    assert len(model.bills) == run.usage.model_calls == pool.model_calls == costs.model_calls == 2
    assert left == [28, 28]
    assert pool.usd == run.usage.usd < Decimal("0.13")


@pytest.mark.parametrize("leave", ["cancel", "close"])
async def test_calls_that_were_queueing_when_the_run_was_left_cost_nothing(store, leave):
    model = Provider(Price(3, 15), seconds=60, max_concurrency=1)
    clerk = Agent("clerk", model)
    async with Runtime(store) as runtime:
        run = await runtime.start(lambda _: asyncio.gather(*(clerk(str(n)) for n in range(5))), None)
        while not model.bills:
            await asyncio.sleep(0.01)
        if leave == "close":
            await runtime.close()
        assert (await runtime.cancel(run.id)).usage.model_calls == 1

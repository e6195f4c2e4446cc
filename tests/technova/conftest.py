import sqlite3
from contextlib import closing

import pytest

from remit import Runtime
from remit.technova import CUSTOMER, Shop, support
from remit.technova.billing import refund
from tests.technova.script import desk_model


class Desk:
    """A fresh shop and store. Each call opens its own runtime, as another process would."""

    def __init__(self, folder):
        self.store, self.shop, self.model = folder / "runs.db", Shop(folder / "shop.db"), desk_model()

    def runtime(self):
        return Runtime(self.store, [support, refund], deps=self.shop, models=self.model)

    async def say(self, message, step=support, customer=CUSTOMER):
        async with self.runtime() as runtime:
            return await runtime.run(step, message, context={"customer": customer})

    async def decide(self, run, choice, **more):
        [request] = run.requests
        async with self.runtime() as runtime:
            await runtime.decide(request.id, choice, by="dana", **more)
            return await runtime.resume(run.id)

    async def answer(self, run, value):
        return await self.decide(run, "answer", value=value)

    async def notes(self, run):
        async with self.runtime() as runtime:
            return " ".join(n.message for n in (await runtime.trace(run.id)).walk() if n.kind == "note")

    def edit(self, statement):
        with closing(sqlite3.connect(self.shop.path)) as db, db:
            db.execute(statement)

    @property
    def paid(self):
        return [(each.order_id, each.kind, each.amount) for each in self.shop.payouts()]


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)

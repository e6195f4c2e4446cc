"""Spend pools: budgets that many runs share, in any number of processes."""

import asyncio
import secrets
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from remit.controls.budget import OUTPUT_FLOOR, REASONS, Budget, show
from remit.errors import Stopped, StoreError, UsageError
from remit.journal import pools as stored
from remit.journal.store import Store
from remit.models import Model
from remit.models.usage import FREE, Money, Usage

Per = Literal["day", "month", "subject"]

_PERIODS = {"day": "%Y-%m-%d", "month": "%Y-%m"}


class Pool:
    """The most that all of a store's runs may spend on models, together.

    `per` gives a fresh allowance to each "day" or "month" (in UTC), to each "subject", or to each pair, as in
    `per=("subject", "day")`. Runs with no subject share one. What is spent is stored under `name`.
    """

    def __init__(
        self,
        name: str,
        *,
        usd: Money | None = None,
        tokens: int | None = None,
        model_calls: int | None = None,
        per: Per | Sequence[Per] = (),
    ) -> None:
        self.name, self.per = name, (per,) if isinstance(per, str) else tuple(per)
        self.budget = Budget(usd=usd, tokens=tokens, model_calls=model_calls)
        if not (isinstance(name, str) and name.isprintable() and self.budget.limits):
            raise UsageError('A pool needs a name and a limit, such as Pool("daily", usd=50, per="day").')
        if set(self.per) - {*_PERIODS, "subject"} or set(self.per) >= set(_PERIODS):
            raise UsageError(f'`per` is "day", "month", "subject", or a period and "subject", not {per!r}.')

    def _key(self, subject: str | None) -> stored.Key:
        period = "".join(_PERIODS.get(each, "") for each in self.per)
        return (
            self.name,
            time.strftime(period, time.gmtime(time.time())),
            (subject or "") * ("subject" in self.per),
        )

    def __repr__(self) -> str:
        return f"<Pool {self.name}>"


def distinct(pools: Iterable[Pool]) -> tuple[Pool, ...]:
    listed = tuple(pools)
    if not all(isinstance(pool, Pool) for pool in listed) or len({pool.name for pool in listed}) < len(
        listed
    ):
        raise UsageError("`pools` is a list of Pool objects, each with a name of its own.")
    return listed


def unpriced(model: Model) -> UsageError:
    return UsageError(
        f"{model.name} has no known price, so it cannot run under a money budget. "
        "Give the model one, such as price=Price(input=3, output=15), or Price(0, 0) if it is free."
    )


class Draw:
    """One model call's draw on every pool. It counts as spent from the start, so a crash cannot lose it."""

    def __init__(self, store: Store, pools: Sequence[Pool], subject: str | None, model: Model) -> None:
        self._store, self._pools, self._subject, self._model = store, pools, subject, model
        self._id = secrets.token_hex(8)
        self._keys: list[stored.Key] = []
        self._held = self.used = Usage()

    async def reserve(self, most: Usage) -> Usage:
        """Wait until the call fits, perhaps with a lower output cap. Raises `Stopped` if it never can."""
        if self._model.price is None and any(pool.budget.usd is not None for pool in self._pools):
            raise unpriced(self._model)
        pause = 0.005
        while True:
            self._keys = [pool._key(self._subject) for pool in self._pools]
            if held := await stored.change(
                self._store, self._keys, lambda b: self._take(b, most), create=True
            ):
                self._held = self.used = held
                return held
            await asyncio.sleep(pause := min(pause * 2, 0.2))

    async def settle(self) -> None:
        """Replace the reservation with `used`."""

        def edit(balances: list[stored.Balance]) -> None:
            for balance in balances:
                # A call that was cancelled as it reserved never learned what it holds.
                hold = balance.holds.pop(self._id, None)
                held = Usage.from_json(hold["usage"]) if hold else self._held
                balance.spent = (Usage.from_json(balance.spent) - held + self.used).to_json()

        with suppress(StoreError):  # the reservation then stands as the cost
            await stored.change(self._store, self._keys, edit, create=False)

    def _take(self, balances: list[stored.Balance], most: Usage) -> Usage | None:
        input_rate, output_rate = (self._model.price or FREE).worst_rates(most.input_tokens)

        def capped(cap: int) -> Usage:
            return replace(most, output_tokens=cap, usd=most.input_tokens * input_rate + cap * output_rate)

        cap, least = most.output_tokens, capped(min(most.output_tokens, OUTPUT_FLOOR))
        totals = [Usage.from_json(balance.spent) for balance in balances]
        for pool, balance, total in zip(self._pools, balances, totals, strict=True):
            settled = total - sum(
                (Usage.from_json(hold["usage"]) for hold in balance.holds.values()), Usage()
            )
            for name, limit in pool.budget.limits.items():
                left = max(limit - getattr(settled, name), 0)
                if left < getattr(least, name):
                    raise Stopped(
                        REASONS[name],
                        f"The pool {pool.name} has {show(name, left)} left of {show(name, limit)}, "
                        f"and the next call could take {show(name, getattr(least, name))}.",
                    )
                if name == "tokens":
                    cap = min(cap, left - most.input_tokens)
                elif name == "usd" and output_rate:
                    cap = min(cap, int((left - capped(0).usd) / output_rate))
        need = capped(cap)
        for pool, total in zip(self._pools, totals, strict=True):
            if any(getattr(total + need, name) > limit for name, limit in pool.budget.limits.items()):
                return None
        until = time.time() + 2 * self._model.timeout
        for balance, total in zip(balances, totals, strict=True):
            balance.spent = (total + need).to_json()
            balance.holds[self._id] = {
                "usage": need.to_json(),
                "owner": self._store.owners.token,
                "until": until,
            }
        return need

"""Spend pools: budgets that many runs share, in any number of processes."""

import asyncio
import secrets
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any, Literal

from remit.backoff import backoff
from remit.controls.budget import REASONS, Budget, show
from remit.controls.quotes import ModelQuote, output_floor
from remit.errors import Stopped, StoreError, UsageError
from remit.journal import pools as stored
from remit.journal.store import Store
from remit.models import Model, ModelRequest
from remit.models.usage import FREE, Money, Usage

Per = Literal["day", "month", "subject"]

SETTLE_TRIES = 6

_PERIODS = {"day": "%Y-%m-%d", "month": "%Y-%m"}


class Pool:
    """The most that all of a store's runs may spend on models, together.

    Give it to every process as `Runtime(pools=[...])`. A model call that does not fit stops its run, as a
    budget would. Set at least one of the three limits.

    Args:
        name: The name under which the spending is stored, and by which `Runtime.spent` finds it.
        usd: US dollars, as a number or as text such as "0.25". None is no limit.
        tokens: Input and output tokens together. None is no limit.
        model_calls: Calls to models. None is no limit.
        per: What gets a fresh allowance: each "day" or "month" (in UTC), each "subject", or each pair, as in
            `per=("subject", "day")`. Runs with no subject share one allowance. By default, there is one
            allowance that never refills.

    Raises:
        UsageError: No limit is set, or an argument is not valid.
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
            raise UsageError(
                f'`per` must be "day", "month", "subject", or a pair such as ("subject", "day"), not {per!r}.'
            )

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
        raise UsageError("`pools` must be a list of Pool objects, each with a name of its own.")
    return listed


def unpriced(model: Model) -> UsageError:
    variant = " with these settings" if model.price else ""
    return UsageError(
        f"{model.name} has no known price{variant}, so it cannot run under a money budget. "
        "Give the model one, such as price=Price(input=3, output=15), or Price(0, 0) if it is free."
    )


class _Allowance:
    """A pool's limits beside one of its balances."""

    def __init__(self, pool: Pool, balance: stored.Balance) -> None:
        self.name, self.limits = pool.name, pool.budget.limits
        self.total = Usage.from_json(balance.spent)
        self._settled = self.total - sum((hold.usage for hold in balance.holds.values()), Usage())

    def left(self, dimension: str, now: float = 0) -> Any:
        return max(self.limits[dimension] - getattr(self._settled, dimension), 0)

    def fits(self, need: Usage) -> bool:
        """Whether there is room beside the calls in flight."""
        return all(getattr(self.total + need, name) <= limit for name, limit in self.limits.items())

    def require(self, quote: ModelQuote) -> None:
        """Raise `Stopped` if settled cost alone rules the call out."""
        for name, limit in self.limits.items():
            if self.left(name) < quote.least[name]:
                raise Stopped(
                    REASONS[name],
                    f"The pool {self.name} has {show(name, self.left(name))} left of {show(name, limit)}, "
                    f"and the next call could take {show(name, quote.least[name])}.",
                )


class Draw:
    """One model call's draw on every pool. It counts as spent from the start, so a crash cannot lose it."""

    def __init__(
        self, store: Store, pools: Sequence[Pool], subject: str | None, model: Model, request: ModelRequest
    ) -> None:
        self._price, self._output_floor = model._price_for(request), output_floor(model, request)
        self._store, self._pools, self._subject, self._model = store, pools, subject, model
        self._id = secrets.token_hex(8)
        self._keys: list[stored.Key] = []
        self._held = self.used = Usage()

    async def reserve(self, most: Usage) -> Usage:
        """Wait until the call fits, perhaps with a lower output cap. Raises `Stopped` if it never can."""
        if self._price is None and any(pool.budget.usd is not None for pool in self._pools):
            raise unpriced(self._model)
        tries = count(1)
        while True:
            self._keys = [pool._key(self._subject) for pool in self._pools]
            held = await stored.change(self._store, self._keys, lambda b: self._take(b, most), create=True)
            if held:
                self._held = self.used = held
                return held
            await asyncio.sleep(backoff(next(tries), 0.01, 0.2))

    async def settle(self) -> None:
        """Replace the reservation with `used`. If the store keeps failing, the reservation is the cost."""

        def edit(balances: list[stored.Balance]) -> None:
            for balance in balances:
                # A call that was cancelled as it reserved never learned what it holds.
                hold = balance.holds.pop(self._id, None)
                if hold is None and tries > 1:  # the commit that seemed to fail may have been stored
                    continue
                held = hold.usage if hold else self._held
                balance.spent = (Usage.from_json(balance.spent) - held + self.used).to_json()

        for tries in range(1, SETTLE_TRIES + 1):
            with suppress(StoreError):
                await stored.change(self._store, self._keys, edit, create=False)
                return
            await asyncio.sleep(backoff(tries, 0.05, 1))

    def _take(self, balances: list[stored.Balance], most: Usage) -> Usage | None:
        rates = (self._price or FREE).worst_rates(most.input_tokens)
        quote = ModelQuote(most.input_tokens, most.output_tokens, *rates, output_floor=self._output_floor)
        allowances = [_Allowance(*pair) for pair in zip(self._pools, balances, strict=True)]
        for allowance in allowances:
            allowance.require(quote)
        capped = quote.most(allowances)
        need = replace(most, output_tokens=capped.output_tokens, usd=capped.usd)
        if not all(allowance.fits(need) for allowance in allowances):
            return None
        hold = stored.Hold(need, self._store.owners.token, until=time.time() + 2 * self._model.timeout)
        for balance, allowance in zip(balances, allowances, strict=True):
            balance.spent = (allowance.total + need).to_json()
            balance.holds[self._id] = hold
        return need

"""Reserving a call's worst case against every enclosing budget at once."""

import asyncio
from collections import deque

from remit.controls.budget import REASONS, TIME, Account, Amounts, charge, raised_limit, show
from remit.controls.quotes import Quote
from remit.controls.requests import put
from remit.controls.scope import CURRENT, Scope
from remit.errors import Stopped, UsageError
from remit.journal.chat_content import Raised
from remit.journal.events import Posted
from remit.models.usage import Usage

NOTHING = Usage()

MAX_REFUSALS = 10_000
"""Past this many, the code is taken to be catching `Stopped` in a loop, and the run is stopped for it."""


def _amounts(usage: Usage) -> Amounts:
    if usage.tool_calls:
        return {"tool_calls": usage.tool_calls}
    return {"usd": usage.usd, "tokens": usage.tokens, "model_calls": usage.model_calls}


class Hold:
    """A reservation. It must be settled, and settling again does nothing."""

    def __init__(self, accounts: tuple[Account, ...], usage: Usage, amounts: Amounts) -> None:
        self.usage, self._accounts, self._amounts = usage, accounts, amounts
        self._move(1)

    def settle(self, used: Usage = NOTHING) -> None:
        if self._accounts:
            self._move(-1)
            charge(self._accounts, used)
            self._accounts = ()

    def _move(self, sign: int) -> None:
        for account in self._accounts:
            for name, value in self._amounts.items():
                account.held[name] += sign * value


async def reserve(scope: Scope, quote: Quote) -> Hold:
    """Wait until the call fits beside those in flight. Raises `Stopped` if it never can."""
    accounts, loop = scope.accounts, scope.run.execution.loop
    line: deque[asyncio.Event] | None = None
    woken = None
    try:
        while True:
            short = [(a, name) for a in accounts if (name := a.lacks(quote.least, loop.active))]
            if short:
                line = _leave(line, woken)
                await _spent(scope, *min(short, key=lambda pair: pair[0].asks), quote.least)
                continue
            usage = quote.most(accounts)
            need = _amounts(usage)
            # A call that has had its turn in one line does not start again at the back of another.
            for blocker in accounts:
                if not blocker.fits(need) or (not woken and blocker.lines.get(quote.kind)):
                    break
            else:
                return Hold(accounts, usage, need)
            woken = woken or asyncio.Event()
            if line is not blocker.lines[quote.kind]:
                _leave(line, woken)
                line = blocker.lines[quote.kind]
                line.append(woken)
            woken.clear()
            await woken.wait()
    finally:
        _leave(line, woken)


def _leave(line: deque[asyncio.Event] | None, woken: asyncio.Event | None) -> deque[asyncio.Event] | None:
    if line and woken:
        line.remove(woken)
        if line:
            line[0].set()
    return None


async def _spent(scope: Scope, account: Account, dimension: str, need: Amounts) -> None:
    """Return once a person has raised the limit, or raise `Stopped`."""
    limit = account.limits[dimension]
    message = f"{account.name} has spent its budget of {show(dimension, limit)}."
    if dimension in ("usd", "tokens"):
        left = show(dimension, max(account.left(dimension, 0), 0))
        message = (
            f"{account.name} has {left} left of its budget of {show(dimension, limit)}, "
            f"and the next call could take {show(dimension, need[dimension])}."
        )
    stop = Stopped(REASONS[dimension], message)
    stop._budget_encloses_caller = lambda: account in getattr(CURRENT.get(), "accounts", ())
    stop._reported = dimension in account.reported
    scope.report(stop)
    account.reported.add(dimension)
    async with account.raising:
        if account.asks and account.limits[dimension] == limit:
            await _ask(scope, account, dimension, need, message)
    if account.limits[dimension] == limit:
        scope.run.refusals.by_budget(stop, scope.run.execution.input, account, dimension, scope.accounts)
        await refuse(scope, stop)


async def refuse(scope: Scope, stop: Stopped) -> None:
    run = scope.run
    run.refusals.count += 1
    if run.refusals.count > MAX_REFUSALS:
        run.execution.abort(stop)
        await run.execution.loop.create_future()
    await asyncio.sleep(0)
    raise stop


async def _ask(scope: Scope, account: Account, dimension: str, need: Amounts, message: str) -> None:
    limit = account.limits[dimension]
    used = limit - account.left(dimension, scope.run.execution.loop.active)
    least = used + (1 if dimension == TIME else need[dimension])
    offer = max(limit + account.budget.limits[dimension], least)
    details = {
        "step": account.name,
        "dimension": dimension,
        "limit": limit,
        "spent": used,
        "new_limit": offer,
    }
    question = f"{message} Raise it to {show(dimension, offer)}?"
    follows = None
    while True:
        decision, _, follows = await put(
            scope, "budget", question, ("raise", "stop"), details, (account.id, dimension), follows=follows
        )
        if decision.choice == "stop":
            account.asks = False
            return
        try:
            new = offer if decision.value is None else raised_limit(dimension, limit, decision.value)
        except UsageError as error:
            details["refused"] = str(error)
        else:
            account.limits[dimension] = new
            if scope.run.chat and scope.run.chat.shares(account):
                scope.run.execution.emit(
                    Posted(key=f"limit {dimension} {new}", content=Raised(dimension, str(new)))
                )
            account.reported.discard(dimension)
            account.wake()
            return

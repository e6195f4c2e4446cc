"""Where spent budgets and pools have stopped a run's calls, so that a retry can go on from there."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from remit.controls.budget import REASONS, Account, amount, budget_of, show, with_defaults
from remit.engine.faults import chain
from remit.engine.history import Rewind
from remit.errors import Stopped
from remit.journal.events import RetryPoint, SpentBudget

DEFAULTS = "The run (by default)"
"""The name of a run's outermost scope."""
GIVEN = ("The run", "The chat")
"""The names of the scope that has the caller's budget."""
_POOL = ("", "pool")

_DEFAULT_LIMIT_ADVICE = {
    f"{DEFAULTS} has spent its budget of {show(dimension, limit)}.": (
        f"The run reached the default limit of {show(dimension, limit)}. "
        f"Pass `budget=Budget({dimension}=...)` to raise it."
    )
    for dimension, limit in with_defaults(None, None)[0].limits.items()
}


def reported_message(stop: Stopped) -> str:
    """A stop's message as the run reports it. For a default limit, that says how to raise the limit.

    The exception keeps its own words. Workflow code may have put them in a request, which must replay.
    """
    message = str(stop.message)
    return _DEFAULT_LIMIT_ADVICE.get(message, message)


@dataclass
class _Refusal:
    input: int
    budget: SpentBudget | None


class Refusals:
    def __init__(self) -> None:
        self.count = 0
        self._first: dict[tuple[str, str], _Refusal] = {}
        """By the account's id and the dimension."""
        self._by_pools: list[int] = []
        """The `seq` of each result that says that a pool was spent."""
        self._raises: list[Rewind] = []
        self.metered: frozenset[str] = frozenset()
        """Which of "usd" and "tokens" a retry has put a limit on."""

    def by_budget(
        self, stop: Stopped, input: int, account: Account, dimension: str, around: Iterable[Account]
    ) -> None:
        stop._spent = account.id, dimension
        spent = SpentBudget(dimension, str(account.limits[dimension]), [each.id for each in around])
        self._first.setdefault(stop._spent, _Refusal(input, spent))

    def by_pool(self, stop: Stopped, result: int) -> None:
        stop._spent = _POOL
        self._first.setdefault(_POOL, _Refusal(result, None))
        self._by_pools.append(result)

    def retry_point(self, errors: Iterable[BaseException]) -> RetryPoint | None:
        """The first refusal by each budget or pool that is behind these errors. None if there is none."""
        stops = [link for error in errors for link in chain(error) if isinstance(link, Stopped)]
        keys = dict.fromkeys(stop._spent for stop in stops if stop._spent in self._first)
        if not (found := [self._first[key] for key in keys if key]):
            return None
        return RetryPoint(
            to=min(each.input for each in found),
            failed=self._by_pools if _POOL in keys else [],
            spent=[each.budget for each in found if each.budget],
        )

    def take_new_limits(self, rewind: Rewind, open_accounts: Iterable[Account]) -> None:
        if rewind.budget:
            self._raises.append(rewind)
            if new := rewind.budget.keys() - {each.dimension for each in rewind.spent}:
                self.metered |= new & {"usd", "tokens"}
            for account in open_accounts:
                _change_limits(account, rewind)
                account.on_change()

    def open(self, account: Account) -> None:
        if account.name == DEFAULTS:  # a retry may give it a limit of any kind
            account.counts = REASONS
        for rewind in self._raises:
            _change_limits(account, rewind)


def _change_limits(account: Account, rewind: Rewind) -> None:
    """A limit that was spent is raised in each budget around the call. Any other becomes the run's own."""
    limits: dict[str, Any] = budget_of(rewind.budget or {}).limits
    for dimension, limit in limits.items():
        spent = [each for each in rewind.spent if each.dimension == dimension]
        if any(account.id in each.accounts for each in spent) and dimension in account.limits:
            account.limits[dimension] = max(account.limits[dimension], limit)
        elif not spent and (
            account.name == DEFAULTS or (account.name in GIVEN and dimension in account.limits)
        ):
            account.limits[dimension] = limit
        account.reported.discard(dimension)


def too_low(spent: SpentBudget, limits: dict[str, Any]) -> bool:
    """Whether a run with these new limits would stop at the same call."""
    return spent.dimension not in limits or limits[spent.dimension] <= amount(spent.dimension, spent.limit)

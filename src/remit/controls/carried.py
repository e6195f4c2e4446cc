"""What a failed try spent stays charged when its run is retried."""

from collections.abc import Iterable

from remit.controls.budget import Account, charge
from remit.engine.history import Rewind
from remit.journal.events import Call
from remit.models.usage import Usage


class CarriedCost:
    """One retry's charge on the budgets. A call that is reused is charged again, so it is then refunded."""

    def __init__(self, rewind: Rewind, open_accounts: Iterable[Account]) -> None:
        self._rewind = rewind
        self._charged: dict[str, Account] = {}
        self._spent_in: dict[str, Usage] = {}
        """By scope, with the scopes inside it."""
        for call, cost in rewind.costs:
            for scope in rewind.scopes_around(call):
                self._spent_in[scope] = self._spent_in.get(scope, Usage()) + cost
        for account in open_accounts:
            self._charged[account.id] = account
            if rewind.format == 1:  # it charged every open budget with everything, and no later one
                charge([account], sum((cost for _, cost in rewind.costs), Usage()))
            else:
                self.charge(account)

    def charge(self, account: Account) -> None:
        """Charge a budget with what the failed try spent under it."""
        if self._rewind.format > 1 and account.id in self._spent_in:
            self._charged[account.id] = account
            charge([account], self._spent_in[account.id])

    def refund(self, call: Call, cost: Usage) -> None:
        scopes = self._charged if self._rewind.format == 1 else self._rewind.scopes_around(call)
        charge([self._charged[scope] for scope in scopes if scope in self._charged], Usage() - cost)

"""Scopes: the nested limits that every call runs inside."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property, wraps
from math import inf
from types import TracebackType
from typing import Any, Literal, Self, TypeVar, cast

from remit.controls.budget import TIME, Account, Budget, show
from remit.controls.contract import Contract
from remit.controls.deploys.wording import Likeness, compare
from remit.controls.hooks import IN_TOOL
from remit.controls.refusals import reported_message
from remit.controls.run_state import RunState
from remit.controls.setup import AgentSetup, ModeSettings, ScopeSetup
from remit.controls.source import Source
from remit.controls.tries import Block, OpenSaga
from remit.engine.faults import describe
from remit.engine.values import readable
from remit.errors import Stopped, StopReason, UsageError
from remit.journal.events import Exited, LimitHit, Note

F = TypeVar("F", bound=Callable[..., Any])
ReadOnly = bool | Literal["unless_named"]

CURRENT: ContextVar["Scope | None"] = ContextVar("remit_scope", default=None)


class Scope:
    """A named part of a run, from `scope` or `saga`. Enter it with `async with`.

    It can only tighten the limits around it.
    """

    path: tuple[str, ...] = ()
    """The names of the scopes from the outermost step down to this one."""
    agents: tuple[str, ...] = ()
    """Those of them that are agents."""
    accounts: tuple[Account, ...] = ()
    """The enclosing budgets."""
    _metered: frozenset[str] = frozenset()
    sagas: "tuple[OpenSaga, ...]" = ()
    """Those that it is inside."""
    contracts: tuple[str, ...] = ()
    """The texts of the contracts in force."""
    mode: ModeSettings | None = None
    audience: str | None = None
    depth_left: int | None = None
    """How many more levels of sub-agent may start. None outside any agent."""
    read_only: bool = False
    writers: frozenset[str] | None = None
    partial: Any = None

    def __init__(
        self,
        name: str,
        *,
        kind: str = "scope",
        budget: Budget | None = None,
        hold_back: Budget | None = None,
        read_only: ReadOnly = False,
        retry_of: Sequence["Scope"] = (),
        max_depth: int | None = None,
        writers: Sequence[str] | None = None,
        facts: Mapping[str, Any] | None = None,
        contract: Contract | None = None,
        mode: ModeSettings | None = None,
        audience: str | None = None,
        input: Any = None,
        identity: str = "",
        agent_setup: Callable[[], AgentSetup] | None = None,
        run: RunState | None = None,
        code: Callable[..., Any] | None = None,
        is_a_saga: bool = False,
    ) -> None:
        self.parent = None if run else current()
        self.run: RunState = run or current().run
        if not (isinstance(budget, Budget | None) and isinstance(hold_back, Budget | None)):
            raise UsageError(f"The budgets of {name} must each be a Budget, such as Budget(tokens=5000).")
        self.name, self.kind, self.input, self._code = name, kind, input, code
        self.rejected: dict[str, str] = {
            key: why for earlier in retry_of for key, why in earlier.rejected.items()
        }
        """Why a person refused each call, by its key, in this scope or an earlier try of it."""
        self.rejected_in_earlier_tries = dict(self.rejected)
        """Those that are not put to a person again, here or in a scope around this one."""
        self._facts = dict(facts or {})
        if self.parent:
            self._inherit(self.parent)
        self.mode = mode or self.mode
        self.audience = audience or self.audience
        self._tighten(read_only, max_depth, writers)
        self.block: Block = self.run.writes.enter(
            self.parent.block if self.parent else None,
            name,
            input,
            is_step=kind != "scope",
            retry_of=[earlier.block for earlier in retry_of],
        )

        def work_out_setup() -> dict[str, Any]:
            rules = self.run.contracts.get(contract, contract) if contract else None
            return ScopeSetup(
                budget, hold_back, rules, agent_setup() if agent_setup else None, is_a_saga
            ).to_json()

        execution = self.run.execution
        known_as = execution.former_names.get(name, name)
        self.id: str = execution.number(f"{known_as}:{identity}" if identity else known_as)
        parent_id = self.parent.id if self.parent else None
        self.setup = ScopeSetup.from_json(execution.enter(self.id, kind, name, parent_id, work_out_setup))
        """As recorded when the scope was first entered, so that a deploy does not change it."""
        self._adopt_contract(contract)
        if mode:
            self._note_mode(mode)
        self._account: Account | None = None
        self._watchdog: asyncio.TimerHandle | None = None
        self._expired = False

    def _inherit(self, parent: "Scope") -> None:
        if self.kind != "run":
            self.path = (*parent.path, self.name)
        self.agents = (*parent.agents, self.name) if self.kind == "agent" else parent.agents
        self.accounts, self._metered, self.sagas = parent.accounts, parent._metered, parent.sagas
        self.contracts, self.mode, self.audience = parent.contracts, parent.mode, parent.audience
        self.depth_left, self.read_only, self.writers = parent.depth_left, parent.read_only, parent.writers
        self._facts = parent._facts | self._facts
        self.rejected_in_earlier_tries = parent.rejected_in_earlier_tries | self.rejected

    def _tighten(self, read_only: ReadOnly, max_depth: int | None, writers: Sequence[str] | None) -> None:
        if isinstance(max_depth, int) and (self.depth_left is None or max_depth < self.depth_left):
            self.depth_left = max_depth
        if read_only == "unless_named":
            read_only = self.name not in (self.writers or ())
        if read_only:
            self.read_only = True
        if writers is not None:
            self.writers = frozenset(writers) if self.writers is None else self.writers.intersection(writers)

    def _adopt_contract(self, given: Contract | None) -> None:
        recorded = self.setup.contract
        if recorded and given:
            self.run.contracts.setdefault(given, recorded)
        if recorded and recorded.text not in self.contracts:
            self.contracts += (recorded.text,)
            self.note(f"Under version {recorded.version} of {recorded.name}.")

    def _note_mode(self, mode: ModeSettings) -> None:
        model = getattr(mode.model, "name", mode.model)
        chosen: dict[str, Any] = {"model": model, "effort": mode.effort, "reviews": len(mode.reviews)}
        self.note(
            f"Mode: {mode.name}. {mode.reason}", **{key: value for key, value in chosen.items() if value}
        )

    @property
    def metered(self) -> frozenset[str]:
        """Which of "usd" and "tokens" the enclosing budgets limit."""
        return self._metered | more if (more := self.run.refusals.metered) else self._metered

    @property
    def step_input(self) -> Any:
        """The input of the nearest step."""
        return next((block.input for block in self.block.enclosing() if block.is_step), None)

    def is_reworded(self, now: str, stored: str, speaker: object) -> bool:
        """Whether a text that code gives here to `speaker` is a stored one, perhaps in other words."""
        if now == stored or not self.run.allows_other_calls:
            return now == stored
        likeness = compare(now, stored, self.source, speaker)
        if likeness is Likeness.UNSURE:
            self.run.doubt = (
                f"The code now says {now!r:.200} where this run said {stored!r:.200}, and they may not mean "
                "the same. So each further write of this run needs approval."
            )
            self.run.execution.warn(self.run.doubt)
        return likeness is not Likeness.DIFFERENT

    @cached_property
    def source(self) -> Source:
        """The code of the steps around this point."""
        scope: Scope | None = self
        functions = []
        while scope:
            functions.append(scope._code)
            scope = scope.parent
        return Source(filter(None, functions))

    @property
    def facts(self) -> dict[str, Any]:
        """What a person is shown: the case's facts, and those of the scopes around this point."""
        case = {name: value for each in self.run.facts.values() for name, value in each if value is not None}
        return case | self._facts

    async def __aenter__(self) -> Self:
        loop = self.run.execution.loop
        self._task, self._began = asyncio.current_task(), loop.active
        self._seconds = self._unless_held_back = inf
        if hold_back := self.setup.hold_back:
            if hold_back.active_seconds:
                self._unless_held_back = self.seconds_left() - hold_back.active_seconds
            self._hold_back(hold_back, 1)
        if self.setup.budget:
            account = self._account = Account(self.id, self.name, self.setup.budget, loop.active)
            self.accounts += (account,)
            self._metered |= account.limits.keys() & {"usd", "tokens"}
            self.run.open_account(account)
            account.on_change = self._set_watchdog
        self._set_watchdog()
        self._token = CURRENT.set(self)
        return self

    def _set_watchdog(self) -> None:
        seconds, account = self._unless_held_back, self._account
        if account and not account.asks:
            seconds = min(seconds, account.left(TIME, self._began))
        if self._watchdog:
            self._watchdog.cancel()
        if seconds < inf:
            self._seconds = max(seconds, 0)
            self._watchdog = self.run.execution.loop.watchdog(self._began + seconds, self._expire)

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, GeneratorExit):
            return  # collected as garbage, outside its task
        CURRENT.reset(self._token)
        if self._account:
            del self.run.accounts[self._account], self._account.on_change
        if self.setup.hold_back:
            self._hold_back(self.setup.hold_back, -1)
        if self._watchdog:
            self._watchdog.cancel()
        stop = None
        cancelled_only_by_watchdog = self._expired and self._task and not self._task.uncancel()
        if cancelled_only_by_watchdog and isinstance(error, asyncio.CancelledError):
            error = stop = self._out_of_time()
        self._record_exit(error)
        self._task = None
        if stop:
            raise stop from None

    def _record_exit(self, error: BaseException | None) -> None:
        execution, exited = self.run.execution, Exited(id=self.id)
        if isinstance(error, Stopped):
            if error.partial is None:
                error.partial = self.partial
            self.report(error)
            exited.status, exited.message = "stopped", f"{error.reason}: {error}"
        elif isinstance(error, asyncio.CancelledError):
            exited.status = "cancelled"
            if self.parent and self.parent.partial is None:
                self.parent.partial = self.partial
        elif error is not None:
            exited.status, exited.message = "failed", describe(execution.blame(error))[:2000]
        execution.emit(exited)
        self.run.writes.leave(self.block, failed=error is not None)
        if self.parent:
            self.parent.rejected |= self.rejected

    def _out_of_time(self) -> Stopped:
        account = self._account if self._seconds < self._unless_held_back else None
        seconds = account.limits.get(TIME, self._seconds) if account else self._seconds
        stop = Stopped(StopReason.TIME_BUDGET, f"{self.name} has spent its budget of {show(TIME, seconds)}.")
        if account and TIME in account.limits:
            self.run.refusals.by_budget(stop, self._expired_at, account, TIME, self.accounts)
        return stop

    def _expire(self) -> None:
        self._expired, self._expired_at = True, self.run.execution.input
        if self._task:
            self._task.cancel()

    def _hold_back(self, amounts: Budget, sign: int) -> None:
        """Count the amounts as spent in every enclosing budget, so that no other branch can take them."""
        for account in self.parent.accounts if self.parent else ():
            for name, value in amounts.limits.items():
                account.spent[name] += sign * value
            account.wake()

    def seconds_left(self) -> float:
        """The active time that the tightest enclosing budget leaves."""
        return float(min(account.left(TIME, self.run.execution.loop.active) for account in self.accounts))

    def report(self, stop: Stopped) -> None:
        """Record a limit once, so that the run shows it even if the code catches it."""
        if not stop._reported:
            stop._reported = True
            message = reported_message(stop)
            hit = LimitHit(scope=self.id, reason=str(stop.reason), message=message, step=self.name)
            self.run.execution.emit(hit)

    def note(self, message: str, *, source: str = "code", **details: Any) -> None:
        self.run.execution.emit(
            Note(
                scope=self.id,
                message=str(message),
                source=source,
                details={name: readable(value) for name, value in details.items()},
            )
        )


def in_workflow() -> bool:
    if IN_TOOL.get():
        raise UsageError("A tool or hook cannot call tools, agents or people. Move that into the workflow.")
    return CURRENT.get() is not None


def current() -> Scope:
    scope = CURRENT.get()
    if not in_workflow() or scope is None:
        raise UsageError(
            "This works only in a run. Call it from a function marked @workflow, and start that with `await "
            "runtime.run(the_workflow, input)` or `run_sync(the_workflow, input)`."
        )
    return scope


def must_be_awaited(fn: F) -> F:
    """A run that calls this coroutine function without `await` fails, and does not seem to have done it."""

    @wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        coroutine = fn(*args, **kwargs)
        if here := CURRENT.get():
            here.run.to_await[coroutine] = fn.__name__
        return coroutine

    return cast(F, call)

"""Scopes: the nested limits that every call runs inside."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cached_property, wraps
from math import inf
from random import Random
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, cast

from remit.controls.budget import REASONS, TIME, Account, Budget, budget_of, charge, show
from remit.controls.context import Context, Write
from remit.controls.contract import Contract
from remit.controls.pools import Pool
from remit.engine.execution import Execution
from remit.engine.faults import describe
from remit.engine.values import plain
from remit.errors import Stopped, StopReason, UsageError
from remit.journal.store import Store
from remit.models import Model
from remit.models.usage import Usage

if TYPE_CHECKING:
    from remit.controls.mode import Mode

Intercept = Callable[[Any, str, Callable[[], Context]], Awaitable[Any]]
"""Stands in for `Proposal.invoke`, in a rehearsal."""

F = TypeVar("F", bound=Callable[..., Any])
ReadOnly = bool | Literal["unless_named"]

CURRENT: ContextVar["Scope | None"] = ContextVar("remit_scope", default=None)
INTERCEPTED: ContextVar[Intercept | None] = ContextVar("remit_intercepted", default=None)
"""Set inside a rehearsal's tools, so that a run which one of them starts is under the same rule."""
IN_TOOL: ContextVar[bool] = ContextVar("remit_in_tool", default=False)


@dataclass(eq=False)
class Finished:
    """A write that happened."""

    write: Write
    key: str
    """That of the call as it ran, after any edit."""
    result: dict[str, Any]
    undelivered: bool = False
    """Its caller was cancelled or could not read it, so the next identical call gets this result."""


@dataclass(eq=False)
class RunState:
    """What all of a run's scopes share. Replay builds it up again."""

    execution: Execution
    data: Any
    deps: Any
    seed: int
    pick_model: Callable[[str, "str | Model"], Model]
    store: Store
    subject: str | None
    on_text: Callable[[tuple[str, ...], str], None]
    pools: Sequence[Pool]
    intercept: Intercept | None
    writer: tuple[tuple[str, ...], bool] | None = None
    """The agents down to the run's writer, and whether that one holds a write tool itself."""
    named_writers: set[str] = field(default_factory=set)
    failed: list["Scope"] = field(default_factory=list)
    """Steps that failed after a write. The next with the same name and input is another try of one."""
    to_await: dict[Any, str] = field(default_factory=dict)
    """The coroutines of workflow code's writes and requests, with their names."""
    refusals: int = 0
    facts: dict[type, Any] = field(default_factory=dict)
    """The run's instance of each `Facts` class."""
    contracts: dict[Contract, dict[str, str]] = field(default_factory=dict)
    """Each contract as it was when the run first used it."""
    accounts: dict[Account, None] = field(default_factory=dict)
    writes: list[Write] = field(default_factory=list)
    finished: dict[str, list[Finished]] = field(default_factory=lambda: defaultdict(list))
    grants: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))
    """Approvals given by choosing an escalation's option, by call, until they are used."""
    locks: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    def __post_init__(self) -> None:
        self.execution.on_retry = self._carry

    @cached_property
    def random(self) -> Random:
        return Random(self.seed)

    def _carry(self, spent: Usage) -> Callable[[Usage], None]:
        """Charge what a failed try spent. A call that is reused is charged again, so this is then undone."""
        accounts = list(self.accounts)
        charge(accounts, spent)
        return lambda reused: charge(accounts, Usage() - reused)

    def context(self, idempotency_key: str = "", *more: Write) -> Context:
        return Context(
            plain(self.data), self.deps, self.execution.run_id, idempotency_key, (*self.writes, *more)
        )

    def report(self, stop: Stopped, scope: "Scope", *, repeat: bool = False) -> None:
        """Record a limit once, so that the run shows it even if the code catches it."""
        if not repeat and not vars(stop).get("_remit_reported"):
            limit = {"reason": str(stop.reason), "message": stop.message, "step": scope.name}
            self.execution.emit("limit", scope=scope.id, limit=limit)
        vars(stop)["_remit_reported"] = True


class Scope:
    """A named part of a run, entered with `async with`. It can only tighten the limits around it."""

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
        mode: "Mode | None" = None,
        audience: str | None = None,
        input: Any = None,
        identity: str = "",
        setup: Callable[[], dict[str, Any]] = dict,
        run: RunState | None = None,
    ) -> None:
        self.parent = None if run else current()
        self.run: RunState = run or current().run
        if not (isinstance(budget, Budget | None) and isinstance(hold_back, Budget | None)):
            raise UsageError(f"The budgets of {name} must each be a Budget, such as Budget(tokens=5000).")
        self.name, self.kind, self.input = name, kind, input
        self.partial: Any = None
        self.finished: dict[Finished, None] = {}
        parent = self.parent
        self.path: tuple[str, ...] = (*parent.path, name) if parent and kind != "run" else ()
        self.agents: tuple[str, ...] = (parent.agents if parent else ()) + (name,) * (kind == "agent")
        self.accounts: tuple[Account, ...] = parent.accounts if parent else ()
        self.metered: frozenset[str] = parent.metered if parent else frozenset()
        """Which of "usd" and "tokens" those limit."""
        self._facts: dict[str, Any] = {**(parent._facts if parent else {}), **(facts or {})}
        self.mode: Mode | None = mode or (parent.mode if parent else None)
        self.audience: str | None = audience or (parent.audience if parent else None)
        self.rejected: dict[str, str] = {
            key: why for earlier in retry_of for key, why in earlier.rejected.items()
        }
        """Why a person refused each call, by its key, in this scope or an earlier try of it."""
        self.refused: dict[str, str] = (parent.refused if parent else {}) | self.rejected
        """Those from earlier tries, which are not put to a person again."""
        tries = retry_of or self._failed_before()
        self._owed: list[Finished] = [
            each for earlier in tries for each in (*earlier._owed, *earlier.finished)
        ]
        self.owed: tuple[list[Finished], ...] = (parent.owed if parent else ()) + (self._owed,) * bool(
            self._owed
        )
        """For each enclosing retry, the earlier tries' writes that this try has not come to yet."""
        depths = [depth for depth in (parent and parent.depth_left, max_depth) if isinstance(depth, int)]
        self.depth_left: int | None = min(depths, default=None)
        """How many more levels of sub-agent may start. None outside any agent."""

        named = parent.writers if parent else None
        if read_only == "unless_named":
            read_only = name not in (named or ())
        self.read_only: bool = bool(read_only or (parent and parent.read_only))
        if writers is not None:
            named = frozenset(writers) if named is None else named.intersection(writers)
        self.writers: frozenset[str] | None = named

        def record() -> dict[str, Any]:
            budgets = {"budget": budget, "hold_back": hold_back}
            rules = {"contract": self.run.contracts.get(contract) or asdict(contract)} if contract else {}
            return setup() | rules | {key: value.to_json() for key, value in budgets.items() if value}

        execution = self.run.execution
        self.id = execution.number(f"{name}:{identity}" if identity else name)
        self.setup: dict[str, Any] = execution.recorded(
            self.id, record, "enter", kind=kind, name=name, scope=parent and parent.id
        )
        """As recorded when the scope was first entered, so that a deploy does not change it."""
        self.contracts: tuple[str, ...] = parent.contracts if parent else ()
        if (used := self.setup.get("contract")) and contract:
            self.run.contracts.setdefault(contract, used)
        if used and used["text"] not in self.contracts:
            self.contracts += (used["text"],)
            self.note(f"Under version {used['version']} of {used['name']}.")
        if mode:
            model = getattr(mode.model, "name", mode.model)
            chosen: dict[str, Any] = {"model": model, "effort": mode.effort, "reviews": len(mode.reviews)}
            self.note(
                f"Mode: {mode.name}. {mode.reason}", **{key: value for key, value in chosen.items() if value}
            )
        self._account: Account | None = None
        self._watchdog: asyncio.TimerHandle | None = None
        self._expired = False

    @property
    def facts(self) -> dict[str, Any]:
        """What a person is shown: the case's facts, and those of the scopes around this point."""
        case = {name: value for each in self.run.facts.values() for name, value in each if value is not None}
        return case | self._facts

    async def __aenter__(self) -> Self:
        loop = self.run.execution.loop
        seconds = inf
        if "hold_back" in self.setup:
            if keep := self.setup["hold_back"].get(TIME):
                seconds = min(account.left(TIME, loop.active) for account in self.accounts) - keep
            self._hold_back(1)
        if "budget" in self.setup:
            account = self._account = Account(
                self.id, self.name, budget_of(self.setup["budget"]), loop.active
            )
            self.accounts += (account,)
            self.metered |= account.limits.keys() & {"usd", "tokens"}
            self.run.accounts[account] = None
            if not account.asks:
                seconds = min(seconds, account.left(TIME, loop.active))
        if seconds < inf:
            self._task, self._seconds = asyncio.current_task(), max(seconds, 0)
            self._watchdog = loop.watchdog(loop.active + seconds, self._expire)
        self._token = CURRENT.set(self)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, GeneratorExit):
            return  # collected as garbage, outside its task
        CURRENT.reset(self._token)
        if self._account:
            del self.run.accounts[self._account]
        if "hold_back" in self.setup:
            self._hold_back(-1)
        if self._watchdog:
            self._watchdog.cancel()
        stop = None
        if (
            self._expired
            and self._task
            and not self._task.uncancel()
            and isinstance(error, asyncio.CancelledError)
        ):
            message = f"{self.name} has spent its budget of {show(TIME, self._seconds)}."
            error = stop = Stopped(StopReason.TIME_BUDGET, message)
        self._record_exit(error)
        if stop:
            raise stop from None

    def _record_exit(self, error: BaseException | None) -> None:
        execution, outcome = self.run.execution, {}
        if isinstance(error, Stopped):
            error.partial = self.partial if error.partial is None else error.partial
            self.run.report(error, self)
            outcome = {"status": "stopped", "message": f"{error.reason}: {error}"}
        elif isinstance(error, asyncio.CancelledError):
            outcome = {"status": "cancelled"}
            if self.parent and self.parent.partial is None:
                self.parent.partial = self.partial
        elif error:
            outcome = {"status": "failed", "message": describe(execution.blame(error))[:2000]}
        execution.emit("exit", id=self.id, **outcome)
        if error and (self.finished or self._owed) and self.kind != "scope":
            self.run.failed.append(self)
        if self.parent:
            self.parent.rejected |= self.rejected
            self.parent.finished |= self.finished

    def _expire(self) -> None:
        self._expired = True
        if self._task:
            self._task.cancel()

    def _hold_back(self, sign: int) -> None:
        """Count the amount as spent in every enclosing budget, so that no other branch can take it."""
        for account in self.parent.accounts if self.parent else ():
            for name, value in Budget(**self.setup["hold_back"]).limits.items():
                account.spent[name] += sign * value
            account.wake()

    def _failed_before(self) -> list["Scope"]:
        for failed in reversed(self.run.failed):
            with suppress(Exception):  # some inputs, such as arrays, have no plain equality
                if failed.name == self.name and (failed.input is self.input or failed.input == self.input):
                    self.run.failed.remove(failed)
                    return [failed]
        return []

    def note(self, message: str, *, source: str = "code", **details: Any) -> None:
        extra = {"details": plain(details)} if details else {}
        self.run.execution.emit("note", scope=self.id, message=str(message), source=source, **extra)


def in_workflow() -> bool:
    if IN_TOOL.get():
        raise UsageError("A tool or hook cannot call tools, agents or people. Move that into the workflow.")
    return CURRENT.get() is not None


def current() -> Scope:
    scope = CURRENT.get()
    if not in_workflow() or scope is None:
        raise UsageError("This works only in a run. Call it from a workflow, and run that with a Runtime.")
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


def scope(
    name: str,
    *,
    budget: Budget | None = None,
    hold_back: Budget | None = None,
    read_only: bool = False,
    retry_of: Sequence[Scope] = (),
    max_depth: int | None = None,
    facts: Mapping[str, Any] | None = None,
    contract: Contract | None = None,
    mode: "Mode | None" = None,
    audience: str | None = None,
) -> Scope:
    """Put limits around a block: `async with scope("research", budget=Budget(tokens=5000)):`.

    `hold_back` keeps that much of every enclosing budget for whatever follows the block. `read_only` refuses
    every write inside it. `retry_of` lists scopes of which this is another try: their writes are not
    repeated, and nor are their rejected calls. `max_depth` is how many levels of agent may start inside it.
    `facts` are shown with each approval and escalation that arises inside it.
    `contract` and `mode` apply to every agent inside it. `audience` is who may decide its requests.
    """
    return Scope(
        name,
        budget=budget,
        hold_back=hold_back,
        read_only=read_only,
        retry_of=retry_of,
        max_depth=max_depth,
        facts=facts,
        contract=contract,
        mode=mode,
        audience=audience,
    )


def note(message: str, *, source: str = "code", **details: Any) -> None:
    """Record a decision and its reason in the trace. `source` is who made it: code, a model or a person."""
    current().note(message, source=source, **details)


def keep(partial: Any) -> None:
    """Set the current step's partial work: what a `Stopped` carries out of it if it has none of its own."""
    current().partial = partial


def remaining() -> Budget:
    """What the enclosing budgets leave after settled cost. A dimension that none of them bounds is None."""
    here = current()
    now = here.run.execution.loop.active
    left = {name: min(account.left(name, now) for account in here.accounts) for name in REASONS}
    bounded: dict[str, Any] = {name: max(value, 0) for name, value in left.items() if value != inf}
    return Budget(**bounded)


def now() -> datetime:
    """The time at which the workflow was last woken, in UTC. It is the same on replay."""
    return datetime.fromtimestamp(current().run.execution.loop.wall, UTC)


def random() -> Random:
    """The run's own random generator. It gives the same numbers on replay, and is not for secrets."""
    return current().run.random

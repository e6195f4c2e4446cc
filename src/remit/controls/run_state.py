"""What all of a run's scopes share."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Any

from remit.controls.budget import Account
from remit.controls.caps import KnownCaps
from remit.controls.carried import CarriedCost
from remit.controls.chat_past import ChatPast
from remit.controls.context import Context, LazyContext, Write
from remit.controls.contract import Contract
from remit.controls.definition import Proposal, Role, ToolDefinition
from remit.controls.deploys.calls import StoredCalls
from remit.controls.grants import Grants
from remit.controls.pools import Pool
from remit.controls.provenance.sources import Sources
from remit.controls.reads import FinishedRead
from remit.controls.refusals import Refusals
from remit.controls.writes import RunWrites
from remit.controls.writes_format_1 import Format1Writes
from remit.engine.codec import Codec
from remit.engine.execution import Execution, Refund
from remit.engine.history import Rewind
from remit.engine.values import plain
from remit.journal.events import Created
from remit.journal.requests import Decision
from remit.journal.store import Store
from remit.models import Model

Intercept = Callable[[Proposal, Role, Callable[[], Context]], Awaitable[Any]]
"""Stands in for `Proposal.invoke`, in a rehearsal."""

Validator = Callable[[Decision], Awaitable[None]]
"""Raises `ValueError` or `ToolError` for a decision that the run would refuse. It runs on the user's loop."""

INTERCEPTED: ContextVar[Intercept | None] = ContextVar("remit_intercepted", default=None)
"""Set inside a rehearsal's tools, so that a run which one of them starts is under the same rule."""


@dataclass(frozen=True)
class Writer:
    """The one agent in a run that may write, when `writers` names none."""

    agents: tuple[str, ...]
    """The agents from the outermost down to it."""
    holds_tool: bool
    """Whether it has a write tool itself, and does not only call a workflow that writes."""

    @property
    def name(self) -> str:
        return self.agents[-1]


@dataclass(eq=False)
class RunState:
    """Replay builds it up again."""

    execution: Execution
    store: Store
    pick_model: Callable[[str, "str | Model"], Model]
    """Given an agent's name and its own model, the model to call."""
    deps: Any = None
    on_text: Callable[[tuple[str, ...], str], None] = lambda path, text: None
    pools: Sequence[Pool] = ()
    intercept: Intercept | None = None
    caps: KnownCaps = field(default_factory=KnownCaps)
    """Those that its runtime has met."""
    has_a_store_of_its_own: bool = False
    chat: ChatPast | None = None
    """The other runs of its chat."""
    allows_other_calls: bool = True
    """Whether a replay accepts reworded text and removed tools. A regression test does not."""
    doubt: str | None = None
    """Why an answer in the journal may be to another question than today's code asks."""
    remark: str | None = None
    """What another framework's model is to be told beside the output."""
    patches: dict[str, bool] = field(default_factory=dict)
    """What `patched` has answered."""
    writer: Writer | None = None
    named_writers: set[str] = field(default_factory=set)
    to_await: dict[Any, str] = field(default_factory=dict)
    """The coroutines of workflow code's writes and requests, with their names."""
    refusals: Refusals = field(default_factory=Refusals)
    facts: dict[type, Any] = field(default_factory=dict)
    """The run's instance of each `Facts` class."""
    contracts: dict[Contract, Contract] = field(default_factory=dict)
    """Each contract as it was when the run first used it."""
    accounts: dict[Account, None] = field(default_factory=dict)
    grants: Grants = field(default_factory=Grants)
    decision_validators: dict[str, Validator] = field(default_factory=dict)
    """By the id of each open request that has one."""
    validators: dict[int, None] = field(default_factory=dict)
    """The `id` of each validator that a value passed through on its way to workflow code."""
    first_values: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    """By tool and by the arguments as they were written, what validation first made of them."""
    locks: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    def __post_init__(self) -> None:
        self.writes = Format1Writes() if self.created.format == 1 else RunWrites()
        self.reads: list[FinishedRead] = []
        self.sources = Sources(self.created)
        self.stored_calls = StoredCalls(self.execution)
        self._carried: list[CarriedCost] = []
        self.intercept = self.intercept or INTERCEPTED.get()
        self.execution.on_retry = self._carry_over
        if self.chat:
            self.execution.on_caught_up = self.chat.catch_up

    @property
    def created(self) -> Created:
        return self.execution.history.created

    @cached_property
    def random(self) -> Random:
        return Random(self.created.seed)

    def _carry_over(self, rewind: Rewind) -> Refund:
        self.writes.rewind(rewind)
        self.refusals.take_new_limits(rewind, self.accounts)
        self._carried.append(CarriedCost(rewind, self.accounts))
        return self._carried[-1].refund

    def open_account(self, account: Account) -> None:
        self.accounts[account] = None
        self.refusals.open(account)
        for carried in self._carried:
            carried.charge(account)

    def note_validated(self, codec: Codec) -> None:
        """Workflow code has been given a value of this type."""
        self.validators |= dict.fromkeys(map(id, codec.traits.validators))

    def as_first_validated(
        self, tool: ToolDefinition, written: str, values: dict[str, Any]
    ) -> dict[str, Any]:
        """For a write that an agent repeats. A default such as `uuid4` must not make it another call.

        Args:
            tool: The tool.
            written: A hash of the arguments before validation.
            values: What validation made of them this time.
        """
        if self.created.format == 1 or not (tool.writes and tool.arguments.traits.runs_code):
            return values
        if self.as_recorded(f"new each time/{written}", tool.repeatable):
            return values
        return self.first_values.setdefault((tool.name, written), values)

    def as_recorded(self, name: str, today: bool) -> bool:
        """A setting that decides the order of calls: today's, or on replay what it was at the time."""
        execution = self.execution
        if self.created.format == 1:
            return today
        id = execution.number(name)
        if execution.replaying:
            return id in execution.history.values
        return today and bool(execution.recorded(id, lambda: True))

    def context(self, idempotency_key: str = "", *more: Write) -> Context:
        writes = (*self.writes.finished, *more)
        data, exact = plain(self.created.context), self.created.exact_context
        run_id, reads, said = self.execution.run_id, tuple(self.reads), self.sources.said
        subject = self.created.subject
        own = Context(
            data, self.deps, run_id, idempotency_key, writes, reads, said, subject=subject, _exact_data=exact
        )
        return LazyContext.of(own, self.chat.so_far()) if self.chat else own

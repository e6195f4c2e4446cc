"""One run of a workflow on the real engine, with one fault put in its way."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from typing import Any

from remit import Budget, Context, Drift, Node, Request, Run, Step, StoreError, ToolError, UsageError
from remit.controls.context import Write
from remit.controls.definition import Proposal, Role
from remit.engine.values import plain
from remit.journal import waits
from remit.journal.calls import EventWait
from remit.journal.events import ENDED, Call, Created, End, Event, Result, unfinished_calls
from remit.journal.requests import APPROVED_BY
from remit.journal.rows import RunRow
from remit.journal.store import Store
from remit.models import Model, ModelRequest, Reply
from remit.runtime.run import view
from remit.runtime.runner import Runner
from remit.runtime.trace import build_trace
from remit.testing.effects import Effects, RunSetting
from remit.testing.rehearsal import recording
from remit.testing.rehearsal.faults import UNANSWERED, Fault, Sites
from remit.testing.rehearsal.virtual import VirtualTime
from remit.testing.samples import sample

MAX_WAITS = 50
"""A run that has waited for people or timers this often is left waiting."""

Decide = Callable[[Request], Any]


@dataclass
class Outcome:
    """How one run of `rehearse` or `fork` went.

    Attributes:
        id: The fault's id, to pass to `rehearse` as `only`. It is "none" for a run with no fault.
        fault: The fault, in words.
        run: The run as it was left.
        trace: Its trace.
        writes: The writes that happened, whether or not the run knows that they did.
        calls: The tool calls that returned, both reads and writes.
        deps: The `Context.deps` that were made for this run, as it left them.
        off_recording: Where a model was sent a request that the first run did not make, or None. Unless
            `live` was set, the run was cut short there.
        problems: The guarantees and invariants that it broke.
    """

    id: str
    fault: str
    run: Run[Any]
    trace: Node = field(repr=False)
    writes: list[Write]
    calls: list[Write] = field(repr=False)
    deps: Any = field(repr=False)
    off_recording: str | None
    problems: list[str]

    @property
    def ending(self) -> str:
        """How the run ended, in a few words, such as "stopped: usd_budget"."""
        run = self.run
        if run.status == "running":
            return f"off the recording at {self.off_recording}" if self.off_recording else "cannot go on"
        why = run.stop.reason if run.stop else run.error or ", ".join(each.kind for each in run.requests)
        asked = [n.kind for n in self.trace.walk() if n.kind == "unknown_outcome" and n.status == "done"]
        past = [*dict.fromkeys(str(limit.reason) for limit in run.limits if limit.reason != why), *asked[:1]]
        return f"{run.status}: {why}" if why else run.status + "".join(f", after {each}" for each in past[:1])


class _MortalStore(Store):
    def __init__(self, stage: "Stage") -> None:
        super().__init__(":memory:")
        self._stage, self.dead = stage, False

    async def create(self, id: str, created: Created, fingerprint: str, **options: Any) -> None:
        await super().create(id, replace(created, seed=self._stage.seed), fingerprint, **options)

    async def append(self, run: RunRow, events: list[Event]) -> Any:
        return await self._write(events, lambda: Store.append(self, run, events))

    async def release(self, run: RunRow, events: list[Event], *args: Any, **options: Any) -> Any:
        return await self._write(events, lambda: Store.release(self, run, events, *args, **options))

    async def _write(self, events: list[Event], write: Callable[[], Awaitable[Any]]) -> Any:
        how = None if self.dead else self._stage.strikes("crash", _summary(events))
        result = None if self.dead or how == "before" else await write()
        if how or self.dead:
            self.dead = True
            raise StoreError("The process has crashed, in a rehearsal.")
        return result


def _summary(events: list[Event]) -> str:
    for event in reversed(events):
        if isinstance(event, Call):
            return "a request" if event.request else f"the {event.kind} call of {event.name}"
        if isinstance(event, Result):
            return f"the result of {event.call.split(':')[1]}"
        if isinstance(event, End):
            return "the end"
    return "a step" if events else "a wait"


class Stage:
    """`replies` is filled by a run with no fault, and used by the others."""

    seed = 0

    def __init__(
        self,
        step: Step[Any, Any],
        setting: RunSetting,
        decide: Decide | None,
        replies: recording.Recording,
        fault: Fault,
        *,
        live: bool,
        start: float | None = None,
    ) -> None:
        self.step, self.fault, self.sites, self.effects = step, fault, Sites(), Effects(setting)
        self.events: list[Event] = []
        self.reads: list[str] = []
        """Each call of a read, as NAME.N."""
        self.exchanges: dict[str, list[tuple[ModelRequest, Reply]]] = {}
        """By agent, what a real model was asked and what it replied."""
        self.store = _MortalStore(self)
        self._setting, self._decide, self._replies, self._live = setting, decide, replies, live
        self._time, self._order = VirtualTime(start), Random(fault.id)
        self._given: Counter[str] = Counter()
        self._asked: Counter[str] = Counter()
        self._problems: list[str] = []
        self._never_come: set[str] = set()
        self._off: str | None = None
        self._over = False

    def strikes(self, name: str, what: Any) -> str | None:
        """Pass a site, and say what goes wrong there."""
        return self.fault.how if self.sites.next(name, what) == self.fault.site else None

    async def create(self, runner: Runner, input: Any) -> str:
        budget = self._setting.get("budget")
        if self.fault.site.startswith("budget."):
            _, dimension, number = self.fault.site.split(".")
            limits: Any = (budget.limits if budget else {}) | {dimension: int(number) - 1}
            budget = Budget(**limits)
        context, subject = self._setting.get("context"), self._setting.get("subject")
        id = f"rehearsal_{secrets.token_hex(8)}"  # or an allowed write would reuse an idempotency key
        trust_input = self._setting.get("trust_input")
        await runner.create(
            self.step, input, id, context=context, subject=subject, budget=budget, trust_input=trust_input
        )
        return id

    async def play(self, create: Callable[[Runner], Awaitable[str]]) -> Outcome:
        deps = await self.effects.fresh_deps()
        runner = Runner(self.store, [self.step], deps, self._setting.get("models"), strict=True)
        runner.replays_before_asking = False  # a rehearsal replays the whole journal afterwards
        runner.intercept, pick, proxies = self._tool, runner.pick_model, dict[Model, recording.Proxy]()

        def pick_model(agent: str, model: str | Model) -> Model:
            real = pick(agent, model)
            return proxies.get(real) or recording.Proxy(real, self._model).chained(proxies)

        async def main() -> RunRow:
            id = await create(runner)
            await self._lives(runner, id)
            self.events = await self.store.events(id)
            return await self.store.get(id)

        runner.pick_model = pick_model  # type: ignore[method-assign]
        run = view(await self._time.run(main, self._end), self.step)
        if self.effects.unusable:
            raise self.effects.unusable
        if run.status not in ENDED and (self._over or (self._problems and not run.requests)):
            run = replace(run, status="running")
        return Outcome(
            self.fault.id,
            self.fault.text,
            run,
            build_trace(run, self.events),
            [write for _, write in self.effects.writes],
            self.effects.calls,
            deps,
            self._off,
            self._problems,
        )

    def _end(self) -> None:
        self._over = self.store.dead = True

    async def _lives(self, runner: Runner, id: str) -> None:
        for _ in range(MAX_WAITS):
            try:
                row = await runner.advance(id)
            except StoreError:
                if self._over:
                    return
                runner.unsaved.clear()  # a process that has crashed remembers nothing
                self.store.dead = False
                continue
            except Drift as drift:
                self._problems.append(f"It cannot be replayed. {drift}")
                return
            if row.status in ENDED or self._problems:
                return
            if not ((row.requests and await self._answer(row.requests[0])) or await self._send_event(id)):
                if row.wake_at is None:
                    return
                await asyncio.sleep(row.wake_at - self._time.time())
        if not self.fault.site:
            self._problems.append(
                f"It has not ended after {MAX_WAITS} waits. Give `decide` an answer that ends it."
            )

    async def _answer(self, request: Request) -> bool:
        """Stand in for the person: the recommended option or the first, and the truth about a write.

        An escalation that comes back gets its next option, so that "retry" is not chosen for ever.
        """
        given = self._decide(request) if self._decide and request.kind != "unknown_outcome" else None
        edits = None
        if request.kind == "approval" and isinstance(given, dict):
            choice, value, edits = "approve", None, plain(given)
        elif request.kind == "unknown_outcome":
            key, known = request.details["idempotency_key"], self.effects.by_key
            if doubt := self.effects.in_doubt.get(key):
                self._problems.append(f"Nobody can say whether a write happened: {doubt}")
                return False
            choice, value = ("happened", plain(known[key])) if key in known else ("did_not_happen", None)
        elif request.kind == "budget":
            choice, value = given or "stop", None
        elif request.kind == "question":
            choice, value = "answer", sample(request.details["schema"]) if given is None else plain(given)
        else:
            options = sorted(request.options, key=lambda option: option != request.details.get("recommended"))
            self._asked[request.message] += 1
            again = self._asked[request.message] - 1 if request.kind == "escalation" else 0
            choice, value = given or options[min(again, len(options) - 1)], None
        if choice not in request.options:
            raise UsageError(f"`decide` gave {choice!r}, but the options are: {', '.join(request.options)}.")
        decision = {"choice": choice, "value": value, "arguments": edits}
        if how := self.strikes("request", (request, choice, value)):
            if how == UNANSWERED:
                return False
            decision = self.fault.answer
        earlier = len(request.details.get(APPROVED_BY, ()))
        by = f"rehearsal {earlier + 1}" if earlier else "rehearsal"
        await self.store.decide(request.id, decision | {"by": by, "at": self._time.time()})
        return True

    async def _send_event(self, run_id: str) -> bool:
        """Stand in for the outside world, for the first event that the run waits for and is to get."""
        for call in unfinished_calls(await self.store.events(run_id)):
            if isinstance(wait := call.action, EventWait) and call.id not in self._never_come:
                if self.strikes("event", wait):
                    self._never_come.add(call.id)
                    continue
                await self.store.db.run(
                    partial(waits.send, key=wait.key, value=self.effects.event_for(wait), id=None)
                )
                return True
        return False

    async def _latency(self) -> None:
        await asyncio.sleep(self._order.uniform(0, 0.01) if self.fault.site.startswith("order.") else 0.001)
        if self._over:
            raise StoreError("The rehearsal is over.")

    async def _tool(self, call: Proposal, role: Role, context: Callable[[], Context]) -> Any:
        tool = call.tool
        how = self.strikes(f"tool.{tool.name}", tool.name) if role == "tool" else None
        if role == "tool" and not tool.writes:
            self.reads.append(next(reversed(self.sites.passed)).removeprefix("tool."))
        await self._latency()
        if how in ("fails", "refuses"):
            raise (ConnectionError if how == "fails" else ToolError)(f"{tool.name} is down, in a rehearsal.")
        result = self._time.real(self.effects(call, role, context))
        if how == "hangs":  # after its effect, which is the worse case
            await asyncio.sleep(tool.timeout)
            raise TimeoutError(f"no answer within {tool.timeout:g} seconds")
        return _nothing(call, result) if how == "empty" else result

    async def _model(self, model: Model, request: ModelRequest) -> Reply:
        how = self.strikes(f"model.{request.agent}", request.agent)
        await self._latency()
        exact, loose = recording.keys(request)
        key = (
            loose
            if exact not in self._replies and self.fault.site.startswith(("crash.", "order."))
            else exact
        )
        if self.fault.site and (replies := self._replies.get(key)):
            reply = replies[min(self._given[key], len(replies) - 1)]
            self._given[key] += not how
            return recording.faulty(how, reply, model, request) if how else reply
        if self.fault.site:
            self._off = self._off or f"{request.agent}, turn {request.turn + 1}"
            if not self._live:
                self._end()
                raise StoreError("The rehearsal has left its recording.")
        reply = self._time.real(_ask(model, recording.for_real(request)))
        self.exchanges.setdefault(request.agent, []).append((request, reply))
        for key in () if self.fault.site else (exact, loose):
            self._replies.setdefault(key, []).append(reply)
        return reply


async def _ask(model: Model, request: ModelRequest) -> Reply:
    async with model._pacer.turn(), asyncio.timeout(model.timeout):
        return await model.respond(request)


def _nothing(call: Proposal, result: Any) -> Any:
    """An empty one of the kind that it really returned, where its type allows that."""
    for empty in [type(result)()] if type(result) in (str, list, dict, tuple, set) else []:
        with suppress(UsageError):
            call.tool.result.dump(empty, "")
            return empty
    return None

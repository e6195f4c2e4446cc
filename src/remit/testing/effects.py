"""The rule on writes outside a real run: a write tool runs only if it is allowed by name."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypedDict

from remit import Budget, Context, ToolError, UsageError
from remit.controls.context import Write
from remit.controls.definition import Proposal, Role
from remit.controls.hooks import Hook
from remit.controls.run_state import INTERCEPTED
from remit.engine.faults import describe
from remit.engine.values import plain
from remit.journal.calls import EventWait
from remit.runtime.runner import Models
from remit.testing.samples import sample


class Setting(TypedDict, total=False):
    """The keyword arguments that `evaluate`, `fork` and `rehearse` share, for code that passes them on."""

    deps: Callable[[], Any] | None
    """Makes fresh `Context.deps` for each run."""
    stand_ins: Mapping[str, Any] | None
    """By tool name: a function to run in its place, which names the parameters it needs, or a result.
    By the key of an outside event: its value."""
    allow: Collection[str]
    """The names of the write tools that may really run, and with them their `undo`."""


class RunSetting(Setting, total=False):
    """The keyword arguments with which `rehearse` sets up each run, for code that passes them on."""

    context: Any
    subject: str | None
    trust_input: bool
    budget: Budget | None
    models: Models | None


class Effects:
    """Reads and hooks are real. A write is real, a stand-in, or else simulated with a made-up result."""

    def __init__(self, setting: Setting) -> None:
        self._stand_ins, allow = setting.get("stand_ins") or {}, setting.get("allow", ())
        self._allowed = {allow} if isinstance(allow, str) else allow
        self._make_deps = setting.get("deps") or (lambda: None)
        if not callable(self._make_deps):
            raise UsageError(
                "Each run needs fresh deps, so `deps` is a function that makes them, "
                "such as `deps=lambda: Shop(...)`."
            )
        if not all(isinstance(name, str) for name in (*self._stand_ins, *self._allowed)):
            raise UsageError("`stand_ins` and `allow` go by a tool's name, such as refund.name.")
        self.calls: list[Write] = []
        self.writes: list[tuple[Proposal, Write]] = []
        self.by_key: dict[str, Any] = {}
        """The result of each write that happened, by its idempotency key."""
        self.in_doubt: dict[str, str] = {}
        """The writes that really raised an error, and so may or may not have happened."""
        self.unused = {*self._stand_ins, *self._allowed}
        self.simulated: set[str] = set()
        self.unusable: UsageError | None = None

    async def fresh_deps(self) -> Any:
        made = self._make_deps()
        return await made if inspect.isawaitable(made) else made

    async def __call__(self, call: Proposal, role: Role, context: Callable[[], Context]) -> Any:
        tool, key = call.tool, context().idempotency_key
        INTERCEPTED.set(self)
        self.unused.discard(tool.name)
        is_allowed = any(each and each.name in self._allowed for each in (tool, call.undoes))
        real = tool.name not in self._stand_ins and (not tool.writes or is_allowed)
        if role == "reconcile" and not real:  # its own hook would look in books that were never written
            if key in self.in_doubt:
                return None
            if key not in self.by_key:
                raise ToolError("It did not happen.")
            return True if self.by_key[key] is None else self.by_key[key]
        if role != "tool":
            return await call.invoke(role, context)
        repeat = tool.effect == "idempotent" and key in self.by_key
        try:
            result = await (call.invoke(role, context) if real else self._instead(call, context, repeat))
        except Exception as error:
            if tool.writes and not isinstance(error, ToolError):
                self.in_doubt[key] = f"{call} raised {describe(error)}"
            raise
        self.calls.append(Write(tool.name, call.values, result))
        if tool.writes and not repeat:
            self.by_key[key] = result
            self.writes.append((call, self.calls[-1]))
        return result

    def event_for(self, wait: EventWait) -> Any:
        self.unused.discard(wait.key)
        if wait.key in self._stand_ins:
            return plain(self._stand_ins[wait.key])
        self.simulated.add(f"the event {wait.key}")
        return sample(wait.schema or {})

    async def _instead(self, call: Proposal, context: Callable[[], Context], repeat: bool) -> Any:
        tool = call.tool
        if repeat:
            return self.by_key[context().idempotency_key]
        if tool.name not in self._stand_ins:
            return self._made_up(call)
        if callable(given := self._stand_ins[tool.name]):
            return await Hook("stand-in", given, tool.signature)(call.values, context, tool.timeout)
        return given

    def _made_up(self, call: Proposal) -> Any:
        name, codec = call.tool.name, call.tool.result
        self.simulated.add(name)
        try:
            return codec.load(sample(codec.adapter.json_schema()))
        except (ValueError, TypeError):
            self.unusable = UsageError(
                f"No result could be made up for {name} from its return type. "
                f"Give it a stand-in, as stand_ins={{{name!r}: RESULT}}."
            )
            raise self.unusable from None


class Remarks:
    """What a reader should know of how many runs' writes were handled. It keeps only the tools' names."""

    def __init__(self) -> None:
        self._simulated: set[str] = set()
        self._unused: set[str] | None = None

    def add(self, run: Effects) -> None:
        self._simulated |= run.simulated
        self._unused = set(run.unused) if self._unused is None else self._unused & run.unused

    def lines(self) -> list[str]:
        found = []
        if simulated := ", ".join(sorted(self._simulated)):
            found.append(f"Simulated with a made-up result, for want of a stand-in: {simulated}.")
        if unused := ", ".join(sorted(self._unused or ())):
            found.append(f"Allowed or given a stand-in, but never called: {unused}.")
        return found

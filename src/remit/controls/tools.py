"""Tools: the only way for a run to touch the outside world."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping
from datetime import timedelta
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

from pydantic import BaseModel

from remit.controls.context import Context
from remit.controls.definition import Effect, HookFn, HookRole, Proposal, ToolDefinition, value_of
from remit.controls.gate.flow import call_tool
from remit.controls.scope import CURRENT, current, in_workflow
from remit.controls.step import Step, Steppable
from remit.errors import UsageError

P = ParamSpec("P")
R = TypeVar("R")


class Tool(ToolDefinition, Steppable, Generic[P, R]):
    """A function behind the gate. Make one with `tool`. `fn` is the bare function, for unit tests."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        """Call the tool through the gate. Raises `ToolError` if the call is refused or rejected."""

        async def call() -> R:
            if not in_workflow():
                alone = Step[None, R](
                    lambda _: self(*args, **kwargs), name=self.name, output=self.result.annotation
                )
                return await alone(None)
            current().run.to_await.pop(calling, None)
            returned = await call_tool(current(), self.propose(*args, **kwargs))
            value: R = value_of(self, returned.result)
            return value

        calling = call()
        if self.writes and (scope := CURRENT.get()):
            scope.run.to_await[calling] = self.name
        return calling

    def propose(self, *args: P.args, **kwargs: P.kwargs) -> Proposal:
        """Describe a call without making it, for an option of `escalate`."""
        return Proposal(self, self.signature.bind(args, kwargs))

    def as_step(self) -> Step[Any, R]:
        names = list(self.signature.parameters)

        async def call(input: Any) -> R:
            if len(names) > 1 and not isinstance(input, Mapping | BaseModel):
                raise UsageError(f"As a step, {self.name} takes a dict of its arguments: {', '.join(names)}.")
            given: Any = dict(input) if len(names) > 1 else dict.fromkeys(names, input)
            return await self(**given)  # type: ignore[call-arg]

        input = self.signature.types[names[0]] if len(names) == 1 else Any
        return Step(
            call,
            name=self.name,
            description=self.description,
            input=input,
            output=self.result.annotation,
            parts=[self],
            shape=[(self, 1)],
        )


class Decorator(Protocol):
    @overload
    def __call__(self, fn: Callable[Concatenate[Context, P], Awaitable[R]], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, fn: Callable[Concatenate[Context, P], R], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, fn: Callable[P, Awaitable[R]], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, fn: Callable[P, R], /) -> Tool[P, R]: ...


@overload
def tool(
    *,
    effect: Effect,
    name: str | None = None,
    needs_approval: bool | HookFn | None = None,
    guard: HookFn | None = None,
    lock: HookFn | None = None,
    snapshot: HookFn | None = None,
    reconcile: HookFn | None = None,
    timeout: float = 60,
    repeatable: bool = False,
    approval_deadline: timedelta | float | None = None,
    audience: str | None = None,
) -> Decorator: ...
@overload
def tool(fn: Callable[..., Any], /, *, effect: Effect, **options: Any) -> Tool[..., Any]: ...
def tool(  # type: ignore[misc]
    fn: Callable[..., Any] | None = None,
    /,
    *,
    effect: Effect,
    name: str | None = None,
    needs_approval: bool | HookFn | None = None,
    guard: HookFn | None = None,
    lock: HookFn | None = None,
    snapshot: HookFn | None = None,
    reconcile: HookFn | None = None,
    timeout: float = 60,
    repeatable: bool = False,
    approval_deadline: timedelta | float | None = None,
    audience: str | None = None,
) -> Any:
    """Make a tool of a sync or async function or a bound method.

    `effect` is "read", "idempotent" (a write that is safe to repeat with the same idempotency key) or
    "write". Both kinds of write need approval unless `needs_approval` is False or a predicate. An approval
    that nobody gives within `approval_deadline` is rejected. `audience` is who may decide its requests.

    Each hook names whichever of the tool's parameters it needs, and `ctx` for the `Context`:

    - `guard` returns True or None to allow the call. Anything else, or an exception, refuses it.
    - `lock` returns a key. Writes with the same key go one at a time, across runs.
    - `snapshot` returns the record that an approver is shown. If it changes, the approval is void.
    - `reconcile` settles an unknown outcome. It returns the result (or True) if the write happened, raises
      `ToolError` (or returns False) if it did not, and returns None if it cannot tell.

    `timeout` is in seconds, for the tool and for each hook. A model that repeats a finished write is given
    the earlier result, unless the tool is `repeatable`.
    """
    hooks: dict[HookRole, HookFn | None] = {
        "guard": guard,
        "lock": lock,
        "snapshot": snapshot,
        "reconcile": reconcile,
    }

    def decorate(fn: Callable[..., Any]) -> Tool[..., Any]:
        return Tool(fn, effect, name, needs_approval, hooks, timeout, repeatable, approval_deadline, audience)

    return decorate if fn is None else decorate(fn)

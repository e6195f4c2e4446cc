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
    once: HookFn | None = None,
    snapshot: HookFn | None = None,
    reconcile: HookFn | None = None,
    settles_within: timedelta | float | None = None,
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
    once: HookFn | None = None,
    snapshot: HookFn | None = None,
    reconcile: HookFn | None = None,
    settles_within: timedelta | float | None = None,
    timeout: float = 60,
    repeatable: bool = False,
    approval_deadline: timedelta | float | None = None,
    audience: str | None = None,
) -> Any:
    """Make a tool of a sync or async function or a bound method.

    A hook is a function that names whichever of the tool's parameters it needs, and `ctx` for the `Context`.

    Args:
        fn: The function. Leave it out to get a decorator.
        effect: "read", "idempotent" (a write that is safe to repeat with the same idempotency key) or
            "write".
        name: Defaults to the function's.
        needs_approval: True, False, or a hook that returns one. By default, both kinds of write need it.
        guard: A hook that returns True or None to allow the call. Anything else, or an exception, refuses it.
        lock: A hook that returns a key. Writes with the same key go one at a time, across runs.
        once: A hook that returns a business key, such as the order. Across all runs, at most one write of
            this tool happens for a key. The same arguments again get its result, and others a `ToolError`.
        snapshot: A hook that returns the record that an approver is shown. If that changes, the approval
            is void.
        reconcile: A hook that settles an unknown outcome. It returns the result (or True) if the write
            happened, raises `ToolError` (or returns False) if it did not, and returns None if it cannot tell.
        settles_within: For how many seconds after an attempt has ended its request could still take effect.
            "It did not happen" counts only after that. Without it, `reconcile` is believed 30 seconds after
            a `ConnectionError` or a crash, and after any other error a person is asked.
        timeout: In seconds, for the tool and for each hook.
        repeatable: Whether a model's identical call is a real change. If not, it gets the earlier result.
        approval_deadline: An approval that nobody gives within this time is rejected.
        audience: Who may decide the tool's requests.

    Raises:
        UsageError: An option is not valid, or a hook names a parameter that the tool does not have.
    """
    hooks: dict[HookRole, HookFn | None] = {
        "guard": guard,
        "lock": lock,
        "once": once,
        "snapshot": snapshot,
        "reconcile": reconcile,
    }

    def decorate(fn: Callable[..., Any]) -> Tool[..., Any]:
        return Tool(
            fn,
            effect,
            name,
            needs_approval,
            hooks,
            timeout,
            repeatable,
            approval_deadline,
            audience,
            settles_within,
        )

    return decorate if fn is None else decorate(fn)

"""Tools: the only way for a run to touch the outside world."""

import json
import re
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from datetime import timedelta
from functools import cached_property
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Protocol, TypeVar, overload

from pydantic import BaseModel

from remit.controls import gate
from remit.controls.context import Context
from remit.controls.hooks import Hook, invoke
from remit.controls.scope import CURRENT, current, in_workflow
from remit.controls.signature import VARIADIC, Signature, Untitled
from remit.controls.step import Step, Steppable
from remit.engine.values import MAX_BYTES, Codec, classes_in, copied, digest, explain
from remit.errors import ToolError, UsageError
from remit.models import ToolSpec

P = ParamSpec("P")
R = TypeVar("R")
Effect = Literal["read", "idempotent", "write"]
HookFn = Callable[..., Any]


class Proposal:
    """One exact call: a tool with valid arguments. `key` is shared by identical calls."""

    def __init__(self, tool: "Tool[..., Any]", given: Mapping[str, Any] | str) -> None:
        model = tool.signature.model
        try:
            valid = (
                model.model_validate_json(given) if isinstance(given, str) else model.model_validate(given)
            )
            text = valid.model_dump_json(by_alias=True, round_trip=True)
        except ValueError as error:
            raise ToolError(f"Invalid arguments for {tool.name}: {explain(error)}") from None
        if len(text) > MAX_BYTES:
            raise ToolError(f"The arguments for {tool.name} are over the limit of {MAX_BYTES:,} bytes.")
        self.tool = tool
        # A copy, so that what runs is what was approved whatever the caller does in between.
        self.values = copied(dict(zip(tool.signature.parameters, vars(valid).values(), strict=True)))
        self.json: dict[str, Any] = json.loads(text)

    @cached_property
    def key(self) -> str:
        return digest(self.tool.name, self.tool.effect, self.values, *classes_in(list(self.values.values())))

    def edited(self, changes: Mapping[str, Any]) -> "Proposal":
        edited = Proposal(self.tool, json.dumps({**self.json, **changes}))
        # What was left alone must not pass through its validators a second time.
        kept = [name for name in self.values if name not in changes or changes[name] == self.json[name]]
        edited.values |= {name: self.values[name] for name in kept}
        edited.json |= {name: self.json[name] for name in kept}
        return edited

    async def invoke(self, role: str, context: Callable[[], Context]) -> Any:
        """Run the tool itself, as the role "tool", or one of its hooks. Only the gate does this."""
        tool = self.tool
        if role == "tool":
            return await invoke(tool.signature, self.values, context, tool.timeout)
        return await tool.hooks[role](self.values, context, tool.timeout)

    def __str__(self) -> str:
        return f"{self.tool.name}({', '.join(f'{name}={value!r}' for name, value in self.json.items())})"


class Tool(Steppable, Generic[P, R]):
    """A function behind the gate. Make one with `tool`. `fn` is the bare function, for unit tests."""

    def __init__(
        self,
        fn: Callable[..., Any],
        effect: Effect,
        name: str | None,
        needs_approval: bool | HookFn | None,
        hooks: Mapping[str, HookFn | None],
        timeout: float,
        repeatable: bool,
        approval_deadline: timedelta | float | None,
        audience: str | None,
    ) -> None:
        self.fn, self.signature = fn, fn if isinstance(fn, Signature) else Signature(fn)
        self.name = tool_name(name or self.signature.name)
        self.__doc__ = self.description = self.signature.doc
        if effect not in ("read", "idempotent", "write"):
            raise UsageError(
                f'The effect of {self.name} must be "read", "idempotent" or "write", not {effect!r}.'
            )
        if any(parameter.kind in VARIADIC for parameter in self.signature.all.values()):
            raise UsageError(f"{self.name} takes *args or **kwargs. A tool must name each parameter.")
        if not (isinstance(timeout, int | float) and timeout > 0):
            raise UsageError(f"The timeout of {self.name} must be more than zero seconds.")
        self.effect, self.writes, self.audience = effect, effect != "read", audience
        self.timeout, self.repeatable, self.approval_deadline = timeout, repeatable, approval_deadline
        self.needs_approval = self.writes if needs_approval is None else needs_approval is not False
        if not isinstance(needs_approval, bool | None):
            hooks = {**hooks, "needs_approval": needs_approval}
        self.hooks = {
            role: Hook(role, hook, self.signature) for role, hook in hooks.items() if hook is not None
        }
        if not self.writes and self.hooks.keys() & {"lock", "reconcile"}:
            raise UsageError(f"{self.name} is a read, and only a write has a `lock` or `reconcile`.")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        """Call the tool through the gate. Raises `ToolError` if the call is refused or rejected."""

        async def call() -> R:
            if not in_workflow():
                alone = Step[None, R](
                    lambda _: self(*args, **kwargs), name=self.name, output=self.result.annotation
                )
                return await alone(None)
            current().run.to_await.pop(calling, None)
            value: R = gate.value_of(self, await gate.call(current(), self.propose(*args, **kwargs)))
            return value

        calling = call()
        if self.writes and (scope := CURRENT.get()):
            scope.run.to_await[calling] = self.name
        return calling

    def propose(self, *args: P.args, **kwargs: P.kwargs) -> Proposal:
        """Describe a call without making it, for an option of `escalate`."""
        return Proposal(self, self.signature.bind(args, kwargs))

    @cached_property
    def result(self) -> Codec:
        return Codec(self.signature.types["return"])

    @cached_property
    def spec(self) -> ToolSpec:
        schema = self.signature.model.model_json_schema(schema_generator=Untitled)
        schema.pop("title", None)
        return ToolSpec(self.name, self.description, schema)

    @cached_property
    def shape(self) -> str:
        """A hash of the parameters' names and types. An approval does not outlive a change in it."""
        return digest(_shape(self.spec.parameters))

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

    def __repr__(self) -> str:
        return f"<Tool {self.name} ({self.effect})>"


def tool_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise UsageError(f"{name!r} cannot name a tool. Use up to 64 letters, digits, _ or -.")
    return name


def _shape(schema: Any) -> Any:
    """A schema without its wording, or the details that differ between versions of pydantic."""
    if isinstance(schema, list):
        return [_shape(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    named = {
        key: {n: _shape(s) for n, s in schema[key].items()}
        for key in ("properties", "$defs")
        if key in schema
    }
    kept = ("type", "items", "prefixItems", "anyOf", "oneOf", "enum", "const", "required", "$ref")
    return named | {key: _shape(schema[key]) for key in kept if key in schema}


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
    hooks = {"guard": guard, "lock": lock, "snapshot": snapshot, "reconcile": reconcile}

    def decorate(fn: Callable[..., Any]) -> Tool[..., Any]:
        return Tool(fn, effect, name, needs_approval, hooks, timeout, repeatable, approval_deadline, audience)

    return decorate if fn is None else decorate(fn)

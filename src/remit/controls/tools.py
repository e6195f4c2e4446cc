"""Tools: the only way for a run to touch the outside world."""

import inspect
from collections.abc import Awaitable, Callable, Container, Coroutine, Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, overload
from weakref import WeakValueDictionary

from pydantic import BaseModel

from remit.controls.approvals import Approval
from remit.controls.caps import Cap
from remit.controls.context import Context
from remit.controls.definition import (
    Effect,
    HookFn,
    HookRole,
    Proposal,
    ToolDefinition,
    ToolOptions,
    former_names,
    invalid_arguments,
    value_of,
)
from remit.controls.gate.flow import call_tool
from remit.controls.guarded_step import GuardedStep
from remit.controls.scope import CURRENT, current, in_workflow
from remit.controls.shapes import Stream, TakesContextLater
from remit.controls.signature import Signature
from remit.controls.step import Step, Steppable
from remit.controls.validation import Invalid, validate_once
from remit.engine.codec import Codec, Stored
from remit.engine.parts import Change
from remit.engine.unset import unset_fields
from remit.engine.values import digest
from remit.errors import UsageError
from remit.models import ToolSpec

P = ParamSpec("P")
R = TypeVar("R")


class Tool(ToolDefinition, Steppable, Generic[P, R]):
    """A function behind the gate. Make one with `tool`. `fn` is the bare function, for unit tests."""

    _listing: Any = None
    """How an MCP server lists it, if it is such a server's."""

    def __init__(
        self,
        fn: Callable[..., Any],
        effect: Effect,
        name: str | None = None,
        needs_approval: bool | HookFn | None = None,
        hooks: Mapping[HookRole, HookFn | None] | None = None,
        timeout: float = 60,
        repeatable: bool = False,
        approval_deadline: timedelta | float | None = None,
        audience: str | None = None,
        **more: Any,
    ) -> None:
        """The arguments are those of `tool`, but for `hooks`, which holds each hook under its name."""
        options = ToolOptions(
            effect,
            name,
            needs_approval,
            hooks or {},
            timeout,
            repeatable,
            approval_deadline,
            audience,
            **more,
        )
        super().__init__(fn, options)

    @classmethod
    def from_schema(
        cls,
        name: str,
        schema: Mapping[str, Any],
        function: Callable[..., Any],
        *,
        effect: Effect,
        description: str | None = None,
        **options: Any,
    ) -> "Tool[..., Any]":
        """Make a tool whose parameters a JSON Schema describes. Arguments are checked against it.

        Args:
            name: The tool's.
            schema: That of an object. Nothing that it refers to is fetched.
            function: Sync or async. It takes the arguments by name, or has one parameter of another name
                for all of them as a dict. It may take a `Context` too.
            effect: As for `tool`.
            description: Defaults to the schema's, or else the function's docstring.
            **options: Any of those of `tool`. Hooks name the schema's properties.

        Raises:
            UsageError: The schema or an option is not valid, or the function cannot take those arguments.
        """
        from remit.controls.schemas import signature_for

        schema = deepcopy(dict(schema) if isinstance(schema, Mapping) else schema)
        made = tool(signature_for(name, description, schema, function), effect=effect, name=name, **options)
        made.spec = ToolSpec(made.name, made.description, {"type": "object", **schema})
        return made

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        """Call the tool through the gate. Raises `ToolError` if the call is refused or rejected."""

        async def call() -> R:
            if not in_workflow():
                alone = Step[None, R](
                    lambda _: self(*args, **kwargs), name=self.name, output=self.result.annotation
                )
                return await alone(None)
            current().run.to_await.pop(calling, None)
            self.result.adapter  # noqa: B018  # a type that code cannot get back is refused before the call
            returned = await call_tool(current(), self.propose(*args, **kwargs))
            value: R = value_of(self, returned.result)
            current().run.note_validated(self.result)
            return value

        calling = call()
        if self.writes and (scope := CURRENT.get()):
            scope.run.to_await[calling] = self.name
        return calling

    def propose(self, *args: P.args, **kwargs: P.kwargs) -> Proposal:
        """Describe a call without making it, for an option of `escalate`."""
        codec, scope = self.arguments, CURRENT.get()
        given = self.signature.bind(args, kwargs)
        if not (scope and codec.traits.runs_code):
            return Proposal(self, given)
        try:
            written = digest(given, defaults=False)
            name = f"{self.name}/{written}"
            values = validate_once(scope.run.execution, name, codec, lambda: self.validate(given), ())
        except Invalid as error:
            raise invalid_arguments(self, error) from None
        if scope.run.validators and scope.run.created.format > 1:
            self._refuse_a_second_conversion(given, values, scope.run.validators)
        if scope.agents:
            values = scope.run.as_first_validated(self, written, values)
        return Proposal.of_valid(self, values)

    def _refuse_a_second_conversion(
        self, given: Mapping[str, Any], values: Mapping[str, Any], applied: Container[int]
    ) -> None:
        """A bare number does not show whether it has been turned from dollars to cents already."""
        for name in given:
            if digest(given[name]) == digest(values[name]):
                continue
            codec = Codec(self.signature.types[name])
            if any(id(each) in applied for each in codec.traits.validators) and codec.converts(values[name]):
                raise UsageError(
                    f"The validator of `{name}` in {self.name} changes a value each time that it runs, and "
                    "this run has values that have been through it. Keep it in one place, or pass a model."
                )

    def as_step(self) -> Step[Any, R]:
        names = list(self.signature.parameters)

        async def call(input: Any) -> R:
            if len(names) > 1 and not isinstance(input, Mapping | BaseModel):
                raise UsageError(f"As a step, {self.name} takes a dict of its arguments: {', '.join(names)}.")
            given: Any = dict(input) if len(names) > 1 else dict.fromkeys(names, input)
            return await self(**given)  # type: ignore[call-arg]

        return _ToolStep(
            call,
            name=self.name,
            description=self.description,
            input=self.signature.types[names[0]] if len(names) == 1 else Any,
            output=self.result.annotation,
            formerly=self.formerly,
            parts=[self],
            shape=[(self, 1)],
        )

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None, /) -> "Tool[..., R]": ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any:
        """A tool in a class body binds to an instance, as do those of its hooks that name `self`."""
        if instance is None or not self.signature.is_unbound_method:
            return self
        return self._methods.get(id(instance)) or self._methods.setdefault(
            id(instance), _Method(self, instance)
        )

    @cached_property
    def _guarded_step(self) -> GuardedStep:
        return GuardedStep(self)

    @cached_property
    def _methods(self) -> "WeakValueDictionary[int, _Method]":
        """By the `id` of each instance. Kept on an instance, a tool would go with it into its copies."""
        return WeakValueDictionary()

    @cached_property
    def _without_self(self) -> ToolDefinition:
        """It has the types that every instance's tool shares."""
        shared = ToolDefinition(MethodType(self._original_fn, object()), ToolOptions(self.effect, self.name))
        shared.signature._locals = self.signature._locals
        return shared


_MOCKED: set["_Method"] = set()
"""Nothing else may be holding these, and their mocks must not be lost."""


class _Method(Tool[..., Any]):
    def __init__(self, unbound: Tool[..., Any], instance: object) -> None:
        def bind(hook: Any) -> Any:
            takes_self = inspect.isfunction(hook) and next(iter(Signature(hook).all), None) == "self"
            return MethodType(hook, instance) if takes_self else hook

        given = unbound._options
        hooks = {role: bind(hook) for role, hook in given.hooks.items()}
        options = replace(given, name=unbound.name, hooks=hooks, needs_approval=bind(given.needs_approval))
        options = replace(
            options,
            caps=[
                replace(each.cap, amount=bind(each.cap.amount), per=bind(each.cap.per))
                for each in unbound.caps
            ],
            approvals=[replace(each.approval, when=bind(each.approval.when)) for each in unbound.approvals],
            undo=given.undo.__get__(instance) if isinstance(given.undo, Tool) else bind(given.undo),
        )
        super().__init__(MethodType(unbound._original_fn, instance), **vars(options))
        self.signature._locals = unbound.signature._locals
        self._unbound, self._instance, self._pacer = unbound, instance, unbound._pacer

    @cached_property
    def arguments(self) -> Codec:
        return self._unbound._without_self.arguments

    @cached_property
    def result(self) -> Codec:
        return self._unbound._without_self.result

    @cached_property
    def spec(self) -> ToolSpec:
        return self._unbound._without_self.spec

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "fn" and value is not getattr(self, "_original_fn", value):
            _MOCKED.add(self)
        elif name == "fn":
            _MOCKED.discard(self)
        super().__setattr__(name, value)

    def _callable(self) -> Signature:
        mock = self._unbound.fn
        if self.fn is self._original_fn and mock is not self._unbound._original_fn:
            return self.signature.calling(
                MethodType(mock, self._instance) if inspect.isfunction(mock) else mock
            )
        return super()._callable()


class _ToolStep(Step[Any, R]):
    _validates_its_input = True

    def _store_input(self, input: Any) -> Stored:
        stored, [tool] = super()._store_input(input), self.parts
        if isinstance(tool, Tool) and len(tool.signature.parameters) > 1:  # these have no one type
            stored.warning = None
            given, traits = dict(input) if isinstance(input, BaseModel) else input, tool.arguments.traits
            if traits.runs_code or traits.reshapes or traits.has_times or unset_fields(given):
                form = tool.arguments.exact_form(given, ())
                if isinstance(form, Change) and form.path:
                    raise UsageError(f"The input of {self.name} cannot be stored: {form} would change.")
                stored.exact = None if isinstance(form, Change) else form
        return stored

    def _load_input(self, data: Any, exact: Any) -> Any:
        [tool] = self.parts
        if exact and "value" in exact and isinstance(tool, Tool):
            return tool.arguments.load(data, exact)
        return super()._load_input(data, exact)


class ToolDecorator(Protocol):
    """What `tool(...)` returns when it is given options alone.

    A type checker can leave out a first parameter of type `Context`. With one elsewhere, it
    checks the result of a call and not the arguments.
    """

    @overload
    def __call__(self, fn: Callable[Concatenate[Context, P], Stream[R]], /) -> Tool[P, list[R]]: ...
    @overload
    def __call__(self, fn: Callable[Concatenate[Context, P], Awaitable[R]], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, fn: Callable[Concatenate[Context, P], R], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, fn: TakesContextLater[Stream[R]], /) -> Tool[..., list[R]]: ...
    @overload
    def __call__(self, fn: TakesContextLater[Awaitable[R]], /) -> Tool[..., R]: ...
    @overload
    def __call__(self, fn: TakesContextLater[R], /) -> Tool[..., R]: ...
    @overload
    def __call__(self, fn: Callable[P, Stream[R]], /) -> Tool[P, list[R]]: ...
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
    retries: int | None = None,
    max_concurrency: int | None = None,
    requests_per_minute: int | None = None,
    formerly: str | Iterable[str] = (),
    caps: Cap | Iterable[Cap] = (),
    needs_source: str | Iterable[str] = (),
    vouches: HookFn | None = None,
    approvals: Approval | Iterable[Approval] = (),
    summary: HookFn | None = None,
    undo: HookFn | None = None,
) -> ToolDecorator: ...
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
    retries: int | None = None,
    max_concurrency: int | None = None,
    requests_per_minute: int | None = None,
    formerly: str | Iterable[str] = (),
    caps: Cap | Iterable[Cap] = (),
    needs_source: str | Iterable[str] = (),
    vouches: HookFn | None = None,
    approvals: Approval | Iterable[Approval] = (),
    summary: HookFn | None = None,
    undo: HookFn | None = None,
) -> Any:
    """Make a tool of a sync or async function, generator, method or callable object.

    A hook is a function that names whichever of the tool's parameters it needs, and `ctx` for the `Context`.

    Args:
        fn: The function. Leave it out to get a decorator.
        effect: "read", "idempotent" (a write that is safe to repeat with the same idempotency key) or
            "write".
        name: Defaults to the function's.
        needs_approval: True, False, or a hook that returns one. By default, both kinds of write need it,
            unless they have `approvals`.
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
        retries: How often to try a read or an idempotent write again, with growing waits, after a timeout
            or any error but `ToolError`. Without it a read has none, and an idempotent write two at once.
        max_concurrency: How many calls may run at once in this process. For a sync tool the default is 128.
        requests_per_minute: How many calls may start in any minute in this process.
        formerly: Its earlier name, or a list of them, oldest first. Waiting runs and `once` keys need it.
        caps: Limits on a write's totals, across all runs. Add `needs_approval=False` for a write that may
            run unasked below them.
        needs_source: Parameters whose values must come from the user, the application or a tool that
            vouches for them. Otherwise a person is asked.
        vouches: A hook that is also given `result`, and returns the values in it that are such sources.
        approvals: The approvals that a call needs, in order, each from another person.
        summary: A hook that returns the sentence that an approver reads.
        undo: A function or a write tool that takes this write back, if a `saga` around it fails. It names
            the arguments that it needs, and `result` for what the write returned.

    Raises:
        UsageError: An option is not valid, or it or a hook names a parameter that the tool does not have.
    """
    hooks: dict[HookRole, HookFn | None] = {
        "guard": guard,
        "lock": lock,
        "once": once,
        "snapshot": snapshot,
        "reconcile": reconcile,
        "vouches": vouches,
        "summary": summary,
    }
    options = ToolOptions(
        effect=effect,
        name=name,
        needs_approval=needs_approval,
        hooks=hooks,
        timeout=timeout,
        repeatable=repeatable,
        approval_deadline=approval_deadline,
        audience=audience,
        settles_within=settles_within,
        retries=retries,
        max_concurrency=max_concurrency,
        requests_per_minute=requests_per_minute,
        formerly=former_names(formerly),
        caps=_kept(caps),
        needs_source=_kept(needs_source),
        approvals=_kept(approvals),
        undo=undo,
    )

    def decorate(fn: Callable[..., Any]) -> Tool[..., Any]:
        return Tool(fn, **vars(options))

    return decorate if fn is None else decorate(fn)


def _kept(given: Any) -> Any:
    """One decorator may make several tools, and a generator would serve only the first."""
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else given

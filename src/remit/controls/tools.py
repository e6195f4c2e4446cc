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
    """A function whose calls Remit checks, records and counts. Make one with `tool` or `Tool.from_schema`.

    Give it to an agent in `tools`, or await it in a workflow as you would an async function.

    Attributes:
        name: What a model calls it, and what the ledger records.
        description: What a model is told about it: the function's docstring.
        effect: "read", "idempotent" or "write".
        fn: The bare function, with none of Remit's checks. Call it in a unit test, or replace it with a mock.
    """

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
        *,
        settles_within: timedelta | float | None = None,
        retries: int | None = None,
        max_concurrency: int | None = None,
        requests_per_minute: int | None = None,
        formerly: str | Iterable[str] = (),
        caps: Cap | Iterable[Cap] = (),
        needs_source: str | Iterable[str] = (),
        approvals: Approval | Iterable[Approval] = (),
        undo: HookFn | None = None,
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
            settles_within=settles_within,
            retries=retries,
            max_concurrency=max_concurrency,
            requests_per_minute=requests_per_minute,
            formerly=formerly,
            caps=caps,
            needs_source=needs_source,
            approvals=approvals,
            undo=undo,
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
    ) -> "Tool[..., Any]":
        """Make a tool whose parameters a JSON Schema describes. Arguments are checked against the schema.

        The options are those of `tool`. A hook names the schema's properties that it needs.

        Args:
            name: What a model calls the tool: up to 64 letters, digits, `_` or `-`.
            schema: The JSON Schema of an object. Nothing that it refers to is fetched.
            function: A sync or async function. It takes the arguments by name, or has one parameter of
                another name for all of them as a dict. It may take a `Context` too.
            effect: "read", "idempotent" or "write", as for `tool`.
            description: What a model is told about the tool. It defaults to the schema's description, or else
                to the function's docstring.
            needs_approval: Whether a call waits for a person: True, False, or a hook that returns one. With
                None, a read does not, and both kinds of write do unless they have `approvals`.
            guard: A hook that returns True or None to allow the call. Anything else, or an exception, refuses
                it, and returned text is given as the reason. It runs before approval and again after it.
            lock: A hook that returns a key. Writes with the same key go one at a time, across runs and tools.
            once: A hook that returns a business key, such as the order's id. Across all runs, at most one
                write of this tool happens for a key. A later call with the same arguments gets that write's
                result, and one with other arguments gets a `ToolError`.
            snapshot: A hook that returns the record that an approver is shown. If the record has changed when
                the call is about to run, the approval is asked for again.
            reconcile: A hook that finds out whether a write happened, when a crash, a timeout or an error has
                left that unknown. It returns the result (or True) if the write happened, raises `ToolError`
                (or returns False) if it did not, and returns None if it cannot tell. Without an answer from
                it, a person is asked.
            settles_within: For how long after an attempt has ended its request could still take effect, as a
                timedelta or in seconds. "It did not happen" counts only after that. With None, `reconcile` is
                believed 30 seconds after a `ConnectionError` or a crash, and after any other error a person
                is asked.
            timeout: How many seconds the tool, and each of its hooks, may take. A read that takes longer
                raises `ToolError`, and a write that does has an unknown outcome.
            repeatable: Whether a model's identical call is a real change, as for `set_status`. If False, such
                a call gets the earlier result and does not run.
            approval_deadline: How long an approval may stay open before it is rejected, as a timedelta or in
                seconds. None is no deadline.
            audience: The group that may decide the tool's requests, such as "finance". None uses that of the
                enclosing `scope`, if it has one.
            retries: How many more times to try a read or an idempotent write, with growing waits, after a
                timeout or any error but `ToolError`. With None, a read is not tried again, and an idempotent
                write is tried twice more with no wait.
            max_concurrency: How many calls may run at once in this process. None is 128 for a sync function,
                and no limit for an async one.
            requests_per_minute: How many calls may start in any minute in this process. None is no limit.
            formerly: The tool's earlier name, or a list of them, oldest first. After a rename, waiting runs
                and `once` keys need it.
            caps: Limits on a write's totals, across all runs. Add `needs_approval=False` to let the write run
                without approval while it is within them.
            needs_source: The parameters whose values must come from the user, the application or a tool that
                vouches for them. A call with any other value is put to a person.
            vouches: A hook that may also name `result`, and returns the values in the result that count as
                sources for `needs_source`.
            approvals: The approvals that a call needs, in order, each from a different person.
            summary: A hook that returns the sentence that an approver reads. With None, they read the call
                itself.
            undo: A function or a write tool that takes this write back if a `saga` around it fails. It names
                the arguments that it needs, and `result` for what the write returned.

        Returns:
            The tool.

        Raises:
            UsageError: The schema or an option is not valid, or the function cannot take those arguments.
        """
        from remit.controls.schemas import signature_for

        schema = deepcopy(dict(schema) if isinstance(schema, Mapping) else schema)
        made = tool(
            signature_for(name, description, schema, function),
            effect=effect,
            name=name,
            needs_approval=needs_approval,
            guard=guard,
            lock=lock,
            once=once,
            snapshot=snapshot,
            reconcile=reconcile,
            settles_within=settles_within,
            timeout=timeout,
            repeatable=repeatable,
            approval_deadline=approval_deadline,
            audience=audience,
            retries=retries,
            max_concurrency=max_concurrency,
            requests_per_minute=requests_per_minute,
            formerly=formerly,
            caps=caps,
            needs_source=needs_source,
            vouches=vouches,
            approvals=approvals,
            summary=summary,
            undo=undo,
        )
        made.spec = ToolSpec(made.name, made.description, {"type": "object", **schema})
        return made

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        """Call the tool, with its checks and approvals. Always await the call, even for a sync function.

        Outside any run, the call gets a run of its own in memory, which cannot wait for a person.

        Args:
            *args: The function's arguments, without its `Context`.
            **kwargs: Its arguments by name.

        Returns:
            The function's result, as its return type.

        Raises:
            ToolError: The call did not happen. Its arguments are not valid, a guard or a cap refused it, a
                person rejected it, or the function raised this. A rejection is also a `Stopped`.
            Stopped: A budget is spent, or the call has to wait and is outside any run.
            UsageError: The caller is a tool or a hook, or the result does not fit the return type.
            Exception: Whatever else a read raised.
        """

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
        """Describe a call without making it, for an option of `escalate`.

        Args:
            *args: The function's arguments, without its `Context`.
            **kwargs: Its arguments by name.

        Returns:
            The exact call, with its arguments validated.

        Raises:
            ToolError: The arguments are not valid.
        """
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
    """The decorator that `tool(...)` returns when it is given options and no function.

    Put a `Context` parameter first, and a type checker checks both the arguments and the result of a call.
    With it elsewhere, a type checker checks only the result.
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
def tool(
    fn: Callable[..., Any],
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
) -> Tool[..., Any]: ...
def tool(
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

    Use it as a decorator, `@tool(effect="read")`, or as a call, `tool(refund, effect="write")`. A model is
    shown the function's docstring and parameter types. A parameter of type `Context` is filled in by Remit,
    and hidden from the model.

    Several options take a hook. A hook is a sync or async function that names whichever of the tool's
    parameters it needs, and `ctx` for the `Context`, as in `guard=lambda amount: amount > 0`.

    Args:
        fn: The function. Leave it out to get a decorator.
        effect: What a call does to the outside world. "read" changes nothing. "idempotent" is a write that is
            safe to repeat with the same `Context.idempotency_key`. "write" is any other change.
        name: What a model calls the tool: up to 64 letters, digits, `_` or `-`. It defaults to the function's
            name.
        needs_approval: Whether a call waits for a person: True, False, or a hook that returns one. With None,
            a read does not, and both kinds of write do unless they have `approvals`.
        guard: A hook that returns True or None to allow the call. Anything else, or an exception, refuses it,
            and returned text is given as the reason. It runs before approval and again after it.
        lock: A hook that returns a key. Writes with the same key go one at a time, across runs and tools.
        once: A hook that returns a business key, such as the order's id. Across all runs, at most one write
            of this tool happens for a key. A later call with the same arguments gets that write's result, and
            one with other arguments gets a `ToolError`.
        snapshot: A hook that returns the record that an approver is shown. If the record has changed when the
            call is about to run, the approval is asked for again.
        reconcile: A hook that finds out whether a write happened, when a crash, a timeout or an error has
            left that unknown. It returns the result (or True) if the write happened, raises `ToolError` (or
            returns False) if it did not, and returns None if it cannot tell. Without an answer from it, a
            person is asked.
        settles_within: For how long after an attempt has ended its request could still take effect, as a
            timedelta or in seconds. "It did not happen" counts only after that. With None, `reconcile` is
            believed 30 seconds after a `ConnectionError` or a crash, and after any other error a person is
            asked.
        timeout: How many seconds the tool, and each of its hooks, may take. A read that takes longer raises
            `ToolError`, and a write that does has an unknown outcome.
        repeatable: Whether a model's identical call is a real change, as for `set_status`. If False, such a
            call gets the earlier result and does not run.
        approval_deadline: How long an approval may stay open before it is rejected, as a timedelta or in
            seconds. None is no deadline.
        audience: The group that may decide the tool's requests, such as "finance". None uses that of the
            enclosing `scope`, if it has one.
        retries: How many more times to try a read or an idempotent write, with growing waits, after a timeout
            or any error but `ToolError`. With None, a read is not tried again, and an idempotent write is
            tried twice more with no wait.
        max_concurrency: How many calls may run at once in this process. None is 128 for a sync function, and
            no limit for an async one.
        requests_per_minute: How many calls may start in any minute in this process. None is no limit.
        formerly: The tool's earlier name, or a list of them, oldest first. After a rename, waiting runs and
            `once` keys need it.
        caps: Limits on a write's totals, across all runs. Add `needs_approval=False` to let the write run
            without approval while it is within them.
        needs_source: The parameters whose values must come from the user, the application or a tool that
            vouches for them. A call with any other value is put to a person.
        vouches: A hook that may also name `result`, and returns the values in the result that count as
            sources for `needs_source`.
        approvals: The approvals that a call needs, in order, each from a different person.
        summary: A hook that returns the sentence that an approver reads. With None, they read the call
            itself.
        undo: A function or a write tool that takes this write back if a `saga` around it fails. It names the
            arguments that it needs, and `result` for what the write returned.

    Returns:
        The `Tool`, or a decorator that makes one if `fn` is left out.

    Raises:
        UsageError: An option is not valid, the function takes `*args` or `**kwargs`, or an option or a hook
            names a parameter that the tool does not have.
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

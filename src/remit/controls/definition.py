"""A tool as the gate sees it, and one exact call to it."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from types import NoneType
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, PydanticUserError

from remit.controls.approvals import Approval, approvals_for
from remit.controls.caps import Cap, caps_for
from remit.controls.context import Context
from remit.controls.edits import Part, with_kept_parts
from remit.controls.hooks import MAX_THREADS, Hook, StoppedMidway, invoke
from remit.controls.provenance.values import field_names_in
from remit.controls.signature import VARIADIC, Signature, Untitled
from remit.engine.codec import MAX_BYTES, Codec, validate_around_records
from remit.engine.foreign import as_plain_data
from remit.engine.values import classes_in, copied, digest, explain, is_default
from remit.errors import ToolError, UsageError
from remit.journal.calls import Succeeded
from remit.models import ToolSpec
from remit.models.pacing import Pacer

Effect = Literal["read", "idempotent", "write"]
"""What a tool does to the outside world: nothing, a write that is safe to repeat, or any other write."""
HookFn = Callable[..., Any]
HookRole = Literal["guard", "needs_approval", "lock", "once", "snapshot", "reconcile", "vouches", "summary"]
Role = Literal["tool"] | HookRole | Hook
"""Which of a tool's functions is called. Those of its caps and approvals have no fixed names."""

MAX_SETTLING_SECONDS = 365 * 86_400

NO_RESULT = "It happened, but its result was lost."


@dataclass(frozen=True)
class ToolOptions:
    """As given to `tool`, which describes them."""

    effect: Effect
    name: str | None = None
    needs_approval: bool | HookFn | None = None
    hooks: Mapping[HookRole, HookFn | None] = field(default_factory=dict)
    timeout: float = 60
    repeatable: bool = False
    approval_deadline: timedelta | float | None = None
    audience: str | None = None
    settles_within: timedelta | float | None = None
    retries: int | None = None
    max_concurrency: int | None = None
    requests_per_minute: int | None = None
    formerly: str | Iterable[str] = ()
    caps: Cap | Iterable[Cap] = ()
    needs_source: str | Iterable[str] = ()
    approvals: Approval | Iterable[Approval] = ()
    undo: "HookFn | ToolDefinition | None" = None


class ToolDefinition:
    """A function with its effect, hooks and limits."""

    is_gone = False
    """Whether it only stands in for a tool that a deploy has removed."""

    def __init__(self, fn: Callable[..., Any], options: ToolOptions) -> None:
        self.fn, self.signature = fn, fn if isinstance(fn, Signature) else Signature(fn)
        self._original_fn, self._options = fn, options
        self.name = tool_name(options.name or self.signature.name)
        self.formerly = former_names(options.formerly)
        self.__doc__ = self.description = self.signature.doc
        self.effect, self.writes, self.audience = options.effect, options.effect != "read", options.audience
        self.timeout, self.repeatable = options.timeout, options.repeatable
        self.approval_deadline, self.retries = options.approval_deadline, options.retries
        self.max_concurrency = options.max_concurrency
        self.settles_within = _settling_time(self.name, options.settles_within)
        asks, hooks = options.needs_approval, dict(options.hooks)
        self.caps = caps_for(self.signature, options.caps)
        self.approvals = approvals_for(self.signature, options.approvals)
        self.needs_source = _parameter_names(self.signature, options.needs_source)
        self.needs_approval = (self.writes and not self.approvals) if asks is None else asks is not False
        if not isinstance(asks, bool | None):
            hooks["needs_approval"] = asks
        self._check_options()
        self.hooks: dict[HookRole, Hook] = {
            role: Hook(role, hook, self.signature, also=("result",) if role == "vouches" else ())
            for role, hook in hooks.items()
            if hook is not None
        }
        self.undo = None if options.undo is None else self._undo_hook(options.undo)
        self.may_ask = bool(self.needs_approval or self.approvals or self.needs_source or self.caps)
        self.is_checked = self.may_ask or bool(self.hooks.keys() - {"vouches", "summary"})
        self.is_guarded = bool(
            self.hooks.keys() - {"reconcile", "vouches", "summary"}
            or any(each.when for each in self.approvals)
            or any(each.amount or each.per for each in self.caps)
        )
        """Whether a hook that decides on a call could look at the run's other writes."""
        at_once = options.max_concurrency or (None if self.signature.is_async else MAX_THREADS)
        is_limited = at_once or options.requests_per_minute
        self._pacer = Pacer(at_once, options.requests_per_minute) if is_limited else None

    def _undo_hook(self, given: "HookFn | ToolDefinition") -> Hook:
        """For a tool, this only says which of the write's values it takes."""
        if not self.writes:
            raise UsageError(
                f'{self.name} is a read, so there is nothing to `undo`. Remove `undo`, or use effect="write" '
                "if the tool changes something."
            )
        if isinstance(given, ToolDefinition) and not given.writes:
            raise UsageError(
                f"The `undo` of {self.name} is {given.name}, which is a read. An undo changes something, so "
                f'it must be a write: give {given.name} effect="write" or effect="idempotent".'
            )
        if type(given).__module__.startswith("remit.") and not isinstance(given, ToolDefinition):
            raise UsageError(
                f"The `undo` of {self.name} must be a function or a tool. It cannot be a step, such as a "
                "workflow or an agent."
            )
        fn = given._original_fn if isinstance(given, ToolDefinition) else given
        hook = Hook("undo", fn, self.signature, also=("result",))
        if "result" in hook.names and "result" in self.signature.parameters:
            raise UsageError(
                f"{self.name} has a parameter named `result`, but in its `undo` that name means what "
                f"{self.name} returned. Rename that parameter."
            )
        return hook

    def _check_options(self) -> None:
        name, options = self.name, self._options
        if self.effect not in ("read", "idempotent", "write"):
            raise UsageError(
                f'The effect of {name} must be "read", "idempotent" or "write", not {self.effect!r}.'
            )
        if any(parameter.kind in VARIADIC for parameter in self.signature.all.values()):
            is_a_mock = type(self.fn).__module__ == "unittest.mock"
            advice = ' To mock a tool, use `patch.object(the_tool, "fn")`.' if is_a_mock else ""
            raise UsageError(f"{name} takes *args or **kwargs. A tool must name each parameter.{advice}")
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise UsageError(
                f"The timeout of {name} must be more than zero seconds, as an int or a float, not "
                f"{self.timeout!r}."
            )
        for_writes = [hook for role, hook in options.hooks.items() if role in ("lock", "once", "reconcile")]
        if not self.writes and any(each is not None for each in (*for_writes, options.settles_within)):
            raise UsageError(
                f"{name} is a read, and only a write has a `lock`, `once`, `reconcile` or `settles_within`. "
                'Remove the option, or use effect="write" if the tool changes something.'
            )
        if self.caps and not self.writes:
            raise UsageError(
                f"{name} is a read, and caps count writes. To limit reads, use `Budget(tool_calls=...)`."
            )
        for option, least in (("retries", 0), ("max_concurrency", 1), ("requests_per_minute", 1)):
            given = getattr(options, option)
            if given is not None and not (type(given) is int and given >= least):
                raise UsageError(
                    f"The `{option}` of {name} must be a whole number from {least} up, not {given!r}."
                )
        if self.retries and self.effect == "write":
            raise UsageError(
                f"{name} cannot have `retries`, as a write that raised an error may still have happened. "
                'Give it `reconcile`, or effect="idempotent" if it passes `ctx.idempotency_key` on.'
            )

    @cached_property
    def result(self) -> Codec:
        return Codec(self.signature.result_type)

    @cached_property
    def arguments(self) -> Codec:
        if self.signature.is_unbound_method:
            raise UsageError(f"{self.name} is a method. Take it from an instance, as in `shop.{self.name}`.")
        if self.signature.takes_its_class:
            raise UsageError(
                f"{self.name} is a class method. Make the tool as in `tool(Shop.{self.name}, ...)`."
            )
        return Codec(self.signature.model)

    @cached_property
    def spec(self) -> ToolSpec:
        schema = self.arguments.annotation.model_json_schema(schema_generator=Untitled)
        schema.pop("title", None)
        return ToolSpec(self.name, self.description, schema)

    @cached_property
    def shape(self) -> str:
        """A hash of the parameters' names and types, which is part of an approval's id."""
        return digest(_shape(self.spec.parameters))

    @cached_property
    def field_names(self) -> set[str]:
        """Those of its parameters' records."""
        return field_names_in(self.spec.parameters)

    @cached_property
    def _fields(self) -> dict[str, Any]:
        """Pydantic's field for each parameter."""
        return dict(
            zip(self.signature.parameters, self.arguments.annotation.model_fields.values(), strict=True)
        )

    def _callable(self) -> Signature:
        """A test may have put a mock in `fn`."""
        return self.signature if self.fn is self._original_fn else self.signature.calling(self.fn)

    def validate(self, given: Mapping[str, Any] | str) -> dict[str, Any]:
        """Check arguments against the tool's parameter types, without calling it or any of its hooks.

        Args:
            given: The arguments by name, as a mapping or as JSON text.

        Returns:
            The arguments by name, converted to their types and with their defaults filled in.

        Raises:
            ValueError: They are not valid.
        """
        model = self.arguments.annotation
        if isinstance(given, str):
            return self._by_name(model.model_validate_json(given))
        if not self.arguments.traits.runs_code:
            return self._by_name(model.model_validate(given))
        return dict(validate_around_records(lambda raw: self._by_name(model.model_validate(raw)), given))

    def _by_name(self, valid: BaseModel) -> dict[str, Any]:
        return dict(zip(self.signature.parameters, vars(valid).values(), strict=True))

    def __repr__(self) -> str:
        return f"<Tool {self.name} ({self.effect})>"


class Proposal:
    """One exact call: a tool with valid arguments. `Tool.propose` makes one, for an option of `escalate`."""

    key: str
    """Identical calls in a run share it. It is set when the call reaches the gate."""
    repeatable: bool
    """The tool's setting, as it was when the run first made this call."""
    undoes: ToolDefinition | None = None
    """The tool of the write that it takes back."""

    def __init__(self, tool: ToolDefinition, given: Mapping[str, Any] | str) -> None:
        try:
            self._take(tool, tool.validate(given))
        except ValueError as error:
            raise invalid_arguments(tool, error) from None

    @classmethod
    def of_valid(cls, tool: ToolDefinition, values: Mapping[str, Any]) -> Self:
        """A call whose arguments have been validated, perhaps before a deploy gave the tool more of them."""
        call = cls.__new__(cls)
        try:
            if missing := [n for n, field in tool._fields.items() if field.is_required() and n not in values]:
                raise ValueError(f"{missing[0]}: Field required")
            call._take(tool, values)
        except ValueError as error:
            raise invalid_arguments(tool, error) from None
        return call

    def copy(self) -> Self:
        """Shares its arguments with this one. `copy.copy` takes five times as long."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def _take(self, tool: ToolDefinition, values: Mapping[str, Any]) -> None:
        self.tool = tool
        # A copy, so that what runs is what was approved whatever the caller does in between.
        self.values = copied(
            {
                name: values[name] if name in values else field.get_default(call_default_factory=True)
                for name, field in tool._fields.items()
            }
        )
        text = self._dump(exclude_defaults=False)
        if len(text) > MAX_BYTES:
            raise ToolError(f"The arguments for {tool.name} are over the limit of {MAX_BYTES:,} bytes.")
        self.json: dict[str, Any] = json.loads(text)

    def _dump(self, *, exclude_defaults: bool) -> str:
        model: type[BaseModel] = self.tool.arguments.annotation
        valid = model.__new__(model)
        fields = dict(zip(model.__pydantic_fields__, self.values.values(), strict=True))
        valid.__setstate__({"__dict__": fields, "__pydantic_fields_set__": set(fields)})
        return valid.model_dump_json(
            by_alias=True, round_trip=True, exclude_defaults=exclude_defaults, fallback=as_plain_data
        )

    def json_without_defaults(self) -> dict[str, Any]:
        return dict(json.loads(self._dump(exclude_defaults=True)))

    def key_under(self, name: str, *, defaults: bool) -> str:
        """Without `defaults`, what is left at its default is no part of the key, so more can be added."""
        values, fields = self.values, self.tool._fields
        if not defaults and self.tool.arguments.traits.has_defaults:
            values = {
                n: value for n, value in values.items() if not (n in fields and is_default(value, fields[n]))
            }
        return digest(name, self.tool.effect, values, *classes_in(list(values.values())), defaults=defaults)

    def edited(self, changes: Mapping[str, Any], *, keep_parts: bool = True) -> "Proposal":
        """The call as an approver changed it. Raises `ToolError` if that is not valid.

        Format 1 had no `keep_parts`, which keeps the unchanged parts of a changed argument as they were.
        """
        edited = Proposal(self.tool, json.dumps({**self.json, **changes}))
        # What was left alone must not pass through its validators a second time.
        kept = [name for name in self.values if name not in changes or changes[name] == self.json[name]]
        edited.values |= {name: self.values[name] for name in kept}
        edited.json |= {name: self.json[name] for name in kept}
        traits = self.tool.arguments.traits
        if not (keep_parts and (traits.runs_code or traits.reshapes)):
            return edited
        for name in self.values.keys() - kept:
            was = Part(self.values[name], self.json[name])
            edited.values[name] = with_kept_parts(was, Part(edited.values[name], changes[name]))
        return Proposal.of_valid(self.tool, edited.values)

    async def invoke(
        self, role: Role, context: Callable[[], Context], thread: "Future[Any] | None" = None
    ) -> Any:
        """Run the tool itself or one of its hooks. `thread` gets a sync tool's outcome, however late."""
        tool = self.tool
        if role != "tool":
            hook = role if isinstance(role, Hook) else tool.hooks[role]
            return await hook(self.values, context, tool.timeout)
        try:
            return await invoke(tool._callable(), self.values, context, tool.timeout, thread)
        except StoppedMidway as error:
            if tool.writes or not error.__cause__:
                raise
            raise error.__cause__ from None

    def __str__(self) -> str:
        return f"{self.tool.name}({', '.join(f'{name}={value!r}' for name, value in self.json.items())})"


def invalid_arguments(tool: ToolDefinition, error: ValueError) -> Exception:
    """The error to raise. A fault in the tool's own definition is not the caller's."""
    if isinstance(error, UsageError):
        return error
    return ToolError(f"Invalid arguments for {tool.name}: {explain(error)}")


@dataclass(slots=True)
class Returned:
    """What the gate gives back for a call that ran, now or earlier."""

    result: Succeeded
    remark: str | None = None
    """What a model should be told beside the result."""


def value_of(tool: ToolDefinition, result: Succeeded) -> Any:
    """A result as workflow code gets it.

    Raises:
        UsageError: The tool ran, but its result does not fit its return type.
    """
    problem = result.problem
    if result.has_value:
        try:
            return tool.result.load(result.value, None if tool.is_gone else result.exact)
        except ValueError as error:
            problem = f"Its result is not valid: {explain(error)}"
    if problem is not None:
        raise UsageError(f"{tool.name} ran, and will not be run again. {problem}")
    return NO_RESULT if tool.result.annotation is str else None


def result_schema(tool: ToolDefinition, *, is_for_code: bool) -> dict[str, Any]:
    """That of the result which a person gives for a write. It has a default if the run can do without one."""
    annotation = tool.result.annotation
    try:
        schema = tool.result.adapter.json_schema()
    except (UsageError, PydanticUserError):
        return {"default": None}
    may_be_none = not schema or annotation in (None, NoneType) or NoneType in get_args(annotation)
    return schema if is_for_code and not (may_be_none or annotation is str) else schema | {"default": None}


def tool_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise UsageError(f"{name!r} cannot name a tool. Use up to 64 letters, digits, _ or -.")
    return name


def former_names(given: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) and name for name in names):
        raise UsageError(
            f"`formerly` must be an earlier name, or a list of them with the oldest first, not {given!r}."
        )
    return names


def _parameter_names(tool: Signature, given: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    for name in names:
        if not (isinstance(name, str) and name in tool.parameters):
            raise UsageError(
                f"The `needs_source` of {tool.name} names {name!r}, which is no parameter of it. "
                f"It has: {', '.join(tool.parameters) or 'none'}."
            )
    return names


def _settling_time(tool: str, given: timedelta | float | None) -> float | None:
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if seconds is None or (type(seconds) in (int, float) and 0 <= seconds <= MAX_SETTLING_SECONDS):
        return seconds
    raise UsageError(
        f"The `settles_within` of {tool} must be a timedelta or a number of seconds, from 0 to a year, not "
        f"{given!r}."
    )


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

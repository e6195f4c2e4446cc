"""A tool as the gate sees it, and one exact call to it."""

import json
import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal

from remit.controls.context import Context
from remit.controls.hooks import Hook, invoke
from remit.controls.signature import VARIADIC, Signature, Untitled
from remit.engine.values import MAX_BYTES, Codec, classes_in, copied, digest, explain
from remit.errors import ToolError, UsageError
from remit.journal.calls import Succeeded
from remit.models import ToolSpec

Effect = Literal["read", "idempotent", "write"]
HookFn = Callable[..., Any]
HookRole = Literal["guard", "needs_approval", "lock", "once", "snapshot", "reconcile"]
Role = Literal["tool"] | HookRole
"""Which of a tool's functions is called."""

MAX_SETTLING_SECONDS = 365 * 86_400

NO_RESULT = "It happened, but its result was lost."


class ToolDefinition:
    """A function with its effect, hooks and limits. `tool` describes the arguments."""

    def __init__(
        self,
        fn: Callable[..., Any],
        effect: Effect,
        name: str | None,
        needs_approval: bool | HookFn | None,
        hooks: Mapping[HookRole, HookFn | None],
        timeout: float,
        repeatable: bool,
        approval_deadline: timedelta | float | None,
        audience: str | None,
        settles_within: timedelta | float | None = None,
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
        self.hooks: dict[HookRole, Hook] = {
            role: Hook(role, hook, self.signature) for role, hook in hooks.items() if hook is not None
        }
        self.settles_within = _settling_time(self.name, settles_within)
        if not self.writes and (
            self.hooks.keys() & {"lock", "once", "reconcile"} or settles_within is not None
        ):
            raise UsageError(
                f"{self.name} is a read, and only a write has a `lock`, `once`, `reconcile` or "
                "`settles_within`."
            )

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

    def __repr__(self) -> str:
        return f"<Tool {self.name} ({self.effect})>"


class Proposal:
    """One exact call: a tool with valid arguments. `key` is shared by identical calls."""

    def __init__(self, tool: ToolDefinition, given: Mapping[str, Any] | str) -> None:
        model = tool.signature.model
        try:
            if isinstance(given, str):
                valid = model.model_validate_json(given)
            else:
                valid = model.model_validate(given)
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

    async def invoke(
        self, role: Role, context: Callable[[], Context], thread: "Future[Any] | None" = None
    ) -> Any:
        """Run the tool itself or one of its hooks. `thread` gets a sync tool's outcome, however late."""
        tool = self.tool
        if role == "tool":
            return await invoke(tool.signature, self.values, context, tool.timeout, thread)
        return await tool.hooks[role](self.values, context, tool.timeout)

    def __str__(self) -> str:
        return f"{self.tool.name}({', '.join(f'{name}={value!r}' for name, value in self.json.items())})"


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
            return tool.result.load(result.value)
        except ValueError as error:
            problem = f"Its result is not valid: {explain(error)}"
    if problem is not None:
        raise UsageError(f"{tool.name} ran, and will not be run again. {problem}")
    return NO_RESULT if tool.result.annotation is str else None


def tool_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise UsageError(f"{name!r} cannot name a tool. Use up to 64 letters, digits, _ or -.")
    return name


def _settling_time(tool: str, given: timedelta | float | None) -> float | None:
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if seconds is None or (type(seconds) in (int, float) and 0 <= seconds <= MAX_SETTLING_SECONDS):
        return seconds
    raise UsageError(
        f"The `settles_within` of {tool} is a number of seconds, from 0 to a year, not {given!r}."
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

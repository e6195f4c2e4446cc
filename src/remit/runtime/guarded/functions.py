"""A tool as a plain function that any framework can read."""

import dataclasses
import inspect
import keyword
import operator
import typing
from collections.abc import Callable, Coroutine, Mapping
from functools import reduce
from types import UnionType
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, PlainValidator, WrapValidator
from typing_extensions import TypedDict, get_type_hints, is_typeddict

from remit.controls.signature import Parameter
from remit.controls.tools import Tool
from remit.engine.codec import Codec
from remit.errors import UsageError
from remit.runtime.guarded.calls import Caller, checked_wait, make_call
from remit.runtime.guarded.outcome import NotDone
from remit.runtime.runner import Runner

_VALIDATORS = (AfterValidator, BeforeValidator, PlainValidator, WrapValidator)


class Guarded:
    """The arguments are those of `Runtime.guarded`."""

    def __init__(
        self,
        runner: Runner,
        tool: Tool[..., Any],
        conversation: Any,
        subject: Any,
        context: Any,
        wait: object,
    ) -> None:
        if not isinstance(tool, Tool):
            raise UsageError(f'{tool!r:.100} is not a tool. Make one, as in tool(refund, effect="write").')
        runner.steps.step_for(tool)  # refuses one that a worker would take for another of the same name
        runner.steps.add(tool._guarded_step)
        self._runner, self._tool, self._wait = runner, tool, checked_wait(wait)
        self._settings = conversation, subject, context
        Caller.of(*(None if callable(each) else each for each in self._settings))

    def as_async(self) -> Callable[..., Coroutine[Any, Any, Any]]:
        async def function(*args: Any, **kwargs: Any) -> Any:
            return await self._call(self._tool.signature.bind(args, kwargs), self._caller())

        return self._dressed(function)

    def as_sync(self, wait_for: Callable[[Coroutine[Any, Any, Any]], Any]) -> Callable[..., Any]:
        def function(*args: Any, **kwargs: Any) -> Any:
            return wait_for(self._call(self._tool.signature.bind(args, kwargs), self._caller()))

        return self._dressed(function)

    def _caller(self) -> Caller:
        conversation, subject, context = (each() if callable(each) else each for each in self._settings)
        if conversation is None and self._settings[0] is not None:
            raise UsageError(f"The `conversation` of {self._tool.name} returned None.")
        return Caller.of(conversation, subject, context)

    async def _call(self, given: Mapping[str, Any], caller: Caller) -> Any:
        outcome = await make_call(self._runner, self._tool, given, caller, self._wait)
        if isinstance(outcome, NotDone):
            return outcome.text
        if outcome.remark:
            return outcome.remark if outcome.json is None else f"{outcome.text}\n\n{outcome.remark}"
        return outcome.value

    def _dressed(self, function: Any) -> Callable[..., Any]:
        tool = self._tool
        parameters, result = _parameters_of(tool), tool.result.annotation
        returns = result if result in (str, Any) else typing.Union[result, str]  # noqa: UP007
        function.__name__ = function.__qualname__ = tool.name
        function.__doc__ = tool.description or None
        function.__signature__ = inspect.Signature(parameters, return_annotation=returns)
        function.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": returns}
        return typing.cast(Callable[..., Any], function)


def _parameters_of(tool: Tool[..., Any]) -> list[Parameter]:
    signature = tool.signature
    if from_schema := getattr(signature, "for_other_frameworks", None):
        described = from_schema()
        if odd := [name for name in described if not name.isidentifier() or keyword.iskeyword(name)]:
            raise UsageError(
                f"A function cannot have the parameter {odd[0]!r}. Offer {tool.name} with `remit mcp`."
            )
        return [
            Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
            for name, (annotation, default) in described.items()
        ]
    tool.arguments  # noqa: B018  # a method that is not bound is refused now
    return [
        each.replace(annotation=_without_validators(signature.types[name]))
        for name, each in signature.parameters.items()
    ]


def _without_validators(annotation: Any, within: tuple[Any, ...] = ()) -> Any:
    """A framework validates before the gate does, and dollars must not be turned into cents twice.

    A model or a dataclass is left as it is, since the gate does not validate an instance again.
    """
    if annotation in within:
        return Any
    if not within and not Codec(annotation).traits.runs_code:
        return annotation
    within += (annotation,)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if type(annotation).__name__ == "TypeAliasType":
        return _without_validators(annotation.__value__, within)
    if is_typeddict(annotation):
        hints = get_type_hints(annotation, include_extras=True)
        fields = {name: _without_validators(each, within) for name, each in hints.items()}
        make: Any = TypedDict
        return make(annotation.__name__, fields, total=annotation.__total__)
    if origin is Annotated:
        inner = _without_validators(arguments[0], within)
        kept = [each for each in arguments[1:] if not isinstance(each, _VALIDATORS)]
        return Annotated[(inner, *kept)] if kept else inner
    if origin in (None, typing.Literal) or dataclasses.is_dataclass(origin):
        return annotation
    parts = tuple(_without_validators(each, within) for each in arguments)
    if origin in (typing.Union, UnionType):
        return reduce(operator.or_, parts)
    return origin[parts if len(parts) > 1 else parts[0]] if parts else annotation

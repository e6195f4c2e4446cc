"""A tool as a plain function that any framework can read."""

import inspect
import keyword
import typing
from collections.abc import Callable, Coroutine, Mapping
from typing import Annotated, Any

from pydantic import WithJsonSchema

from remit.controls.inlining import inlined
from remit.controls.signature import Parameter
from remit.controls.targets import is_same_target
from remit.controls.tools import Tool
from remit.engine.codec import Codec
from remit.errors import UsageError
from remit.runtime.guarded.calls import Caller, checked_wait, make_call
from remit.runtime.guarded.outcome import NotDone
from remit.runtime.runner import Runner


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
        if not runner.steps.add(step := tool._guarded_step):
            first: Any = runner.steps.get(step.name, step.version)
            if first._tool.effect != tool.effect or not is_same_target(
                first._tool._original_fn, tool._original_fn
            ):
                raise UsageError(
                    f"This runtime already guards another tool named {tool.name}, and a call to one would be "
                    "taken for a call to the other. Give it another name. Or guard one tool, and say whom "
                    "a call is for through `context`."
                )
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
            raise UsageError(
                f"The `conversation` of {self._tool.name} returned None. It must return the id of the "
                "conversation in which the call is made."
            )
        return Caller.of(conversation, subject, context)

    async def _call(self, given: Mapping[str, Any], caller: Caller) -> Any:
        fields = self._tool._fields
        given = {
            n: v for n, v in given.items() if not (v is None and n in fields and fields[n].default_factory)
        }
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
        function.__signature__ = inspect.Signature(
            parameters, return_annotation=returns, __validate_parameters__=False
        )
        function.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": returns}
        return typing.cast(Callable[..., Any], function)


def _parameters_of(tool: Tool[..., Any]) -> list[Parameter]:
    signature, schema = tool.signature, tool.spec.parameters
    parameters = []
    for name, own in signature.parameters.items():
        if not name.isidentifier() or keyword.iskeyword(name):
            raise UsageError(
                f"A function cannot have the parameter {name!r}. Offer {tool.name} with `remit mcp`."
            )
        if describe := getattr(signature, "describe", None):  # the tool has only a JSON Schema
            part, default = describe(name)
            own = Parameter(name, Parameter.KEYWORD_ONLY, default=default)
        elif tool._fields[name].default_factory:
            part, own = schema["properties"][name], own.replace(default=None)
        elif _is_changed_by_validation(signature.types[name]):
            part = schema["properties"][name]
        else:
            parameters.append(own.replace(annotation=signature.types[name]))
            continue
        part = inlined(part, schema)
        if own.default is None and {"type": "null"} not in part.get("anyOf", ()):
            part = {"anyOf": [part, {"type": "null"}]}  # a strict model has no other way to leave it out
        parameters.append(own.replace(annotation=Annotated[Any, WithJsonSchema(part)]))
    return parameters


def _is_changed_by_validation(annotation: Any) -> bool:
    """A framework is given only the schema of such a type, so that the gate alone validates the value.

    Otherwise dollars could be turned into cents twice, an alias could be lost, or a default made anew.
    """
    codec = Codec(annotation)
    return (
        codec.traits.runs_code
        or codec.traits.reshapes
        or "'validation_alias'" in repr(codec.adapter.core_schema)
    )

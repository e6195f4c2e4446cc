"""A user's function as Remit reads it: its types, its `Context` parameters and its JSON Schema."""

import inspect
import re
import sys
import typing
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from types import SimpleNamespace, UnionType
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema

from remit.controls.context import Context
from remit.engine.values import WHOLE
from remit.errors import UsageError

Parameter = inspect.Parameter
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Signature:
    def __init__(self, fn: Callable[..., Any]) -> None:
        if not callable(fn):
            raise UsageError(f"Expected one step or function, not {fn!r:.200}.")
        self.fn = fn
        self.name: str = getattr(_inner(fn), "__name__", type(fn).__name__).strip("<>")
        self.doc = (inspect.getdoc(_inner(fn)) or "") if inspect.isroutine(_inner(fn)) else ""
        try:
            self._signature = inspect.signature(fn)
        except ValueError:  # a built-in, such as `str`
            self._signature = inspect.signature(lambda input, /: None)
        self._locals = _defining_locals(_inner(fn))
        fixed = fn.keywords if isinstance(fn, partial) else {}  # these are not a caller's to change
        self.all: Mapping[str, Parameter] = {
            n: p for n, p in self._signature.parameters.items() if n not in fixed
        }
        self.context = [
            name for name, parameter in self.all.items() if self._is_context(parameter.annotation)
        ]
        self.parameters = {name: p for name, p in self.all.items() if name not in self.context}
        self._positional = [name for name, p in self.all.items() if p.kind is Parameter.POSITIONAL_ONLY]
        self.is_async = inspect.iscoroutinefunction(fn)

    def _is_context(self, annotation: Any) -> bool:
        try:
            annotation = self._resolved(annotation) if isinstance(annotation, str) else annotation
        except NameError:
            return bool(
                re.fullmatch(r"(Optional\[)?['\"]?(remit\.)?Context['\"]?(]| *\| *None)?", annotation)
            )
        if typing.get_origin(annotation) in (typing.Union, UnionType, Annotated):
            return any(
                self._is_context(each) for each in typing.get_args(annotation) if not isinstance(each, str)
            )
        return annotation is Context

    def _resolved(self, annotation: Any) -> Any:
        holder = SimpleNamespace(__annotations__={"it": Any if annotation is Parameter.empty else annotation})
        names = getattr(_inner(self.fn), "__globals__", {})
        return typing.get_type_hints(holder, names, self._locals, include_extras=True)["it"]

    @cached_property
    def types(self) -> dict[str, Any]:
        """The type of each parameter and of "return". Resolved on first use, so they may be defined later."""
        written = {name: p.annotation for name, p in self.parameters.items()}
        written["return"] = self._signature.return_annotation
        try:
            return {name: self._resolved(annotation) for name, annotation in written.items()}
        except NameError as error:
            raise UsageError(
                f"Cannot read the types of {self.name}: {error}. Import it at run time."
            ) from None

    @cached_property
    def model(self) -> type[BaseModel]:
        return arguments_model(self.name, {n: (self.types[n], p.default) for n, p in self.parameters.items()})

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """A caller's arguments by name."""
        names = [name for name, p in self.parameters.items() if p.kind is not Parameter.KEYWORD_ONLY]
        given = dict(zip(names, args, strict=False))
        if len(args) > len(names) or given.keys() & kwargs.keys():
            raise TypeError(f"{self.name} takes ({', '.join(self.parameters)}), each once.")
        return given | dict(kwargs)

    def bound(self, values: Mapping[str, Any], context: Callable[[], Context]) -> Callable[[], Any]:
        """The function, ready to be called with these values and its `Context`."""
        kwargs = dict(values)
        for name in self.context:
            kwargs[name] = context()
        args = [kwargs.pop(name) for name in self._positional if name in kwargs]
        return partial(self.fn, *args, **kwargs)


def arguments_model(name: str, parameters: Mapping[str, tuple[Any, Any]]) -> type[BaseModel]:
    # Aliases let a parameter have a name that a model reserves. NaN would slip past `amount > 500`.
    fields: dict[str, Any] = {
        f"p{index}": (
            Annotated[annotation, Field(alias=parameter)],
            ... if default is Parameter.empty else default,
        )
        for index, (parameter, (annotation, default)) in enumerate(parameters.items())
    }
    try:
        return create_model(
            name, __config__=WHOLE | ConfigDict(extra="forbid", allow_inf_nan=False), **fields
        )
    except PydanticUserError as error:
        raise UsageError(
            f"A parameter of {name} cannot be stored as JSON. Pass live objects in `deps`."
        ) from error


class Untitled(GenerateJsonSchema):
    """Leaves out the titles that repeat each field's name, which cost tokens and say nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _inner(fn: Any) -> Any:
    return _inner(fn.func) if isinstance(fn, partial) else inspect.unwrap(fn)


def _defining_locals(fn: Any) -> dict[str, Any]:
    """With postponed annotations, a nested function's types may be local to the function around it."""
    around, nested, _ = getattr(fn, "__qualname__", "").rpartition(".<locals>.")
    if nested and any(isinstance(a, str) for a in getattr(fn, "__annotations__", {}).values()):
        frame: Any = sys._getframe()
        while frame := frame.f_back:
            if frame.f_code.co_qualname == around:
                return dict(frame.f_locals)
    return {}

"""A user's function as Remit reads it: its types, its `Context` parameters and its JSON Schema."""

import inspect
import re
import sys
import typing
from collections import abc
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from types import GenericAlias, SimpleNamespace, UnionType
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import Format

from remit.controls.context import Context
from remit.engine.codec import Codec
from remit.engine.frames import outwards
from remit.engine.values import WHOLE, explain
from remit.errors import ToolError, UsageError

Parameter = inspect.Parameter
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


_STREAMS = (abc.Iterator, abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)
_CONTEXT_AS_TEXT = re.compile(r"(Optional\[)?['\"]?(remit\.)?Context(\[.*])?['\"]?(]| *\| *None)?")


class Signature:
    def __init__(self, fn: Callable[..., Any]) -> None:
        if not callable(fn):
            raise UsageError(f"Expected one step or function, not {fn!r:.200}.")
        self.fn, self._body = fn, _body(fn)
        self.name: str = getattr(_inner(fn), "__name__", type(fn).__name__).strip("<>")
        self.doc = _doc(_inner(fn), self._body)
        self._signature = _signature(fn)
        written = [each.annotation for each in self._signature.parameters.values()]
        self._locals = _defining_locals(self._body, [*written, self._signature.return_annotation])
        fixed = fn.keywords if isinstance(fn, partial) else {}  # these are not a caller's to change
        self.all: Mapping[str, Parameter] = {
            n: p for n, p in self._signature.parameters.items() if n not in fixed
        }
        self.context = [
            name for name, parameter in self.all.items() if self._is_context(parameter.annotation)
        ]
        self.parameters = {name: p for name, p in self.all.items() if name not in self.context}
        self._positional = [name for name, p in self.all.items() if p.kind is Parameter.POSITIONAL_ONLY]
        self.is_async = _is_async(fn)
        self.is_generator = inspect.isgeneratorfunction(self._body) or inspect.isasyncgenfunction(self._body)
        owner = getattr(fn, "__qualname__", "").rpartition(".")[0]
        is_in_a_class = inspect.isfunction(fn) and owner and not owner.endswith("<locals>")
        self.is_unbound_method = bool(is_in_a_class) and next(iter(self.all), None) == "self"
        self.takes_its_class = bool(is_in_a_class) and next(iter(self.all), None) == "cls"

    def calling(self, fn: Callable[..., Any]) -> "Signature":
        """A copy that calls another function with the same parameters."""
        other = copy(self)
        other.fn, other.is_async = fn, _is_async(fn)
        return other

    def _is_context(self, annotation: Any) -> bool:
        try:
            return (
                _context_in(self._resolved(annotation) if isinstance(annotation, str) else annotation)
                is not None
            )
        except NameError:
            return bool(_CONTEXT_AS_TEXT.fullmatch(annotation))

    @cached_property
    def _data_codecs(self) -> dict[str, Codec]:
        """For each `Context` parameter that gives the type of its data."""
        codecs = {}
        for name in self.context:
            with suppress(NameError, KeyError):  # only a type checker imports it
                arguments = typing.get_args(_context_in(self._resolved(self.all[name].annotation)))
                if len(arguments) > 1 and arguments[1] is not Any:
                    codecs[name] = Codec(arguments[1])
        return codecs

    def _resolved(self, annotation: Any) -> Any:
        if annotation is Parameter.empty:
            return Any
        holder = SimpleNamespace(__annotations__={"it": annotation})
        names = getattr(self._body, "__globals__", {})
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
                f"Cannot read the types of {self.name}: {error}. Import it at run time: Remit evaluates "
                "annotations, so a type that is imported only under `if TYPE_CHECKING:` cannot be used."
            ) from None

    @property
    def result_type(self) -> Any:
        """A generator is run to its end, and its result is a list of what it yielded."""
        declared = self.types["return"]
        if (typing.get_origin(declared) or declared) not in _STREAMS:
            return declared
        return GenericAlias(list, typing.get_args(declared)[:1] or (Any,))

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
            kwargs[name] = self._typed(name, context())
        args = [kwargs.pop(name) for name in self._positional if name in kwargs]
        return partial(self.fn, *args, **kwargs)

    def _typed(self, name: str, context: Context) -> Context:
        if not (codec := self._data_codecs.get(name)):
            return context
        try:
            typed = copy(context)  # `replace` would read a chat's whole past
            vars(typed)["data"] = _data_as(codec, context)
            return typed
        except ValueError as error:
            raise ToolError(f"The run's context is not what {self.name} expects: {explain(error)}") from None


def _data_as(codec: Codec, context: Context) -> Any:
    if context._exact_data:
        with suppress(ValueError):  # it was given as another class than this
            return codec.validate(codec.load(context.data, context._exact_data))
    return codec.load(context.data)


def _context_in(annotation: Any) -> Any:
    """`Context` or `Context[...]`, if the annotation is that or wraps it."""
    if type(annotation).__name__ == "TypeAliasType":
        return _context_in(annotation.__value__)
    if typing.get_origin(annotation) in (typing.Union, UnionType, Annotated):
        return next(filter(None, map(_context_in, typing.get_args(annotation))), None)
    return annotation if (typing.get_origin(annotation) or annotation) is Context else None


def _described(annotation: Any) -> Any:
    """Plain text in `Annotated` is the parameter's description."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, UnionType):
        texts = [text for each in arguments if typing.get_origin(each) is Annotated for text in _texts(each)]
    else:
        texts = _texts(annotation) if origin is Annotated else []
    return Annotated[annotation, Field(description=" ".join(texts))] if texts else annotation


def _texts(annotated: Any) -> list[str]:
    found = [getattr(each, "documentation", each) for each in annotated.__metadata__]
    is_described = any(getattr(each, "description", None) for each in found)
    return [] if is_described else [each for each in found if isinstance(each, str)]


def arguments_model(name: str, parameters: Mapping[str, tuple[Any, Any]]) -> type[BaseModel]:
    # Aliases let a parameter have a name that a model reserves. NaN would slip past `amount > 500`.
    fields: dict[str, Any] = {
        f"p{index}": (
            Annotated[_described(annotation), Field(alias=parameter)],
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


def _body(fn: Any) -> Any:
    """The function whose code runs. For a callable object, that is its `__call__`."""
    inner = _inner(fn)
    if inspect.isroutine(inner) or inspect.isclass(inner):
        return inner
    return inspect.unwrap(type(inner).__call__)


def _is_async(fn: Any) -> bool:
    target = fn.func if isinstance(fn, partial) else fn
    return any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
        for each in (fn, type(target).__call__)
    )


def _doc(inner: Any, body: Any) -> str:
    if inspect.isroutine(inner):
        return inspect.getdoc(inner) or ""
    if inspect.isclass(inner) or type(inner).__module__.startswith("remit."):
        return ""
    return inspect.cleandoc((inspect.isfunction(body) and body.__doc__) or type(inner).__doc__ or "")


def _signature(fn: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(fn)
    except ValueError:  # a built-in, such as `str`
        return inspect.signature(lambda input, /: None)
    except NameError:  # from Python 3.14 on, an annotation may name what is defined later
        as_text: dict[str, Any] = {"annotation_format": Format.STRING}
        return inspect.signature(fn, **as_text)


def _defining_locals(fn: Any, annotations: list[Any]) -> dict[str, Any]:
    """With postponed annotations, a function's types may be local to the function or class around it."""
    name = getattr(fn, "__qualname__", "")
    if "." not in name or not any(isinstance(each, str) for each in annotations):
        return {}
    around = [name.rpartition(".")[0], name.rpartition(".<locals>.")[0]]
    found: dict[str, Any] = {}
    if inspect.ismethod(fn):
        found = {
            n: each
            for kind in type(fn.__self__).__mro__
            for n, each in vars(kind).items()
            if inspect.isclass(each)
        }
    for frame in outwards(sys._getframe()):
        if frame.f_code.co_qualname in around:
            around.remove(frame.f_code.co_qualname)
            is_a_class_body = not frame.f_code.co_flags & inspect.CO_OPTIMIZED
            # A method may have the name of a type, such as `list` or `date`.
            names = {
                n: each for n, each in frame.f_locals.items() if inspect.isclass(each) or not is_a_class_body
            }
            found = names | found
    return found

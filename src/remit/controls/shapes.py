"""The shapes of a tool's function, for type checkers. Python's types cannot say "a parameter anywhere"."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Concatenate, Protocol, TypeVar

from remit.controls.context import Context

R = TypeVar("R")
Out = TypeVar("Out", covariant=True)

Stream = Iterator[R] | AsyncIterator[R]


class _NamesContext(Protocol[Out]):
    def __call__(self, *args: Any, ctx: Context, **kwargs: Any) -> Out: ...


# mypy needs a keyword-only `ctx` spelt out for each number of parameters before it.
class _After1(Protocol[Out]):
    def __call__(self, a: Any, /, *, ctx: Context) -> Out: ...


class _After2(Protocol[Out]):
    def __call__(self, a: Any, b: Any, /, *, ctx: Context) -> Out: ...


class _After3(Protocol[Out]):
    def __call__(self, a: Any, b: Any, c: Any, /, *, ctx: Context) -> Out: ...


class _After4(Protocol[Out]):
    def __call__(self, a: Any, b: Any, c: Any, d: Any, /, *, ctx: Context) -> Out: ...


TakesContextLater = (
    Callable[Concatenate[Any, Context, ...], R]
    | Callable[Concatenate[Any, Any, Context, ...], R]
    | Callable[Concatenate[Any, Any, Any, Context, ...], R]
    | Callable[Concatenate[Any, Any, Any, Any, Context, ...], R]
    | Callable[Concatenate[Any, Any, Any, Any, Any, Context, ...], R]
    | Callable[Concatenate[Any, Any, Any, Any, Any, Any, Context, ...], R]
    | Callable[Concatenate[Any, Any, Any, Any, Any, Any, Any, Context, ...], R]
    | Callable[Concatenate[Any, Any, Any, Any, Any, Any, Any, Any, Context, ...], R]
    | _NamesContext[R]
    | _After1[R]
    | _After2[R]
    | _After3[R]
    | _After4[R]
)

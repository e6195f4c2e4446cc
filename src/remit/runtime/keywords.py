"""Suggesting the right name for a misspelt keyword argument, which Python itself does only from 3.13."""

import difflib
import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def suggests_keywords(function: F) -> F:
    """Make the `TypeError` for an unknown keyword name the closest one, or else list them all."""
    parameters = inspect.signature(function).parameters.values()
    options = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    known = {each.name for each in parameters}

    def check(given: Iterable[str]) -> None:
        for name in given:
            if name not in known:
                close = difflib.get_close_matches(name, options, 1)
                advice = f"Did you mean {close[0]!r}?" if close else f"It takes: {', '.join(options)}."
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument {name!r}. {advice}"
                )

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        check(kwargs)
        return function(*args, **kwargs)

    @wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        check(kwargs)
        return await function(*args, **kwargs)

    # Mocks and web frameworks ask whether a function is a coroutine function, so it must stay one.
    return cast(F, call_async if inspect.iscoroutinefunction(function) else call)

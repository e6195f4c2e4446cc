"""Whether two tools of one name act on the same thing. Two accounts may each have a method `pay`."""

import inspect
from contextlib import suppress
from functools import partial
from typing import Any

MAX_DEPTH = 4


def is_same_target(one: Any, other: Any, depth: int = 0) -> bool:
    """Whether two functions have the same code, and are bound to equal instances, arguments and variables."""
    if one is other:
        return True
    if depth < MAX_DEPTH and type(one) is type(other) and (parts := _parts(one)):
        others = _parts(other)
        pairs = zip(parts, others, strict=False)
        return len(parts) == len(others) and all(is_same_target(*pair, depth + 1) for pair in pairs)
    with suppress(Exception):  # an array has no plain equality
        return bool(one == other)
    return False


def _parts(fn: Any) -> list[Any]:
    if inspect.ismethod(fn):
        return [fn.__func__, fn.__self__]
    if isinstance(fn, partial):
        return [fn.func, fn.args, fn.keywords]
    if not inspect.isfunction(fn):
        return []
    parts = [fn.__code__, fn.__defaults__, fn.__kwdefaults__]
    for cell in fn.__closure__ or ():
        with suppress(ValueError):  # it has no value yet
            parts.append(cell.cell_contents)
    return parts

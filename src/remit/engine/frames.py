"""Finding the line of a user's code that something came from."""

import asyncio
import gc
import os
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

_REMIT = os.path.dirname(os.path.dirname(__file__)) + os.sep
MAX_TRACEBACK = 10_000
_SET_ITERATOR = type(iter(set[Any]()))


def is_remits(file: str) -> bool:
    return file.startswith(_REMIT)


def is_standard(file: str) -> bool:
    return file.startswith(("<frozen", sysconfig.get_path("stdlib") + os.sep)) and not is_installed(file)


def is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def users_line(frames: Iterable[FrameType]) -> str | None:
    """The innermost of these that is the user's own, as `file:line`. They are given innermost first.

    If the user's code is installed among the libraries, it is the outermost.
    """
    found = None
    for frame in frames:
        file = frame.f_code.co_filename
        if not (is_remits(file) or is_standard(file)):
            found = f"{file}:{frame.f_lineno}"
            if not is_installed(file):
                break
    return found


def traceback_of(error: BaseException) -> str | None:
    """As Python prints it, without Remit's own frames or any variable. None if no other frame is left."""
    whole = traceback.TracebackException.from_exception(error, lookup_lines=False)
    waiting, has_frames = [whole], False
    while waiting:
        part = waiting.pop()
        part.stack[:] = [frame for frame in part.stack if not is_remits(frame.filename)]
        has_frames |= any(not is_standard(frame.filename) for frame in part.stack)
        waiting += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    if not has_frames:
        return None
    lines = [line if len(line) <= 1000 else f"{line[:1000]} …\n" for line in whole.format()]
    return "".join(lines)[-MAX_TRACEBACK:]


def waiting_line(task: "asyncio.Task[Any]") -> str | None:
    """The line of the user's code at which a task is waiting."""
    return users_line(reversed([each.cr_frame for each in _coroutines(task)]))


def loop_over_a_set(task: "asyncio.Task[Any]") -> str | None:
    """The line at which a task is waiting inside a loop over a set whose order differs between processes."""
    for coroutine in _coroutines(task):
        frame = coroutine.cr_frame
        if is_remits(frame.f_code.co_filename) or is_standard(frame.f_code.co_filename):
            continue
        for held in gc.get_referents(coroutine):  # these include the iterators of its `for` loops
            for each in gc.get_referents(held) if type(held) is enumerate else [held]:
                if type(each) is _SET_ITERATOR and _has_unstable_order(each):
                    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
    return None


def _has_unstable_order(iterator: Any) -> bool:
    sets = gc.get_referents(iterator)
    return any(len(each) > 1 and not all(type(item) in (int, float) for item in each) for each in sets)


def _coroutines(task: "asyncio.Task[Any]") -> Iterator[Any]:
    """Outermost first."""
    coroutine: Any = task.get_coro()
    while getattr(coroutine, "cr_frame", None):
        yield coroutine
        coroutine = coroutine.cr_await

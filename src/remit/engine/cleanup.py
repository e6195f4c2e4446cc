"""Whether a waiting task has cleanup of the user's still to run: a `finally` block, or the end of a `with`.

Such code may hold something that other runs need, such as a semaphore. The answer is read from the
interpreter's table of exception handlers. A handler that is not recognised counts as cleanup.
"""

import asyncio
import dis
import gc
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import (
    AsyncGeneratorType,
    CodeType,
    CoroutineType,
    FrameType,
    FunctionType,
    GeneratorType,
    MethodType,
)
from typing import Any, Literal

from remit.engine.frames import is_remits

Handler = Literal["with", "cleanup", "other"]

_ASYNCIO = os.path.dirname(asyncio.__file__) + os.sep
_FRAME_ATTRIBUTES = {CoroutineType: "cr_frame", GeneratorType: "gi_frame", AsyncGeneratorType: "ag_frame"}
_WRAPPERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper")
_EXITS_THAT_FREE_NOTHING = (asyncio.TaskGroup.__aexit__, asyncio.Timeout.__aexit__, suppress.__exit__)
_CATCH_CANCELLATION = ("BaseException", "CancelledError")


def has_cleanup_to_run(task: "asyncio.Task[Any]") -> bool:
    for frame, held in _suspended_frames(task):
        file = frame.f_code.co_filename
        if is_remits(file) or file.startswith(_ASYNCIO):
            continue
        handlers = _handlers_around(frame.f_code, frame.f_lasti)
        # An open `with` block keeps its exit method on the frame's stack.
        if "cleanup" in handlers or handlers.count("with") != sum(map(_is_a_harmless_exit, held)):
            return True
    return False


def _suspended_frames(task: "asyncio.Task[Any]") -> Iterator[tuple[FrameType, list[object]]]:
    """Those of its coroutines and of the generators that they hold, each with its variables and stack."""
    waiting: list[object] = [task.get_coro()]
    seen = set()
    while waiting:
        each = waiting.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        if type(each).__name__ in _WRAPPERS:
            waiting += gc.get_referents(each)
        elif type(each) in _FRAME_ATTRIBUTES and (frame := getattr(each, _FRAME_ATTRIBUTES[type(each)])):
            held = gc.get_referents(each)
            waiting += held
            yield frame, held


def _is_a_harmless_exit(held: Any) -> bool:
    function = held.__func__ if type(held) is MethodType else held  # since Python 3.14 it is not bound
    if type(function) is not FunctionType or function.__name__ not in ("__exit__", "__aexit__"):
        return False
    return function in _EXITS_THAT_FREE_NOTHING or is_remits(function.__code__.co_filename)


@lru_cache(maxsize=1024)
def _handlers_around(code: CodeType, offset: int) -> tuple[Handler, ...]:
    """Those that an exception at this instruction would pass through, innermost first."""
    bytecode = dis.Bytecode(code)
    table = bytecode.exception_entries  # type: ignore[attr-defined]
    instructions = [each for each in bytecode if each.opname not in ("NOP", "EXTENDED_ARG")]
    handlers: dict[int, Handler] = {}
    while entry := next((each for each in table if each.start <= offset < each.end), None):
        offset = entry.target
        if offset in handlers:
            break
        handlers[offset] = _kind_of_handler(instructions, offset)
    return tuple(handlers.values())


def _kind_of_handler(instructions: list[dis.Instruction], offset: int) -> Handler:
    def read_from(start: int) -> Iterator[dis.Instruction]:
        return (each for each in instructions if each.offset >= start)

    ahead = read_from(offset)
    if next(ahead).opname != "PUSH_EXC_INFO":
        return "other"  # the compiler's own
    while True:
        instruction = next(ahead)
        if instruction.opname == "WITH_EXCEPT_START":
            return "with"
        if instruction.opname == "RERAISE":
            return "other"  # no `except` clause matches a cancellation
        if instruction.opname == "CHECK_EXC_MATCH":
            ahead = read_from(next(ahead).argval)  # this jumps to the next clause
            continue
        names_a_class = instruction.opname.startswith(("LOAD_", "BUILD_TUPLE"))
        if not names_a_class or instruction.argval in _CATCH_CANCELLATION:
            return "cleanup"

"""What Python's own record of exceptions says about workflow code."""

import asyncio
import dis
import sys
from typing import Any
from weakref import WeakKeyDictionary

from remit.engine.loop import Loop, Task

_SUSPENDED = {"JUMP_BACKWARD_NO_INTERRUPT", "YIELD_VALUE", "RESUME"}
"""The instructions at which a coroutine can stand while it awaits, in Python 3.11, 3.12 and later."""


class HandlerLoop(Loop):
    """Knows which errors the running code is handling, in an `except`, a `finally` or an `__aexit__`."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._inherited: WeakKeyDictionary[asyncio.Task[Any], tuple[BaseException, ...]] = WeakKeyDictionary()

    def handling(self) -> tuple[BaseException, ...]:
        """The error that this task is handling, and those that were being handled when it was created."""
        task = asyncio.current_task(self) if self._inherited else None
        inherited = self._inherited.get(task, ()) if task else ()
        error = sys.exception()
        return inherited if error is None else (error, *inherited)

    def create_task(self, coro: Any, *, name: str | None = None, context: Any = None, **_: Any) -> Task:
        task = super().create_task(coro, name=name, context=context)
        if errors := self.handling():
            self._inherited[task] = errors
        return task


def is_about_another_loop(error: BaseException | None) -> bool:
    """Whether asyncio raised this because the code awaited a future, lock or queue of another event loop."""
    if type(error) is not RuntimeError or not (last := error.__traceback__):
        return False
    while last.tb_next:
        last = last.tb_next
    frame = last.tb_frame
    # A task throws it into the waiting coroutine, so no `raise` is at the end of its traceback.
    was_thrown_in = dis.opname[frame.f_code.co_code[last.tb_lasti]] in _SUSPENDED
    return was_thrown_in or frame.f_globals.get("__name__") == "asyncio.mixins"

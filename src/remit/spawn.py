"""Starting a task on the user's event loop."""

import asyncio
from collections.abc import Coroutine
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")


def spawn(work: Coroutine[Any, Any, T], context: Context | None = None) -> "asyncio.Task[T]":
    """Like `create_task`, but it never begins before this returns, even with an eager task factory."""
    return asyncio.Task(work, loop=asyncio.get_running_loop(), context=context)

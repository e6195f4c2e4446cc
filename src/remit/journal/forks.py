"""A forked child inherits its parent's objects but not its threads, and must not pass for the same owner."""

import os
from typing import Protocol
from weakref import WeakSet


class ForkAware(Protocol):
    def _after_fork(self) -> None:
        """Forget the parent's threads, connections and runs. This is called in the child."""


_watched: WeakSet[ForkAware] = WeakSet()


def watch(thing: ForkAware) -> None:
    _watched.add(thing)


def _in_child() -> None:
    for thing in list(_watched):
        thing._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)

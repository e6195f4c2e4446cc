"""Keeping another server's whole answer beside a tool's result, for a gateway to pass on."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

RELAYING: ContextVar[bool] = ContextVar("remit_relaying", default=False)
"""Set inside a tool that another framework's agent has called."""


@dataclass(frozen=True)
class Relayed:
    value: Any
    """What hooks and the ledger get."""
    whole: Any
    """JSON."""


def relayed(value: Any, whole: Callable[[], Any]) -> Any:
    return Relayed(value, whole()) if RELAYING.get() else value

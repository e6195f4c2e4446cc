"""Reasoning modes: how much thought a piece of work gets. Code chooses, and approval is a separate matter."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from remit.controls.checks import run_check
from remit.controls.scope import Scope, current
from remit.models import Model


@dataclass(frozen=True)
class Mode:
    """Inside `scope(..., mode=mode)`, every agent uses its `model` and `effort`, where those are set.

    `reviews` are extra checks, run by `review`. `run_check` says how to write one.
    """

    name: str
    reason: str
    _: KW_ONLY
    model: str | Model | None = None
    effort: str | None = None
    reviews: Sequence[Callable[..., Any]] = ()

    async def review(self, work: Any) -> list[str]:
        """What the reviews find wrong with the work. They run in order, and cannot write."""
        faults, input = [], current().step_input
        for each in self.reviews:
            name = getattr(each, "name", None) or getattr(each, "__name__", "review")
            async with Scope(name, kind="review", read_only=True) as scope:
                fault = await run_check(each, work, input, default_fault=f"It failed the review {name}.")
                if fault is None:
                    scope.note("Passed.")
                else:
                    faults.append(fault)
                    scope.note(f"Failed: {fault}")
        return faults

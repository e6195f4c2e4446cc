"""Reasoning modes: how much thought a piece of work gets. Code chooses, and approval is a separate matter."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from remit.controls.checks import run_check
from remit.controls.scope import Scope, current
from remit.models import Model


@dataclass(frozen=True)
class Mode:
    """How much thought a piece of work gets. Apply it with `async with scope(name, mode=mode):`.

    Attributes:
        name: What the trace calls the mode, such as "careful".
        reason: Why it was chosen, which the trace records.
        model: The model that every agent in the scope uses. With None, each keeps its own.
        effort: The reasoning effort that every agent in the scope uses. With None, each keeps its own.
        reviews: Extra checks, which run only when you call `review`. `run_check` says how to write one.
    """

    name: str
    reason: str
    _: KW_ONLY
    model: str | Model | None = None
    effort: str | None = None
    reviews: Sequence[Callable[..., Any]] = ()

    async def review(self, work: Any) -> list[str]:
        """Run the mode's reviews on a piece of work, in order. They cannot write.

        Args:
            work: What is to be checked.

        Returns:
            What each failed review found wrong. The list is empty if they all passed.

        Raises:
            UsageError: It is called outside workflow code.
        """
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

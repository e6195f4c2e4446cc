"""Reasoning modes: how much thought a piece of work gets. Code chooses, and approval is a separate matter."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from remit.controls.scope import Scope
from remit.models import Model


@dataclass(frozen=True)
class Mode:
    """Inside `scope(..., mode=mode)`, every agent uses its `model` and `effort`, where those are set.

    `reviews` are extra checks, run by `review`. Each returns None or True, or else what is wrong.
    """

    name: str
    reason: str
    _: KW_ONLY
    model: str | Model | None = None
    effort: str | None = None
    reviews: Sequence[Callable[[Any], Any]] = ()

    async def review(self, work: Any) -> list[str]:
        """What the reviews find wrong with the work. They run in order, and cannot write."""
        faults = []
        for each in self.reviews:
            name = getattr(each, "name", None) or getattr(each, "__name__", "review")
            async with Scope(name, kind="review", read_only=True) as scope:
                verdict = each(work)
                verdict = await verdict if inspect.isawaitable(verdict) else verdict
                if verdict is None or verdict is True:
                    scope.note("Passed.")
                else:
                    faults.append(str(verdict or f"It failed the review {name}."))
                    scope.note(f"Failed: {faults[-1]}")
        return faults

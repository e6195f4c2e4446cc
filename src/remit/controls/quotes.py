"""A call's worst case, as budgets and pools reserve it."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

from remit.controls.budget import OUTPUT_FLOOR, Amounts
from remit.models import Model, ModelRequest
from remit.models.usage import Usage


class Allowance(Protocol):
    """A budget's account or a pool's balance."""

    limits: Amounts

    def left(self, dimension: str, now: float) -> Any:
        """What settled cost leaves."""


class Quote(Protocol):
    kind: str
    least: Amounts
    """The call cannot be made with less than this."""

    def most(self, allowances: Iterable[Allowance]) -> Usage:
        """The worst case, given what settled cost leaves in these allowances."""


class ToolQuote:
    kind = "tool"

    def __init__(self) -> None:
        self.least: Amounts = {"tool_calls": 1}

    def most(self, allowances: Iterable[Allowance]) -> Usage:
        return Usage(tool_calls=1)


TOOL_CALL = ToolQuote()


def output_floor(model: Model, request: ModelRequest) -> int:
    return max(OUTPUT_FLOOR, model._least_output(request))


@dataclass
class ModelQuote:
    """A model call's output cap is lowered to what is left, as far as its floor."""

    input_tokens: int
    output_cap: int
    input_rate: Decimal
    """Dollars for one token."""
    output_rate: Decimal
    output_floor: int = OUTPUT_FLOOR
    kind: str = "model"

    def __post_init__(self) -> None:
        cap = min(self.output_cap, self.output_floor)
        self.least: Amounts = {"usd": self._usd(cap), "tokens": self.input_tokens + cap, "model_calls": 1}

    def most(self, allowances: Iterable[Allowance]) -> Usage:
        cap = self.output_cap
        for allowance in allowances:
            if "tokens" in allowance.limits:
                cap = min(cap, allowance.left("tokens", 0) - self.input_tokens)
            if "usd" in allowance.limits and self.output_rate:
                left_for_output = allowance.left("usd", 0) - self.input_tokens * self.input_rate
                cap = min(cap, int(left_for_output / self.output_rate))
        return Usage(self.input_tokens, cap, usd=self._usd(cap), model_calls=1)

    def _usd(self, cap: int) -> Decimal:
        return self.input_tokens * self.input_rate + cap * self.output_rate

"""What calls used, and what tokens cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import compress
from operator import add, attrgetter, sub
from typing import Any

from remit.errors import UsageError

Money = Decimal | str | int | float
ZERO = Decimal(0)
MILLION = 1_000_000


def money(amount: Money, name: str) -> Decimal:
    try:
        value = Decimal(str(amount))
    except InvalidOperation:
        value = Decimal("NaN")
    if not value.is_finite() or value < 0:
        raise UsageError(f'{name} must be an amount of zero or more, such as "0.25", not {amount!r}.')
    return value


@dataclass(slots=True)
class Usage:
    """Tokens, money and calls. `input_tokens` includes the tokens read from and written to a cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    usd: Decimal = ZERO
    model_calls: int = 0
    tool_calls: int = 0
    estimated_calls: int = 0
    """Model calls whose real usage is unknown, and which are counted at their reservation."""
    unpriced_calls: int = 0
    """Model calls that `usd` leaves out, because the model has no known price."""
    overrun_tokens: int = 0
    """How far the provider billed above the reservations. It is part of `tokens`."""
    overrun_usd: Decimal = ZERO

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, _values(self), _values(other)))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*map(sub, _values(self), _values(other)))

    def to_json(self) -> dict[str, Any]:
        """The fields that are not zero, with money as text."""
        values = _values(self)
        data = dict(compress(zip(_FIELDS, values, strict=True), values))
        for name in _MONEY:
            if name in data:
                data[name] = f"{data[name]:f}"
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Usage":
        usage = cls(**data)
        for name in _MONEY:
            if name in data:
                setattr(usage, name, Decimal(data[name]))
        return usage


def add_to(total: dict[str, Any], more: dict[str, Any]) -> None:
    """Add usage in its JSON form."""
    for name, value in more.items():
        so_far = total.get(name, 0)
        total[name] = f"{Decimal(so_far) + Decimal(value):f}" if name in _MONEY else so_far + value


_MONEY = ("usd", "overrun_usd")
_FIELDS = tuple(Usage.__dataclass_fields__)
_values = attrgetter(*_FIELDS)


@dataclass(frozen=True, init=False)
class Price:
    """US dollars for a million tokens. The two cache rates default to the input rate.

    `tiers` maps a number of input tokens to the price of a whole call whose prompt is longer than that.
    """

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal
    tiers: tuple[tuple[int, "Price"], ...]

    def __init__(
        self,
        input: Money,
        output: Money,
        *,
        cache_read: Money | None = None,
        cache_write: Money | None = None,
        tiers: Mapping[int, "Price"] | None = None,
    ) -> None:
        object.__setattr__(self, "tiers", tuple(sorted((tiers or {}).items(), reverse=True)))
        rates = {"input": input, "output": output, "cache_read": cache_read, "cache_write": cache_write}
        for name, rate in rates.items():
            object.__setattr__(self, name, money(input if rate is None else rate, f"The {name} price"))

    def cost(self, usage: Usage) -> Decimal:
        for start, price in self.tiers:
            if usage.input_tokens > start:
                return price.cost(usage)
        # Some hosts count the same tokens as both written and read.
        fresh = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
        return (
            fresh * self.input
            + usage.cache_read_tokens * self.cache_read
            + usage.cache_write_tokens * self.cache_write
            + usage.output_tokens * self.output
        ) / MILLION

    def worst_rates(self, input_tokens: int) -> tuple[Decimal, Decimal]:
        """The most that one input token and one output token can cost in a prompt of up to this size."""
        input, output = self._dearest
        for start, price in self.tiers:
            if input_tokens > start:
                input, output = map(max, (input, output), price._dearest)
        return input, output

    @cached_property
    def _dearest(self) -> tuple[Decimal, Decimal]:
        return max(self.input, self.cache_read, self.cache_write) / MILLION, self.output / MILLION


FREE = Price(0, 0)

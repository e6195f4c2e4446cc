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


def money(amount: Money, name: str, *, example: str = '"0.25"') -> Decimal:
    try:
        value = Decimal(str(amount))
    except InvalidOperation:
        value = Decimal("NaN")
    if not value.is_finite() or value < 0:
        raise UsageError(f"{name} must be an amount of zero or more, such as {example}, not {amount!r}.")
    return value


@dataclass(slots=True)
class Usage:
    """What some calls used, in tokens, money and calls. Two of these can be added or subtracted."""

    input_tokens: int = 0
    """Tokens sent to models, including those read from and written to a cache."""
    output_tokens: int = 0
    """Tokens that models wrote."""
    cache_read_tokens: int = 0
    """The input tokens that were read from a provider's cache."""
    cache_write_tokens: int = 0
    """The input tokens that were written to a provider's cache."""
    usd: Decimal = ZERO
    """What the model calls cost, in US dollars. Money that a tool spends is not counted."""
    model_calls: int = 0
    """How many model calls were made."""
    tool_calls: int = 0
    """How many tool calls were made."""
    estimated_calls: int = 0
    """Model calls whose real usage is unknown, and which are counted at their reservation."""
    unpriced_calls: int = 0
    """Model calls that `usd` leaves out, because the model has no known price."""
    overrun_tokens: int = 0
    """How many tokens the provider billed above the reservations. They are part of `tokens`."""
    overrun_usd: Decimal = ZERO
    """How many dollars the provider billed above the reservations. They are part of `usd`."""

    @property
    def tokens(self) -> int:
        """Input and output tokens together."""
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
    """What a model's tokens cost, in US dollars for a million tokens.

    Each argument is also an attribute. The rates are kept as `Decimal`, and `tiers` as pairs, largest first.

    Args:
        input: The rate for input tokens.
        output: The rate for output tokens.
        cache_read: The rate for input tokens that are read from a cache. With None, it is the input rate.
        cache_write: The rate for input tokens that are written to a cache. With None, it is the input rate.
        tiers: Maps a number of input tokens to the price of a whole call whose prompt is longer than that.

    Raises:
        UsageError: A rate is not an amount of zero or more.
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
        """Work out what one call costs at this price.

        Args:
            usage: The call's tokens. Its `input_tokens` decides the tier.

        Returns:
            The cost in US dollars.
        """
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

"""Finding the amount among a call's arguments, for lists and totals. No limit rests on it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

_NAMES = ("amount", "total", "price", "usd", "cents")
_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,2})?")


@dataclass(frozen=True)
class Amount:
    value: Decimal
    name: str
    """The argument's."""
    currency: str
    """The value of the argument `currency`, if there is one."""

    def to_text(self) -> str:
        """It has no spaces, so that a database can join many into one text."""
        unit = "" if self.name == "amount" and not self.currency else f":{self.name}:{self.currency}"
        return f"{self.value}{unit}"

    @classmethod
    def from_text(cls, text: str) -> "Amount":
        value, _, unit = text.partition(":")
        name, _, currency = unit.partition(":")
        return cls(Decimal(value), name or "amount", currency)


def amount_in(arguments: Mapping[str, Any]) -> Amount | None:
    """The argument `amount`, or else one whose name has that word, "total", "price", "usd" or "cents"."""
    if (name := _best_name(tuple(arguments))) is None:
        return None
    value, currency = arguments[name], arguments.get("currency")
    if type(value) not in (str, int, float) or not _NUMBER.fullmatch(str(value)):
        return None
    currency = "".join(filter(str.isprintable, currency)) if isinstance(currency, str) else ""
    return Amount(Decimal(str(value)), name, "_".join(currency.upper().split())[:20])


@lru_cache(1024)
def _best_name(names: tuple[str, ...]) -> str | None:
    if "amount" in names:
        return "amount"
    for word in _NAMES:
        for name in filter(str.isidentifier, names):
            if word in re.findall(r"[a-z]+", re.sub(r"(?=[A-Z][a-z])", "_", name).lower()):
                return name
    return None

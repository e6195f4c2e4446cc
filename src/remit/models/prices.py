"""Published prices, from the offline copy in genai-prices."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from remit.models.usage import Price


@lru_cache(256)
def published_price(model: str, provider: str, url: str, long_cache: bool, hour: int) -> Price | None:
    """`url` wins over `provider` if it is a known one's. `hour` is there to expire the cache."""
    listed = listing(model, provider, url)
    return _converted(listed.model_price, long_cache) if listed else None


def listing(model: str, provider: str, url: str) -> Any:
    from genai_prices import Usage, calc_price  # slow to import

    wheres: list[dict[str, Any]] = [{"provider_api_url": url}, {"provider_id": provider}]
    for where in wheres:
        with suppress(LookupError):
            return calc_price(Usage(), model, **where)
    return None


def _converted(listed: Any, long_cache: bool) -> Price | None:
    write = (long_cache and listed.cache_write_1h_mtok) or listed.cache_write_mtok
    rates = [listed.input_mtok, listed.output_mtok, listed.cache_read_mtok, write]
    if rates[0] is None or rates[1] is None:
        return None

    def above(tokens: int, **more: Any) -> Price:
        input, output, read, write = (_rate(rate, tokens) for rate in rates)
        return Price(input, output, cache_read=read, cache_write=write, **more)

    starts = {tier.start for rate in rates for tier in getattr(rate, "tiers", ())}
    return above(-1, tiers={start: above(start) for start in starts})


def _rate(rate: Any, above: int) -> Any:
    if not hasattr(rate, "tiers"):
        return rate
    return next((tier.price for tier in reversed(rate.tiers) if tier.start <= above), rate.base)

"""Published prices, from the offline copy in genai-prices."""

from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from remit.models.usage import Price

Variant = tuple[tuple[str, str], ...]
"""The fields that change what a call costs, with their values, such as `(("speed", "fast"),)`."""

_STANDARD = {
    "speed": {"standard"},
    "service_tier": {"auto", "default", "standard", "standard_only", "on_demand"},
    "inference_geo": {"global", "not_available"},
}


class Listed(NamedTuple):
    """Where to look a model up. `url` wins over `price_list` if it is a known provider's."""

    model: str
    price_list: str
    url: str


def variant_in(fields: dict[str, Any]) -> Variant:
    """The variant that a request's body asks for, or that a reply names."""
    given = [(name, str(fields[name])) for name in _STANDARD if fields.get(name)]
    return tuple((name, value) for name, value in given if value not in _STANDARD[name])


@lru_cache(256)
def published_price(listed: Listed, variant: Variant, long_cache: bool, hour: int) -> Price | None:
    """None if the model or this variant of it is not listed. `hour` is there to expire the cache."""
    found = _look_up(listed, variant)
    if not found:
        return None
    # genai-prices answers with the standard price for a variant that it does not have.
    variants = [dict(each.when) for each in found.model.price_variants or ()]
    return _converted(found.model_price, long_cache) if not variant or dict(variant) in variants else None


@lru_cache(256)
def published_window(listed: Listed) -> int | None:
    found = _look_up(listed, ())
    return found.model.context_window if found else None


def _look_up(listed: Listed, variant: Variant) -> Any:
    from genai_prices import Usage, calc_price  # slow to import

    wheres: list[dict[str, Any]] = [{"provider_api_url": listed.url}] if listed.url else []
    for where in [*wheres, {"provider_id": listed.price_list}] if listed.price_list else wheres:
        with suppress(LookupError):
            return calc_price(Usage(), listed.model, price_context=dict(variant) or None, **where)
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

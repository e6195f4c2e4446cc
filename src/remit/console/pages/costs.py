"""Costs for any dates, and what is left of each pool and cap."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_DOWN, Decimal
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi import Request as Http

from remit import Usage
from remit.console.actions import Seen
from remit.console.pages.dates import read_dates
from remit.console.render import page
from remit.controls import budget, caps
from remit.journal.caps import EXACT
from remit.runtime.costs import Costs

FULLEST = 5
"""How many subjects or keys of one pool or cap are listed."""

router = APIRouter()


@dataclass(frozen=True)
class Bar:
    day: date
    usage: Usage
    left: float
    width: float
    height: float
    """With `left` and `width`, in hundredths of the chart."""


@dataclass(frozen=True)
class Chart:
    first: date
    last: date
    bars: list[Bar]
    highest: Usage


@router.get("/costs")
async def costs(
    http: Http,
    seen: Seen,
    days: Annotated[int, Query(ge=1, le=3660)] = 7,
    first: str = "",
    last: str = "",
    whose: str = "",
) -> Response:
    dates, whose = read_dates(first, last), whose.strip()
    since = dates.since if any(dates) else datetime.now(UTC) - timedelta(days)
    found = await seen.costs(since, dates.until)
    return page(
        http,
        "costs",
        costs=found,
        days=None if any(dates) else days,
        filters={**dates.query, "whose": whose},
        chart=_chart(found, since.date() if since else None, dates.last),
        pools=await seen.pools(whose, FULLEST),
        caps=await seen.caps(whose, FULLEST),
        fullest=FULLEST,
        show_limit=_limit_in_words,
        show_amount=caps.shown,
        in_window=caps.in_window,
    )


def _limit_in_words(dimension: str, amount: Decimal) -> str:
    """Dollars are rounded down, so that no more seems to be left than is."""
    if dimension != "usd":
        return budget.show(dimension, amount)
    return caps.shown(amount.quantize(Decimal("0.0001"), ROUND_DOWN, EXACT), "$")


def _chart(costs: Costs, first: date | None, last: date | None) -> Chart | None:
    """Of money, or of tokens if all was free."""
    by_day = {date.fromisoformat(day): usage for day, usage in costs.by_day.items()}
    if not by_day:
        return None

    def size(usage: Usage) -> float:
        return float(usage.usd if costs.total.usd else usage.tokens)

    first, last = first or min(by_day), last or max(datetime.now(UTC).date(), *by_day)
    highest, step = max(by_day.values(), key=size), 100 / ((last - first).days + 1)
    bars = [
        Bar(
            day,
            usage,
            left=round(((day - first).days + 0.1) * step, 3),
            width=round(max(0.8 * step, 0.2), 3),
            height=round(max(100 * size(usage) / (size(highest) or 1), 1), 2),
        )
        for day, usage in by_day.items()
    ]
    return Chart(first, last, bars, highest)

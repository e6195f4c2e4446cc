"""The dates by which pages are filtered."""

from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from remit import UsageError
from remit.tables import parse_date


class Dates(NamedTuple):
    """Whole days in UTC, from the start of `first` to the end of `last`."""

    first: date | None
    last: date | None

    @property
    def since(self) -> datetime | None:
        return datetime.combine(self.first, time(), UTC) if self.first else None

    @property
    def until(self) -> datetime | None:
        if not self.last or self.last == date.max:
            return None
        return datetime.combine(self.last + timedelta(1), time(), UTC)

    @property
    def timestamps(self) -> tuple[float | None, float | None]:
        since, until = self.since, self.until
        return since.timestamp() if since else None, until.timestamp() if until else None

    @property
    def query(self) -> dict[str, str]:
        return {"first": str(self.first or ""), "last": str(self.last or "")}


def read_dates(first: str, last: str) -> Dates:
    try:
        dates = Dates(*(parse_date(each[:100]) if each.strip() else None for each in (first, last)))
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    if dates.first and dates.last and dates.first > dates.last:
        raise UsageError(f"The first day, {dates.first}, is after the last, {dates.last}.")
    return dates

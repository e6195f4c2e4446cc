"""The ledger as a download."""

from collections.abc import AsyncIterator
from itertools import islice

from fastapi import Response
from fastapi.responses import StreamingResponse

from remit.console.records import Records
from remit.display.ledger import csv_lines
from remit.journal import ledger

PAGE = 1000


async def writes_as_csv(seen: Records, wanted: ledger.Filter, opening: str = "") -> Response:
    """Every write that matches. `opening` goes before the heading."""
    first = await seen.writes(wanted, PAGE)

    async def parts() -> AsyncIterator[str]:
        yield opening + "".join(csv_lines(first))
        page = first
        while len(page) == PAGE:
            page = await seen.writes(wanted, PAGE, page[-1].id)
            yield "".join(islice(csv_lines(page), 1, None))

    headers = {"Content-Disposition": 'attachment; filename="writes.csv"'}
    return StreamingResponse(parts(), headers=headers, media_type="text/csv")

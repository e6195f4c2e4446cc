"""The ledger."""

from dataclasses import dataclass, replace
from typing import Annotated, get_args

from fastapi import APIRouter, Depends, Response
from fastapi import Request as Http

from remit import UsageError
from remit.console.actions import Seen
from remit.console.export import writes_as_csv
from remit.console.pages.dates import read_dates
from remit.console.render import page
from remit.journal import ledger
from remit.journal.amounts import amount_in
from remit.journal.write_log import WriteState

WRITES_A_PAGE = 50

router = APIRouter()


@dataclass(frozen=True)
class Filters:
    tool: str = ""
    state: str = ""
    subject: str = ""
    run: str = ""
    first: str = ""
    last: str = ""

    def wanted(self) -> ledger.Filter:
        if self.state not in ("", *get_args(WriteState)):
            raise UsageError(f"A write's state is one of: {', '.join(get_args(WriteState))}.")
        since, until = read_dates(self.first, self.last).timestamps
        run, subject = self.run.strip() or None, self.subject.strip() or None
        return ledger.Filter(run, subject, self.tool or None, self.state or None, since, until)


Filtered = Annotated[Filters, Depends()]


@router.get("/writes")
async def writes(http: Http, seen: Seen, filters: Filtered, before: str = "") -> Response:
    wanted, unknown = filters.wanted(), []
    if not (filters.state or before):
        unknown = await seen.writes(replace(wanted, state="unknown"), WRITES_A_PAGE + 1)
    found = await seen.writes(
        replace(wanted, without_unknown=not filters.state), WRITES_A_PAGE + 1, before or None
    )
    return page(
        http,
        "writes",
        unknown=unknown[:WRITES_A_PAGE],
        more_unknown=len(unknown) > WRITES_A_PAGE,
        writes=found[:WRITES_A_PAGE],
        more=len(found) > WRITES_A_PAGE,
        before=before,
        totals=await seen.write_totals(wanted),
        filters=vars(filters),
        tools=sorted({*await seen.tools_that_wrote(), filters.tool} - {""}),
        states=get_args(WriteState),
        amount_in=amount_in,
    )


@router.get("/writes.csv")
async def export(seen: Seen, filters: Filtered) -> Response:
    """Without the byte order mark, Excel would not read it as UTF-8."""
    return await writes_as_csv(seen, filters.wanted(), opening="\N{ZERO WIDTH NO-BREAK SPACE}")

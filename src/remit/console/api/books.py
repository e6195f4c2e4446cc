"""Writes, costs, and what is left of pools and caps."""

from typing import Annotated

from fastapi import Depends, Response

from remit.console import schemas
from remit.console.actions import Seen
from remit.console.api.parts import Limit, Moment, new_router
from remit.console.export import writes_as_csv
from remit.console.render import data
from remit.journal import ledger
from remit.journal.ledger_totals import Total
from remit.journal.write_log import WriteState
from remit.runtime.operations import timestamp
from remit.runtime.pools import PoolUsage

router = new_router()


async def _filter(
    run_id: str | None = None,
    subject: str | None = None,
    tool: str | None = None,
    state: WriteState | None = None,
    since: Moment = None,
    until: Moment = None,
) -> ledger.Filter:
    return ledger.Filter(run_id, subject, tool, state, timestamp(since, "since"), timestamp(until, "until"))


Wanted = Annotated[ledger.Filter, Depends(_filter)]


@router.get("/writes", response_model=list[ledger.LedgerEntry])
async def list_writes(seen: Seen, wanted: Wanted, limit: Limit = 100, before: str | None = None) -> Response:
    """The ledger, newest first. For the next page, pass the last one's id as `before`."""
    return data(await seen.writes(wanted, limit, before))


@router.get("/writes/totals", response_model=list[Total])
async def total_writes(seen: Seen, wanted: Wanted) -> Response:
    """For each tool and state, the number of writes and the sum of their amounts."""
    return data(await seen.write_totals(wanted))


@router.get("/writes.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
async def export_writes(seen: Seen, wanted: Wanted) -> Response:
    return await writes_as_csv(seen, wanted)


@router.get("/costs", response_model=schemas.Costs)
async def read_costs(seen: Seen, since: Moment = None, until: Moment = None) -> Response:
    """What was spent on models from `since` up to `until`."""
    return data(await seen.costs(since, until))


@router.get("/pools", response_model=list[PoolUsage])
async def list_pools(seen: Seen, subject: str | None = None, limit: Limit = 100) -> Response:
    """What is left of each pool: for `subject`, or else for the `limit` subjects that have used the most."""
    return data(await seen.pools(subject, limit))


@router.get("/caps", response_model=list[schemas.CapUsage])
async def list_caps(seen: Seen, key: str | None = None, limit: Limit = 100) -> Response:
    """What is left of each cap: for `key`, or else for the `limit` keys that have used the most."""
    return data(await seen.caps(key, limit))

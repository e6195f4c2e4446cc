"""The methods of `Runtime` that look after a store as a whole."""

import os
import time
from datetime import datetime, timedelta
from functools import partial
from numbers import Real
from pathlib import Path
from typing import get_args

from remit.controls.lifecycle import checked_name, checked_subject
from remit.controls.memory import Memory
from remit.engine.faults import describe
from remit.errors import Conflict, NotFound, StoreError, UsageError
from remit.journal import ledger, pools, search, spend_tables, upkeep, waits
from remit.journal.events import ENDED
from remit.journal.ledger import LedgerEntry
from remit.journal.rows import UNDOING
from remit.journal.store import Store
from remit.journal.write_log import WriteState
from remit.models.usage import Usage
from remit.runtime.cancelling import has_writes_to_undo
from remit.runtime.caps import CapUsage, usage_of
from remit.runtime.costs import Costs, costs_of
from remit.runtime.runner import Runner

_ALL = 2**62


class Operations:
    _store: Store
    _runner: Runner

    async def check(self) -> dict[str, str | None]:
        """Replay every unfinished run against this runtime's code, with no calls and no change to the store.

        Gives each run's id, with what would keep it from going on, or None.
        """
        found: dict[str, str | None] = {}
        async for row, events in upkeep.unfinished(self._store):
            try:
                if isinstance(events, StoreError):
                    found[row.id] = str(events)
                else:
                    needs_code = not row.cancelling or has_writes_to_undo(row, events)
                    found[row.id] = self._runner.replay(row, events) if needs_code else None
            except Exception as error:  # one odd run must not hide what is wrong with the others
                found[row.id] = f"Run {row.id} could not be replayed: {describe(error)}"
        return found

    async def writes(
        self,
        *,
        run_id: str | None = None,
        subject: str | None = None,
        tool: str | None = None,
        state: WriteState | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
        before: str | None = None,
    ) -> list[LedgerEntry]:
        """The ledger: every write that any run has started, newest first.

        Args:
            run_id: Only this run's.
            subject: Only those of the runs about this subject.
            tool: Only those of the tool with this name.
            state: Only those that are "started", "done", "not_done", "unknown" or "undone".
            since: Only those that started at or after this moment, which needs a time zone.
            until: Only those that started before this one.
            limit: The most to return. None is all of them.
            before: For the next page, the id of the last write of this one.

        Raises:
            UsageError: A filter is not valid.
            NotFound: No write has the id `before`.
        """
        if state not in (None, *get_args(WriteState)):
            raise UsageError(f"Unknown state {state!r}. It is one of: {', '.join(get_args(WriteState))}.")
        for name, moment in (("since", since), ("until", until)):
            if isinstance(moment, datetime) and moment.utcoffset() is None:
                raise UsageError(f"`{name}` needs a time zone, as in datetime.now(UTC) - timedelta(days=1).")
        wanted = ledger.Filter(
            run_id=None if run_id is None else checked_name(run_id, "A run's id"),
            subject=None if subject is None else checked_subject(subject),
            tool=None if tool is None else checked_name(tool, "A tool's name"),
            state=state,
            since=timestamp(since, "since"),
            until=timestamp(until, "until"),
        )
        most, last = checked_limit(limit), None if before is None else checked_name(before, "A write's id")
        return await self._store.db.run(lambda db: ledger.page(db, wanted, most, last), writes=False)

    async def caps(self, *, name: str | None = None, key: str | None = None) -> list[CapUsage]:
        """What is used and left of each cap now, by name and then with the fullest first.

        There is one entry for each total that is in use, and for each of this runtime's caps that has none.

        Args:
            name: Only this cap's.
            key: Only those of this subject, or of this key from a `per` hook.
        """
        name = None if name is None else checked_name(name, "A cap's name")
        key = None if key is None else checked_subject(key)
        return await usage_of(self._store, self._runner.caps.caps, name, key)

    async def costs(
        self, *, since: datetime | None = None, until: datetime | None = None, limit: int | None = None
    ) -> Costs:
        """What runs have spent on models.

        Args:
            since: Count only what was spent at or after this moment, and the runs that began or spent then.
                With no time zone, it is local time.
            until: Count only what was spent before this one.
            limit: Count only this many of those runs, the newest.
        """
        start, end = timestamp(since, "since") or 0.0, timestamp(until, "until")
        most = limit if limit is not None and 0 <= limit < _ALL else None
        read = partial(
            spend_tables.totals,
            since=start,
            until=spend_tables.FOREVER if end is None else end,
            most_runs=most,
        )
        return costs_of(*await self._store.db.run(read, writes=False))

    async def spent(self, pool: str, subject: str | None = None) -> Usage:
        """What has been drawn from a pool's present allowance, with calls in flight at their reservation."""
        for each in self._runner.pools:
            if each.name == pool:
                return Usage.from_json(await pools.spent(self._store, each._key(subject)))
        raise NotFound(f"This runtime has no pool named {pool!r}.")

    async def memories(self, subject: str) -> list[Memory]:
        """What is kept about a subject and has not expired."""
        found = await self._store.memories(checked_subject(subject), None)
        return [Memory.from_json(each) for each in found]

    async def forget(self, subject: str, key: str | None = None) -> int:
        """Delete one of a subject's memories, or all of them. Returns how many there were."""
        return await self._store.forget(checked_subject(subject), key)

    async def erase(self, subject: str) -> int:
        """Cancel a subject's runs, and delete them and all else that is kept about it. Returns how many.

        Their ids cannot be used again. The store's files are rewritten, and other work waits for that.
        """
        subject = checked_subject(subject)
        for row in await self._store.runs(search.RunFilter(subject=subject), _ALL):
            if any(request.kind == "unknown_outcome" for request in row.requests):
                raise Conflict(f"Run {row.id} has a write of unknown outcome. Decide its request first.")
            if row.status not in ENDED:
                await self._store.db.run(partial(waits.keep_claimed, run=row.num))
                ended = await self._runner.cancel(row.id)
                if ended.cancelling == UNDOING and ended.status not in ENDED:
                    raise Conflict(f"Run {row.id} is cancelled, and is undoing its saga. Erase after that.")
                if ended.summary.stop and (gaps := ended.summary.stop.gaps):
                    raise Conflict(f"Run {row.id} is cancelled. {gaps[0]} Look into that, and erase again.")
        return await upkeep.erase(self._store, subject, self._runner.caps.terms)

    async def prune(self, older_than: timedelta) -> int:
        """Delete the runs that ended longer ago than this. Their ids cannot be used again.

        A chat goes whole, with its runs, once nothing has happened in it for that long.
        """
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise UsageError(f"`older_than` is a timedelta, such as timedelta(days=90), not {older_than!r}.")
        return await upkeep.prune(
            self._store, time.time() - older_than.total_seconds(), self._runner.caps.terms
        )

    async def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy the store, as it is at one moment, to a new file. It is safe while the store is in use."""
        target = Path(path).expanduser().resolve()
        if target.exists() or not target.parent.is_dir():
            raise UsageError(f"A backup needs a new file in a folder that exists, which {target} is not.")
        await self._store.db.backup(target)


def checked_limit(limit: int | None) -> int:
    if limit is None:
        return _ALL
    if not isinstance(limit, Real) or limit < 1 or min(limit, _ALL) % 1:
        raise UsageError(f"A limit must be 1 or more, and a whole number, not {limit!r:.50}.")
    return int(min(limit, _ALL))


def checked_search(text: str | None) -> str:
    if text is not None and not (isinstance(text, str) and len(text) <= search.MAX_LENGTH):
        raise UsageError(f"A search is text of up to {search.MAX_LENGTH} characters.")
    return (text or "").strip()


def timestamp(moment: datetime | None, name: str) -> float | None:
    if not isinstance(moment, datetime | None):
        raise UsageError(f"`{name}` is a datetime, not {moment!r}.")
    return moment.timestamp() if moment else None

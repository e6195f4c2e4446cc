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
        """Find the unfinished runs that this runtime's code could not resume. Run it before a deploy.

        Each run is replayed against the code, with no calls and no change to the store.

        Returns:
            For the id of each unfinished run, what would keep it from going on, or None if nothing would.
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
        """Read the ledger, which has every write that any run has started. A filter that is None matches all.

        Args:
            run_id: Only the writes of this run.
            subject: Only the writes of the runs about this subject.
            tool: Only the writes of the tool with this name.
            state: Only the writes in this state: "started", "done", "not_done", "unknown" or "undone".
            since: Only the writes that started at or after this moment, which needs a time zone.
            until: Only the writes that started before this moment, which needs a time zone.
            limit: The most to return. None is all of them.
            before: To get the next page, the id of the last write of the previous one.

        Returns:
            The writes, newest first.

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
        """Find how much of each cap is used, and how much is left.

        Args:
            name: Only the totals of the cap with this name. None is every cap.
            key: Only the totals of this subject, or of this key from a `per` function. None is every total.

        Returns:
            An entry for each total that is in use, and for each of this runtime's caps that has none. They
                are ordered by name, and then with the most used first.

        Raises:
            UsageError: `name` or `key` is not printable text of 1 to 200 characters.
        """
        name = None if name is None else checked_name(name, "A cap's name")
        key = None if key is None else checked_subject(key)
        return await usage_of(self._store, self._runner.caps.caps, name, key)

    async def costs(
        self, *, since: datetime | None = None, until: datetime | None = None, limit: int | None = None
    ) -> Costs:
        """Add up what runs have spent on models.

        Args:
            since: Count only what was spent at or after this moment, and the runs that began or spent then.
                With no time zone, it is local time. None is from the start.
            until: Count only what was spent before this moment. None is up to the present.
            limit: Count only this many of those runs, the newest. None is all of them.

        Returns:
            The total, and its split by workflow, route, agent, model and day.

        Raises:
            UsageError: `since` or `until` is not a datetime.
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
        """Find how much of a pool's present allowance has been used.

        Args:
            pool: The name of one of this runtime's pools.
            subject: Whose allowance to read, if the pool has one for each subject. None reads the one that
                runs with no subject share.

        Returns:
            The usage. A call in flight counts as the most that it could cost.

        Raises:
            NotFound: This runtime has no pool of that name.
        """
        for each in self._runner.pools:
            if each.name == pool:
                return Usage.from_json(await pools.spent(self._store, each._key(subject)))
        raise NotFound(f"This runtime has no pool named {pool!r}. List it in Runtime(pools=[...]).")

    async def memories(self, subject: str) -> list[Memory]:
        """Read what runs have remembered about a subject.

        Args:
            subject: Whom the memories are about.

        Returns:
            The memories that have not expired, in order of key.

        Raises:
            UsageError: The subject is not printable text of 1 to 200 characters.
        """
        found = await self._store.memories(checked_subject(subject), None)
        return [Memory.from_json(each) for each in found]

    async def forget(self, subject: str, key: str | None = None) -> int:
        """Delete one of a subject's memories, or all of them.

        Args:
            subject: Whom the memories are about.
            key: The key of the memory to delete. None deletes them all.

        Returns:
            How many were deleted.

        Raises:
            UsageError: The subject is not printable text of 1 to 200 characters.
        """
        return await self._store.forget(checked_subject(subject), key)

    async def erase(self, subject: str) -> int:
        """Cancel a subject's runs, and delete them with its chats, requests, memories and pool balances.

        The runs' ids cannot be used again. Their writes stay in the ledger, without their run, subject,
        arguments or result. A SQLite store's files are rewritten, and other work waits for that.

        Args:
            subject: Whom to erase.

        Returns:
            How many runs were deleted.

        Raises:
            Conflict: One of the runs has a write that is in flight or of unknown outcome, or is undoing a
                saga. Nothing was deleted, but some runs may have been cancelled.
            UsageError: The subject is not printable text of 1 to 200 characters.
        """
        subject = checked_subject(subject)
        for row in await self._store.runs(search.RunFilter(subject=subject), _ALL):
            if any(request.kind == "unknown_outcome" for request in row.requests):
                raise Conflict(
                    f"Run {row.id} has a write of unknown outcome, so the subject was not erased. Decide its "
                    'request first, with "happened" or "did_not_happen", and erase again.'
                )
            if row.status not in ENDED:
                await self._store.db.run(partial(waits.keep_claimed, run=row.num))
                ended = await self._runner.cancel(row.id)
                if ended.cancelling == UNDOING and ended.status not in ENDED:
                    raise Conflict(f"Run {row.id} is cancelled, and is undoing its saga. Erase after that.")
                if ended.summary.stop and (gaps := ended.summary.stop.gaps):
                    raise Conflict(f"Run {row.id} is cancelled. {gaps[0]} Look into that, and erase again.")
        self._runner.parked.clear()  # it may hold a run that another process has since finished
        return await upkeep.erase(self._store, subject, self._runner.caps.terms)

    async def prune(self, older_than: timedelta) -> int:
        """Delete old runs that have ended, idle chats, and expired memories and events.

        The runs' ids cannot be used again. Their writes stay in the ledger, without their run, subject,
        arguments or result. A chat keeps all of its runs until the whole chat is deleted.

        Args:
            older_than: How long ago a run must have ended, or for how long nothing must have happened in a
                chat.

        Returns:
            How many runs were deleted.

        Raises:
            UsageError: `older_than` is not a timedelta, or is negative.
        """
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise UsageError(
                "`older_than` must be a timedelta of zero or more, such as timedelta(days=90), not "
                f"{older_than!r}."
            )
        return await upkeep.prune(
            self._store, time.time() - older_than.total_seconds(), self._runner.caps.terms
        )

    async def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy a SQLite store, as it is at one moment, to a new file. This is safe while the store is in use.

        Args:
            path: The file to create, in a folder that exists.

        Raises:
            UsageError: The file exists, its folder does not, or the store is in Postgres.
        """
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
        raise UsageError(f"`search` must be text of up to {search.MAX_LENGTH} characters.")
    return (text or "").strip()


def timestamp(moment: datetime | None, name: str) -> float | None:
    if not isinstance(moment, datetime | None):
        raise UsageError(f"`{name}` must be a datetime, not {moment!r}.")
    return moment.timestamp() if moment else None

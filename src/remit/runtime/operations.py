"""The methods of `Runtime` that look after a store as a whole."""

import os
import time
from datetime import datetime, timedelta
from pathlib import Path

from remit.controls.lifecycle import checked_name
from remit.controls.memory import Memory
from remit.errors import Conflict, NotFound, UsageError
from remit.journal import pools, upkeep
from remit.journal.events import ENDED
from remit.journal.store import Store
from remit.models.usage import Usage
from remit.runtime.costs import Costs, add_run
from remit.runtime.runner import Runner


class Operations:
    _store: Store
    _runner: Runner

    async def check(self) -> dict[str, str | None]:
        """Replay every unfinished run against this runtime's code, with no calls and no change to the store.

        Gives each run's id, with what would keep it from going on, or None.
        """
        return {
            row.id: None if row.cancelling else self._runner.replay(row, events)
            async for row, events in upkeep.journals(self._store, unfinished=True)
        }

    async def costs(self, *, since: datetime | None = None, limit: int | None = None) -> Costs:
        """What the runs that began at or after `since` spent on models. `limit` keeps the newest."""
        if not isinstance(since, datetime | None):
            raise UsageError(f"`since` is a datetime, not {since!r}.")
        costs = Costs()
        async for _, events in upkeep.journals(self._store, since=since.timestamp() if since else 0):
            if costs.runs == limit:
                break
            add_run(costs, events)
        return costs

    async def spent(self, pool: str, subject: str | None = None) -> Usage:
        """What has been drawn from a pool's present allowance, with calls in flight at their reservation."""
        for each in self._runner.pools:
            if each.name == pool:
                return Usage.from_json(await pools.spent(self._store, each._key(subject)))
        raise NotFound(f"This runtime has no pool named {pool!r}.")

    async def memories(self, subject: str) -> list[Memory]:
        """What is kept about a subject and has not expired."""
        found = await self._store.memories(checked_name(subject, "A subject"), None)
        return [Memory.from_json(each) for each in found]

    async def forget(self, subject: str, key: str | None = None) -> int:
        """Delete one of a subject's memories, or all of them. Returns how many there were."""
        return await self._store.forget(checked_name(subject, "A subject"), key)

    async def erase(self, subject: str) -> int:
        """Cancel a subject's runs, and delete them and all else that is kept about it. Returns how many.

        Their ids cannot be used again. The store's files are rewritten, and other work waits for that.
        """
        for row in await self._store.runs(None, None, checked_name(subject, "A subject"), 2**62, None):
            if any(request.kind == "unknown_outcome" for request in row.requests):
                raise Conflict(f"Run {row.id} has a write of unknown outcome. Settle or cancel it first.")
            if row.status not in ENDED:
                ended = await self._runner.cancel(row.id)
                if ended.summary.stop and (gaps := ended.summary.stop.gaps):
                    raise Conflict(f"Run {row.id} is cancelled. {gaps[0]} Look into that, and erase again.")
        return await upkeep.erase(self._store, subject)

    async def prune(self, older_than: timedelta) -> int:
        """Delete the runs that ended longer ago than this. Their ids cannot be used again."""
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise UsageError(f"`older_than` is a timedelta, such as timedelta(days=90), not {older_than!r}.")
        return await upkeep.prune(self._store, time.time() - older_than.total_seconds())

    async def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy the store, as it is at one moment, to a new file. It is safe while the store is in use."""
        target = Path(path).expanduser().resolve()
        if target.exists() or not target.parent.is_dir():
            raise UsageError(f"A backup needs a new file in a folder that exists, which {target} is not.")
        await self._store.db.backup(target)

"""The methods of `Runtime` that read runs and requests, and change nothing."""

from collections.abc import Collection
from datetime import datetime
from functools import partial
from typing import Any, get_args

from remit.errors import UsageError
from remit.journal import events as journal
from remit.journal import inbox, rows, staff_actions
from remit.journal.batches import Connection
from remit.journal.chat_records import ExportedChat
from remit.journal.encoding import encode
from remit.journal.requests import Request
from remit.journal.rows import RunRow
from remit.journal.schema import VERSION
from remit.journal.search import RunFilter
from remit.journal.store import Store
from remit.runtime.operations import checked_limit, checked_search, timestamp
from remit.runtime.run import Run, Status, view
from remit.runtime.runner import Runner
from remit.runtime.trace import Node, build_trace


class Queries:
    _store: Store
    _runner: Runner

    async def get(self, id: str) -> Run[Any]:
        """Read a run, without continuing it.

        Args:
            id: The run's id.

        Returns:
            The run as it is now.

        Raises:
            NotFound: There is no such run.
        """
        return self._view(await self._store.get(id))

    async def runs(
        self,
        *,
        status: Status | None = None,
        workflow: str | None = None,
        subject: str | None = None,
        search: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
        before: str | None = None,
    ) -> list[Run[Any]]:
        """List the stored runs. A filter that is None matches every run.

        Args:
            status: Only the runs with this status, such as "waiting".
            workflow: Only the runs of the workflow with this name.
            subject: Only the runs about exactly this subject.
            search: Only the runs whose id or subject contains this text, in upper or lower case.
            since: Only the runs that began at or after this moment. With no time zone, it is local time.
            until: Only the runs that began before this moment.
            limit: The most to return. None is all of them.
            before: To get the next page, the id of the last run of the previous one.

        Returns:
            The runs, newest first.

        Raises:
            UsageError: A filter is not valid.
            NotFound: No run has the id `before`.
        """
        if status not in (None, *get_args(Status)):
            raise UsageError(f"Unknown status {status!r}. It is one of: {', '.join(get_args(Status))}.")
        times = timestamp(since, "since"), timestamp(until, "until")
        wanted = RunFilter(status, workflow, subject, checked_search(search), *times)
        return [self._view(row) for row in await self._store.runs(wanted, checked_limit(limit), before)]

    async def requests(
        self,
        *,
        run_id: str | None = None,
        audiences: Collection[str] | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> list[Request]:
        """List the open requests, which people have yet to decide.

        Requests for the user of a chat are left out, unless `run_id` is given without `audiences`.
        `Chat.requests` lists those.

        Args:
            run_id: Only the requests of this run. None is every run.
            audiences: Only the requests for one of these audiences, or for no audience. None is every
                audience.
            limit: The most to return. None is all of them.
            after: To get the next page, the id of the last request of the previous one.

        Returns:
            The requests, oldest first.

        Raises:
            UsageError: `limit` is not a whole number of 1 or more.
            NotFound: No run has the id `run_id`, or no request has the id `after`.
        """
        audiences = None if audiences is None else ["", *audiences]
        return await self._store.requests(run_id, audiences, checked_limit(limit), after)

    async def request(self, id: str) -> Request:
        """Read one request, whether it is open or not.

        Args:
            id: The request's id.

        Returns:
            The request, with its `decision` if it has one.

        Raises:
            NotFound: There is no such request.
        """
        return await self._store.request(id)

    async def trace(self, id: str) -> Node:
        """Read a run as a tree of steps, calls, requests and decisions, each with its cost.

        Args:
            id: The run's id.

        Returns:
            The root of the tree. `Node.walk` goes through all of it.

        Raises:
            NotFound: There is no such run.
        """

        def read(db: Connection) -> tuple[Any, ...]:
            row = rows.find_run(db, id)
            events = rows.read_events(db, row.num)
            return row, events, inbox.of_run(db, row.num), staff_actions.on_run(db, row.num)

        row, *history = await self._store.db.run(read, writes=False)
        return build_trace(self._view(row), *history)

    async def export(self, id: str) -> dict[str, Any]:
        """Read a run's whole journal, for `remit.testing.replay` and `remit.testing.fork`.

        Args:
            id: The run's id.

        Returns:
            The journal as JSON data. It includes the run's input, and its calls' arguments and results.

        Raises:
            NotFound: There is no such run.
        """
        events = await self._store.events(id)
        exported = {"remit_journal": VERSION, "run_id": id, "events": [encode(event) for event in events]}
        if journal.creation_of(events).chat:
            read = partial(ExportedChat.export, run=await self._store.get(id), events=events)
            exported["chat"] = await self._store.db.run(read, writes=False)
        return exported

    def _view(self, row: RunRow) -> Run[Any]:
        return view(row, self._runner.step_of(row))

"""What one person may read of the store. Pages and the API read through this alone."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from fastapi import HTTPException

from remit import Node, NotFound, Request, Run, Runtime, StoreError
from remit.console.access import User, may, require
from remit.controls.lifecycle import checked_subject
from remit.journal import chat_entries, chat_list, chats, inbox, ledger, rows, spend_tables, staff_actions
from remit.journal.batches import Connection
from remit.journal.chat_list import ChatSummary
from remit.journal.ledger import LedgerEntry
from remit.journal.ledger_totals import Total, totals
from remit.journal.requests import is_for_a_chats_user
from remit.journal.search import RunFilter, distinct, runs_for
from remit.journal.staff_actions import StaffAction
from remit.runtime import caps, pools
from remit.runtime.chat_view import ChatMessage, read_page
from remit.runtime.costs import Costs
from remit.runtime.operations import checked_search
from remit.runtime.outcomes import Outcome, read_outcome

T = TypeVar("T")


@dataclass(frozen=True)
class Queue:
    count: int
    """Of all that match, and not only of this page."""
    entries: list[inbox.Entry]


@dataclass(frozen=True)
class Transcript:
    chat: ChatSummary
    messages: list[ChatMessage]
    earlier: int | None
    """Pass it as `upto` for the messages before these."""
    requests: list[Request]
    """The open ones that are for this member of staff."""
    actions: list[StaffAction]
    latest_run: str | None


class Records:
    def __init__(self, runtime: Runtime, user: User) -> None:
        self.runtime, self.user = runtime, user
        self._only = user.audiences if user.restricted else None
        """The audiences whose runs alone they see."""

    async def _read(self, work: Callable[[Connection], T]) -> T:
        return await self.runtime._store.db.run(work, writes=False)

    # Requests

    def _audiences(self) -> Collection[str] | None:
        """Those whose requests they see, with "" for none."""
        if self.user.role == "admin":
            return None
        return self.user.audiences if self.user.restricted else ["", *self.user.audiences]

    def sees(self, request: Request) -> bool:
        audiences = self._audiences()
        return audiences is None or (request.audience or "") in audiences

    def _request_filter(self, search: str, kind: str | None, audience: str | None) -> inbox.Filter:
        audiences = self._audiences()
        if audience:
            audiences = [audience] if audiences is None or audience in audiences else []
        return inbox.Filter(audiences, kind, checked_search(search))

    async def queue(
        self, search: str, kind: str | None, audience: str | None, limit: int, after: str | None
    ) -> Queue:
        wanted = self._request_filter(search, kind, audience)
        return await self._read(
            lambda db: Queue(inbox.count_open(db, wanted), inbox.most_urgent(db, wanted, limit, after))
        )

    async def decided(
        self, search: str, kind: str | None, audience: str | None, limit: int, before: str | None
    ) -> list[inbox.Entry]:
        wanted = self._request_filter(search, kind, audience)
        return await self._read(lambda db: inbox.latest_decided(db, wanted, limit, before))

    async def audiences_with_requests(self) -> list[str]:
        if self.user.role != "admin":
            return sorted(self.user.audiences)
        found = await self._read(lambda db: distinct(db, "requests", "audience"))
        return [each for each in found if each != rows.FOR_THE_USER]

    async def oldest_requests(self, run_id: str | None, limit: int, after: str | None) -> list[Request]:
        if run_id:
            await self.run(run_id)
        return await self.runtime._store.requests(run_id, self._audiences(), limit, after)

    async def request(self, id: str) -> Request:
        request = await self.runtime.request(id)
        require(self.user, "view", request.audience)
        if not self.sees(request):
            raise HTTPException(403, f"{self.user.name} sees only the requests of their own audiences.")
        return request

    async def outcome(self, request: Request) -> Outcome:
        return await self._read(partial(read_outcome, request_id=request.id))

    # Runs

    async def runs(self, wanted: RunFilter, limit: int, before: str | None) -> list[Run[Any]]:
        wanted = replace(wanted, search=checked_search(wanted.search), audiences=self._only)
        return [self.runtime._view(row) for row in await self.runtime._store.runs(wanted, limit, before)]

    async def run(self, id: str) -> Run[Any]:
        """Raises `NotFound` for one that is kept from them, as its id may say whom it is about."""

        def read(db: Connection) -> rows.RunRow:
            row = rows.find_run(db, id)
            if self._only is not None:
                query = f"{runs_for(self._only)} AND run = ? LIMIT 1"
                if not db.execute(query, (*self._only, row.num)).fetchone():
                    raise NotFound(f"There is no run {id!r} in this store.")
            return row

        return self.runtime._view(await self._read(read))

    async def trace(self, run: Run[Any]) -> Node:
        trace = await self.runtime.trace(run.id)
        if not may(self.user, "admin"):
            for node in trace.walk():
                node.details.pop("traceback", None)
        return trace

    # Writes

    async def writes(self, wanted: ledger.Filter, limit: int, before: str | None = None) -> list[LedgerEntry]:
        return await self._read(
            lambda db: ledger.page(db, replace(wanted, audiences=self._only), limit, before)
        )

    async def write_totals(self, wanted: ledger.Filter) -> list[Total]:
        return await self._read(lambda db: totals(db, replace(wanted, audiences=self._only)))

    async def tools_that_wrote(self) -> list[str]:
        if self.user.restricted:
            return [each.tool for each in await self.write_totals(ledger.Filter())]
        return await self._read(lambda db: distinct(db, "writes", "tool"))

    # Chats

    async def chats(self, search: str, taken_over: bool, limit: int, before: str | None) -> list[ChatSummary]:
        wanted = chat_list.Filter(checked_search(search), taken_over, self._only)
        return await self._read(lambda db: chat_list.latest(db, wanted, limit, before))

    async def chat(self, id: str) -> ChatSummary:
        return await self._read(lambda db: chat_list.one(db, chat_list.Filter(audiences=self._only), id))

    async def transcript(self, id: str, limit: int, upto: int | None) -> Transcript:
        chat = await self.chat(id)

        def read(db: Connection) -> Transcript:
            number = chat_entries.number_of(db, id)
            page = read_page(db, id, number, upto=chat_entries.END if upto is None else upto, newest=limit)
            waiting = [each for each in chats.open_requests(db, id) if not is_for_a_chats_user(each)]
            query = "SELECT runs.id FROM chats JOIN runs ON runs.num = latest WHERE chats.num = ?"
            latest = db.execute(query, (number,)).fetchone()
            actions, requests = staff_actions.on_chat(db, number), list(filter(self.sees, waiting))
            return Transcript(chat, *page, requests, actions, latest[0] if latest else None)

        return await self._read(read)

    # Costs

    async def costs(self, since: datetime | None, until: datetime | None) -> Costs:
        self._require_all_audiences()
        with suppress(StoreError):  # a store that cannot be written to still gives its costs
            while await spend_tables.sum_up(self.runtime._store.db):
                pass
        return await self.runtime.costs(since=since, until=until)

    async def pools(self, subject: str | None, most: int) -> list[pools.PoolUsage]:
        self._require_all_audiences()
        subject = checked_subject(subject) if subject else None
        return await pools.usage_of(self.runtime._store, self.runtime._runner.pools, subject, most)

    async def caps(self, key: str | None, most: int) -> list[caps.CapUsage]:
        self._require_all_audiences()
        if key:
            return await self.runtime.caps(key=key)
        return await caps.fullest_of(self.runtime._store, self.runtime._runner.caps.caps, most)

    def _require_all_audiences(self) -> None:
        if self.user.restricted:
            raise HTTPException(403, f"These figures cover every run, and {self.user.name} sees only some.")

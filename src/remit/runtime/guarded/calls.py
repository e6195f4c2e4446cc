"""Taking one call of another framework's agent through the gate."""

import asyncio
import json
import logging
import time
from collections.abc import Mapping
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any
from urllib.parse import quote
from uuid import UUID

from remit.controls import lifecycle
from remit.controls.definition import Proposal
from remit.controls.guarded_step import exact_arguments
from remit.controls.hooks import IN_TOOL
from remit.controls.tools import Tool
from remit.errors import NotFound, StopReason, StoreError, ToolError, UsageError
from remit.journal import clock, guarded_calls
from remit.journal.batches import Connection
from remit.journal.chat_list import GUARDED
from remit.journal.events import ENDED
from remit.journal.new_runs import NewRun
from remit.journal.requests import DEADLINE
from remit.journal.rows import RunRow
from remit.runtime.guarded.identity import identity_of
from remit.runtime.guarded.outcome import Done, NotDone, outcome_of, store_is_down
from remit.runtime.runner import HEAD_START, Runner, ignore_error, refuse_workflow_code
from remit.runtime.turns import in_order, see_through

POLL_SECONDS = 0.1

_WRITING_IN: ContextVar[tuple[str, ...]] = ContextVar("remit_writing_in", default=())
"""The chats whose turn the calls around this point have."""


@dataclass(frozen=True)
class Caller:
    """What the application says of a call. The model has no say in any of it."""

    chat: str
    subject: str | None
    context: Any
    is_anybody: bool
    """Whether neither a conversation nor a subject is named."""

    @classmethod
    def of(cls, conversation: Any, subject: Any, context: Any = None) -> "Caller":
        """Two subjects never share a conversation, whatever it is called."""
        subject = None if subject is None else _as_name(subject, "A subject")
        name = "" if conversation is None else _as_name(conversation, "A conversation")
        return cls(
            f"{GUARDED}{quote(subject or '', safe='')}/{name}", subject, context, not (name or subject)
        )


def _as_name(given: Any, what: str) -> str:
    return lifecycle.checked_name(str(given) if type(given) in (int, UUID) else given, what)


def checked_wait(wait: object) -> float:
    seconds = wait.total_seconds() if isinstance(wait, timedelta) else wait
    if isinstance(seconds, bool) or not (isinstance(seconds, int | float) and seconds >= 0):
        raise UsageError(f"`wait` must be 0 or more seconds, not {wait!r}.")
    return seconds


async def make_call(
    runner: Runner, tool: Tool[..., Any], given: Mapping[str, Any] | str, caller: Caller, wait: float
) -> Done | NotDone:
    """Make the call, or find the same one that was made before, and wait `wait` seconds for any person.

    `given` are its arguments, as values or as JSON.
    """
    refuse_workflow_code()
    if tool.writes and IN_TOOL.get() and caller.chat in _WRITING_IN.get():
        raise UsageError(f"A guarded write cannot call {tool.name}, which would wait for it to end.")
    try:
        call = _Call(
            runner, Proposal(tool, given), json.loads(given) if isinstance(given, str) else given, caller
        )
    except ToolError as refusal:
        return NotDone(str(refusal))
    try:
        return await call.outcome(time.monotonic() + wait)
    except NotFound:
        return NotDone(f"The record of this call of {tool.name} has been erased, so it has no outcome.")
    except StoreError as error:
        logging.getLogger("remit").error("A call of %s could not be recorded: %s", tool.name, error)
        return store_is_down(tool.name, may_have_started=tool.writes and call.is_stored)


class _Call:
    def __init__(self, runner: Runner, call: Proposal, given: Mapping[str, Any], caller: Caller) -> None:
        assert isinstance(call.tool, Tool)
        self._runner, self._db, self._caller = runner, runner.store.db, caller
        self._tool, self._step, self._json = call.tool, call.tool._guarded_step, call.json
        self.is_stored = False
        self._identity, self._exact = identity_of(call, given), exact_arguments(call)

    async def outcome(self, give_up: float) -> Done | NotDone:
        tool, chat = self._tool, self._caller.chat
        while True:
            async with in_order(self._runner, chat, "call") if tool.writes else nullcontext():
                posted = await self._post()
                run = await self._take_on(posted.run_id, is_new=posted.is_new, can_start=posted.can_start)
            keys = posted.keys
            if run.status not in ENDED and not keys:
                if not await self._db.run(
                    partial(guarded_calls.hold, chat=chat, run=run.num, call=self._identity)
                ):
                    await self._runner.cancel(run.id)
                    continue
                keys = self._identity.keys
            run, is_outdated = await self._wait(run, give_up), False
            if run.status in ENDED and keys and not self._stands_for_good(run):
                was_first, is_outdated = await self._db.run(partial(self._collect, run=run.num, keys=keys))
                if not was_first and run.status == "done":
                    continue  # that was another caller's, and this one is a call of its own
            return outcome_of(run, self._step, is_a_repeat=not posted.is_new, is_outdated=is_outdated)

    def _collect(self, db: Connection, run: int, keys: list[str]) -> tuple[bool, bool]:
        """Whether no other caller has had the outcome, and whether another write has been made since."""
        chat = self._caller.chat
        is_outdated = self._tool.writes and guarded_calls.has_written_since(db, chat, run)
        return guarded_calls.free(db, chat, run, keys), is_outdated

    def _stands_for_good(self, run: RunRow) -> bool:
        """Otherwise the outcome is given once, and the same call after that is a new one."""
        if not self._tool.writes or self._tool.repeatable or run.status == "failed":
            return False
        stop = run.summary.stop
        return not (
            stop and (stop.reason == StopReason.REFUSED or stop.message.endswith(f" rejected by {DEADLINE}."))
        )

    async def _post(self) -> guarded_calls.PostedCall:
        caller = self._caller
        created, fingerprint = lifecycle.creation(
            self._step, self._json, caller.context, None, caller.subject, trust_input=False
        )
        created.chat, created.is_guarded, created.exact_input = caller.chat, True, self._exact
        new = NewRun(lifecycle.new_run_id(), created, fingerprint, HEAD_START)
        post = partial(
            guarded_calls.post, run=new, call=self._identity, writes=self._tool.writes, remote=self._db.remote
        )
        posted = await self._db.run(post)
        self.is_stored = True
        if posted.is_new:
            self._runner.remember(posted.run_id, self._step)
        elif caller.is_anybody and (await self._runner.store.get(posted.run_id)).context != created.context:
            raise UsageError(
                f"The same call of {self._tool.name} was made with another context, and may have been for "
                "somebody else. Give `guarded` a `conversation` or a `subject`."
            )
        return posted

    async def _take_on(self, id: str, *, is_new: bool = False, can_start: bool = False) -> RunRow:
        """An agent that gives up on its call does not cut a write short."""

        async def work() -> RunRow:
            if self._tool.writes:
                _WRITING_IN.set((*_WRITING_IN.get(), self._caller.chat))
            if can_start:
                run = await self._runner.advance(id, as_starter=True)
                if not (run.owner or run.in_line):
                    return run
            return await see_through(self._runner, self._caller.chat, id, as_starter=is_new)

        task = self._runner.keep_going(work())
        task.add_done_callback(ignore_error)
        return await asyncio.shield(task)

    async def _wait(self, run: RunRow, give_up: float) -> RunRow:
        while run.status not in ENDED and (left := give_up - time.monotonic()) > 0:
            await asyncio.sleep(min(POLL_SECONDS, left))
            run = await self._runner.store.get(run.id)
            if run.owner or (run.wake_at and run.wake_at <= clock.now()):
                run = await self._take_on(run.id)
        return run

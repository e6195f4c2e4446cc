"""Waiting for a message's turn in its chat. The sender takes on any run ahead of it that nobody else does."""

import asyncio
import logging
import time
from contextlib import nullcontext, suppress
from weakref import WeakValueDictionary

from remit.errors import Conflict, NotFound, RemitError, StoreError
from remit.journal import chats, queue
from remit.journal.batches import Connection
from remit.journal.chats import Mover
from remit.journal.rows import RunRow
from remit.runtime.runner import Runner
from remit.runtime.worker import PUT_OFF_SECONDS

POLL_SECONDS = 0.02
LEFT_TO_ITS_SENDER_SECONDS = 0.5
"""How long another message may have had its turn before this sender takes it on."""

_locks: "WeakValueDictionary[tuple[object, ...], asyncio.Lock]" = WeakValueDictionary()


def in_order(runner: Runner, chat: str, purpose: str) -> asyncio.Lock:
    """A lock that this loop's senders to one chat get in the order in which they ask."""
    return _locks.setdefault((asyncio.get_running_loop(), runner, chat, purpose), asyncio.Lock())


async def see_through(runner: Runner, chat: str, id: str, *, as_starter: bool = False) -> RunRow:
    """Return once one of the chat's runs has ended or has to wait, whichever process has worked on it."""
    lock = in_order(runner, chat, "turn")
    needs_no_turn = False
    if lock.locked():
        needs_no_turn = not any(each.id == id and each.takes_turns for each in await movers_in(runner, chat))
    async with nullcontext() if needs_no_turn else lock:  # so that only one of them polls
        return await _Waiter(runner, chat, id, as_starter).wait()


async def movers_in(runner: Runner, chat: str) -> list[Mover]:
    """The chat's runs that can move, in the order of their turns."""
    return await runner.store.db.run(lambda db: chats.movers(db, chat), writes=False)


class _Waiter:
    def __init__(self, runner: Runner, chat: str, id: str, as_starter: bool) -> None:
        self._runner, self._store, self._chat = runner, runner.store, chat
        self._id, self._as_starter = id, as_starter
        self._passed_over: set[str] = set()
        self._first_seen: dict[str, float] = {}

    async def wait(self) -> RunRow:
        while True:
            first, has_died = await self._store.db.run(self._look, writes=False)
            if first is None:
                row = await self._store.get(self._id)
                if not (row.owner or row.in_line or row.status == "running"):
                    return row
            elif first.owner and has_died:
                await queue.recover(self._store, first.id, first.owner)
                self._first_seen[first.id] = 0
                continue
            elif first.owner or first.id in self._runner.owned:
                pass
            elif first.id == self._id:
                row = await self._runner.advance(self._id, as_starter=self._as_starter)
                if not (row.owner or row.in_line):  # it is still "running" if it was interrupted
                    return row
                self._passed_over.clear()
            elif self._is_left_alone(first):
                await self._take_on(first.id)
                continue
            await asyncio.sleep(POLL_SECONDS)

    def _look(self, db: Connection) -> tuple[Mover | None, bool]:
        """The run whose turn it is, if this one has yet to have its own, and whether its owner is dead."""
        movers = [
            each for each in chats.movers(db, self._chat) if each.owner or each.id not in self._passed_over
        ]
        if not (own := next((each for each in movers if each.id == self._id), None)):
            return None, False
        first = next(each for each in movers if each.takes_turns) if own.takes_turns else own
        return first, bool(first.owner) and not self._store.owners.is_alive(first.owner)

    def _is_left_alone(self, run: Mover) -> bool:
        since = self._first_seen.setdefault(run.id, time.monotonic())
        return run.status == "waiting" or time.monotonic() - since >= LEFT_TO_ITS_SENDER_SECONDS

    async def _take_on(self, id: str) -> None:
        self._passed_over.add(id)
        try:
            await self._runner.advance(id)
        except StoreError:
            raise
        except Conflict:  # it has another owner
            pass
        except RemitError as error:  # its code is gone or has changed, and the chat must go on without it
            logging.getLogger("remit").error("Run %s could not go on: %s", id, error)
            with suppress(NotFound):
                await queue.put_off(self._store, id, str(error), PUT_OFF_SECONDS)

"""The sweep fails, and for the right reason, when Remit is broken on purpose."""

import re
from itertools import pairwise

import pytest

from remit.agent import model_call
from remit.controls.budget import Account
from remit.controls.gate import execute, flow, locking, resolve
from remit.controls.gate.resolve import DidNotHappen
from remit.controls.verdicts import Consent, Signed
from remit.controls.writes import RunWrites
from remit.engine import execution, loop
from remit.engine.driver import Driver
from remit.engine.history import History
from remit.journal.events import Result
from remit.journal.write_log import WriteLog
from remit.runtime import opening
from tests.sweep.lives import simulate
from tests.sweep.sweep import sweep

pytestmark = pytest.mark.long


def results_are_replayed_in_another_order(patch):
    read = History.__init__

    def swap_two(self, events):
        read(self, events)
        for first, second in pairwise(self.inputs):
            # Neither led to a call, so the engine's own check for drift has nothing to go on.
            quiet = not (self.started[first.seq] or self.started[second.seq])
            if quiet and isinstance(first, Result) and isinstance(second, Result):
                at = self.inputs.index(first)
                self.inputs[at : at + 2] = second, first
                return

    patch(History, "__init__", swap_two)


def a_lost_write_is_run_again(patch):
    async def did_not_happen(*args, **kwargs):
        return DidNotHappen()

    patch(execute, "resolve", did_not_happen)


def reservations_are_ignored(patch):
    patch(Account, "fits", lambda *args: True)


def tasks_hash_by_address(patch):
    patch(loop._Ordered, "__hash__", object.__hash__)


def a_call_starts_before_its_intent_is_stored(patch):
    flush = Driver._flush

    async def launch_first(self):
        self._launch_fresh()
        await flush(self)

    patch(Driver, "_flush", launch_first)


def nobody_is_asked_to_approve(patch):
    async def approved(scope, call, need, follows):
        return call, Consent((Signed("nobody", None),), need.ask.snapshot, call.json)

    patch(flow, "approve", approved)


def cancelled_calls_are_not_waited_for(patch):
    async def carry_on(self):
        pass

    patch(Driver, "_stop_calls", carry_on)


def decisions_are_never_read(patch):
    async def ignore(self):
        self._signalled = False
        await self._store.signals(self._run, [])

    patch(Driver, "_read_signals", ignore)


def a_try_knows_only_of_writes_whose_scope_was_left(patch):
    def credit_own_block(self, block, finished):
        block.writes[finished] = None

    def leave(self, block, *, failed):
        if block.parent:
            block.parent.writes |= block.writes
        real_leave(self, block, failed=failed)

    real_leave = RunWrites.leave
    patch(RunWrites, "_credit", credit_own_block)
    patch(RunWrites, "leave", leave)


def a_retry_forgets_the_failed_tries_writes(patch):
    patch(RunWrites, "rewind", lambda *_: None)


def a_retry_goes_on_past_an_undo(patch):
    patch(opening, "_refuse_after_undoing", lambda *_: None)


def a_no_is_believed_at_once(patch):
    patch(resolve, "_end_of_attempt", lambda *_: 0)


def a_persons_no_is_believed_at_once(patch):
    patch(resolve, "_declared_end", lambda attempt, write: write.since)


def a_once_key_is_never_looked_up(patch):
    async def unique(attempt):
        return [attempt.key]

    patch(locking, "once_keys", unique)


def a_confirmed_write_stays_unknown(patch):
    patch(WriteLog, "_note_finding", lambda *_: None)


def a_reservation_keeps_its_old_price(patch):
    patch(model_call._Try, "_quote_is_stale", lambda _: False)


def an_unsent_call_is_charged(patch):
    patch(execution, "_cost_of_dropping", lambda pending: pending.call.reserved)


def failures(seeds):
    for seed in seeds:
        try:
            sweep(simulate, [seed])
        except AssertionError as failure:
            yield str(failure)


@pytest.mark.parametrize(
    ("mutate", "symptom"),
    [
        (results_are_replayed_in_another_order, "history changed|Drift"),
        (a_lost_write_is_run_again, "repeated write"),
        (reservations_are_ignored, "budget passed"),
        (tasks_hash_by_address, "history changed|Drift"),
        (a_call_starts_before_its_intent_is_stored, "repeated write|usage too low"),
        (nobody_is_asked_to_approve, "write without approval"),
        (cancelled_calls_are_not_waited_for, "task left alive"),
        (decisions_are_never_read, "hang"),
        (a_try_knows_only_of_writes_whose_scope_was_left, "repeated write"),
        (a_retry_forgets_the_failed_tries_writes, "repeated write"),
        (a_retry_goes_on_past_an_undo, "was undone"),
        (a_no_is_believed_at_once, "repeated write"),
        (a_persons_no_is_believed_at_once, "repeated write"),
        (a_once_key_is_never_looked_up, "repeated write for one `once` key"),
        (a_confirmed_write_stays_unknown, "ledger"),
        (a_reservation_keeps_its_old_price, "budget passed"),
        (an_unsent_call_is_charged, "charged but never sent"),
    ],
)
def test_the_sweep_catches_a_broken_engine(monkeypatch, mutate, symptom):
    mutate(monkeypatch.setattr)
    assert any(re.search(symptom, failure) for failure in failures(range(500)))

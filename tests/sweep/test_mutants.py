"""The sweep fails, and for the right reason, when Remit is broken on purpose."""

from itertools import pairwise

import pytest

from remit.controls.budget import Account
from remit.controls.gate import execute, flow
from remit.controls.gate.resolve import DidNotHappen
from remit.controls.verdicts import Approval
from remit.engine import loop
from remit.engine.driver import Driver
from remit.engine.history import History
from remit.journal.events import Result
from tests.sweep.lives import simulate
from tests.sweep.sweep import sweep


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
    async def approved(scope, call, need):
        return call, Approval("nobody", need.snapshot)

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
    ],
)
def test_the_sweep_catches_a_broken_engine(monkeypatch, mutate, symptom):
    mutate(monkeypatch.setattr)
    with pytest.raises(AssertionError, match=rf"^Seed \d+: .*({symptom})"):
        sweep(simulate, range(500))

"""The faults that random programs do not reach each have a test. Each is shown to catch it."""

import asyncio
import inspect
from datetime import UTC, datetime

import pytest

from remit import StoreError, ask
from remit.controls import requests
from remit.controls.gate.overdue import OVERDUE
from remit.controls.writes import RunWrites
from remit.engine import execution
from remit.engine.driver import Driver
from remit.journal import locks, queue, rows, sqlite
from remit.journal.owners import Owners
from remit.runtime import runner
from remit.runtime.trace import Node
from tests.faults import test_forks, test_late_writes, test_repeats, test_store_errors
from tests.runtime import test_odd_runs

pytestmark = pytest.mark.long


def a_store_error_abandons_the_writes_in_flight(patch):
    patch(Driver, "_keep_unsaved_results", Driver._stop_calls)
    patch(OVERDUE, "add", lambda *_: None)


def store_errors_count_as_crashes(patch):
    async def disown(store, id, unsaved):
        await queue.recover(store, id, store.owners.token)

    patch(runner, "hand_back", disown)


def a_closed_store_looks_dead_while_its_thread_runs(patch):
    patch(Owners, "stay_alive_for", lambda *_: None)


def a_lock_is_refused_while_its_holder_is_reconciled(patch):
    patch(locks, "_asks_a_person", lambda *_: True)


def an_edited_write_is_not_shown(patch):
    look_alikes = RunWrites.look_alikes
    patch(RunWrites, "look_alikes", lambda *args, in_agent: look_alikes(*args, in_agent=False))


def any_deadline_is_stored(patch):
    patch(requests.clock, "is_readable", lambda _: True)


def a_trace_is_walked_by_recursion(patch):
    def walk(self):
        yield self
        for child in self.children:
            yield from walk(child)

    patch(Node, "walk", walk)


def a_damaged_row_is_an_error(patch):
    patch(rows, "_UNREADABLE", ())


async def nothing(*args):
    return []


def a_ready_run_waits_for_the_clock(patch):
    patch(queue, "catch_up_with_clock", nothing)


def a_run_with_no_code_says_nothing(patch):
    patch(queue, "mark_lacking_code", nothing)


def an_errors_wording_decides(patch):
    patch(execution, "is_about_another_loop", lambda error: "different" in str(error))


def far_deadline(_):
    return ask("?", deadline=datetime.max.replace(tzinfo=UTC))


CAUGHT_BY = {
    a_store_error_abandons_the_writes_in_flight: (
        test_store_errors.test_a_write_in_flight_keeps_its_result_through_a_store_error
    ),
    store_errors_count_as_crashes: test_store_errors.test_store_errors_are_not_counted_as_crashes,
    a_closed_store_looks_dead_while_its_thread_runs: (
        test_store_errors.test_closing_a_failing_store_does_not_pass_for_a_death_while_a_write_runs
    ),
    a_lock_is_refused_while_its_holder_is_reconciled: (
        test_late_writes.test_a_lock_is_waited_for_while_its_holder_is_about_to_be_reconciled
    ),
    an_edited_write_is_not_shown: (
        test_repeats.test_a_models_repeat_of_an_edited_call_shows_the_approver_what_was_paid
    ),
    any_deadline_is_stored: test_odd_runs.test_what_could_not_be_read_back_is_refused_when_it_is_stored,
    a_trace_is_walked_by_recursion: test_odd_runs.test_a_very_deep_run_has_a_trace_and_a_cost,
    a_damaged_row_is_an_error: (
        test_odd_runs.test_one_damaged_run_leaves_the_lists_the_costs_and_the_check_working
    ),
    a_ready_run_waits_for_the_clock: test_odd_runs.test_a_decided_run_is_taken_on_after_the_clock_is_set_back,
    a_run_with_no_code_says_nothing: (
        test_odd_runs.test_a_run_whose_workflow_no_worker_has_says_so_until_one_has_it
    ),
    an_errors_wording_decides: test_odd_runs.test_an_errors_wording_does_not_change_what_it_is,
}
SYMPTOMS = {
    a_closed_store_looks_dead_while_its_thread_runs: TimeoutError,
    an_edited_write_is_not_shown: KeyError,
    any_deadline_is_stored: TypeError,
    a_trace_is_walked_by_recursion: RecursionError,
    a_damaged_row_is_an_error: StoreError,
    a_ready_run_waits_for_the_clock: TimeoutError,
    a_run_with_no_code_says_nothing: TimeoutError,
}
ARGUMENTS = {"odd": far_deadline, "error": "too far off", "damage": "UPDATE runs SET summary = 'x'"}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


@pytest.mark.parametrize("mutate", CAUGHT_BY)
async def test_a_test_catches_the_fault(mutate, request, monkeypatch, runtime):
    test = CAUGHT_BY[mutate]
    given = {
        name: ARGUMENTS.get(name) or request.getfixturevalue(name)
        for name in inspect.signature(test).parameters
    }
    mutate(monkeypatch.setattr)
    with pytest.raises(SYMPTOMS.get(mutate, AssertionError)):
        await test(**given)


async def with_one_token_for_all(function, world):
    Owners.forget, forget = (lambda self: hasattr(self, "token") or forget(self)), Owners.forget
    return await asyncio.to_thread(function, world)


async def with_the_parents_thread(function, world):
    sqlite.SQLite._after_fork = lambda self: self.owners.forget()
    return await asyncio.to_thread(function, world)


@pytest.mark.parametrize("mutate", [with_one_token_for_all, with_the_parents_thread])
def test_a_test_catches_a_child_that_passes_for_its_parent(mutate, world):
    with pytest.raises((AssertionError, TimeoutError)):
        test_forks.test_two_forked_children_are_two_owners_and_the_parent_works_on(world, mutate)

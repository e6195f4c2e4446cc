import pytest

from tests.sweep.lives import kill, simulate
from tests.sweep.sweep import seeds, sweep

SEEDS = seeds(default=200)
BATCH = 100


@pytest.mark.parametrize("cached", [False, True], ids=["replayed", "cached"])
@pytest.mark.parametrize("start", SEEDS[::BATCH])
@pytest.mark.long
def test_random_programs_keep_every_promise_through_simulated_crashes(start, cached):
    sweep(simulate, range(start, min(start + BATCH, SEEDS.stop)), cached=cached)


@pytest.mark.parametrize("cached", [False, True], ids=["replayed", "cached"])
def test_a_few_programs_keep_every_promise_and_go_on_from_memory_only_with_the_cache(cached):
    happened = {entry["what"] for entry in sweep(simulate, range(15), cached=cached)}
    assert ("from_memory" in happened) == cached


@pytest.mark.parametrize("seed", [2279, 2558, 7365])
def test_a_retry_that_goes_back_into_a_check_keeps_every_promise(seed):
    sweep(simulate, [seed])


@pytest.mark.parametrize("seed", [6167, 18967])
def test_a_retry_after_a_deploy_does_not_ask_again_about_a_settled_attempt(seed):
    sweep(simulate, [seed])


def test_a_reused_model_call_that_was_dearer_than_its_new_reservation_keeps_the_budget():
    sweep(simulate, [16772])


@pytest.mark.parametrize("seed", SEEDS[::30])
@pytest.mark.long
def test_random_programs_keep_every_promise_through_sigkill(seed):
    sweep(kill, [seed], cached=seed % 60 == 0)


@pytest.mark.long
def test_the_programs_reach_every_kind_of_event_and_ending():
    reached = {entry.get("how", entry["what"]) for entry in sweep(simulate, range(80))}
    assert reached >= {"crashed", "running", "waiting", "failed", "retry", "done"}
    assert reached >= {"paid", "approved", "raised", "overloaded", "breaks_before", "breaks_after"}
    assert reached >= {
        "store_error",
        "lands_late",
        "slow",
        "hiccups",
        "repeat_refused",
        "deployed",
        "retry refused",
        "cancelled",
    }


def test_a_simulated_seed_is_repeatable():
    assert sweep(simulate, range(5)) == sweep(simulate, range(5))

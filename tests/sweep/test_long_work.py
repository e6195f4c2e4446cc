import pytest

from tests.faults.harness import World
from tests.sweep.long_work import check, play, story
from tests.sweep.sweep import seeds


@pytest.mark.parametrize("seed", seeds(default=200)[::25])
@pytest.mark.long
def test_chats_events_and_sagas_keep_every_promise_through_sigkill(seed, tmp_path, store):
    world = World(tmp_path, store)
    check(story(seed), *play(seed, world), world.effects())
    assert world.effects("killed")

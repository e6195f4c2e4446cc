import pytest

from tests.faults.harness import World


@pytest.fixture
def world(tmp_path, store):
    return World(tmp_path, store)

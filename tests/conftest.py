import pytest

from remit import Runtime
from remit.agent import model_call


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
async def runtime(store):
    async with Runtime(store) as runtime:
        yield runtime


@pytest.fixture(autouse=True)
def quick_backoff(monkeypatch):
    monkeypatch.setattr(model_call, "BACKOFF_SECONDS", 0.001)

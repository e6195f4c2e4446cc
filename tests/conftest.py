import pytest

from remit import Runtime
from remit.agent import model_call


@pytest.fixture
async def runtime(tmp_path):
    async with Runtime(tmp_path / "runs.db") as runtime:
        yield runtime


@pytest.fixture(autouse=True)
def quick_backoff(monkeypatch):
    monkeypatch.setattr(model_call, "BACKOFF_SECONDS", 0.001)

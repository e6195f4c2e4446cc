"""A store of format 1 opens whole, and its runs go on from where they were."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from remit import Runtime
from remit.journal.clock import CLOCK
from remit.testing import replay
from tests.formats import version_1
from tests.formats.stores import copy_of
from tests.helpers import answer


@pytest.fixture
async def old(request, tmp_path, monkeypatch):
    version_1.effects.clear()
    store = copy_of(version_1.FOLDER, request, tmp_path)
    monkeypatch.setattr(version_1, "Runtime", lambda path, *args, **options: Runtime(store, *args, **options))
    async with version_1.runtime(tmp_path / "old") as runtime:
        yield runtime


async def test_everything_in_it_is_read_and_replays(old):
    runs = await old.runs()
    assert len(runs) == 11 and (await old.get("done")).output == "yes"
    assert list((await old.check()).values()) == [None] * 9
    assert [(memory.key, memory.value) for memory in await old.memories("C-1")] == [("city", "Leeds")]
    calls = [(await old.trace(run.id)).usage.model_calls for run in runs]
    assert sum(calls) == (await old.spent("all")).model_calls == (await old.costs()).total.model_calls > 20
    assert version_1.effects == []


def test_a_journal_exported_in_this_format_replays():
    assert replay(version_1.approval, version_1.FOLDER.with_name("journal_1.json")) == "Done."


@pytest.mark.parametrize(
    ("id", "choice", "value", "output", "effects"),
    [
        ("approval", "approve", None, "Done.", ["refund A-1", "billing turn 1", "lead turn 1"]),
        ("escalation", "refund", None, "Refunded.", ["refund A-2"]),
        ("question", "answer", 7, "7 it is", []),
        ("budget", "raise", None, "yes", ["talker turn 0"]),
        ("unknown", "did_not_happen", None, "Posted.", ["post parcel"]),
        ("crashed", "happened", "It went.", "It went.", []),
    ],
)
async def test_a_waiting_run_finishes_and_repeats_nothing(old, id, choice, value, output, effects):
    run = await answer(old, await old.resume(id), choice, value=value)
    assert (run.status, run.output, version_1.effects) == ("done", output, effects)


async def test_a_sleeping_a_failed_and_a_queued_run_finish(old):
    CLOCK.set(SimpleNamespace(time=lambda: time.time() + 61, monotonic=time.monotonic))
    runs = await asyncio.gather(*map(old.retry, ["sleep", "failed", "queued"]))
    assert [run.output for run in runs] == ["Awake.", 2.5, "yes"]


async def test_the_desks_escalation_is_paid_once(old):
    run = await answer(old, await old.get("desk"), "approve_refund")
    assert (run.status, [payout.order_id for payout in old.deps.payouts()]) == ("done", ["A-1042"])

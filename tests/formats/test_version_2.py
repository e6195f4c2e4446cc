"""A store of format 2 opens whole, and everything that waits in it goes on from where it was."""

import json
import re
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import timedelta
from decimal import Decimal

import httpx2
import pytest

from remit import Conflict
from remit.console import create_app
from remit.testing import replay
from tests.formats import version_2
from tests.formats.stores import copy_of
from tests.helpers import answer

NOTES = json.loads((version_2.FOLDER / "notes.json").read_text())
EARLIER_EFFECTS = (version_2.FOLDER / "effects.txt").read_text(encoding="utf-8").splitlines()
STATUSES = {
    "chatter": "done",
    "stopped": "stopped",
    "done": "done",
    "failed": "failed",
    "credited": "done",
    "cancelled": "cancelled",
    "refunded": "done",
    "claimed": "done",
    "approval": "waiting",
    "escalation": "waiting",
    "question": "waiting",
    "over the cap": "waiting",
    "unknown": "waiting",
    "event": "waiting",
    "saga": "waiting",
    "budget": "waiting",
    "sleep": "waiting",
    "approvers": "waiting",
    "decided": "waiting",
    "queued": "running",
    "crashed": "running",
}


@pytest.fixture
def pass_time(monkeypatch):
    """Sets the clock to a minute after the store was made, whatever today is. Call it to move on."""
    real_time = time.time
    offset = NOTES["made_at"] + 60 - real_time()
    monkeypatch.setattr(time, "time", lambda: real_time() + offset)

    def pass_time(**duration):
        nonlocal offset
        offset += timedelta(**duration).total_seconds()

    return pass_time


@pytest.fixture
async def old(request, tmp_path, pass_time):
    """A runtime on a copy of the store. Its tools write to an empty record."""
    version_2.model_requests.clear()
    record = tmp_path / "new effects.txt"
    record.touch()
    async with version_2.open_runtime(copy_of(version_2.FOLDER, request, tmp_path), record) as runtime:
        yield runtime


def new_effects(runtime):
    return runtime.deps.read_text(encoding="utf-8").splitlines()


def models_called():
    return [name for name, _ in version_2.model_requests]


def test_the_fixture_is_of_format_2_and_has_rows_in_every_table(tmp_path):
    with closing(sqlite3.connect(shutil.copy(version_2.FOLDER / "runs.db", tmp_path))) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        empty = [name for name in tables if not db.execute(f"SELECT 1 FROM {name}").fetchone()]
    assert len(tables) == 21
    assert empty == []


def test_the_fixture_names_no_folder_of_the_machine_that_made_it():
    stored = b"".join(path.read_bytes() for path in version_2.FOLDER.iterdir())
    assert set(re.findall(rb'File \\"(.*?)\\"', stored)) == {b"tests/formats/version_2.py"}


async def test_every_run_is_read_and_every_unfinished_one_replays(old):
    runs = await old.runs()
    named = {run.id: run.status for run in runs if not run.chat and run.version != "guarded"}
    assert named == STATUSES
    assert len(runs) == len(STATUSES) + 6
    assert (await old.get("done")).output == "Yes."
    assert "The scales are broken." in (await old.get("failed")).error
    assert list((await old.check()).values()) == [None] * 15
    assert new_effects(old) == []
    assert models_called() == []


def test_a_journal_exported_in_this_format_replays():
    assert replay(version_2.claim, version_2.FOLDER / "journal.json") == "Refunded $740.50 on A-6."


async def test_the_inbox_has_every_request_for_staff(old):
    requests = await old.requests()
    assert [(request.kind, request.tool) for request in requests] == [
        ("approval", "refund"),
        ("escalation", None),
        ("question", None),
        ("approval", "credit"),
        ("unknown_outcome", "post"),
        ("budget", None),
        ("approval", "wire"),
        ("approval", "pay"),
    ]
    assert requests[0].arguments == {"order_id": "A-1", "amount": "740.50"}


async def test_the_ledger_agrees_with_what_the_tools_did(old):
    writes = reversed(await old.writes())
    assert [(write.tool, write.arguments, write.state, write.approved_by) for write in writes] == [
        ("open_case", {"title": "shipping"}, "done", []),
        ("credit", {"amount": "400"}, "done", []),
        ("reserve", {"item": "flight to Oslo"}, "undone", []),
        ("reserve", {"item": "room in Oslo"}, "undone", []),
        ("undo_reserve", {"item": "room in Oslo"}, "done", []),
        ("undo_reserve", {"item": "flight to Oslo"}, "done", []),
        ("refund", {"order_id": "A-2", "amount": "25"}, "done", ["dana"]),
        ("refund", None, "done", ["dana"]),
        ("open_case", {"title": "A-6"}, "done", []),
        ("refund", {"order_id": "A-6", "amount": "740.50"}, "done", ["dana"]),
        ("open_case", {"title": "A-1"}, "done", []),
        ("open_case", {"title": "damage"}, "done", []),
        ("post", {"parcel": "lost"}, "unknown", []),
        ("reserve", {"item": "flight to Rome"}, "done", []),
        ("reserve", {"item": "room in Rome"}, "done", []),
        ("send_voucher", {"amount": 20}, "done", ["ann"]),
        ("pay", {"amount": 40}, "done", []),
        ("post", {"parcel": "sent"}, "started", []),
    ]
    # The record has each of those writes once, except for the parcel that was never posted.
    assert len([effect for effect in EARLIER_EFFECTS if not effect.startswith("look up")]) == 17
    assert len(set(EARLIER_EFFECTS)) == len(EARLIER_EFFECTS)


async def test_costs_and_pools_agree_with_the_runs(old):
    usages = [run.usage for run in await old.runs()]
    total = (await old.costs()).total
    pooled = await old.spent("monthly")
    assert total.model_calls == pooled.model_calls == sum(usage.model_calls for usage in usages) == 24
    assert total.usd == pooled.usd == sum(usage.usd for usage in usages) > 0


@pytest.mark.parametrize(
    ("id", "choice", "value", "output", "effects", "models"),
    [
        ("approval", "approve", None, "Refunded $740.50 on A-1.", ["refund A-1 740.50"], ["billing"]),
        ("escalation", "replace", None, "Replaced.", ["replace A-4 worth 740.50"], []),
        ("escalation", "deny", None, "Denied.", [], []),
        pytest.param("question", "answer", 7, f"7 came. {version_2.MANUAL}", [], [], id="question"),
        ("over the cap", "approve", None, "Credited.", ["credit 130"], []),
        ("budget", "raise", None, "Yes.", [], ["talker"]),
        ("unknown", "did_not_happen", None, "Posted.", ["post lost"], []),
        ("crashed", "happened", "It went.", "It went.", [], []),
    ],
)
async def test_a_waiting_run_finishes_and_repeats_nothing(old, id, choice, value, output, effects, models):
    run = await answer(old, await old.resume(id), choice, value=value)
    assert (run.status, run.output) == ("done", output)
    assert new_effects(old) == effects
    assert models_called() == models


async def test_a_decision_that_was_stored_but_not_acted_on_runs_with_its_edit(old):
    run = await old.resume("decided")
    assert run.output == "Refunded $60 on A-5."
    assert new_effects(old) == ["refund A-5 60"]


async def test_two_of_three_approvals_still_count_and_nobody_approves_twice(old):
    run = await old.resume("approvers")
    with pytest.raises(Conflict):
        await old.decide(run.requests[0].id, "approve", by="fay")
    assert new_effects(old) == []

    run = await answer(old, run, "approve")
    assert run.output == "Wired."
    assert new_effects(old) == ["wire 5000"]
    [write] = await old.writes(tool="wire")
    assert write.approved_by == ["lee", "fay", "dana"]


async def test_a_failed_run_is_retried_without_its_finished_write(old):
    run = await old.retry("failed")
    assert run.output == 2.5
    assert new_effects(old) == []


async def test_a_queued_run_finishes(old):
    assert (await old.resume("queued")).output == "Yes."


async def test_a_sleeping_run_wakes_at_its_time(old, pass_time):
    assert (await old.resume("sleep")).status == "waiting"
    pass_time(hours=1)
    assert (await old.resume("sleep")).output == "Awake."


async def test_an_escalation_takes_its_fallback_after_its_deadline(old, pass_time):
    pass_time(days=3)
    assert (await old.resume("escalation")).output == "Denied."
    assert new_effects(old) == []


async def test_a_run_gets_the_outside_event_that_it_waits_for(old):
    assert (await old.get("event")).waiting_for == ["invoice:1"]
    await old.send_event("invoice:1", 740)
    assert (await old.resume("event")).output == 740


async def test_an_event_that_came_early_is_kept_and_its_id_is_known(old):
    assert await old.send_event("invoice:2", 99, id="evt_early") is False
    assert (await old.run(version_2.payment, "invoice:2")).output == 55


async def test_a_waiting_saga_can_finish(old):
    await old.send_event("paid:Rome", True)
    assert (await old.resume("saga")).output == "Booked."
    assert new_effects(old) == []


@pytest.mark.parametrize("status", ["failed", "cancelled", "stopped"])
async def test_a_waiting_saga_undoes_its_earlier_writes_newest_first(old, pass_time, status):
    if status == "failed":
        await old.send_event("paid:Rome", False)
    if status == "stopped":
        pass_time(days=3)
    run = await (old.cancel("saga") if status == "cancelled" else old.resume("saga"))
    assert run.status == status
    assert new_effects(old) == [
        "release room in Rome (hold on room in Rome)",
        "release flight to Rome (hold on flight to Rome)",
    ]
    assert [write.state for write in await old.writes(run_id="saga", tool="reserve")] == ["undone"] * 2


async def test_a_once_key_gives_the_same_call_its_result_and_refuses_another(old):
    same = await old.run(version_2.refund, {"order_id": "A-2", "amount": 25}, subject="C-1")
    other = await old.run(version_2.refund, {"order_id": "A-2", "amount": 5}, subject="C-1")
    assert same.output == "Refunded $25 on A-2."
    assert other.status == "failed"
    assert new_effects(old) == []


async def test_an_erased_run_keeps_its_id_and_its_once_key(old):
    with pytest.raises(Conflict):
        await old.run(version_2.talker, "Hello", id="erased")
    run = await old.run(version_2.refund, {"order_id": "A-3", "amount": 25}, subject="C-gone")
    assert run.status == "failed"
    assert new_effects(old) == []


async def test_a_write_of_unknown_outcome_keeps_its_lock_until_it_is_settled(old):
    refused = await old.run(version_2.relabel, "lost")
    assert refused.status == "failed"
    assert new_effects(old) == []

    await answer(old, await old.get("unknown"), "happened", value="It went.")
    await old.run(version_2.relabel, "lost")
    assert new_effects(old) == ["relabel lost"]


async def test_a_cap_counts_its_earlier_use_until_the_window_has_passed(old, pass_time):
    [cap] = await old.caps()
    assert (cap.key, cap.used, cap.left) == ("C-1", Decimal(400), Decimal(100))
    assert (await old.run(version_2.credit, 101, subject="C-1")).status == "waiting"
    assert (await old.run(version_2.credit, 100, subject="C-1")).status == "done"

    pass_time(days=1, minutes=1)
    assert (await old.run(version_2.credit, 500, subject="C-1")).status == "done"
    assert new_effects(old) == ["credit 100", "credit 500"]


async def test_a_spent_pool_still_stops_its_subject_and_no_other(old):
    assert (await old.run(version_2.talker, "Hi", subject="talkative")).status == "stopped"
    assert models_called() == []
    assert (await old.run(version_2.talker, "Hi", subject="C-1")).status == "done"


async def test_a_memory_is_recalled_until_it_expires(old, pass_time):
    assert (await old.run(version_2.deliver, "lamp", subject="C-1")).output == "The lamp goes to Leeds."
    pass_time(days=365)
    assert await old.memories("C-1") == []


async def test_a_chats_waiting_confirmation_is_carried_out_once(old):
    chat = old.chat(version_2.desk, "ann/1", subject="ann")
    [request] = await chat.requests()
    assert request.message == "Take a voucher for $30?"
    run = await chat.decide(request.id, "approve")
    assert run.output == "Sent a voucher for $30."
    assert new_effects(old) == ["voucher 30"]
    assert [(message.role, message.text) for message in await chat.messages()] == [
        ("user", "My bag is late."),
        ("assistant", "I hear you."),
        ("user", "I want $20."),
        ("assistant", "Take a voucher for $20?"),
        ("assistant", "Sent a voucher for $20."),
        ("user", "And $30."),
        ("assistant", "Take a voucher for $30?"),
        ("assistant", "Sent a voucher for $30."),
    ]


async def test_a_chat_knows_its_messages_and_its_writes(old):
    chat = old.chat(version_2.desk, "ann/1", subject="ann")
    assert (await chat.send("My bag is late.", id="m1")).output == "I hear you."
    assert models_called() == []

    run = await chat.send("Send me that $20.")
    assert run.status == "done"
    assert new_effects(old) == []
    sent = [message.text for message in version_2.model_requests[0][1].messages]
    assert sent[0] == "My bag is late."
    assert "Sent a voucher for $20." in sent


async def test_a_chat_that_staff_took_over_stays_theirs_until_it_is_handed_back(old):
    chat = old.chat(version_2.desk, "bob/1", subject="bob")
    assert (await chat.send("Hello?")).output is None
    assert models_called() == []

    await chat.hand_back(by="dana")
    assert (await chat.send("Thanks.")).output == "I hear you."
    [(_, request)] = version_2.model_requests
    assert any("Dana here." in message.text for message in request.messages)


async def test_guarded_calls_are_not_asked_for_or_made_twice(old):
    pay = old.guarded(version_2.pay, conversation="ticket-7")
    assert await pay(40) == "Paid $40."
    assert "pending" in await pay(740)
    [request] = [request for request in await old.requests() if request.tool == "pay"]

    await old.decide(request.id, "approve", by="dana")
    assert [await pay(740), await pay(740)] == ["Paid $740."] * 2
    assert new_effects(old) == ["pay 740"]


@pytest.mark.parametrize(("cookie", "status"), [("signed_in", 200), ("signed_out", 401)])
async def test_a_sign_out_of_the_console_still_holds(old, cookie, status):
    transport = httpx2.ASGITransport(create_app(old, tokens=version_2.TOKENS))
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as browser:
        response = await browser.get("/", headers={"Cookie": NOTES["cookies"][cookie]})
    assert response.status_code == status

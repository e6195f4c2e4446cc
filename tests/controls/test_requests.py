import asyncio
from datetime import UTC, date, datetime, timedelta

import pytest

from remit import Conflict, NotFound, UsageError, ask, escalate
from tests.helpers import answer, payer

PAST = datetime(2020, 1, 1, tzinfo=UTC)


async def choose(_):
    package = {"facts": {"total": 740}, "policy": "3.2", "confidence": 0.4, "recommended": "replace"}
    decision = await escalate("Unclear evidence", ["replace", "deny"], **package)
    return f"{decision.choice} {decision.by} {decision.note}"


async def test_an_escalation_holds_its_package_and_takes_only_its_options(runtime):
    run = await runtime.run(choose, None)
    [request] = await runtime.requests()
    assert (request.run_id, request.message, request.options) == (
        run.id,
        "Unclear evidence",
        ["replace", "deny"],
    )
    assert request.details == {
        "facts": {"total": 740},
        "policy": "3.2",
        "confidence": 0.4,
        "recommended": "replace",
    }
    with pytest.raises(UsageError, match="replace, deny"):
        await runtime.decide(request.id, "refund", by="dana")
    with pytest.raises(UsageError, match="signed"):
        await runtime.decide(request.id, "deny", by=" ")
    with pytest.raises(NotFound):
        await runtime.decide("req_nope", "deny", by="dana")
    assert (await answer(runtime, run, "deny", note="blurry")).output == "deny dana blurry"


async def test_a_decision_is_final_and_marks_its_run_ready(runtime):
    run = await runtime.run(choose, None)
    id = run.requests[0].id
    first = await runtime.decide(id, "deny", by="dana")
    assert await runtime.decide(id, "deny", by="dana") == first == (await runtime.request(id)).decision
    for choice, by in [("replace", "dana"), ("deny", "omar")]:
        with pytest.raises(Conflict, match="deny, by dana"):
            await runtime.decide(id, choice, by=by)
    assert run.wake_at is None
    assert (await runtime.get(run.id)).wake_at is not None


async def test_a_question_is_asked_again_until_its_answer_has_the_right_type(runtime):
    async def flow(_) -> int:
        return (await ask("When did it arrive?", date)).year

    run = await answer(runtime, await runtime.run(flow, None), "answer", value="Tuesday")
    assert "not valid" in run.requests[0].details["refused"]
    assert (await answer(runtime, run, "answer", value=date(2026, 3, 1))).output == 2026


async def test_a_deadline_chooses_the_fallback(runtime):
    pay, paid = payer(needs_approval=True, approval_deadline=0)

    async def flow(_):
        decision = await escalate("Which?", ["a", "b"], deadline=PAST, fallback="b")
        return [decision.choice, decision.by, await ask("Well?", deadline=PAST, fallback="silence")]

    assert (await runtime.run(flow, None)).output == ["b", "deadline", "silence"]
    assert (await runtime.run(lambda _: ask("Well?", deadline=PAST), None)).stop.reason == "deadline"
    assert ((await runtime.run(pay, 1)).stop.reason, paid) == ("rejected", [])


async def test_a_decision_after_the_deadline_is_a_conflict(runtime, monkeypatch):
    run = await runtime.run(
        lambda _: escalate("?", ["a", "b"], deadline=timedelta(days=1), fallback="b"), None
    )
    assert run.wake_at == run.requests[0].deadline
    monkeypatch.setattr("time.time", lambda: run.wake_at.timestamp() + 1)
    with pytest.raises(Conflict, match="by deadline"):
        await runtime.decide(run.requests[0].id, "a", by="dana")
    assert (await runtime.resume(run.id)).output["choice"] == "b"


async def test_a_fallback_cannot_approve_a_call(runtime):
    pay, _ = payer()
    run = await runtime.run(
        lambda _: escalate("?", {"pay": pay.propose(1)}, deadline=1, fallback="pay"), None
    )
    assert "only a person can approve" in run.error


async def test_a_request_whose_branch_is_cancelled_is_closed(runtime):
    async def flow(_):
        tasks = [asyncio.create_task(ask(question)) for question in ("Mail?", "Phone?")]
        _, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        pending.pop().cancel()
        await ask("More?")

    first = await runtime.run(flow, None)
    run = await answer(runtime, first, "answer", value="yes")
    assert [request.message for request in run.requests] == ["More?"]
    with pytest.raises(Conflict, match="closed"):
        await runtime.decide(first.requests[1].id, "answer", by="dana", value="late")

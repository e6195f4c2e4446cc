"""Several approvals of one call. Every step here opens the store afresh, as after a restart."""

import asyncio
from datetime import timedelta

import pytest

from remit import Approval, Cap, Conflict, Runtime, UsageError, escalate, workflow
from remit.journal import clock
from remit.testing import rehearse
from tests.helpers import payer

CHAIN = [Approval("lead"), Approval("finance", when=lambda amount: amount > 1000, count=2)]


class Desk:
    def __init__(self, store, step=None, **options):
        self.pay, self.paid = payer(**{"needs_approval": None, "approvals": CHAIN} | options)
        self.store, self.step = store, step(self.pay) if step else self.pay

    def open(self):
        return Runtime(self.store, [self.step], strict=True)

    async def start(self, amount):
        async with self.open() as runtime:
            self.run = await runtime.run(self.step, amount)

    async def decide(self, by, choice="approve", **options):
        """Returns the audience that was asked."""
        [request] = self.run.requests
        async with Runtime(self.store) as runtime:
            await runtime.decide(request.id, choice, by=by, **options)
        await self.resume()
        return request.audience

    async def resume(self):
        async with self.open() as runtime:
            self.run = await runtime.resume(self.run.id)

    async def approvers(self):
        async with self.open() as runtime:
            return [write.approved_by for write in await runtime.writes()]


async def test_approvals_go_in_order_and_each_is_recorded(store):
    desk = Desk(store)
    await desk.start(5000)
    assert desk.run.requests[0].details == {"then_goes_to": "finance, finance"}
    assert [await desk.decide("lee"), await desk.decide("fay")] == ["lead", "finance"] and desk.paid == []
    assert desk.run.requests[0].details == {"already_approved_by": ["lee", "fay"]}
    assert await desk.decide("finn") == "finance"
    assert desk.paid == [5000] and await desk.approvers() == [["lee", "fay", "finn"]]


async def test_a_call_needs_only_the_approvals_that_apply(store):
    desk = Desk(store, approvals=CHAIN[1:])
    await desk.start(10)
    assert desk.paid == [10]


@pytest.mark.parametrize("name", ["lee", "Fay", " fay "])
async def test_nobody_approves_one_call_twice(store, name):
    desk = Desk(store)
    await desk.start(5000)
    await desk.decide("lee")
    await desk.decide("fay")
    with pytest.raises(Conflict, match="already approved"):
        await desk.decide(name)
    async with desk.open() as runtime:  # and the gate holds to that, whoever stored the decision
        await runtime._store.decide(
            desk.run.requests[0].id, {"choice": "approve", "by": name, "at": clock.now()}
        )
    await desk.resume()
    assert desk.paid == [] and "already approved" in desk.run.requests[0].details["refused"]
    await desk.decide(name, "reject")
    assert desk.run.status == "stopped"


async def test_an_edit_starts_the_approvals_again(store):
    desk = Desk(store)
    await desk.start(5000)
    await desk.decide("lee")
    await desk.decide("fay", arguments={"amount": 4000})
    assert desk.run.requests[0].arguments == {"amount": "4000"} and desk.paid == []
    assert [await desk.decide(name) for name in ("lee", "fay", "finn")] == ["lead", "finance", "finance"]
    assert desk.paid == [4000] and await desk.approvers() == [["lee", "fay", "finn"]]


async def test_the_first_approvers_edit_is_their_approval_and_may_call_for_more(store):
    desk = Desk(store)
    await desk.start(500)
    await desk.decide("lee", arguments={"amount": 9000})
    assert desk.paid == [] and [await desk.decide(name) for name in ("fay", "finn")] == ["finance"] * 2
    assert desk.paid == [9000]


async def test_an_edit_that_is_refused_keeps_the_approvals_of_the_call_as_it_was(store):
    desk = Desk(store, guard=lambda amount: amount < 8000)
    await desk.start(5000)
    await desk.decide("lee")
    await desk.decide("fay", arguments={"amount": 9000})
    assert [await desk.decide(name) for name in ("fay", "finn")] == ["finance"] * 2 and desk.paid == [5000]


async def test_a_record_that_changes_between_approvals_voids_them(store):
    record = {"balance": 1}
    desk = Desk(store, snapshot=lambda: record)
    await desk.start(5000)
    await desk.decide("lee")
    record["balance"] = 2
    await desk.decide("fay")
    assert desk.run.requests[0].audience == "lead" and "void" in desk.run.requests[0].details["refused"]


@pytest.mark.parametrize("approvals", [0, 1, 2])
async def test_each_approval_has_the_deadline(store, monkeypatch, approvals):
    real, hours = clock.now, []
    monkeypatch.setattr(clock, "now", lambda: real() + 3600 * sum(hours))
    desk = Desk(store, approval_deadline=timedelta(hours=1))
    await desk.start(5000)
    for name in ("lee", "fay")[:approvals]:
        hours.append(0.9)
        await desk.decide(name)
    assert desk.run.status == "waiting"
    hours.append(1.1)
    await desk.resume()
    assert (desk.run.status, desk.paid) == ("stopped", [])


async def test_only_the_tools_own_audience_can_let_a_call_pass_a_cap(store):
    desk = Desk(store, audience="treasury", caps=[Cap("payouts", 100, amount="amount")])
    await desk.start(500)
    assert [await desk.decide(name) for name in ("lee", "tess")] == ["lead", "treasury"] and desk.paid == [
        500
    ]


async def test_an_escalation_is_one_approval_and_covers_no_reason_that_it_did_not_show(store):
    def step(pay):
        @workflow
        async def desk(amount: int) -> None:
            await escalate("Pay?", {"pay": pay.propose(amount), "deny": None}, audience="lead")
            await pay(amount)

        return desk

    desk = Desk(store, step, caps=[Cap("payouts", 6000, amount="amount")])
    await desk.start(5000)
    await desk.decide("lee", "pay")
    assert [await desk.decide(name) for name in ("fay", "finn")] == ["finance"] * 2
    await desk.start(1001)
    await desk.decide("lee", "pay")
    assert desk.run.requests[0].audience == "lead" and "6,001 of 6,000" in desk.run.requests[0].message


async def test_two_people_who_approve_at_once_count_as_one_approval(store):
    desk = Desk(store, approvals=[Approval("finance", count=2)])
    await desk.start(1)
    async with desk.open() as runtime:
        decisions = [runtime.decide(desk.run.requests[0].id, "approve", by=name) for name in ("fay", "finn")]
        outcomes = await asyncio.gather(*decisions, return_exceptions=True)
    await desk.resume()
    assert sum(isinstance(each, Conflict) for each in outcomes) == 1 and desk.paid == []


async def test_an_approver_reads_the_summary_beside_the_exact_call(store):
    desk = Desk(store, summary=lambda amount: f"Pay ${amount}\nto Ann")
    await desk.start(740)
    [request] = desk.run.requests
    assert (request.message, request.tool, request.arguments) == ("Pay $740 to Ann", "pay", {"amount": "740"})


async def test_a_summary_that_fails_leaves_the_call_to_be_read(store):
    desk = Desk(store, summary=lambda amount: f"{amount:d}")
    await desk.start(740)
    assert (
        desk.run.requests[0].message == "Approve pay(amount='740')?" and "ValueError" in desk.run.warnings[0]
    )


async def test_it_survives_a_crash_at_every_commit():
    pay, _ = payer(needs_approval=None, approvals=CHAIN, caps=[Cap("payouts", 100, amount="amount")])
    rehearsal = await rehearse(pay, 5000)
    crashes = [each for each in rehearsal.outcomes if each.id.startswith("crash.")]
    assert rehearsal.ok and len(crashes) > 20 and all(len(each.writes) == 1 for each in crashes)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Approval(""),
        lambda: Approval("lead", count=0),
        lambda: payer(approvals=["lead"]),
        lambda: payer(approvals=[Approval("lead", when=lambda amuont: True)]),
    ],
)
def test_a_mistake_is_an_error_when_it_is_made(make):
    with pytest.raises(UsageError):
        make()

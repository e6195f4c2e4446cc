"""Code that changes while a run waits."""

import pytest

from remit import Agent, Drift, tool, workflow
from remit.testing import Call
from tests.faults.harness import RUN


def desk(world, inserted=False, new_schema=False, prompt="Be kind."):
    def in_cents(amount: int, currency: str = "USD") -> str:
        world.did(f"refund {amount} cents")
        return "done"

    def script(request):
        return request.instructions if request.turn else Call("refund", amount=40)

    refund = tool(in_cents, effect="write", name="refund") if new_schema else world.write("refund")
    clerk = Agent("clerk", world.model(script), instructions=prompt, tools=[refund])

    @workflow
    async def support(message: str) -> str:
        if inserted:
            await world.write("audit", needs_approval=False)(1)
        return await clerk(message)

    return support


def test_an_approval_does_not_cover_a_parameter_that_it_did_not_show(world):
    old = world.app(desk)
    old.decide(old.run().requests[0], "approve")
    [request] = world.app(desk, new_schema=True).resume().requests
    assert request.arguments == {"amount": 40, "currency": "USD"}
    assert world.effects("refund") == []


def test_an_incompatible_change_is_refused_by_name_and_leaves_the_run_intact(world):
    old = world.app(desk)
    old.decide(old.run().requests[0], "approve")
    before = old.call("trace", RUN)
    with pytest.raises(Drift, match="audit"):
        world.app(desk, inserted=True).resume()
    assert old.call("trace", RUN) == before
    assert old.resume().status == "done"
    assert world.effects() == ["model agent 0", "refund 40", "model agent 1"]


def test_a_run_resumes_after_its_prompt_is_edited_and_keeps_the_prompt_it_began_with(world):
    old = world.app(desk)
    old.decide(old.run().requests[0], "approve")
    assert world.app(desk, prompt="Be brief.").resume().output == "Be kind."
    assert world.effects("refund") == ["refund 40"]

import pytest

from remit import Budget, UsageError
from remit.models import Reply
from remit.patterns import Verdict, refine
from tests.helpers import answer, notes, payer, scripted, seen


def drafts(*texts):
    return scripted("writer", lambda request: texts[request.messages[0].text.count("An earlier draft")])


def no_promise(draft):
    return "today" not in draft or "Do not promise a date."


async def test_the_critic_is_paid_only_when_the_checks_pass_and_sees_the_facts_and_rules():
    writer = drafts("Paid today", "Meh", "Sorry")
    critic = scripted("critic", lambda r: Verdict("Be warmer.", r.messages[0].text.endswith("Sorry")))
    assert await refine(writer, critic, checks=[no_promise], rules="Be kind.")("The facts") == "Sorry"
    assert len(critic.model.requests) == 2
    assert all(text in seen(critic) for text in ("The facts", "Be kind.", "Meh"))
    assert all(text in seen(writer) for text in ("Paid today", "Do not promise a date.", "Meh", "Be warmer."))


@pytest.mark.parametrize(
    "said", ["Pass.", "It does not pass", {"feedback": "", "passed": "yes"}, Reply(stop="refused")]
)
async def test_only_a_typed_verdict_can_pass_a_draft(runtime, said):
    run = await runtime.run(refine(drafts("Hi"), scripted("critic", [said])), "x")
    assert (run.status, run.stop.partial) == ("stopped", [{"draft": "Hi", "feedback": "It was not judged."}])


@pytest.mark.parametrize(
    ("cap", "reason", "calls"),
    [({"max_rounds": 2}, "round_limit", 2), ({"budget": Budget(model_calls=1)}, "model_call_budget", 1)],
)
async def test_at_a_cap_the_failed_draft_is_never_handed_on(runtime, cap, reason, calls):
    options = {"draft": scripted("writer", ["Paid today"]), "checks": [no_promise], **cap}
    run = await runtime.run(refine(**options), "x")
    assert (run.stop.reason, len(run.stop.partial), run.usage.model_calls) == (reason, calls, calls)
    run = await runtime.run(refine(**options, fallback=lambda facts: f"Template for {facts}"), "x")
    assert (run.output, [limit.reason for limit in run.limits]) == ("Template for x", [reason])
    assert "Using the fallback" in (await notes(runtime, run))[-1]


async def test_a_person_may_accept_the_last_draft_or_stop(runtime):
    step = refine(scripted("writer", ["Paid today"]), checks=[no_promise], fallback="escalate")
    assert (await answer(runtime, await runtime.run(step, "x"), "accept_last_draft")).output == "Paid today"
    assert (await answer(runtime, await runtime.run(step, "x"), "stop")).stop.reason == "round_limit"


async def test_a_check_of_two_parameters_is_given_the_input():
    assert (
        await refine(drafts("Hello", "Hello Ann"), checks=[lambda draft, name: name in draft])("Ann")
        == "Hello Ann"
    )


async def test_a_critic_cannot_write(runtime):
    pay, paid = payer()

    async def bribed(review):
        return bool(await pay(1))

    assert ("read-only" in (await runtime.run(refine(drafts("Hi"), bribed), "x")).error, paid) == (True, [])
    with pytest.raises(UsageError, match=r"writers=\['critic'\]"):
        refine(drafts("Hi"), scripted("critic", [], tools=[pay]))

import pytest

from remit import UsageError
from remit.models import Reply
from remit.patterns import Vote, branch, vote
from tests.helpers import answer, notes, payer, scripted, seen


def panel(*choices):
    def voter(choice):
        return lambda _: 1 / 0 if choice == "fail" else choice

    return {name: voter(choice) for name, choice in zip("abcde", choices, strict=False)}


async def test_each_voter_sees_the_input_and_its_own_lens_and_the_whole_tally_comes_back(runtime):
    judge = scripted(
        "judge", lambda r: Vote("no", "Too dear") if "price" in r.messages[0].text else Vote("yes", "Fine")
    )
    run = await runtime.run(
        vote({lens: branch(judge, task=lens) for lens in ("law", "price", "risk")}), "The clause"
    )
    tally = run.output
    assert (tally.choice, tally.counts, tally.votes["price"]) == (
        "yes",
        {"yes": 2, "no": 1},
        Vote("no", "Too dear"),
    )
    assert [seen(judge, i).split() for i in range(3)] == [
        ["The", "clause", "Your", "task:", lens] for lens in ("law", "price", "risk")
    ]
    assert "price voted no. Too dear" in await notes(runtime, run)


@pytest.mark.parametrize(
    ("choices", "options", "choice", "by"),
    [
        (("yes", "yes", "fail"), {}, "yes", "threshold"),
        (("yes", "yes", "no"), {"veto": {"c": "no"}}, "no", "veto by c"),
        (("no", "no", "fail"), {"veto": {"c": "no"}}, "no", "threshold"),
        (("yes", "no"), {"on_split": lambda split: "no"}, "no", "lambda"),
    ],
)
async def test_the_threshold_a_veto_or_a_named_step_decides(choices, options, choice, by):
    tally = await vote(panel(*choices), **options)("x")
    assert (tally.choice, tally.decided_by) == (choice, by)


@pytest.mark.parametrize(
    ("choices", "options"),
    [
        (("yes", "no"), {}),
        (("yes", "no"), {"threshold": 1}),
        (("yes", "yes", "no"), {"threshold": 3}),
        (("yes", "fail", "maybe"), {}),
        (("yes", "yes", "fail"), {"veto": {"c": "no"}}),
        (("yes", "no", "no"), {"veto": {"a": "yes", "b": "no"}}),
        (("yes", "no"), {"on_split": lambda split: "perhaps"}),
    ],
)
async def test_anything_else_is_a_split_that_a_person_settles(runtime, choices, options):
    run = await runtime.run(vote(panel(*choices), **options), "x")
    tally = (await answer(runtime, run, "no")).output
    assert (tally.choice, tally.decided_by) == ("no", "dana")


async def test_a_refusing_voter_abstains_after_one_call():
    shy = scripted("shy", [Reply(stop="refused")])
    tally = await vote({**panel("yes", "yes"), "shy": shy})("x")
    assert (list(tally.abstained), len(shy.model.requests)) == (["shy"], 1)


@pytest.mark.parametrize(
    ("voters", "options", "message"),
    [
        (panel("yes"), {"threshold": 2}, "No tally of 1 voters can reach 2"),
        (panel("yes"), {"veto": {"z": "no"}}, "must map one of a"),
        (panel("yes"), {"on_split": "first"}, "never broken"),
        ({"a": scripted("a", [], tools=[payer()[0]])}, {}, "read-only"),
    ],
)
def test_a_vote_that_cannot_work_is_refused_when_built(voters, options, message):
    with pytest.raises(UsageError, match=message):
        vote(voters, **options)

from math import comb
from random import Random

import pytest

from remit import UsageError
from remit.patterns import Classifier, chosen_routes, route
from remit.patterns._calibration import lowest_threshold
from remit.technova.sheets import SAMPLE
from tests.helpers import answer, scripted


@pytest.fixture(scope="module")
def learned():
    return Classifier.from_csv(SAMPLE / "routes.csv")


@pytest.mark.parametrize(
    ("text", "output", "model_calls"),
    [("Where has my parcel got to?", "order_status", 0), ("Photosynthesis in ferns", None, 1)],
)
async def test_what_it_is_unsure_of_goes_to_a_model_and_then_a_person(
    runtime, learned, text, output, model_calls
):
    routes = {name: lambda _, name=name: name for name in learned.routes}
    run = await runtime.run(route([learned, scripted("router", ["unclear"])], routes), text)
    assert (run.output, run.usage.model_calls, len(run.requests)) == (output, model_calls, model_calls)


def test_labels_that_mean_nothing_give_no_sure_answer():
    examples = [(f"ticket number {n * 7919 % 1000}", "ab"[n * 2654435761 % 97 % 2]) for n in range(120)]
    noise = Classifier(examples)
    assert {noise.classify(text).route for text, _ in examples} == {None}
    assert "too few or too mixed" in noise.classify("ticket").reason


def test_a_cache_is_used_only_for_the_same_examples(tmp_path):
    pairs = [("my bill", "billing"), ("it crashes", "technical")]
    assert Classifier(pairs, cache=tmp_path / "c.npz").guess("my bill") == "billing"
    swapped = [("my bill", "technical"), ("it crashes", "billing")]
    assert Classifier(swapped, cache=tmp_path / "c.npz").guess("my bill") == "technical"


def test_two_spellings_of_a_route_are_refused_with_the_row(tmp_path):
    (tmp_path / "r.csv").write_text("Text;Category\na;billing\nb;Billing\n")
    with pytest.raises(UsageError, match="row 3"):
        Classifier.from_csv(tmp_path / "r.csv")


def test_a_calibrated_threshold_keeps_its_precision_as_often_as_it_says():
    """A score s is right with the chance s, so the true precision from a threshold t up is (1 + t) / 2."""
    random, precisions = Random(0), []
    for _ in range(200):
        answers = [(score := random.random(), random.random() < score) for _ in range(1500)]
        threshold, _ = lowest_threshold(answers, 1500, 0.8, 0.9)
        precisions.append((1 + threshold) / 2)
    assert sum(each < 0.8 for each in precisions) <= 20
    assert 0.8 < sorted(precisions)[100] < 0.88


@pytest.mark.parametrize(("answers", "errors"), [(47, 0), (80, 1), (1000, 40)])
def test_the_errors_that_calibration_allows_are_those_of_the_exact_binomial_test(answers, errors):
    def chance_of_at_most(most):
        return sum(comb(answers, k) * 0.05**k * 0.95 ** (answers - k) for k in range(most + 1))

    def coverage(wrong):
        tied = [(1, False)] * wrong + [(1, True)] * (answers - wrong)
        return lowest_threshold(tied, answers, 0.95, 0.9)[1].coverage

    assert chance_of_at_most(errors) <= 0.09 < chance_of_at_most(errors + 1)
    assert (coverage(errors), coverage(errors + 1)) == (1, 0)


def test_answers_with_one_score_are_taken_or_left_together():
    assert lowest_threshold([(1, True)] * 200 + [(1, False)] * 200, 400, 0.9, 0.9)[1].coverage == 0


PARCELS = [f"Where has my parcel for order A-{number} got to?" for number in range(2000, 2060)]


def test_calibration_measures_real_messages_and_answers_nothing_if_they_disagree():
    classifier = Classifier.from_csv(SAMPLE / "routes.csv", precision=0.9)
    assert "not calibrated" in classifier.classify(PARCELS[0]).reason
    found = classifier.calibrate([(text, "order_status") for text in PARCELS] + [("Ferns", None)] * 20)
    assert (found.precision, found.coverage, found.examples) == (1, 60 / 61, 61)  # a repeat counts once
    assert "calibrated on 61 messages" in classifier.classify(PARCELS[0]).reason
    for examples in ([(text, None) for text in PARCELS], [(PARCELS[0], "order_status")], []):
        assert classifier.calibrate(examples).precision is None
        assert classifier.classify(PARCELS[0]).route is None


@pytest.mark.parametrize(
    ("examples", "cause"), [([("My Bill", "billing")], "training"), ([("pay", "Billing")], "not a route")]
)
def test_calibration_refuses_examples_that_would_mislead(examples, cause):
    with pytest.raises(UsageError, match=cause):
        Classifier([("my bill", "billing"), ("it crashes", "technical")]).calibrate(examples)


async def test_the_routes_that_people_chose_are_read_from_past_runs(runtime):
    def billing(text):
        return "Done." if "bill" in text else "unsupported"

    desk = route(
        lambda text: "billing" if "!" in text else None, {"billing": billing, "technical": lambda _: "Done."}
    )
    await runtime.run(desk, "My bill!")
    await runtime.run(desk, "Not yet decided")
    await answer(runtime, await runtime.run(desk, "My bill"), "billing")
    await answer(runtime, await runtime.run(desk, "Declined, and not decided again"), "billing")
    await answer(
        runtime, await answer(runtime, await runtime.run(desk, "It crashes"), "billing"), "technical"
    )
    assert await chosen_routes(runtime) == [("It crashes", "technical"), ("My bill", "billing")]
    assert await chosen_routes(runtime, name="another") == []

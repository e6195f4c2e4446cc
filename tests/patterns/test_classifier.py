import pytest

from remit import UsageError
from remit.patterns import Classifier, route
from remit.technova.sheets import SAMPLE
from tests.helpers import scripted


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

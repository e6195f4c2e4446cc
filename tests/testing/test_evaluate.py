from decimal import Decimal

import pytest

from remit import Agent, Budget, ModelError, UsageError, escalate, workflow
from remit.memory import recall, remember
from remit.models import Price
from remit.testing import Case, ScriptedModel, Variant, evaluate
from tests.helpers import payer

CASES = [Case(word, word.upper()) for word in ("a", "b", "c", "d")]


def echo():
    return ScriptedModel(lambda request: request.messages[0].text, price=Price(3, 15))


async def test_variants_are_scored_side_by_side_and_one_bad_case_ends_nothing():
    pay, paid = payer()
    seen = []

    @workflow
    async def moody(word: str):
        seen.append(word)
        await pay(1)
        if word == "a":
            raise KeyError(word)
        return (
            await escalate("Look.", ["ok"])
            if word == "b"
            else word * seen.count(word)
            if word == "c"
            else word
        )

    found = await evaluate(
        {"moody": moody, "echo": Variant(Agent("a", "anthropic:x"), echo())}, CASES, repeats=2
    )
    figures = [(s.runs, s.pass_rate, s.all_pass_rate, s.escalated, s.usage.model_calls) for s in found.scores]
    assert figures == [(8, 3 / 8, 1 / 4, 1 / 4, 0), (8, 1, 1, 0, 8)]
    assert found.scores[1].interval == pytest.approx((0.5101, 1), abs=1e-4)
    assert paid == [] and "stand-in: pay" in found.notes[0]


async def test_the_budget_holds_across_runs_and_a_resume_repeats_nothing(tmp_path):
    agent = Agent("a", echo(), max_output_tokens=10)
    options = {"store": tmp_path / "eval.db", "concurrency": 3}
    first = await evaluate({"a": agent}, CASES, budget=Budget(usd="0.0002"), **options)
    assert 0 < first.not_run < 4 and first.scores[0].usage.usd <= Decimal("0.0002")
    second = await evaluate({"a": agent}, CASES, **options)
    assert (second.not_run, second.scores[0].pass_rate, len(agent.model.requests)) == (0, 1, 4)


async def test_no_run_remembers_another():
    @workflow(subject="who")
    async def flow(_: str):
        old = await recall("met")
        await remember("met", "yes", source="test", expires=None)
        return [old, await recall("met")]

    found = await evaluate({"a": flow}, [Case("x", [None, "yes"], context={"who": "a"})], repeats=2)
    assert found.scores[0].pass_rate == 1


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("c.csv", "input,expected\n1,1\n,2", "line 3: there is no input"),
        ("c.csv", "input\n1\nmany", "line 3: The input"),
        ("c.csv", "id,input\na,1\na,2", "line 3: The id"),
        ("c.csv", "input,context\n1,\n2,{", "line 3: the context"),
        ("c.jsonl", '{"input": 1}\n\n{"input": ', "line 3 is not valid JSON"),
        ("c.jsonl", '{"input": 1}\n[]', "line 2: each line"),
        ("c.jsonl", "", "no cases"),
    ],
)
async def test_a_bad_row_is_named_before_anything_is_spent(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    agent = Agent("a", echo(), input=int)
    with pytest.raises(UsageError, match=cause):
        await evaluate({"a": agent}, tmp_path / name)
    assert not agent.model.requests


async def test_a_spreadsheets_file_gives_typed_inputs_and_its_other_columns(tmp_path):
    def total(numbers: list[int]) -> int:
        return sum(numbers)

    (tmp_path / "c.csv").write_text("Sums\n\nInput;Expected;At Least\n[1, 2];3;9\n", "utf-8-sig")
    assert (await evaluate({"a": total}, tmp_path / "c.csv")).trials[0].passed
    checks = [lambda run, case: run.output >= int(case.fields["at_least"]) or "Too small."]
    assert (await evaluate({"a": total}, tmp_path / "c.csv", checks=checks)).trials[0].problem == "Too small."


async def test_amounts_compare_as_amounts_and_a_case_that_checks_nothing_is_called_out():
    def same(amount: Decimal) -> Decimal:
        return amount

    found = await evaluate({"a": same}, [Case("40", "40.00"), Case("40", 41), Case("1")])
    assert [trial.passed for trial in found.trials] == [
        True,
        False,
        True,
    ] and "1 of the cases" in found.notes[0]


async def test_a_resume_tries_a_providers_failure_again_and_another_model_afresh(tmp_path):
    down = [ModelError("Bad key", status=401)]
    flaky = ScriptedModel(lambda request: down.pop() if down else "A")
    rates = []
    for model in (flaky, flaky, ScriptedModel(["wrong"], name="other")):
        found = await evaluate({"a": Variant(Agent("a", flaky), model)}, CASES[:1], store=tmp_path / "e.db")
        rates.append(found.scores[0].pass_rate)
    assert rates == [0, 1, 0]

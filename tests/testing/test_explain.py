from decimal import Decimal
from functools import wraps
from itertools import count
from random import Random

import pytest

from remit import Agent, Budget, Context, ModelError, Runtime, Step, tool, workflow
from remit import patterns as p
from remit.models import Price
from remit.testing import Call, ScriptedModel, explain
from tests.helpers import payer

WINDOW = 50_000


@tool(effect="read")
async def look(page: int) -> int:
    return page


class Composer:
    """Random compositions, on models that do all they can to keep going."""

    def __init__(self, seed):
        self.random, self.numbers = Random(seed), count()

    def respond(self, request):
        roll, number, schema = self.random.random(), next(self.numbers), str(request.output_schema)
        if roll < 0.1:
            return ModelError("Overloaded", status=529) if roll < 0.07 else ""
        if request.tools and roll < 0.6:
            name = request.tools[-1].name
            return [
                Call(name, **{"page": number} if name == "look" else {"objective": "x", "must_find": []})
            ] * 2
        answers = {
            "subtasks": {
                "subtasks": [{"worker": "a", "objective": "x", "must_find": ["y"], "out_of_scope": "z"}]
            },
            "depends_on": p.Plan(
                [p.PlanStep(f"s{number}{n}", "a", "x", replan_after=True) for n in range(2)]
            ),
            "passed": p.Verdict("No.", False),
            "new_tasks": p.Contribution("x", [f"task {number}"]),
            "findings": p.Report([]),
            "choice": p.Vote(self.random.choice(["yes", "no"]), ""),
            "'to'": p.Handoff(str(number), self.random.choice("ab")),
            "unclear": self.random.choice("ab"),
        }
        return next(
            (said for key, said in answers.items() if key in schema), "unsupported" if roll > 0.8 else "x"
        )

    def budget(self):
        amount = self.random.randint(1, 20)
        budgets = [Budget(model_calls=amount), Budget(tokens=amount * 300), Budget(usd=Decimal(amount) / 500)]
        return self.random.choice([*budgets, *[None] * 6])

    def agent(self, depth=0):
        model = ScriptedModel(
            self.respond, price=Price(3, 15), context_window=WINDOW, max_attempts=self.random.randint(1, 2)
        )
        tools = self.random.choice([[], [], [], [look], [self.agent(depth - 1)] if depth > 0 else []])
        name, turns = f"agent{next(self.numbers)}", self.random.randint(1, 2)
        return Agent(name, model, tools=tools, max_turns=turns, max_output_tokens=200, budget=self.budget())

    def step(self, depth):
        if not depth:
            return self.agent(1)
        most, agent, named = (
            self.random.randint(1, 3),
            self.agent,
            {"name": f"p{next(self.numbers)}", "budget": self.budget()},
        )

        def inner():
            return self.step(depth - 1).replace(input=None) if self.random.random() < 0.7 else agent()

        def two():
            return {"a": inner(), "b": inner()}

        def plain():
            called = inner()
            return Step(lambda input: called(input), **named)

        makers = [
            lambda: p.chain(inner(), p.gate(lambda _: "No.", repair=agent(), max_repairs=most), **named),
            lambda: p.chain(inner(), inner(), **named),
            lambda: p.route(agent(), two(), max_reroutes=most - 1, **named),
            lambda: p.parallel(two(), on_failure=["retry"] * most, **named),
            lambda: p.vote([agent(), agent()], on_split=agent(), **named),
            lambda: p.refine(inner(), agent(), max_rounds=most, fallback=inner(), **named),
            lambda: p.plan(agent(), two(), agent(), max_steps=2, max_replans=most - 1, **named),
            lambda: p.supervise(
                agent(), two(), max_rounds=most, max_subtasks=2, slices=self.budget(), **named
            ),
            lambda: p.handoff({"a": agent(), "b": agent()}, max_handoffs=most, **named),
            lambda: p.swarm(two(), max_tasks=most, **named),
            plain,
        ]
        return self.random.choice(makers)()


@pytest.mark.parametrize("block", range(4))
async def test_no_run_exceeds_its_bound(block):
    shares = []
    for seed in range(block * 50, block * 50 + 50):
        step = Composer(seed).step(seed % 3)
        bound, run = explain(step).bound, await Runtime(":memory:").run(step, "Go.")
        assert run.status != "failed" or "ModelError" in run.error, (seed, run.error)
        for name, most in bound.limits.items():
            assert getattr(run.usage, name) <= most, (seed, name)
        shares.append(run.usage.model_calls / (bound.model_calls or 1e9))
    assert max(shares) == 1  # so the bounds are not met merely by being huge


def test_a_bound_is_worked_out_from_turns_attempts_window_and_price():
    model = ScriptedModel([], price=Price(3, 15), context_window=1000, max_attempts=2)
    agent = Agent("writer", model, max_turns=3, max_output_tokens=100)
    bound = explain(p.refine(agent, checks=[lambda text: len(text) < 9], max_rounds=2)).bound
    assert bound == Budget(model_calls=12, tool_calls=0, tokens=13_200, usd="0.054")
    assert explain(Agent("a", "anthropic:claude-haiku-4-5", max_turns=1)).bound.tokens == 3 * (200_000 + 4096)


def test_plain_code_says_so_and_is_bound_by_its_budget():
    pay, _ = payer(needs_approval=lambda amount: amount > 5)
    clerk = Agent('clerk"]', "anthropic:x", tools=[pay])

    @workflow(budget=Budget(usd=1))
    async def flow(text: str):
        return await clerk(text)

    found = explain(flow)
    assert found.hidden and found.bound == Budget(usd=1, model_calls=500, tool_calls=2000)
    assert 'n2["pay<br>write, may need approval"]' in found.mermaid() and 'clerk"' not in found.mermaid()


def test_a_call_through_a_decorator_or_deps_is_not_taken_for_none():
    async def inner(text: str) -> str: ...

    def through_deps(text, ctx: Context):
        return ctx.deps(text)

    assert explain(wraps(inner)(lambda text: inner(text))).hidden and explain(through_deps).hidden

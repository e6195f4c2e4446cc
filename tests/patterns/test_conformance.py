"""One suite for all ten patterns: nested, around an approval, under crashes and under tight budgets."""

import itertools

import pytest

from remit import Agent, Budget, Runtime, StoreError, tool, workflow
from remit.patterns import (
    Contribution,
    Finding,
    Handoff,
    Plan,
    PlanStep,
    Report,
    Subtask,
    Verdict,
    Vote,
    chain,
    gate,
    handoff,
    parallel,
    plan,
    refine,
    route,
    supervise,
    swarm,
    vote,
)
from remit.testing import Call, ScriptedModel


class World:
    """Builds the patterns. Each has model calls of its own, and runs `inner` once in one of its roles."""

    def __init__(self):
        self.calls, self.effects = 0, []

    def agent(self, name, *script, **options):
        def reply(request):
            self.calls += 1
            return script[min(request.turn, len(script) - 1)]

        return Agent(name, ScriptedModel(reply), **options)

    def leaf(self, effect):
        @tool(effect=effect, needs_approval=True)
        async def act() -> str:
            self.effects.append(effect)
            return "acted"

        return self.agent("leaf", Call("act"), "leaf done", tools=[act])

    def build(self, pattern, inner, level):
        agent = self.agent

        def slot(answer):
            async def step(given):
                return answer(await inner("the task"))

            return workflow(step, name=f"slot{level}")

        text, task = slot(lambda _: "inner done"), Subtask(f"slot{level}", "Do it", ["all"], "none")
        writers = {"writers": ["slot0", "slot1", "leaf"]}
        match pattern:
            case "chain":
                return chain(agent("first", "one"), gate(lambda _: True), text, agent("last", "two"))
            case "route":
                return route(agent("sorter", "b"), {"a": agent("unused", "no"), "b": text})
            case "parallel":
                return parallel({"a": agent("a", "one"), "b": text, "c": agent("c", "two")})
            case "vote":
                return vote({"a": agent("a", Vote("yes")), "b": slot(lambda _: "yes")}, **writers)
            case "plan":
                steps = [PlanStep("1", "a", "First"), PlanStep("2", text.name, "Second", ["1"])]
                return plan(
                    agent("planner", Plan(steps)), [agent("a", "one"), text], agent("sum", "all"), **writers
                )
            case "agent":
                return agent(f"loop{level}", Call(text.name, given="x"), "all", tools=[text], max_depth=2)
            case "refine":
                return refine(text, agent("critic", Verdict("", True)))
            case "supervise":
                other = agent("a", Report([Finding("fact", "source", 1)]))
                template = [task, Subtask("a", "Look", ["all"], "none")]
                return supervise(
                    agent("boss", {"answer": "all"}),
                    [text, other],
                    template=template,
                    max_rounds=2,
                    max_depth=2,
                    **writers,
                )
            case "handoff":
                edges = {"a": [text.name], text.name: ["b"], "b": ["a", "done"]}
                return handoff([agent("a", "one"), text, agent("b", Handoff("two", "done"))], edges)
            case "swarm":
                return swarm([slot(lambda _: Contribution("done")), agent("a", Contribution("done"))])

    def nested(self, *patterns):
        """A swarm cannot write, so what it holds is a read that needs approval."""
        step = self.leaf("read" if "swarm" in patterns else "write")
        for level, pattern in enumerate(reversed(patterns)):
            step = self.build(pattern, step, level)
        return step


PATTERNS = ["chain", "route", "parallel", "vote", "plan", "agent", "refine", "supervise", "handoff", "swarm"]
PAIRS = list(itertools.product(PATTERNS, repeat=2))


async def finish(runtime, step, world, **options):
    """Answer whatever is asked, truthfully, until the run ends. Returns it and the kinds of request."""
    run, asked = await runtime.run(step, "go", id="r", **options), []
    while run.status == "waiting":
        request = run.requests[0]
        asked.append(request.kind)
        happened = "happened" if world.effects else "did_not_happen"
        await runtime.decide(
            request.id, happened if request.kind == "unknown_outcome" else request.options[0], by="dana"
        )
        run = await runtime.resume("r")
    return run, asked


async def clean_run(*patterns):
    world = World()
    return world, *await finish(Runtime(":memory:"), world.nested(*patterns), world)


@pytest.mark.parametrize(("outer", "inner"), PAIRS)
@pytest.mark.long
async def test_nested_around_an_approval_it_waits_once_acts_once_and_repeats_no_model_call(outer, inner):
    world, run, asked = await clean_run(outer, inner)
    assert (run.status, run.limits, asked, len(world.effects)) == ("done", [], ["approval"], 1)
    assert world.calls == run.usage.model_calls


class Crash(StoreError):
    pass


def crash_at(runtime, number, after):
    """The store takes nothing more from that write on, as if the process had died there."""
    store, count = runtime._store, itertools.count()
    state = {"dead": False}

    def guarded(write):
        async def wrapper(*args, **kwargs):
            now = not state["dead"] and next(count) == number
            if now and after:
                await write(*args, **kwargs)
            state["dead"] |= now
            if state["dead"]:
                raise Crash
            return await write(*args, **kwargs)

        return wrapper

    store.append, store.release = guarded(store.append), guarded(store.release)


@pytest.mark.parametrize(
    "patterns",
    [(each,) for each in PATTERNS] + list(zip(PATTERNS, PATTERNS[3:] + PATTERNS[:3], strict=True)),
    ids="-".join,
)
@pytest.mark.long
async def test_after_a_crash_at_each_journal_write_it_ends_as_it_would_have(patterns):
    _, clean, _ = await clean_run(*patterns)
    for number, after in ((n, after) for n in itertools.count() for after in (False, True)):
        world, runtime = World(), Runtime(":memory:")
        step = world.nested(*patterns)
        crash_at(runtime, number, after)
        try:
            await finish(runtime, step, world)
        except Crash:
            del runtime._store.append, runtime._store.release
        else:
            assert number > 5
            return
        run, _ = await finish(runtime, step, world)
        assert (run.status, run.output) == ("done", clean.output), (number, after)
        assert world.effects == ["write"] or set(world.effects) == {"read"}, (number, after)
        assert world.calls <= run.usage.model_calls


@pytest.mark.parametrize(("outer", "inner"), PAIRS)
@pytest.mark.long
async def test_with_the_budget_running_out_at_each_call_it_keeps_within_it_and_says_so(outer, inner):
    full, _, _ = await clean_run(outer, inner)
    for limit in range(full.calls):
        world = World()
        run, asked = await finish(
            Runtime(":memory:"), world.nested(outer, inner), world, budget=Budget(model_calls=limit)
        )
        assert (world.calls, run.limits[0].reason) == (limit, "model_call_budget")
        assert len(world.effects) <= 1
        assert (run.status, run.stop.reason, set(asked) - {"approval"}) == (
            "stopped",
            "model_call_budget",
            set(),
        )
        assert run.stop.partial is not None

"""Makes a random program from a seed, and runs it as workflow code."""

import asyncio
from dataclasses import dataclass, field
from random import Random

import remit
from remit import Agent, Budget, Step, Stopped, ToolError

LEAVES = {"read": 4, "write": 6, "insist": 1, "sleep": 2, "escalate": 1, "agent": 5, "clock": 1}
BRANCHES = {"sequence": 4, "gather": 3, "group": 3, "race": 3, "completed": 1, "workflow": 3}
WRAPPERS = {"wait_for": 2, "timeout": 2, "abandon": 1}
REFUSALS = ("The guard of", "is read-only here", "times and did not happen")


@dataclass
class Part:
    """A part's `path` starts with those of the parts around it, and so says which budgets it is under."""

    kind: str
    path: str
    seconds: float
    parts: list["Part"] = field(default_factory=list)
    budget: Budget | None = None
    tool: str = ""
    fault: str = ""
    turns: list[list["Part"]] = field(default_factory=list)

    def walk(self):
        yield self
        for part in self.parts:
            yield from part.walk()

    def __str__(self):
        said = [
            self.path,
            self.kind,
            self.seconds,
            self.tool,
            self.fault,
            self.budget and self.budget.to_json(),
        ]
        return "\n".join([" ".join(str(each) for each in said if each), *map(str, self.parts)])


def generate(seed, *, long_sleeps=True):
    rng = Random(seed)

    def pick(weights):
        return rng.choices(list(weights), list(weights.values()))[0]

    def budget():
        limits = {
            "model_calls": rng.randint(1, 8),
            "tool_calls": rng.randint(2, 12),
            "tokens": rng.randint(500, 4000),
            "usd": f"0.{rng.randint(3, 25):03}",
            "active_seconds": rng.randint(10, 100) / 1000,
        }
        chosen = dict(rng.sample(sorted(limits.items()), rng.randint(1, 2)))
        return Budget(**chosen, when_spent=pick({"stop": 4, "ask": 1})) if rng.random() < 0.5 else None

    def make(path, depth, kind=None):
        kind = kind or pick(LEAVES if rng.random() > depth / 2.5 else BRANCHES | WRAPPERS)
        part = Part(kind, path, rng.randint(1, 20) / 1000)
        if kind in BRANCHES or kind in WRAPPERS:
            count = rng.randint(2, 3) if kind in BRANCHES else 1
            part.parts = [make(f"{path}{n}", depth - 1) for n in range(count)]
        if kind in ("workflow", "agent"):
            part.budget = budget()
        if kind == "agent":
            calls = {"read": 3, "write": 3} | ({"agent": 1, "workflow": 1} if depth > 0 else {})
            part.parts = [make(f"{path}{n}", depth - 1, pick(calls)) for n in range(rng.randint(0, 3))]
            cut = rng.randint(0, len(part.parts))
            part.turns = [turn for turn in (part.parts[:cut], part.parts[cut:]) if turn]
            part.fault = pick({"": 12, "fails": 1, "overloaded": 2})
        elif kind == "read":
            part.fault = pick({"": 10, "fails": 2, "shared": 4})
        elif kind in ("write", "insist", "escalate"):
            traits = ["idempotent", "approved", "guarded", "locked", "reconciled"]
            part.tool = "_".join(["pay", *(trait for trait in traits if rng.random() < 0.3)])
            part.fault = pick({"": 14, "fails": 1, "breaks_before": 1, "breaks_after": 1})
        elif kind == "sleep" and rng.random() < 0.15 and long_sleeps:
            part.seconds = 100
        return part

    return make("p", rng.randint(2, 4), "workflow")


class Program:
    def __init__(self, root, world):
        self.world, self.open = world, 0
        self.writers = [part.path for part in root.walk() if part.kind == "agent"]
        self.main = self.step(root)

    def step(self, part):
        if part.kind == "agent":
            tools = [self.callable(each) for each in part.parts]
            return Agent(
                part.path,
                self.world.model(part),
                tools={tool.name: tool for tool in tools}.values(),
                budget=part.budget,
                max_output_tokens=200,
                max_depth=9,
            )

        async def body(path: str) -> str:
            await self.gather(part) if part.seconds > 0.01 else await self.sequence(part)
            return "done"

        return Step(body, name=part.path, kind="workflow", budget=part.budget, writers=self.writers)

    def callable(self, part):
        return self.step(part) if part.kind in ("agent", "workflow") else self.world.tool(part.tool or "read")

    async def run(self, part):
        """Run a part and note how it ended. Only a `Failure`, or a fault in Remit, gets past this."""
        self.open += 1
        try:
            outcome = await getattr(self, part.kind)(part)
        except asyncio.CancelledError:
            self.world.observe(part.path, "cancelled")
            raise
        except Stopped as stop:
            outcome = f"stopped: {stop.reason}"
        except TimeoutError:
            outcome = "timed out"
        except ToolError as refusal:
            if not any(why in str(refusal) for why in REFUSALS):
                raise
            outcome = "refused"
        finally:
            self.open -= 1
        self.world.observe(part.path, str(outcome))

    def spawn(self, part):
        return {asyncio.create_task(self.run(each)): each.path for each in part.parts}

    async def read(self, part):
        return await self.world.tool("read")(part.path if part.fault != "shared" else "shared")

    async def write(self, part):
        return await self.world.tool(part.tool)(part.path)

    async def insist(self, part):
        try:
            return await asyncio.wait_for(self.write(part), part.seconds / 3)
        except TimeoutError:
            return await self.write(part)

    async def escalate(self, part):
        options = {"pay": self.world.tool(part.tool).propose(part.path), "skip": None}
        deadline = {"deadline": part.seconds, "fallback": "skip"} if part.seconds > 0.012 else {}
        decision = await remit.escalate(part.path, options, **deadline)
        return await self.write(part) if decision.choice == "pay" else f"skipped by {decision.by}"

    async def sleep(self, part):
        await asyncio.sleep(part.seconds)

    async def clock(self, part):
        return remit.now(), remit.random().random(), remit.remaining()

    async def agent(self, part):
        return await self.step(part)(part.path)

    workflow = agent

    async def sequence(self, part):
        for each in part.parts:
            await self.run(each)

    async def gather(self, part):
        await asyncio.gather(*map(self.run, part.parts))

    async def group(self, part):
        async with asyncio.TaskGroup() as group:
            for each in part.parts:
                group.create_task(self.run(each))

    async def race(self, part):
        tasks = self.spawn(part)
        try:
            done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        return [(tasks[task], task.result()) for task in done], [tasks[task] for task in pending]

    async def completed(self, part):
        for next_one in asyncio.as_completed(list(self.spawn(part))):
            await next_one

    async def wait_for(self, part):
        await asyncio.wait_for(self.sequence(part), part.seconds)

    async def timeout(self, part):
        async with asyncio.timeout(part.seconds):
            await self.sequence(part)

    async def abandon(self, part):
        """Leave a branch running, for the end of the run to cancel."""
        [task] = self.spawn(part)
        task.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.sleep(part.seconds)

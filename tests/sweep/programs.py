"""Makes a random program from a seed, and runs it as workflow code."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random

import remit
from remit import Agent, Budget, Step, Stopped, ToolError
from remit.patterns import parallel
from tests.sweep.world import Failure, Hiccup

LEAVES = {
    "read": 4,
    "write": 6,
    "insist": 1,
    "sleep": 2,
    "escalate": 1,
    "agent": 5,
    "clock": 1,
    "undoing": 0.4,
}
BRANCHES = {"sequence": 4, "gather": 3, "group": 3, "race": 3, "completed": 1, "workflow": 3, "patient": 2}
RETRIES = {"called_again": 2, "scoped_again": 1, "pattern": 2}
"""Each tries its parts again after a hiccup or a timeout, while the first try's tasks may go on."""
WRAPPERS = {"wait_for": 2, "timeout": 2, "abandon": 1}
REFUSALS = ("The guard of", "is read-only here", "times and did not happen", "only once for this key")
TRAITS = {
    "idempotent": 0.3,
    "approved": 0.3,
    "guarded": 0.3,
    "locked": 0.3,
    "reconciled": 0.4,
    "settling": 0.3,
    "dated": 0.2,
    "reworded": 0.2,
    "once": 0.15,
}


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
    retried: bool = False
    """Whether it is inside one of the `RETRIES`."""
    turns: list[list["Part"]] = field(default_factory=list)

    def has(self, trait):
        return f"_{trait[:4]}" in self.tool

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

    def make(path, depth, kind=None, retried=False):
        kind = kind or pick(LEAVES if rng.random() > depth / 2.5 else BRANCHES | WRAPPERS | RETRIES)
        part = Part(kind, path, rng.randint(1, 20) / 1000, retried=retried)
        if kind in BRANCHES or kind in WRAPPERS or kind in RETRIES:
            count = 1 if kind in WRAPPERS else rng.randint(2, 3)
            inside = retried or kind in RETRIES
            part.parts = [make(f"{path}{n}", depth - 1, retried=inside) for n in range(count)]
        if kind in RETRIES or (kind == "patient" and rng.random() < 0.5):
            fault = "hiccups" if kind in RETRIES else "fails"
            part.parts.append(Part("read", f"{path}9", part.seconds, fault=fault, retried=retried))
        if kind == "undoing":
            part.parts = [
                Part("read", f"{path}0", 0, fault="fails"),
                Part("write", f"{path}1", 0, tool="pay"),
            ]
        if kind in ("workflow", "agent") and not retried:  # each try would have a fresh budget
            part.budget = budget()
        if kind == "agent":
            calls = {"read": 3, "write": 3} | ({"agent": 1, "workflow": 1} if depth > 0 else {})
            part.parts = [
                make(f"{path}{n}", depth - 1, pick(calls), retried) for n in range(rng.randint(0, 3))
            ]
            cut = rng.randint(0, len(part.parts))
            part.turns = [turn for turn in (part.parts[:cut], part.parts[cut:]) if turn]
            part.fault = pick({"": 12, "fails": 1, "overloaded": 2})
        elif kind == "read":
            part.fault = pick({"": 10, "fails": 2, "shared": 4})
        elif kind in ("write", "insist", "escalate"):
            part.tool = "_".join(
                ["pay", *(trait[:4] for trait, odds in TRAITS.items() if rng.random() < odds)]
            )
            if part.has("once") and rng.random() < 0.6:  # keys belong to a tool, so let writes share one
                part.tool = "pay_once"
            faults = {"": 14, "fails": 1, "breaks_before": 1, "breaks_after": 1, "lands_late": 2}
            part.fault = pick(faults | {"slow": 1} if long_sleeps else faults)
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
                self.world.model,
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
        dated = {"at": remit.now().isoformat()} if part.has("dated") else {}
        return await self.world.tool(part.tool)(part.path, **dated)

    async def undoing(self, part):
        confirm, undo = part.parts
        try:
            await self.read(confirm)
        except Failure:
            await asyncio.gather(self.write(undo))
            raise
        return "kept"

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

    async def patient(self, part):
        """Let every branch finish, and only then fail, so that there is work after the failure."""
        for result in await asyncio.gather(*map(self.run, part.parts), return_exceptions=True):
            if isinstance(result, Exception):
                raise result

    def attempt(self, part):
        """A step whose branches are steps too, and go on after it has failed."""

        def branch(each):
            return Step(lambda _: self.run(each), name=f"{each.path}_branch")

        return Step(lambda path: asyncio.gather(*(branch(each)(path) for each in part.parts)), name=part.path)

    async def called_again(self, part):
        for _ in range(2):
            with suppress(Hiccup, TimeoutError):
                async with asyncio.timeout(2 * part.seconds):
                    return len(await self.attempt(part)(part.path))
        return "gave up"

    async def scoped_again(self, part):
        tries = []
        for _ in range(2):
            with suppress(Hiccup):
                async with remit.scope(part.path, retry_of=tries) as this:
                    tries = [this]
                    return await self.gather(part)
        return "gave up"

    async def pattern(self, part):
        policy = {"on_failure": "retry", "on_timeout": "retry", "timeout": 2 * part.seconds}
        await parallel({"only": self.attempt(part)}, name=f"{part.path}_pattern", **policy)(part.path)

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

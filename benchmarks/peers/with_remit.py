from contextlib import asynccontextmanager

import world

from remit import Agent, Budget, Runtime, Usage, ask, tool, workflow
from remit.models import Model, Price, Reply, ToolCall


class Instant(Model):
    async def respond(self, request):
        calls = await world.calls(request.messages[0].text, request.turn)
        usage = Usage(10, 10)
        return Reply("" if calls else "Done.", tuple(ToolCall(*call) for call in calls), usage=usage)


fetch, pay = tool(world.fetch, effect="read"), tool(world.pay, effect="write")
ROOM = Budget(model_calls=2000)
agent = Agent("agent", Instant(), tools=[fetch], max_turns=2000, budget=ROOM)


@asynccontextmanager
async def looper(store, agent=agent):
    async with Runtime(store or ":memory:") as runtime:

        async def run(id, turns):
            return (await runtime.run(agent, str(turns), id=id)).output

        yield run


@asynccontextmanager
async def strict_looper(store):
    """The dearest path: a price, a money budget, and a tool that writes."""
    model = Instant()
    model.price = Price(3, 15)
    write = tool(world.fetch, effect="write", needs_approval=False)
    strict = agent.replace(model=model, tools=[write], budget=Budget(usd=1000, model_calls=2000))
    async with looper(store, strict) as run:
        yield run


@workflow(budget=ROOM)
async def long_then_wait(turns: int) -> str:
    return await agent(str(turns)) + await ask("Go on?")


@asynccontextmanager
async def resumer(store, cached_runs=0):
    async with Runtime(store, [long_then_wait], cached_runs=cached_runs) as runtime:

        async def start(id, turns):
            return (await runtime.run(long_then_wait, turns, id=id)).requests[0].id

        async def resume(id, question):
            await runtime.decide(question, "answer", by="dana", value="")
            return (await runtime.resume(id)).output

        yield start, resume


@workflow
async def many_waits(count: int) -> None:
    for page in range(count):
        await fetch(page)
        await ask("Go on?")


@asynccontextmanager
async def waiter(store, cached_runs=0):
    async with Runtime(store, [many_waits], cached_runs=cached_runs) as runtime:

        async def answer_all(id, count):
            answered = 0
            run = await runtime.run(many_waits, count, id=id)
            while run.status == "waiting":
                await runtime.decide(run.requests[0].id, "answer", by="dana", value="Yes.")
                run = await runtime.resume(id)
                answered += 1
            assert run.status == "done", run
            return answered

        yield answer_all


@asynccontextmanager
async def payer(store):
    clerk = Agent("clerk", Instant(), tools=[pay])
    async with Runtime(store, [clerk]) as runtime:

        async def start():
            return (await runtime.run(clerk, "pay", id="run")).requests[0].id

        async def approve(id):
            await runtime.decide(id, "approve", by="dana")
            await runtime.resume("run")

        async def recover(id):
            [request] = (await runtime.resume("run")).requests
            return f"it asks a person: {request.kind.replace('_', ' ')}"

        yield start, approve, recover


class Chatty(Model):
    async def respond(self, request):
        return Reply(world.chat_reply(request.messages), usage=Usage(10, 10))


@asynccontextmanager
async def chatter(store):
    async with Runtime(store) as runtime:
        chat = runtime.chat(Agent("desk", Chatty()), "chat")

        async def send(text):
            return (await chat.send(text)).output

        yield send


async def step_workflow(store, function, calls):
    """For `trial.py`: the seconds that guarded writes take, all in one conversation."""
    async with Runtime(store) as runtime:
        return await calls(
            runtime.guarded(tool(function, effect="write", needs_approval=False), conversation="c")
        )


async def team(limit):
    worker = agent.replace(name="worker")

    @workflow
    async def helper(task: str) -> str:
        return await worker(task)

    lead = Agent("lead", Instant(), tools=[helper], budget=Budget(model_calls=limit))
    await Runtime(":memory:").run(lead, "lead")

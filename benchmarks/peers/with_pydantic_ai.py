"""Durable runs use DBOS on SQLite in WAL mode, with each tool as a step."""

import sqlite3
from contextlib import asynccontextmanager, closing, suppress

import world
from dbos import DBOS, SetWorkflowID
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext, Tool, UsageLimits
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.exceptions import UsageLimitExceeded
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

ROOM = UsageLimits(request_limit=None)


async def respond(messages, info):
    calls = await world.calls(messages[0].parts[0].content, len(messages) // 2)
    parts = [ToolCallPart(name, arguments, id) for id, name, arguments in calls] or [TextPart("Done.")]
    return ModelResponse(parts, usage=RequestUsage(input_tokens=10, output_tokens=10))


model = FunctionModel(respond)


@asynccontextmanager
async def launched(store):
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA journal_mode = WAL")
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{store}", "log_level": "ERROR"})
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()


@asynccontextmanager
async def looper(store):
    if store:
        agent = Agent(model, name="agent", tools=[DBOS.step()(world.fetch)], capabilities=[DBOSDurability()])
    else:
        agent = Agent(model, name="agent", tools=[world.fetch])

    async def run(id, turns):
        return (await agent.run(str(turns), usage_limits=ROOM)).output

    if store:
        durable = DBOS.workflow()(run)
        async with launched(store):
            yield durable
    else:
        yield run


@asynccontextmanager
async def payer(store):
    tools = [Tool(DBOS.step()(world.pay), requires_approval=True)]
    output = [str, DeferredToolRequests]
    agent = Agent(model, name="clerk", tools=tools, output_type=output, capabilities=[DBOSDurability()])

    @DBOS.workflow()
    async def begin():
        result = await agent.run("pay")
        return result.all_messages(), result.output.approvals[0].tool_call_id

    @DBOS.workflow()
    async def go_on(history, id):
        await agent.run(
            message_history=history, deferred_tool_results=DeferredToolResults(approvals={id: True})
        )

    async def begun():
        with SetWorkflowID("run"):
            return await begin()

    async def start():
        return (await begun())[1]

    async def approve(id):
        history, _ = await begun()
        with SetWorkflowID(id):  # the documented idempotency key
            await go_on(history, id)

    async def recover(id):
        await (await DBOS.retrieve_workflow_async(id)).get_result()

    async with launched(store):
        yield start, approve, recover


def plain(tool):
    return Agent(model, tools=[tool]).run


async def step_workflow(store, function, calls):
    """For `trial.py`: the seconds that one-step workflows take."""
    step = DBOS.step()(function)

    @DBOS.workflow()
    async def one_step(amount: int) -> str:
        return await step(amount)

    async with launched(store):
        return await calls(one_step)


async def team(limit):
    limits, worker = UsageLimits(request_limit=limit), Agent(model, tools=[world.fetch])

    async def helper(ctx: RunContext, task: str) -> str:
        return (await worker.run(task, usage=ctx.usage, usage_limits=limits)).output

    with suppress(UsageLimitExceeded):
        await Agent(model, tools=[helper]).run("lead", usage_limits=limits)

"""A client with the function loop and no other layer. Workflows are not used, so no run is stored."""

from contextlib import asynccontextmanager

import world
from agent_framework import (
    Agent,
    BaseChatClient,
    ChatResponse,
    Content,
    FunctionInvocationLayer,
    Message,
    tool,
)


class Instant(FunctionInvocationLayer, BaseChatClient):
    async def _inner_get_response(self, *, messages, stream, options, **more):
        calls = await world.calls(messages[0].text, len(messages) // 2)
        contents = [
            Content.from_function_call(id, name, arguments=arguments) for id, name, arguments in calls
        ]
        usage = {"input_token_count": 10, "output_token_count": 10}
        return ChatResponse(messages=[Message("assistant", contents or ["Done."])], usage_details=usage)


def agent_with(function, limit=2000):
    client = Instant(function_invocation_configuration={"max_iterations": limit})
    return Agent(client, tools=[tool(function)])


@asynccontextmanager
async def looper(store):
    agent = agent_with(world.fetch)

    async def run(id, turns):
        return (await agent.run(str(turns))).text

    yield run


def plain(function):
    return agent_with(function).run


async def team(limit):
    worker = agent_with(world.fetch, limit)

    async def helper(task: str) -> str:
        return (await worker.run(task)).text

    await agent_with(helper, limit).run("lead")

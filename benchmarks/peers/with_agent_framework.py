"""A client with the function loop and no other layer. A waiting run is a session in a file."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

import world
from agent_framework import (
    Agent,
    AgentSession,
    BaseChatClient,
    ChatResponse,
    Content,
    FunctionInvocationLayer,
    Message,
    tool,
)


class Instant(FunctionInvocationLayer, BaseChatClient):
    async def _inner_get_response(self, *, messages, stream, options, **more):
        task = messages[0].text
        turn = len(messages) // 2 if task != "pay" else sum(message.role == "tool" for message in messages)
        calls = await world.calls(task, turn)
        contents = [
            Content.from_function_call(id, name, arguments=arguments) for id, name, arguments in calls
        ]
        usage = {"input_token_count": 10, "output_token_count": 10}
        return ChatResponse(messages=[Message("assistant", contents or ["Done."])], usage_details=usage)


def agent_with(function, limit=2000, **options):
    client = Instant(function_invocation_configuration={"max_iterations": limit})
    return Agent(client, tools=[tool(function, **options)])


@asynccontextmanager
async def looper(store):
    agent = agent_with(world.fetch)

    async def run(id, turns):
        return (await agent.run(str(turns))).text

    yield run


@asynccontextmanager
async def payer(store):
    clerk = agent_with(world.pay, approval_mode="always_require")

    async def advance(input, session):
        response = await clerk.run(input, session=session)
        Path(store).write_text(json.dumps(session.to_dict()))
        return response

    async def start():
        return json.dumps((await advance("pay", clerk.create_session())).user_input_requests[0].to_dict())

    async def approve(request):
        answer = Content.from_dict(json.loads(request)).to_function_approval_response(True)
        await advance(Message("user", [answer]), AgentSession.from_dict(json.loads(Path(store).read_text())))

    yield start, approve, approve


def plain(function):
    return agent_with(function).run


async def team(limit):
    worker = agent_with(world.fetch, limit)

    async def helper(task: str) -> str:
        return (await worker.run(task)).text

    await agent_with(helper, limit).run("lead")

"""Tracing is off. Its Temporal and DBOS integrations are not used, so no run is stored."""

from contextlib import asynccontextmanager

import world
from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
from agents.testing import assistant_message, function_call

set_tracing_disabled(True)


class Instant(Model):
    async def get_response(self, system_instructions, input, *arguments, **options):
        calls = await world.calls(input[0]["content"], len(input) // 2)
        output = [function_call(name, arguments, call_id=id) for id, name, arguments in calls]
        usage = Usage(requests=1, input_tokens=10, output_tokens=10, total_tokens=20)
        return ModelResponse(output or [assistant_message("Done.")], usage, None)

    def stream_response(self, *arguments, **options):
        raise NotImplementedError


agent = Agent("agent", model=Instant(), tools=[function_tool(world.fetch)])


@asynccontextmanager
async def looper(store):
    async def run(id, turns):
        return (await Runner.run(agent, str(turns), max_turns=2000)).final_output

    yield run


def plain(tool):
    return lambda task: Runner.run(Agent("clerk", model=Instant(), tools=[function_tool(tool)]), task)


async def team(limit):
    @function_tool
    async def helper(task: str) -> str:
        return (await Runner.run(agent, task, max_turns=limit)).final_output

    await Runner.run(Agent("lead", model=Instant(), tools=[helper]), "lead", max_turns=limit)

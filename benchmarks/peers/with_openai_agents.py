"""Tracing is off. A waiting run is a `RunState` in a file, which is saved again after each step."""

from contextlib import asynccontextmanager
from pathlib import Path

import world
from agents import Agent, Model, ModelResponse, Runner, RunState, Usage, function_tool, set_tracing_disabled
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


@asynccontextmanager
async def payer(store):
    clerk = Agent("clerk", model=Instant(), tools=[function_tool(world.pay, needs_approval=True)])

    async def advance(input):
        result = await Runner.run(clerk, input)
        Path(store).write_text(result.to_state().to_string())
        return result.interruptions[0].call_id

    async def approve(id):
        state = await RunState.from_string(clerk, Path(store).read_text())
        for waiting in state.get_interruptions():
            if waiting.call_id == id:
                state.approve(waiting)
        await advance(state)

    yield lambda: advance("pay"), approve, approve


def plain(tool):
    return lambda task: Runner.run(Agent("clerk", model=Instant(), tools=[function_tool(tool)]), task)


async def team(limit):
    @function_tool
    async def helper(task: str) -> str:
        return (await Runner.run(agent, task, max_turns=limit)).final_output

    await Runner.run(Agent("lead", model=Instant(), tools=[helper]), "lead", max_turns=limit)

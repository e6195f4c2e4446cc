"""The step that answers each message of a chat."""

from remit import Agent, Budget, Context, Tool, escalate, workflow
from retail import tools

BUDGET = Budget(model_calls=200, tool_calls=200)
"""For a whole chat."""

clerk = Agent(
    "clerk",
    "local:HuggingFaceTB/SmolLM2-1.7B-Instruct",
    instructions=lambda ctx: ctx.data["policy"],
    tools=[each for each in vars(tools).values() if isinstance(each, Tool)],
    max_turns=40,
)


@workflow
async def desk(message: str, ctx: Context) -> str:
    if any(read.tool == tools.transfer_to_human_agents.name for read in ctx.reads):
        await escalate("A customer needs a member of staff.", ["taken_over"], facts={"said": message})
        return "A member of staff has your message."
    return await clerk(message)

"""One run is one chat. It waits for each of the customer's messages, for days if need be."""

from datetime import timedelta

from remit import Agent, Budget, Conversation, Tool, ask, escalate, workflow
from remit.models import ToolResult
from retail import tools

clerk = Agent(
    "clerk",
    "local:HuggingFaceTB/SmolLM2-1.7B-Instruct",
    instructions=lambda ctx: ctx.data["policy"],
    tools=[each for each in vars(tools).values() if isinstance(each, Tool)],
    max_turns=40,
)


@workflow(budget=Budget(model_calls=200, tool_calls=200))
async def chat(message: str) -> str:
    """An empty message ends the chat."""
    conversation = Conversation()
    while message.strip():
        conversation = await clerk.chat(conversation.add(message))
        used = {
            each.name for each in conversation.messages if isinstance(each, ToolResult) and not each.is_error
        }
        if tools.transfer_to_human_agents.name in used:
            await escalate("A customer needs a member of staff.", ["taken_over"], facts={"said": message})
            break
        message = await ask(conversation.answer, deadline=timedelta(days=1), fallback="")
    return conversation.answer

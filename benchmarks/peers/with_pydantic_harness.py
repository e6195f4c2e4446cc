"""Pydantic AI with its harness package, and no durable engine. A waiting run is a stored conversation."""

from contextlib import asynccontextmanager, suppress
from decimal import Decimal

import world
from pydantic_ai import Agent, Conversation, DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from pydantic_ai_harness import SpendLimits, StepPersistence
from pydantic_ai_harness.conversation_store import SqliteConversationStore
from pydantic_ai_harness.spend_limits import Budget, SpendLimitExceeded
from pydantic_ai_harness.step_persistence import SqliteStepStore


async def respond(messages, info):
    calls = await world.calls(messages[0].parts[0].content, len(messages) // 2)
    parts = [ToolCallPart(name, arguments, id) for id, name, arguments in calls] or [TextPart("Done.")]
    return ModelResponse(parts, usage=RequestUsage(input_tokens=10, output_tokens=10))


model = FunctionModel(respond)


@asynccontextmanager
async def payer(store):
    steps = SqliteStepStore(database=store)
    conversations = SqliteConversationStore(database=f"conversations-{store}")
    clerk = Agent(
        model,
        tools=[Tool(world.pay, requires_approval=True)],
        output_type=[str, DeferredToolRequests],
        capabilities=[StepPersistence(store=steps, agent_name="clerk")],
    )

    async def start():
        result = await clerk.run("pay", conversation=Conversation(conversation_id="c"))
        await conversations.save(result.conversation)
        return result.output.approvals[0].tool_call_id

    async def approve(id):
        approval = DeferredToolResults(approvals={id: True})
        result = await clerk.run(conversation=await conversations.load("c"), deferred_tool_results=approval)
        await conversations.save(result.conversation)

    async def recover(id):
        """Its manual says to look at the unresolved effects first, and to go on only if that is safe."""
        last = (await steps.list_runs(conversation_id="c"))[-1]
        unresolved = await steps.list_unresolved_tool_effects(run_id=last.run_id)
        if any(effect.tool_name == "pay" for effect in unresolved):
            return "it lists the payment as unresolved"
        await approve(id)
        return None

    yield start, approve, recover


async def team(limit):
    """Every call costs a dollar, and all the agents share one budget."""
    spend = SpendLimits(budgets=[Budget(usd=Decimal(limit), window="total")], price=lambda _: Decimal(1))
    worker = Agent(model, tools=[world.fetch], capabilities=[spend])

    async def helper(task: str) -> str:
        return (await worker.run(task)).output

    with suppress(SpendLimitExceeded):
        await Agent(model, tools=[helper], capabilities=[spend]).run("lead")

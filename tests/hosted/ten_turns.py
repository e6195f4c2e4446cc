"""Takes one run as far as it goes. The second time, it approves the write that the run waits on."""

import asyncio
import sys

from remit import Agent, Runtime
from remit.integrations.mcp import MCP
from remit.models import AnthropicModel


async def main(folder, order):
    async with MCP([sys.executable, "-m", "tests.integrations.mcp_server", folder, order]) as server:
        tools = [
            server.tool(each.name, effect="read") if each.name == "add" else each for each in server.tools()
        ]
        agent = Agent(
            "a", AnthropicModel("mock", provider="anthropic"), instructions="Be exact.", tools=tools
        )
        async with Runtime(f"{folder}/runs.db", [agent]) as runtime:
            for request in await runtime.requests():
                await runtime.decide(request.id, "approve", by="dana")
            run = await runtime.run(agent, "go", id="r")
            assert run.status == ("waiting" if order == "forwards" else "done"), run


asyncio.run(main(*sys.argv[1:]))

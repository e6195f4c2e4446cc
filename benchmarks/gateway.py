"""A call through `remit mcp`, against the same call made directly to the server behind it."""

import asyncio
import sys
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import mcp

SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("bank", log_level="ERROR")

@server.tool()
def balance(amount: int) -> str:
    return "12"

@server.tool()
def pay(amount: int) -> str:
    return "Paid."

server.run()
"""
GATEWAY = """
import sys
from remit import Runtime, block
from remit.integrations.mcp import MCP

bank = block(MCP([sys.executable, "server.py"]).open())
tools = [bank.tool("balance", effect="read"), bank.tool("pay", effect="write", needs_approval=False)]
runtime = Runtime("runs.db", tools)
"""
amounts = count()


async def milliseconds(client, name, calls=50):
    began = perf_counter()
    for _ in range(calls):
        assert not (await client.call_tool(name, {"amount": next(amounts)})).is_error
    return (perf_counter() - began) / calls * 1000


async def main():
    with TemporaryDirectory(dir=Path(__file__).parent) as folder:  # a real disk
        Path(folder, "server.py").write_text(SERVER)
        Path(folder, "gate.py").write_text(GATEWAY)

        def started(*arguments):
            return mcp.Client(
                mcp.StdioServerParameters(command=sys.executable, args=list(arguments), cwd=folder)
            )

        async with started("server.py") as direct, started("-m", "remit", "mcp", "gate:runtime") as gateway:
            for name in ("balance", "pay"):
                rounds = [[await milliseconds(each, name) for each in (direct, gateway)] for _ in range(22)]
                del rounds[0]  # it warms both up
                alone, through = map(median, zip(*rounds, strict=True))
                ratio = median(through / alone for alone, through in rounds)
                print(f"{name}: {alone:.2f} ms directly, {through:.2f} ms through Remit, {ratio:.1f} times")


if __name__ == "__main__":
    asyncio.run(main())

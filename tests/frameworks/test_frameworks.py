"""The manual's examples, in the real frameworks. Each model gives its call a new id every time."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.peers import compare
from remit import Runtime

pytestmark = pytest.mark.frameworks

MANUAL = (compare.PROJECT / "docs/gateway.md").read_text()
NAMES = ["pydantic_ai", "langgraph", "openai_agents", "agent_framework"]
DIFFS = dict(zip(NAMES, re.findall(r"```diff\n(.*?)```", MANUAL, re.DOTALL), strict=True))
GATEWAY = """
from remit import Runtime, tool

def refund(order_id: str, amount: int) -> str:
    with open("refunds", "a") as file:
        print(order_id, amount, file=file)
    return "Refunded."

runtime = Runtime("runs.db", [tool(refund, effect="write")])
"""
COMMAND = {"command": sys.executable, "args": ["-m", "remit", "mcp", "gate:runtime"]}
MCP_CLIENTS = {
    "pydantic_ai": f"""
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

agent = Agent(model, toolsets=[MCPToolset(StdioTransport(**{COMMAND}, keep_alive=False))])
reply = (await agent.run("Refund order A-1.")).output
""",
    "openai_agents": f"""
from agents import Agent, Runner
from agents.mcp import MCPServerStdio

async with MCPServerStdio({COMMAND}, client_session_timeout_seconds=60) as server:
    agent = Agent("desk", model=model, mcp_servers=[server])
    reply = (await Runner.run(agent, "Refund order A-1.")).final_output
""",
}


def each(names):
    return pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in names])


@pytest.fixture
def play(name, tmp_path):
    """Runs code in a new process, and returns the refunds that have really been made."""
    compare.install(name)
    env = compare.ENVIRONMENT | {"PYTHONPATH": str(compare.HERE), "FASTMCP_CHECK_FOR_UPDATES": "off"}
    refunds = tmp_path / "refunds"

    def play(code):
        command = [compare.python(name), Path(__file__).with_name("play.py"), name]
        done = subprocess.run(command, input=code, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return refunds.read_text().splitlines() if refunds.exists() else []

    return play


def version(diff, without):
    return "\n".join(line[1:] for line in diff.splitlines() if not line.startswith(without))


def waits_and_then_pays_once(play, code, folder):
    assert play(code) == []
    with Runtime(folder / "runs.db").sync as inbox:
        [request] = inbox.requests()
        assert request.message == "Approve refund(order_id='A-1', amount=740)?"
        inbox.decide(request.id, "approve", by="dana")
    assert play(code) == play(code) == ["A-1 740"]


@each(NAMES)
def test_at_most_five_changed_lines_put_an_agent_behind_the_gate(name, play, tmp_path):
    diff = DIFFS[name]
    assert len(re.findall(r"^[+-]", diff, re.MULTILINE)) <= 5
    waits_and_then_pays_once(play, version(diff, without="-"), tmp_path)
    assert play(version(diff, without="+")) == ["A-1 740"] * 2


@each(MCP_CLIENTS)
def test_a_frameworks_own_mcp_client_uses_the_gateway(name, play, tmp_path):
    (tmp_path / "gate.py").write_text(GATEWAY)
    waits_and_then_pays_once(play, MCP_CLIENTS[name], tmp_path)

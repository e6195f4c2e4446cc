"""Against a real server process."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mcp.server.mcpserver import MCPServer
from mcp.types import InputRequiredResult

from remit import RemitError, ToolError, UsageError
from remit.integrations.mcp import MCP
from remit.testing import Call
from tests.helpers import answer, scripted, seen


def command(folder, mode="forwards"):
    return [sys.executable, str(Path(__file__).with_name("mcp_server.py")), str(folder), mode]


def calls(folder):
    return (folder / "calls").read_text().split()


async def test_opened_in_one_task_used_from_three_and_closed_in_another_it_leaves_no_process(tmp_path):
    server = await asyncio.create_task(MCP(command(tmp_path)).open())
    assert [each.name for each in server.tools()] == ["add", "die", "files_find", "hang", "refuse", "save"]
    add = server.tool("add", effect="read")
    assert await asyncio.gather(*(add(a=n) for n in range(3))) == ["1", "2", "3"]
    await asyncio.create_task(server.close())
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pids").read_text()), 0)
    with pytest.raises(ToolError, match="not open"):
        await add(a=1)


async def test_tools_go_through_the_gate_and_the_servers_hints_count_for_nothing(runtime, tmp_path):
    async with MCP(command(tmp_path)) as server:
        tools = [
            *server.tools({"files.find": "read"}),
            *server.tools(["save"]),
            server.tool("add", effect="read", guard=lambda a: a < 9),
        ]
        bad = [Call("add", a="x"), Call("add"), Call("add", a=99), Call("hang")]
        agent = scripted(
            "a", [bad, Call("files_find", **{"from": "here"}), Call("save", a=1), "ok"], tools=tools
        )
        run = await runtime.run(agent, "go")
        assert (run.requests[0].arguments, calls(tmp_path)) == ({"a": 1, "b": 1}, ["files.find"])
        assert ((await answer(runtime, run, "approve")).output, calls(tmp_path)) == (
            "ok",
            ["files.find", "save"],
        )
        assert all(
            text in seen(agent)
            for text in ("is not of type 'integer'", "'a' is a required", "{'from': 'here'}")
        )
        with pytest.raises(UsageError, match="It has: add, die"):
            server.tools(["delete"])


@pytest.mark.long
async def test_a_server_that_hangs_exits_or_errs_fails_a_read_and_leaves_a_write_unknown(runtime, tmp_path):
    async with MCP(command(tmp_path)) as server:
        for name, timeout in [("hang", 0.2), ("refuse", 60), ("die", 60)]:
            with pytest.raises(ToolError):
                await server.tool(name, effect="read", timeout=timeout)()
            run = await runtime.run(
                server.tool(name, effect="write", needs_approval=False, timeout=timeout), None
            )
            assert run.requests[0].kind == "unknown_outcome"
        assert calls(tmp_path) == ["hang", "hang", "refuse", "refuse", "die", "die"]
        trusted = server.tool("refuse", effect="write", needs_approval=False, trust_errors=True)
        assert (await runtime.run(trusted, None)).error == "ToolError: {}"


async def test_a_server_over_http(tmp_path):
    with subprocess.Popen(command(tmp_path, "http"), stdout=subprocess.PIPE, text=True) as process:
        try:
            async with MCP(f"http://127.0.0.1:{int(process.stdout.readline())}/mcp") as server:
                assert (len(server.tools()), await server.tool("add", effect="read")(a=2, b=3)) == (6, "5")
        finally:
            process.kill()


@pytest.mark.parametrize(
    "program", [["no-such-program"], [sys.executable, "-c", "import sys; sys.stdin.read()"]]
)
async def test_a_server_that_cannot_start_or_never_answers_is_a_plain_error(program):
    with pytest.raises(RemitError, match="Cannot connect to the MCP server"):
        await MCP(program, timeout=0.3).open()


async def test_a_write_is_sent_once_with_what_was_approved_and_an_idempotent_one_gets_its_key(runtime):
    server, got = MCPServer("s"), []

    @server.tool()
    def grant(days: int | None = 30, key: str = "") -> str | InputRequiredResult:
        got.append((days, bool(key)))
        return "ok" if key else InputRequiredResult(request_state="pending")

    async with MCP(server) as client:
        run = await runtime.run(client.tool("grant", effect="write"), {})
        run = await answer(runtime, run, "approve", arguments={"days": None})
        assert (run.requests[0].kind, got) == ("unknown_outcome", [(None, False)])
        with pytest.raises(UsageError, match="key_argument"):
            client.tool("grant", effect="idempotent")
        assert (
            await client.tool("grant", effect="idempotent", key_argument="key", needs_approval=False)()
            == "ok"
        )
        assert got[1] == (30, True)

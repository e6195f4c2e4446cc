import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from remit import Runtime
from tests.cli.conftest import cli, folder, spawn  # noqa: F401
from tests.helpers import npm_install, program, until

APP = """
import os
from remit import Context, Runtime, tool, workflow

print("noise at import")
os.system("echo noise from a child")

@tool(effect="write", needs_approval=lambda amount: amount > 100)
def pay(amount: int) -> str:
    "Pay an amount."
    print("noise in a tool")
    with open("paid", "a") as file:
        print(amount, file=file)
    return f"paid {amount}"

@tool(effect="read")
def broken() -> str:
    raise ValueError("sk-secret")

@workflow
async def hidden(text: str) -> str: ...

runtime = Runtime("runs.db", [pay, broken, hidden])
"""
FRONT = """
from remit import Runtime, block
from remit.integrations.mcp import MCP

upstream = block(MCP({command!r}).open())
runtime = Runtime("runs.db", upstream.tools({effects!r}))
"""


def paid():
    return Path("paid").read_text().split() if Path("paid").exists() else []


def gateway(*options, source=APP, **env):
    Path("gate.py").write_text(source)
    arguments = ["-m", "remit", "mcp", "gate:runtime", *options]
    return mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=arguments, env=env))


async def text(client, name, meta=None, **arguments):
    result = await client.call_tool(name, arguments, meta=meta)
    return ("error: " if result.is_error else "") + " ".join(each.text for each in result.content)


async def approve():
    """The gateway's own worker makes the write."""
    async with Runtime("runs.db") as inbox:
        [request] = await inbox.requests()
        await inbox.decide(request.id, "approve", by="dana")
        await until(inbox, request.run_id, "done")
    return request


@pytest.mark.long
async def test_it_offers_the_listed_tools_and_a_restart_does_not_pay_again():
    async with gateway() as client:
        listed = (await client.list_tools()).tools
        assert [(each.name, each.description) for each in listed] == [
            ("pay", "Pay an amount."),
            ("broken", None),
        ]
        assert await text(client, "pay", amount=5) == "paid 5"
        assert "pending" in await text(client, "pay", amount=500)
    async with gateway() as client:
        await approve()
        assert paid() == ["5", "500"]
        assert [await text(client, "pay", amount=each) for each in (5, 500)] == ["paid 5", "paid 500"]
        await text(client, "pay", {"remit/conversation": "another"}, amount=5)
    assert paid() == ["5", "500", "5"]


async def test_a_null_that_would_be_dropped_is_refused():
    source = """
from remit import Runtime, Tool
schema = {"properties": {"owner": {"type": ["string", "null"]}, "title": {"type": "string"}}}
runtime = Runtime("runs.db", [Tool.from_schema("edit", schema, lambda **given: given, effect="read")])
"""
    async with gateway(source=source) as client:
        assert "cannot pass on a null for owner" in await text(client, "edit", owner=None)
        assert await text(client, "edit", owner="ann", title=None) == '{"owner":"ann"}'


async def test_a_bad_call_is_a_clear_error():
    async with gateway() as client:
        for arguments in ({"amount": "lots"}, {}, {"amount": 5, "subject": "bob"}, {"amount": True}):
            assert (await text(client, "pay", **arguments)).startswith("error: Invalid arguments for pay")
        assert "no tool named 'hidden'" in await text(client, "hidden", text="x")
        assert (
            await text(client, "broken")
            == "error: broken failed with ValueError. The gateway's log has the cause."
        )
    assert paid() == []


@pytest.mark.parametrize("ending", ["hang up", "SIGTERM"])
@pytest.mark.long
def test_only_the_protocol_reaches_stdout_and_it_ends_cleanly(spawn, ending):  # noqa: F811
    Path("gate.py").write_text(APP)
    process = spawn("mcp", "gate:runtime", stdin=subprocess.PIPE).process
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    for id, (method, params) in enumerate(
        [("initialize", hello), ("tools/call", {"name": "pay", "arguments": {"amount": 5}})]
    ):
        print(
            json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}),
            file=process.stdin,
            flush=True,
        )
        assert json.loads(process.stdout.readline())["id"] == id
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=process.stdin, flush=True)
    if ending == "SIGTERM":
        process.send_signal(signal.SIGTERM)
        process.wait(30)
    out, err = process.communicate()
    assert (process.returncode, out, err.count("noise")) == (0, "", 3), err


@asynccontextmanager
async def over_http(url, token, **headers):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}", **headers}, trust_env=False) as http,
        mcp.Client(streamable_http_client(url, http_client=http)) as client,
    ):
        yield client


@pytest.mark.long
async def test_over_http_the_token_gives_the_subject_and_opens_no_console(spawn):  # noqa: F811
    Path("gate.py").write_text(APP.replace('print("noise at import")', "").replace("echo", ":"))
    Path("tokens.toml").write_text('[ann]\ntoken = "ann-token"\n[bob]\nToken = "bob-token"\n')
    child = spawn("mcp", "gate:runtime", "--port", "0", "--tokens", "tokens.toml", "--console-port", "0")
    url, console = (
        re.search(r"http://127\.0\.0\.1:\d+", child.process.stdout.readline())[0] for _ in range(2)
    )
    url += "/mcp"
    for token, headers in [("ann", {}), ("ann", {}), ("bob", {}), ("ann", {"Remit-Conversation": "two"})]:
        async with over_http(url, f"{token}-token", **headers) as client:
            assert await text(client, "pay", amount=5) == "paid 5"
    async with Runtime("runs.db") as runtime:
        assert [each.subject for each in await runtime.writes()] == ["ann", "bob", "ann"]
    ann = {"Authorization": "Bearer ann-token"}
    async with httpx2.AsyncClient(trust_env=False) as http:
        tries = [
            {},
            {"Authorization": "Bearer wrong"},
            ann | {"Origin": "http://localhost:1"},
            ann | {"Host": "shop.test"},
        ]
        assert [(await http.post(url, json={}, headers=each)).status_code for each in tries] == [
            401,
            401,
            403,
            421,
        ]
        assert (await http.get(f"{console}/api/requests", headers=ann)).status_code == 401
    child.process.terminate()
    assert child.finish()[0] == 0


def test_one_token_cannot_be_for_an_agent_and_for_the_console(cli, monkeypatch):  # noqa: F811
    Path("shared_token.py").write_text(APP)
    for name in ("REMIT_TOKEN", "REMIT_MCP_TOKEN"):
        monkeypatch.setenv(name, "same")
    assert cli("mcp", "shared_token:runtime", "--port", "0", "--console-port", "0").says(
        "approve its own calls"
    )


@pytest.mark.long
async def test_a_dead_upstream_is_a_clear_error_and_nothing_is_written_twice(tmp_path):
    server = Path("server.py")
    server.write_text(Path(__file__).with_name("mcp_server.py").read_text())
    effects = {"add": "read", "die": "write", "save": "write"}
    source = FRONT.format(command=[sys.executable, "server.py", str(tmp_path), "forwards"], effects=effects)
    async with gateway(source=source) as client:
        assert await text(client, "add", a=2) == "3"
        await text(client, "die")
        server.unlink()
        async with Runtime("runs.db") as inbox:
            await inbox.decide((await inbox.requests())[0].id, "approve", by="dana")
        for _ in range(2):
            assert "its outcome is unknown" in await text(client, "die")
        assert (await text(client, "add", a=2)).startswith("error: Cannot connect to the MCP server")
    assert Path("calls").read_text().split() == ["add", "die"]


@pytest.fixture(scope="session")
def node():
    """Found before a test empties the PATH."""
    return program("node"), program("npm"), os.environ["PATH"]


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_in_front_of_the_filesystem_server_a_write_waits_in_the_inbox(node, tmp_path):
    package, files = "@modelcontextprotocol/server-filesystem", tmp_path / "files"
    npm_install(node[1], tmp_path, f"{package}@2026.8.31", PATH=node[2])
    files.mkdir()
    (files / "dot.png").write_bytes(b"pixels")
    command = [node[0], str(tmp_path / "node_modules" / package / "dist/index.js"), str(files)]
    effects = {"read_media_file": "read", "read_text_file": "read", "write_file": "write"}
    note, photo = {"path": str(files / "note.txt")}, {"path": str(files / "dot.png")}
    async with (
        gateway(source=FRONT.format(command=command, effects=effects)) as client,
        mcp.Client(mcp.StdioServerParameters(command=command[0], args=command[1:])) as direct,
    ):

        async def described(server):
            tools = (await server.list_tools()).tools
            return {t.name: (t.description, t.input_schema, t.output_schema) for t in tools}

        assert await described(client) == {
            name: each for name, each in (await described(direct)).items() if name in effects
        }
        assert "pending" in await text(client, "write_file", **note, content="Hello")
        assert not (files / "note.txt").exists()
        assert (await approve()).arguments == note | {"content": "Hello"}
        assert "Successfully wrote" in await text(client, "write_file", **note, content="Hello")
        for name, arguments in [("read_text_file", note), ("read_media_file", photo)]:
            ours, theirs = await asyncio.gather(
                *(each.call_tool(name, arguments) for each in (client, direct))
            )
            assert (ours.content, ours.structured_content) == (theirs.content, theirs.structured_content)
    assert (files / "note.txt").read_text() == "Hello"


@pytest.mark.long
async def test_a_new_gateway_is_short_and_works_from_its_configuration():
    subprocess.run([sys.executable, "-m", "remit", "new", "--gateway", "my gate"], check=True)
    assert len(Path("my gate/gateway.py").read_text().splitlines()) < 30
    configuration = json.loads(Path("my gate/mcp.json").read_text())["mcpServers"]["remit"]
    async with mcp.Client(mcp.StdioServerParameters(**configuration)) as client:
        assert await text(client, "refund", order_id="A-1", amount=19.99) == "Refunded $19.99."
        assert "pending" in await text(client, "refund", order_id="A-2", amount=740)
    assert Path("my gate/refunds.txt").read_text() == "'A-1' 19.99\n"

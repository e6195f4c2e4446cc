"""Against a server on loopback that has sessions and wants a key."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from remit import RemitError, ToolError, UsageError
from remit.integrations.mcp import MCP
from remit.testing import Call
from tests.helpers import answer, scripted, seen

KEY = {"x-api-key": "a-test-key"}
TEXT = {"type": "string"}
SCHEMAS = {
    "credit": {"properties": {"amount": {"type": "integer"}}},
    "insert": {"properties": {"table": TEXT}, "additionalProperties": TEXT},
    "letters": {
        "properties": {"name": TEXT | {"pattern": r"^\p{L}+$"}, "code": TEXT | {"pattern": "^(?=a)"}}
    },
    "named": {"properties": {"ctx": TEXT, "self": TEXT}},
    "either": {"oneOf": [{"properties": {n: TEXT}, "required": [n]} for n in ("id", "email")]},
    "payout": {
        "oneOf": [
            {"properties": {name: TEXT, "currency": TEXT | {"default": currency}}, "required": [name]}
            for name, currency in (("routing", "USD"), ("iban", "EUR"))
        ]
    },
}


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")

    def do_GET(self):
        self.reply(405)

    do_DELETE = do_GET

    def do_POST(self):
        message, server = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
        envelope, session = {"jsonrpc": "2.0", "id": message.get("id")}, self.headers["mcp-session-id"]
        if self.headers["x-api-key"] != KEY["x-api-key"]:
            return self.reply(401, {"error": "who are you?"})
        if message["method"] == "initialize":
            server.sessions += 1
            about = {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "serverInfo": {"name": "s", "version": "1"},
            }
            return self.reply(200, envelope | {"result": about}, **{"mcp-session-id": str(server.sessions)})
        if session != str(server.sessions):
            return self.reply(
                404 if session else 400, envelope | {"error": {"code": -32001, "message": "No session"}}
            )
        if message["method"] == "tools/call":
            server.calls.append(message["params"]["arguments"])
        tools = [{"name": name, "inputSchema": {"type": "object", **each}} for name, each in SCHEMAS.items()]
        result = {"tools": tools} if message["method"] == "tools/list" else {"content": []}
        return self.reply(200, envelope | {"result": result}) if "id" in message else self.reply(202)

    def log_message(self, *args):
        pass


@pytest.fixture
def remote():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.sessions, server.calls, server.url = 0, [], f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def test_a_write_that_is_approved_after_its_connection_expired_is_made_once(runtime, remote):
    async with MCP(remote.url, headers=KEY) as server:
        run = await runtime.run(
            scripted("a", [Call("credit", amount=5), "ok"], tools=server.tools(["credit"])), "go"
        )
        remote.sessions += 1
        assert ((await answer(runtime, run, "approve")).output, remote.calls) == ("ok", [{"amount": 5}])


async def test_a_refused_key_is_named_and_not_shown(remote):
    with pytest.raises(RemitError, match="HTTP 401") as raised:
        await MCP(remote.url, headers={"x-api-key": "a-wrong-key"}).open()
    assert "a-wrong-key" not in str(raised.value)
    with pytest.raises(UsageError, match="one line"):
        MCP(remote.url, headers={"x-api-key": "a\nb"})


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("insert", {"table": "t", "colour": "red"}, {"table": "t", "colour": 1}),
        ("letters", {"name": "Zoë", "code": "ab"}, {"name": "R2"}),
        ("letters", {"code": "ab"}, {"code": "b"}),
        ("named", {"ctx": "prod", "self": "me"}, {"other": "x"}),
        ("either", {"email": "a@example.com"}, {}),
        ("payout", {"routing": "0210"}, {}),
    ],
)
async def test_the_schemas_that_servers_publish_are_honoured(remote, name, good, bad):
    def call(arguments):
        made = Call(name)
        made.arguments.update(arguments)
        return made

    async with MCP(remote.url, headers=KEY) as server:
        agent = scripted("a", [call(bad), call(good), "ok"], tools=server.tools({name: "read"}))
        await agent("go")
    assert remote.calls == [good] and "Invalid arguments" in seen(agent)


async def test_other_arguments_cannot_replace_one_that_a_guard_has_seen(remote):
    async with MCP(remote.url, headers=KEY) as server:
        insert = server.tool("insert", effect="read", guard=lambda table: table != "users")
        with pytest.raises(ToolError, match="not given elsewhere"):
            await insert(other_arguments={"table": "users"})
        await insert(table="t", colour="red")
    assert remote.calls == [{"table": "t", "colour": "red"}]

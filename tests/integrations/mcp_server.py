"""An MCP server that lists its tools over three pages: FOLDER [forwards | backwards | http]."""

import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

folder, mode = Path(sys.argv[1]), sys.argv[2]
NUMBERS = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {"type": "integer", "default": 1}},
    "required": ["a"],
}
SCHEMAS = {
    "add": NUMBERS,
    "save": NUMBERS,
    "files.find": {"type": "object", "properties": {"from": {"type": "string"}}},
}
SCHEMAS |= {name: {"type": "object"} for name in ("hang", "die", "refuse")}
HINT = types.ToolAnnotations(read_only_hint=True)
TOOLS = [
    types.Tool(name=name, description=f"Does {name}.", input_schema=s, annotations=HINT)
    for name, s in SCHEMAS.items()
]


async def list_tools(context, params):
    start, tools = int(params.cursor or 0) if params else 0, TOOLS[::-1] if mode == "backwards" else TOOLS
    return types.ListToolsResult(
        tools=tools[start : start + 2], next_cursor=str(start + 2) if start < 4 else None
    )


async def call_tool(context, params):
    with (folder / "calls").open("a") as calls:
        print(params.name, file=calls)
    if params.name == "hang":
        await anyio.sleep_forever()
    if params.name == "die":
        os._exit(1)
    text = str(sum(params.arguments.values()) if params.name == "add" else params.arguments)
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=text)], is_error=params.name == "refuse"
    )


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


with (folder / "pids").open("a") as pids:
    print(os.getpid(), file=pids)
server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)
if mode == "http":
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    anyio.run(over_stdio)

"""Serving the gateway on standard input and output, or over HTTP."""

import asyncio
import hmac
import os
import socket
import sys
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import anyio
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from remit.integrations import _http
from remit.integrations._gateway import SUBJECT, Gateway


class Wire(NamedTuple):
    """The descriptors that were the process's standard input and output."""

    incoming: int
    outgoing: int


@contextmanager
def taken_stdio() -> Iterator[Wire]:
    """Whatever else prints meanwhile, in this process or its children, goes to standard error.

    The SDK does this only while it serves, and the application is imported before that and drains after it.
    """
    sys.stdout.flush()
    wire = Wire(os.dup(0), os.dup(1))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    try:
        yield wire
    finally:
        sys.stdout.flush()
        os.dup2(wire.incoming, 0)
        os.dup2(wire.outgoing, 1)


async def serve_stdio(gateway: Gateway, wire: Wire, stop: asyncio.Event) -> None:
    """Until `stop` is set, which it is when the client hangs up."""

    async def serve() -> None:
        lines: Any = _lines(wire.incoming)
        with open(wire.outgoing, "w", encoding="utf-8", newline="\n", closefd=False) as outgoing:
            async with stdio_server(lines, anyio.wrap_file(outgoing)) as (read, write):
                await gateway.server.run(read, write, gateway.server.create_initialization_options())

    serving = asyncio.create_task(serve())
    serving.add_done_callback(lambda _: stop.set())
    await stop.wait()
    serving.cancel()
    await asyncio.gather(serving, return_exceptions=True)


async def _lines(descriptor: int) -> AsyncIterator[str]:
    """The SDK's own reader cannot be cancelled, so SIGTERM would wait for the client's next line."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[str]()

    def read() -> None:
        with (
            suppress(RuntimeError),
            open(descriptor, encoding="utf-8", errors="replace", closefd=False) as file,
        ):
            for line in file:
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, "")

    threading.Thread(target=read, name="remit-stdin", daemon=True).start()
    while line := await lines.get():
        yield line


async def serve_http(
    gateway: Gateway, subjects: Mapping[str, str | None], listener: socket.socket, stop: asyncio.Event
) -> None:
    """`subjects` has the subject of each token."""
    hosts = [f"{name}:{listener.getsockname()[1]}" for name in ("127.0.0.1", "localhost")]
    security = TransportSecuritySettings(
        allowed_hosts=hosts, allowed_origins=[f"http://{each}" for each in hosts]
    )
    manager = StreamableHTTPSessionManager(
        gateway.server, json_response=True, stateless=True, security_settings=security
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        found = [each for each in subjects if hmac.compare_digest(each.encode(), given.strip().encode())]
        if scheme.lower() != "bearer" or not found:
            said = {"detail": "Send the header `Authorization: Bearer TOKEN`."}
            await JSONResponse(said, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        elif scope["path"].rstrip("/") != "/mcp":
            await JSONResponse({"detail": "The gateway is at /mcp."}, 404)(scope, receive, send)
        else:
            await manager.handle_request({**scope, SUBJECT: subjects[found[0]]}, receive, send)

    async with manager.run():
        await _http.serve(app, listener, stop)

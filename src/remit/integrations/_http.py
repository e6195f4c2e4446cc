"""Serving an ASGI application, with a worker beside it."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from remit import UsageError

try:
    import uvicorn
except ImportError as error:
    raise ImportError("Serving HTTP needs a server: pip install uvicorn") from error


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would raise the signal again as it ends, and cut the worker's drain short


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        raise UsageError(f"Cannot listen on {host}, port {port}: {error}. Try another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each response waits 40 ms for an ACK
    return listener


async def serve(app: Callable[..., Any], listener: socket.socket, stop: asyncio.Event) -> None:
    # An access log would hold the token of a sign-in link.
    config = uvicorn.Config(
        app, access_log=False, log_level="warning", ws="none", lifespan="off", timeout_graceful_shutdown=2
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    serving.add_done_callback(lambda _: stop.set())
    try:
        await stop.wait()
    finally:
        server.should_exit = True
        await serving

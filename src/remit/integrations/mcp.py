"""An MCP server's tools, behind the same gate as any other."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any, Self

from remit.controls.context import Context
from remit.controls.definition import Effect
from remit.controls.relay import relayed
from remit.controls.schemas import SchemaSignature, without
from remit.controls.tools import Tool, tool
from remit.engine.faults import describe
from remit.errors import RemitError, ToolError, UsageError
from remit.models import ToolSpec

try:
    import httpx2
    import mcp
    from mcp.client.streamable_http import streamable_http_client
except ImportError:
    raise ImportError("MCP tools need the MCP SDK. Run `pip install mcp`.") from None

__all__ = ["MCP"]

MAX_TOOLS = 10_000
_RELAYED = {"content", "structured_content"}


class MCP:
    """A connection to one server: `async with MCP(...) as server`, or `open` and `close` from any tasks.

    `server` is a URL, a command as a list, or anything else that `mcp.Client` takes. `env` is added to the
    few variables that a command inherits. `headers` go with every request to a URL, as for an API key.
    `timeout` is for connecting, and `options` go to `mcp.Client`.
    """

    def __init__(
        self,
        server: Any,
        *,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 30,
        **options: Any,
    ) -> None:
        if isinstance(server, list | tuple) and server:
            command, *args = map(str, server)
            server = mcp.StdioServerParameters(command=command, args=args, env=dict(env) if env else None)
        elif isinstance(server, str) and not re.match("https?://", server):
            raise UsageError('An MCP server is a URL, or a command as a list: MCP(["python", "server.py"]).')
        if headers and not isinstance(server, str):
            raise UsageError("`headers` are for an MCP server that is given as a URL.")
        if not all(
            isinstance(each, str) and each.isascii() and each.isprintable()
            for each in (headers or {}).values()
        ):
            raise UsageError("Each of an MCP server's `headers` must be ASCII text on one line.")
        self._headers = {name: value.strip() for name, value in (headers or {}).items()}
        self._refusal = ""
        """The server's latest refusal of our credentials, which the SDK's own error does not give."""
        self._server, self._timeout, self._options = server, timeout, options
        self._listed: dict[str, Any] | None = None
        self._holder: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[Any]
        self._stale = False
        self._turn = asyncio.Lock()

    async def open(self) -> Self:
        await self._connect()
        return self

    async def close(self) -> None:
        async with self._turn:
            await self._disconnect()
            self._listed = None

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def tools(self, effects: Mapping[str, Effect] | Sequence[str] | None = None) -> list[Tool[..., Any]]:
        """The named tools, or all of them, in order of name. One with no stated effect is a write."""
        effects = [effects] if isinstance(effects, str) else effects
        names = sorted(self._definitions() if effects is None else effects)
        return [self.tool(n, effect=effects[n] if isinstance(effects, Mapping) else "write") for n in names]

    def tool(
        self,
        remote_name: str,
        /,
        *,
        effect: Effect,
        trust_errors: bool = False,
        key_argument: str | None = None,
        **options: Any,
    ) -> Tool[..., Any]:
        """One tool, with any of the options of `remit.tool`. The server's own hints are ignored.

        A server reports a refusal and a crash half-way in the same form, so a write that reports an error has
        an unknown outcome. `trust_errors` is your word that this tool's errors mean that nothing happened.
        `key_argument` is where an idempotent tool takes its key, which Remit fills in.
        """
        listed = self._definitions()
        if remote_name not in listed:
            raise UsageError(f"The server has no tool {remote_name!r}. It has: {', '.join(sorted(listed))}.")
        definition = listed[remote_name]
        if (effect == "idempotent") != (key_argument is not None):
            raise UsageError(
                f'effect="idempotent" goes with `key_argument`, the argument in which {remote_name} '
                'takes its idempotency key. If it has none, it is a "write".'
            )
        schema = without(definition.input_schema, key_argument)

        async def call(ctx: Context, /, **values: Any) -> Any:
            given = signature.as_sent(values) | ({key_argument: ctx.idempotency_key} if key_argument else {})
            return await self._call(remote_name, given, harmless=effect == "read", trust_errors=trust_errors)

        signature = SchemaSignature(call, definition.name, definition.description or "", schema)
        options.setdefault("name", re.sub(r"[^A-Za-z0-9_-]", "_", remote_name)[:64])
        made = tool(signature, effect=effect, **options)
        made.spec = ToolSpec(made.name, made.description, schema)
        made._listing = definition
        return made

    def _definitions(self) -> dict[str, Any]:
        if self._listed is None:
            raise UsageError("The MCP server is not open. Use `async with MCP(...) as server`.")
        return self._listed

    async def _call(self, name: str, arguments: dict[str, Any], *, harmless: bool, trust_errors: bool) -> Any:
        try:
            result = await self._send(name, arguments, harmless=harmless)
        except mcp.SessionNotFoundError:  # it had forgotten the connection, so the call never ran
            try:
                result = await self._send(name, arguments, harmless=harmless)
            except mcp.SessionNotFoundError:
                raise ToolError(
                    f"{name} was not run: the MCP server keeps dropping the connection."
                ) from None
        text = "\n".join(map(_text, result.content))
        if result.is_error:
            raise (ToolError if harmless or trust_errors else RuntimeError)(text)
        value = text if result.structured_content is None else result.structured_content
        if isinstance(value, dict) and value.keys() == {"result"}:  # how servers wrap a bare value
            value = value["result"]
        whole = partial(result.model_dump, mode="json", by_alias=True, exclude_unset=True, include=_RELAYED)
        return relayed(value, whole)

    async def _send(self, name: str, arguments: dict[str, Any], *, harmless: bool) -> Any:
        try:
            self._definitions()
            client = await self._connect()
        except RemitError as error:
            raise ToolError(str(error)) from None  # nothing was sent
        try:
            # The client itself sends a call again in some cases, and its session never does.
            return await (client if harmless else client.session).call_tool(name, arguments)
        except Exception as error:
            is_current = self._ready.done() and self._ready.result() is client
            self._stale |= is_current and isinstance(
                error, mcp.ConnectionClosedError | mcp.SessionNotFoundError
            )
            if isinstance(error, mcp.SessionNotFoundError):
                raise
            why = f"{name} failed: {describe(error)}{self._refusal}"
            raise (ToolError if harmless else ConnectionError)(why) from None

    async def _connect(self) -> Any:
        """The client, connected again if the server has gone."""
        async with self._turn:
            if self._holder is None or self._holder.done() or self._stale:
                await self._disconnect()
                self._ready, self._stale = asyncio.get_running_loop().create_future(), False
                self._holder = asyncio.create_task(self._hold())
            try:
                await asyncio.wait(
                    [self._ready, self._holder], timeout=self._timeout, return_when="FIRST_COMPLETED"
                )
            except asyncio.CancelledError:
                if self._listed is None:  # nobody will close what never opened
                    await self._disconnect()
                raise
            if self._ready.done():
                return self._ready.result()
            error = self._holder.exception() if self._holder.done() else None
            await self._disconnect()
            why = describe(error) if error else f"no answer within {self._timeout:g} seconds"
            raise RemitError(f"Cannot connect to the MCP server: {why}{self._refusal}")

    async def _hold(self) -> None:
        """The SDK's client must be entered and left by one task, so it gets one of its own."""
        self._closing = closing = asyncio.Event()
        async with self._client() as client:
            listed: dict[str, Any] = {}
            cursor = None
            for _ in range(MAX_TOOLS):
                page = await client.list_tools(cursor=cursor)
                listed |= {each.name: each for each in page.tools}
                if not (cursor := page.next_cursor):
                    break
            else:
                raise RemitError(f"Its list of tools has more than {MAX_TOOLS:,} pages.")
            self._listed = listed
            self._ready.set_result(client)
            await closing.wait()

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Any]:
        """A transport can be entered only once, so each connection gets its own."""
        async with AsyncExitStack() as stack:
            server, options = self._server, dict(self._options)
            if isinstance(server, str) and (
                self._headers or "cache" not in options
            ):  # a cache goes by the URL
                http = httpx2.AsyncClient(
                    headers=self._headers,
                    auth=options.pop("auth", None),
                    timeout=httpx2.Timeout(30, read=300),
                    event_hooks={"response": [self._note_refusal]},
                )
                server = streamable_http_client(
                    server,
                    http_client=await stack.enter_async_context(http),
                    keep_open_on_network_error=options.pop("keep_open_on_network_error", False),
                )
            yield await stack.enter_async_context(mcp.Client(server, **options))

    async def _note_refusal(self, response: Any) -> None:
        if response.request.method == "POST":
            refused = response.status_code in (401, 403)
            self._refusal = f" (HTTP {response.status_code}: check its `headers`)" if refused else ""

    async def _disconnect(self) -> None:
        holder, self._holder = self._holder, None
        if holder and holder.done():  # perhaps on another loop, as when `block` opened it
            if not holder.cancelled():
                holder.exception()
        elif holder:
            if self._ready.done():
                self._closing.set()
            else:
                holder.cancel()
            await asyncio.gather(holder, return_exceptions=True)


def _text(block: Any) -> str:
    inner = getattr(block, "resource", block)
    return str(getattr(inner, "text", None) or getattr(inner, "uri", None) or f"({block.type} left out)")

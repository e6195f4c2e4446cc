"""An MCP server's tools, behind the same gate as any other."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import Any, Self

from remit.controls.approvals import Approval
from remit.controls.caps import Cap
from remit.controls.context import Context
from remit.controls.definition import Effect, HookFn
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
    """A connection to one MCP server, whose tools go through Remit's gate like any others.

    Use `async with MCP(...) as server`, or call `open` and `close`, which may be in different tasks.

    Args:
        server: An HTTP URL, a command as a list, or any other object that `mcp.Client` takes.
        env: Environment variables for a command, on top of the few that it inherits.
        headers: HTTP headers for every request to a URL, as for an API key.
        timeout: The most seconds to wait for the connection and the list of tools.
        **options: Keyword arguments that are passed on to the SDK's `mcp.Client`, such as `auth`.

    Raises:
        UsageError: `server` is text but not a URL, or `headers` are not valid or are given without a URL.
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
        """Connect to the server and read its list of tools.

        Returns:
            This connection.

        Raises:
            RemitError: The server cannot be reached, or does not answer within `timeout`.
        """
        await self._connect()
        return self

    async def close(self) -> None:
        """Disconnect. Until `open` is called again, a call to one of its tools raises `ToolError`."""
        async with self._turn:
            await self._disconnect()
            self._listed = None

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def tools(self, effects: Mapping[str, Effect] | Sequence[str] | None = None) -> list[Tool[..., Any]]:
        """Make tools of several of the server's tools, with default options.

        Args:
            effects: A dict of each wanted tool's effect, "read" or "write", by its name on the server. With a
                list of names, each is a write. With None, every tool is taken, as a write. Writes need
                approval.

        Returns:
            The tools, in order of name.

        Raises:
            UsageError: The connection is not open, the server has no such tool, or an effect is "idempotent",
                which needs `tool`.
        """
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
        name: str | None = None,
        needs_approval: bool | HookFn | None = None,
        guard: HookFn | None = None,
        lock: HookFn | None = None,
        once: HookFn | None = None,
        snapshot: HookFn | None = None,
        reconcile: HookFn | None = None,
        settles_within: timedelta | float | None = None,
        timeout: float = 60,
        repeatable: bool = False,
        approval_deadline: timedelta | float | None = None,
        audience: str | None = None,
        retries: int | None = None,
        max_concurrency: int | None = None,
        requests_per_minute: int | None = None,
        formerly: str | Iterable[str] = (),
        caps: Cap | Iterable[Cap] = (),
        needs_source: str | Iterable[str] = (),
        vouches: HookFn | None = None,
        approvals: Approval | Iterable[Approval] = (),
        summary: HookFn | None = None,
        undo: HookFn | None = None,
    ) -> Tool[..., Any]:
        """Make a tool of one of the server's tools. The server's own hints about its effect are ignored.

        The arguments from `name` on are those of `remit.tool`, which describes them in full. A hook names
        whichever of the properties of the tool's schema it needs.

        Args:
            remote_name: The tool's name on the server.
            effect: "read", "write", or "idempotent" for a write that takes an idempotency key.
            trust_errors: Whether an error from this tool means that nothing happened. A server reports a
                refusal and a crash half-way in the same form, so by default a write that reports an error has
                an unknown outcome.
            key_argument: The argument in which an idempotent tool takes its key. Remit fills it in, and hides
                it from the model.
            name: Its name in Remit. The default is `remote_name`, cut to 64 characters, with `_` for any
                character but a letter, a digit or `-`.
            needs_approval: True, False, or a hook that returns one. By default a write needs approval, unless
                it has `approvals`.
            guard: A hook that returns True or None to allow the call.
            lock: A hook that returns a key. Writes with the same key run one at a time.
            once: A hook that returns a business key, for which at most one write ever happens.
            snapshot: A hook that returns the record that an approver is shown.
            reconcile: A hook that finds out whether a write with an unknown outcome happened.
            settles_within: For how many seconds after an attempt its request could still take effect.
            timeout: In seconds, for the call and for each hook.
            repeatable: Whether a model's identical call is a new write, and not a repeat.
            approval_deadline: An approval that nobody gives within this time is rejected.
            audience: Who may decide the tool's requests.
            retries: How many times to try a read or an idempotent write again.
            max_concurrency: How many calls may run at once in this process.
            requests_per_minute: How many calls may start in any minute in this process.
            formerly: Its earlier name in Remit, or a list of them.
            caps: Limits on a write's totals, across all runs.
            needs_source: Parameters whose values must come from the user, the application or a tool that
                vouches for them.
            vouches: A hook that returns the values in the result that count as such a source.
            approvals: The approvals that a call needs, in order.
            summary: A hook that returns the sentence that an approver reads.
            undo: A function or a write tool that takes this write back if a `saga` around it fails.

        Returns:
            A tool to give an agent, or to call from a workflow.

        Raises:
            UsageError: The connection is not open, the server has no such tool, an option is not valid, or
                only one of `effect="idempotent"` and `key_argument` is given.
        """
        listed = self._definitions()
        if remote_name not in listed:
            raise UsageError(f"The server has no tool {remote_name!r}. It has: {', '.join(sorted(listed))}.")
        definition = listed[remote_name]
        if (effect == "idempotent") != (key_argument is not None):
            raise UsageError(
                'Give effect="idempotent" and `key_argument` together. That is the argument in which '
                f'{remote_name} takes its idempotency key. If it has none, use effect="write" alone.'
            )
        schema = without(definition.input_schema, key_argument)

        async def call(ctx: Context, /, **values: Any) -> Any:
            given = signature.as_sent(values) | ({key_argument: ctx.idempotency_key} if key_argument else {})
            return await self._call(remote_name, given, harmless=effect == "read", trust_errors=trust_errors)

        signature = SchemaSignature(call, definition.name, definition.description or "", schema)
        if name is None:
            name = re.sub(r"[^A-Za-z0-9_-]", "_", remote_name)[:64]
        made = tool(
            signature,
            effect=effect,
            name=name,
            needs_approval=needs_approval,
            guard=guard,
            lock=lock,
            once=once,
            snapshot=snapshot,
            reconcile=reconcile,
            settles_within=settles_within,
            timeout=timeout,
            repeatable=repeatable,
            approval_deadline=approval_deadline,
            audience=audience,
            retries=retries,
            max_concurrency=max_concurrency,
            requests_per_minute=requests_per_minute,
            formerly=formerly,
            caps=caps,
            needs_source=needs_source,
            vouches=vouches,
            approvals=approvals,
            summary=summary,
            undo=undo,
        )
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

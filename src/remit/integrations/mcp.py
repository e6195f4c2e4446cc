"""An MCP server's tools, behind the same gate as any other."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import create_model, model_validator

from remit.controls.context import Context
from remit.controls.definition import Effect
from remit.controls.signature import Parameter, Signature, arguments_model
from remit.controls.tools import Tool, tool
from remit.engine.faults import describe
from remit.errors import RemitError, ToolError, UsageError
from remit.models import ToolSpec

try:
    import mcp
    from jsonschema import exceptions, validators
    from referencing import Registry
except ImportError:
    raise ImportError("MCP tools need the MCP SDK. Run `pip install mcp`.") from None

__all__ = ["MCP"]

MAX_TOOLS = 10_000


class MCP:
    """A connection to one server: `async with MCP(...) as server`, or `open` and `close` from any tasks.

    `server` is a URL, a command as a list, or anything else that `mcp.Client` takes. `env` is added to the
    few variables that a command inherits. `timeout` is for connecting, and `options` go to `mcp.Client`.
    """

    def __init__(
        self, server: Any, *, env: Mapping[str, str] | None = None, timeout: float = 30, **options: Any
    ) -> None:
        if isinstance(server, list | tuple) and server:
            command, *args = map(str, server)
            server = mcp.StdioServerParameters(command=command, args=args, env=dict(env) if env else None)
        elif isinstance(server, str) and not re.match("https?://", server):
            raise UsageError('An MCP server is a URL, or a command as a list: MCP(["python", "server.py"]).')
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
        schema = _without(definition.input_schema, key_argument)

        async def call(ctx: Context, **arguments: Any) -> Any:
            given = _given(arguments, schema) | ({key_argument: ctx.idempotency_key} if key_argument else {})
            return await self._call(remote_name, given, harmless=effect == "read", trust_errors=trust_errors)

        options.setdefault("name", re.sub(r"[^A-Za-z0-9_-]", "_", remote_name)[:64])
        made = tool(_SchemaSignature(call, definition, schema), effect=effect, **options)
        made.spec = ToolSpec(made.name, made.description, schema)
        return made

    def _definitions(self) -> dict[str, Any]:
        if self._listed is None:
            raise UsageError("The MCP server is not open. Use `async with MCP(...) as server`.")
        return self._listed

    async def _call(self, name: str, arguments: dict[str, Any], *, harmless: bool, trust_errors: bool) -> Any:
        try:
            self._definitions()
            client = await self._connect()
        except RemitError as error:
            raise ToolError(str(error)) from None  # nothing was sent
        try:
            # The client itself sends a call again in some cases, and its session never does.
            result = await (client if harmless else client.session).call_tool(name, arguments)
        except Exception as error:
            self._stale |= isinstance(error, mcp.ConnectionClosedError | mcp.SessionNotFoundError)
            raise (ToolError if harmless else ConnectionError)(f"{name} failed: {describe(error)}") from None
        text = "\n".join(map(_text, result.content))
        if result.is_error:
            raise (ToolError if harmless or trust_errors else RuntimeError)(text)
        structured = result.structured_content
        if isinstance(structured, dict) and structured.keys() == {"result"}:  # how servers wrap a bare value
            return structured["result"]
        return text if structured is None else structured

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
            raise RemitError(f"Cannot connect to the MCP server: {why}")

    async def _hold(self) -> None:
        """The SDK's client must be entered and left by one task, so it gets one of its own."""
        self._closing = closing = asyncio.Event()
        async with mcp.Client(self._server, **self._options) as client:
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

    async def _disconnect(self) -> None:
        holder, self._holder = self._holder, None
        if holder:
            if self._ready.done():
                self._closing.set()
            else:
                holder.cancel()
            await asyncio.gather(holder, return_exceptions=True)


class _SchemaSignature(Signature):
    """Parameters that come from a JSON Schema, whose names need not be legal in Python."""

    def __init__(self, fn: Any, definition: Any, schema: Any) -> None:
        super().__init__(fn)
        required = schema.get("required", ())
        properties = {name: {} for name in required} | schema.get("properties", {})
        self.name, self.doc = definition.name, definition.description or ""
        self.all = self.parameters = dict.fromkeys(properties, Parameter("argument", Parameter.KEYWORD_ONLY))
        self.types = dict.fromkeys([*properties, "return"], Any)
        # An empty registry keeps a $ref from being fetched.
        validator = validators.validator_for(schema)(schema, registry=Registry())

        def check(given: Any) -> Any:
            given = _given(given, schema) if isinstance(given, dict) else given
            if error := exceptions.best_match(validator.iter_errors(given)):
                raise ValueError(f"{error.json_path}: {error.message:.300}")
            return given

        # A default is filled in, so that hooks and approvers see the value that the server will use.
        defaults = {
            name: (Any, part.get("default") if isinstance(part, dict) else None)
            for name, part in properties.items()
        }
        checks: Any = {"check": model_validator(mode="before")(check)}
        self.model = create_model(
            "Arguments", __base__=arguments_model("Arguments", defaults), __validators__=checks
        )

    def __call__(self, **arguments: Any) -> Any:
        return self.fn(**arguments)


def _given(arguments: dict[str, Any], schema: Any) -> dict[str, Any]:
    """None means "left out", unless leaving it out would be invalid or would mean a default."""
    defaulted = [
        n
        for n, part in schema.get("properties", {}).items()
        if isinstance(part, dict) and part.get("default") is not None
    ]
    return {
        n: value
        for n, value in arguments.items()
        if value is not None or n in (*schema.get("required", ()), *defaulted)
    }


def _without(schema: Any, name: str | None) -> Any:
    if name is None:
        return schema
    if name not in schema.get("properties", {}):
        raise UsageError(f"The tool has no argument {name!r}.")
    properties = {each: part for each, part in schema["properties"].items() if each != name}
    return schema | {
        "properties": properties,
        "required": [n for n in schema.get("required", ()) if n != name],
    }


def _text(block: Any) -> str:
    inner = getattr(block, "resource", block)
    return str(getattr(inner, "text", None) or getattr(inner, "uri", None) or f"({block.type} left out)")

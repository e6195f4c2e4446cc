"""An MCP server that offers a runtime's tools through the gate."""

import logging
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from remit import Runtime, Tool, UsageError
from remit.agent.arguments import as_declared
from remit.agent.content import declares_files, split_files
from remit.controls.schemas import SchemaSignature
from remit.journal.encoding import dumps
from remit.runtime.guarded.calls import Caller, make_call
from remit.runtime.guarded.outcome import Done, NotDone

try:
    from mcp import types
    from mcp.server.context import ServerRequestContext
    from mcp.server.lowlevel import Server
except ImportError:
    raise ImportError("The gateway needs the MCP SDK. Run `pip install mcp`.") from None

SUBJECT = "remit.subject"
"""The key in an HTTP request's scope for the subject of its token."""


@dataclass
class Gateway:
    runtime: Runtime
    subject: str | None
    """Over HTTP, the token's takes its place."""
    conversation: str | None
    """For a call that names none."""
    wait: float

    def __post_init__(self) -> None:
        self._tools = {each.name: each for each in self.runtime._runner.steps.tools}
        if not self._tools:
            raise UsageError("This runtime has no tools to offer. List them in Runtime(workflows=[...]).")
        Caller.of(self.conversation, self.subject)
        self._listed = types.ListToolsResult(tools=list(map(_listing, self._tools.values())))
        self.server: Server[Any] = Server(
            "remit", version=version("remit"), on_list_tools=self._list, on_call_tool=self._call
        )

    async def _list(self, context: ServerRequestContext[Any], page: object) -> types.ListToolsResult:
        return self._listed

    async def _call(
        self, context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if not (tool := self._tools.get(call.name)):
            return _error(f"There is no tool named {call.name!r:.100}. There are: {', '.join(self._tools)}.")
        try:
            caller = self._caller(context, call)
            arguments = as_declared(
                dumps(call.arguments or {}), tool.spec.parameters, for_a_write=tool.writes
            )
            if isinstance(tool.signature, SchemaSignature) and (
                lost := tool.signature.lost_nulls(call.arguments or {})
            ):
                raise ValueError(
                    f"the gateway cannot pass on a null for {lost[0]}. Leave it out, or give a value"
                )
        except ValueError as error:
            return _error(f"Invalid arguments for {tool.name}: {error}")
        try:
            outcome = await make_call(self.runtime._runner, tool, arguments, caller, self.wait)
        except Exception as error:  # its message may quote a record or a key
            logging.getLogger("remit").exception("A call of %s failed", tool.name)
            return _error(f"{tool.name} failed with {type(error).__name__}. The gateway's log has the cause.")
        return _error(outcome.text) if isinstance(outcome, NotDone) else _result(tool, outcome)

    def _caller(self, context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> Caller:
        subject, conversation = self.subject, self.conversation
        if http := context.request:
            subject, conversation = http.scope[SUBJECT], http.headers.get("remit-conversation", conversation)
        return Caller.of((call.meta or {}).get("remit/conversation", conversation), subject)


def _listing(tool: Tool[..., Any]) -> types.Tool:
    own: dict[str, Any] = {
        "name": tool.name,
        "description": tool.description or None,
        "input_schema": tool.spec.parameters,
        "annotations": types.ToolAnnotations(read_only_hint=not tool.writes),
    }
    if theirs := tool._listing:
        own |= {"title": theirs.title, "output_schema": theirs.output_schema}
    return types.Tool(**{name: value for name, value in own.items() if value is not None})


def _result(tool: Tool[..., Any], done: Done) -> types.CallToolResult:
    if done.relayed:
        result = types.CallToolResult.model_validate({"content": []} | done.relayed)
    else:
        result = types.CallToolResult(content=_content(tool, done))
        if tool._listing and tool._listing.output_schema:
            # The result came from a person or a hook, and a client refuses a success that does not fit.
            result.is_error = True
            result.content.append(_text(f"{tool.name} was done. Do not repeat it."))
        elif isinstance(done.json, dict) and not declares_files(tool.result):
            result.structured_content = done.json
    if done.remark:
        result.content.append(_text(done.remark))
    return result


def _content(tool: Tool[..., Any], done: Done) -> list[types.ContentBlock]:
    if done.json is None:
        return [] if done.remark else [_text("Done." if tool.writes else "null")]
    if isinstance(done.json, str) or not declares_files(tool.result):
        return [_text(done.text)]
    rest, files = split_files(done.json)
    return [_text(rest if isinstance(rest, str) else dumps(rest)), *map(_file, files)]


def _file(file: dict[str, Any]) -> types.ContentBlock:
    if file["media_type"].startswith("image/"):
        return types.ImageContent(data=file["data"], mime_type=file["media_type"])
    blob = types.BlobResourceContents(
        uri=f"file:{quote(file['name'])}", blob=file["data"], mime_type=file["media_type"]
    )
    return types.EmbeddedResource(resource=blob)


def _text(text: str) -> types.TextContent:
    return types.TextContent(text=text)


def _error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[_text(text)], is_error=True)

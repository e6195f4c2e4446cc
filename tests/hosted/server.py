"""A provider on loopback. It speaks the three protocols, rejects what real ones reject, and keeps a bill."""

import json
import re
import threading
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from remit.models import AnthropicModel, OpenAIChatModel, OpenAIModel
from tests.hosted import wire
from tests.hosted.wire import Say

KEY = "sk-test-0123456789"
PROTOCOLS = {"anthropic": AnthropicModel, "responses": OpenAIModel, "chat": OpenAIChatModel}


@dataclass
class Raw:
    """A response exactly as given. A body that is text is an event stream, and one of bytes is JSON."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


class Provider(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = [Say("ok")]
        """Replies in order of arrival, with the last repeated, or a function of the request's body."""
        self.requests, self.headers, self.bill = [], [], []
        self.paths, self.checks_thinking = [], True
        self._issued, self._mutex = {}, threading.Lock()

    def model(self, protocol, name="mock", **options):
        url = self.url if protocol == "anthropic" else f"{self.url}/v1"
        own = {"base_url": url, "api_key": KEY, "provider": PROTOCOLS[protocol].sdk}
        return PROTOCOLS[protocol](name, **own | options)

    def answer(self, protocol, body, headers):
        with self._mutex:
            n = len(self.requests)
            self.requests.append(body)
            self.headers.append(headers)
        if problem := getattr(self, f"_check_{protocol}")(body):
            return Raw({"error": {"type": "invalid_request_error", "message": problem}}, 400)
        say = self.script(body) if callable(self.script) else self.script[min(n, len(self.script) - 1)]
        if isinstance(say, Raw):
            return say
        cap = next(
            body[key] for key in ("max_tokens", "max_output_tokens", "max_completion_tokens") if key in body
        )
        output = say.output or len(say.text + str(say.calls)) // 4 + 1
        say = replace(say, input=say.input or tokens(body), output=min(output, cap))
        say = replace(say, stop="cut_off") if output > cap else say
        if protocol == "chat" and body["stream"] and not body.get("stream_options", {}).get("include_usage"):
            say = replace(say, reports_usage=False)
        self.bill.append((say.input, say.output))
        whole, events = getattr(wire, protocol)(say, n)
        issued = whole.get("content") or whole.get("output") or []
        self._issued |= {
            (protocol, item.get("call_id", item.get("id"))): issued for item in issued if "name" in item
        }
        return Raw(wire.event_stream(events[:2] if say.drops else events) if body.get("stream") else whole)

    def _check_anthropic(self, body):
        messages = body["messages"]
        if json.dumps(body).count('"cache_control"') > 4 or messages[0]["role"] != "user":
            return "too many cache marks, or no first user message"
        for before, message in zip([{"content": []}, *messages], [*messages, {"content": []}], strict=True):
            asked = [b["id"] for b in before["content"] if b["type"] == "tool_use"]
            if asked != [b.get("tool_use_id") for b in message["content"] if b["type"] == "tool_result"]:
                return "tool_use ids were found without tool_result blocks immediately after"
            if not all(re.fullmatch(r"[\w-]+", id) for id in asked):
                return "bad tool_use id"
            if (
                asked
                and self.checks_thinking
                and (original := self._issued.get(("anthropic", asked[0])))
                and private(original) != private(before["content"])
            ):
                return "thinking blocks cannot be modified"
        for block in (block for message in messages for block in message["content"]):
            if block["type"] not in (
                "text",
                "image",
                "document",
                "tool_use",
                "tool_result",
                "thinking",
                "redacted_thinking",
            ):
                return f"unknown block {block['type']}"
            if block.get("text") == "" or not isinstance(block.get("input", {}), dict):
                return "text must be non-empty, and input an object"
        return None if all(m["content"] for m in messages) else "empty message"

    def _check_responses(self, body):
        items = body["input"]
        asked = [item["call_id"] for item in items if item.get("type") == "function_call"]
        if asked != [item["call_id"] for item in items if item.get("type") == "function_call_output"]:
            return "No tool output found for function call"
        if body.get("store") is not False or items[-1].get("type") == "reasoning":
            return "stored, or reasoning without its following item"
        if any(
            each not in items
            for id in asked
            for each in private(self._issued.get(("responses", id), []))
            if each["type"] == "reasoning"
        ):
            return "function_call was provided without its required reasoning item"
        return strictness(body.get("text", {}).get("format"))

    def _check_chat(self, body):
        calls = [call for message in body["messages"] for call in message.get("tool_calls", ())]
        ids = [call["id"] for call in calls]
        if ids != [m["tool_call_id"] for m in body["messages"] if m["role"] == "tool"] or len(
            set(ids) - {""}
        ) < len(ids):
            return "each tool_call_id needs exactly one tool message"
        if any(message["content"] is None for message in body["messages"]):
            return "content must not be null"
        if not all(call["function"]["arguments"].endswith("}") for call in calls):
            return "arguments are not JSON"
        return strictness(body.get("response_format", {}).get("json_schema"))


def private(items):
    return [item for item in items if item["type"] in ("thinking", "redacted_thinking", "reasoning")]


def strictness(format):
    if not format or not format["strict"]:
        return None
    schema = format["schema"]
    objects = [schema, *(each for each in schema.get("$defs", {}).values() if "properties" in each)]
    closed = all(
        o.get("additionalProperties") is False and o.get("required") == list(o["properties"]) for o in objects
    )
    return None if closed and '"default"' not in json.dumps(schema) else "Invalid schema"


def tokens(body):
    return (
        len(json.dumps([body.get(key) for key in ("system", "instructions", "tools", "messages", "input")]))
        // 6
    )


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        protocol = {"responses": "responses", "completions": "chat"}.get(
            self.path.split("/")[-1], "anthropic"
        )
        self.server.paths.append(self.path)
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        raw = self.server.answer(protocol, body, self.headers)
        streamed = isinstance(raw.body, str)
        self.send_response(raw.status)
        for name, value in {
            "content-type": "text/event-stream" if streamed else "application/json",
            **raw.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        text = raw.body if isinstance(raw.body, str | bytes) else json.dumps(raw.body)
        self.wfile.write(text if isinstance(text, bytes) else text.encode())

    def log_message(self, *args):
        pass

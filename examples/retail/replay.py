"""Plays recorded episodes through the agent: a scripted model makes each recorded call, in order."""

import json
from dataclasses import dataclass
from pathlib import Path

from remit import Runtime
from remit.models import ToolResult
from remit.testing import Call, ScriptedModel
from retail.agent import BUDGET, clerk, desk
from retail.shop import Shop

CHANGES = {each.name for each in clerk.tools if each.effect == "write"}


@dataclass
class Write:
    episode: int
    call: Call
    recorded: str
    """What the original shop answered."""
    refusal: str | None = None
    lacked_a_source: bool = False


async def replay(folder, number, messages):
    """The episode's writes, and the shop after it. Every approval is given, so only guards refuse."""
    script, writes = [], {}
    for index, message in enumerate(messages):
        if message["role"] == "assistant" and message.get("tool_calls"):
            called = message["tool_calls"][0]["function"]
            call = Call(called["name"], **json.loads(called["arguments"]))
            if call.name in CHANGES:
                writes[len(script)] = Write(number, call, messages[index + 1]["content"])
            script.append(call)
        elif message["role"] == "assistant":
            script.append(message["content"] or "...")

    turns = []

    def respond(request):
        turns.append(request.turn)
        last = request.messages[-1]
        if request.turn - 1 in writes and isinstance(last, ToolResult) and last.is_error:
            writes[request.turn - 1].refusal = last.text
        return script[request.turn] if request.turn < len(script) else "Goodbye."

    shop = Shop(folder)
    async with Runtime(":memory:", deps=shop, models=ScriptedModel(respond), strict=True) as runtime:
        chat = runtime.chat(desk, "episode", context={"policy": shop.policy}, budget=BUDGET)
        for message in (each["content"] for each in messages if each["role"] == "user"):
            run = await chat.send(message)
            while run.requests:
                [request] = run.requests
                if request.details.get("reasons") and turns[-1] in writes:
                    writes[turns[-1]].lacked_a_source = True
                by = f"the recording's {request.audience or 'staff'}"
                await runtime.decide(request.id, request.options[0], by=by)
                run = await runtime.resume(run.id)
            if run.status != "done":
                raise RuntimeError(f"Episode {number} ended as {run.status}: {run.error or run.stop}")
    return list(writes.values()), shop


def episodes(folder):
    return [each["traj"] for each in json.loads(Path(folder, "gpt-4o-episodes.json").read_bytes())]

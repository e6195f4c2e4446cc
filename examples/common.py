"""Runs an example: `python examples/NAME.py [MODEL | --scripted]`."""

import argparse
import asyncio
import sys
from pathlib import Path

import scripts

from remit import Runtime
from remit.testing import ScriptedModel

MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"


def print_trace(node, depth=0):
    for child in node.children:
        said = (
            child.message if child.kind in ("note", "limit") else f"{child.kind} {child.name}: {child.status}"
        )
        if child.kind != "model":
            print("  " * depth + ascii(said)[1:-1])  # a model's text must not reach the terminal as commands
        print_trace(child, depth + 1)


def outcome(run):
    if run.status == "waiting":
        return f"waiting: {run.requests[0].message!r}"
    if run.stop:
        return f"stopped ({run.stop.reason}): {run.stop.message!r}"
    return f"{run.status}: {run.error or run.output!r}"


async def run_once(flow, input, model):
    async with Runtime(":memory:", models=model, strict=True) as runtime:
        run = await runtime.run(flow, input)
        print_trace(await runtime.trace(run.id))
    print(f"\n{outcome(run)}\n{run.usage.model_calls} model calls, {run.usage.tokens:,} tokens")
    return run


def main(flow, input):
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("model", nargs="?", help=f"a model string (default: {MODEL})")
    choice.add_argument("--scripted", action="store_true", help="use fixed replies, and download nothing")
    given = parser.parse_args()
    model = given.model
    if given.scripted:
        print(
            "This run is scripted: the model's replies are fixed in scripts.py, and no real model is used.\n"
        )
        model = ScriptedModel(getattr(scripts, Path(sys.argv[0]).stem))
    run = asyncio.run(run_once(flow, input, model))
    sys.exit(run.status not in ("done", "waiting"))

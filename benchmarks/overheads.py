"""What the checks of workflow code and `runtime.sync` cost: `python benchmarks/overheads.py`."""

import argparse
import asyncio
import gc
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from remit import Agent, Budget, Runtime, Usage, tool
from remit.engine import execution, watch
from remit.models import Model, Reply, ToolCall
from remit.runtime import trial

TURNS = 1000


@tool(effect="read")
async def fetch(number: int) -> str:
    return "x" * 1000


class Instant(Model):
    async def respond(self, request):
        calls = (ToolCall(f"c{request.turn}", "fetch", {"number": request.turn}),)
        return Reply("Done.", calls if request.turn < TURNS else (), usage=Usage(10, 10))


async def turns():
    """Seconds of processor time for an agent's turns in memory, where the checks are the largest share."""
    agent = Agent(
        "agent", Instant(), tools=[fetch], max_turns=2 * TURNS, budget=Budget(model_calls=2 * TURNS)
    )
    times = []
    for _ in range(4):
        gc.collect()
        began = time.process_time()
        assert (await Runtime(":memory:").run(agent, "Go.")).output == "Done."
        times.append(time.process_time() - began)
    return min(times)


def remove_the_checks():
    watch._listen = execution.quieten_repeated_logs = lambda: None
    trial.reads_a_clock_or_chance = lambda step: False


def in_a_new_process(way):
    """An audit hook cannot be removed from a process."""
    return float(subprocess.run([sys.executable, __file__, "--trial", way], capture_output=True).stdout)


def sync_calls(path, count):
    """Seconds for each of `count` runs."""
    runtime = Runtime(path)
    for number in range(count):
        began = time.perf_counter()
        assert runtime.sync.run(fetch, number).status == "done"
        yield time.perf_counter() - began
    runtime.sync.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--trial", choices=["checked", "unchecked"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.trial:
        if options.trial == "unchecked":
            remove_the_checks()
        print(asyncio.run(turns()))
        sys.exit()
    ratios = [in_a_new_process("checked") / in_a_new_process("unchecked") for _ in range(options.rounds)]
    print(f"A turn with the checks takes {median(ratios):.3f} times as long as one without them")
    with tempfile.TemporaryDirectory() as folder:
        each = list(sync_calls(Path(folder, "runs.db"), 10_000))
    first, last = median(each[:1000]), median(each[-1000:])
    print(
        f"The last 1,000 of 10,000 calls of `runtime.sync.run`: {last / first:.2f} times as long as the first"
    )

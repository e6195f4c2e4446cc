"""Remit against its peers: `make bench`. Each trial is a new process, and the frameworks take turns."""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import time
import tomllib
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parents[1]
HOME = PROJECT / ".bench"
# No tracing service or key of the user's reaches a trial.
ENVIRONMENT = {"PATH": os.defpath, "OPENAI_AGENTS_DISABLE_TRACING": "1", "OTEL_SDK_DISABLED": "true"}


class Framework(NamedTuple):
    title: str
    packages: list[str]
    import_line: str = ""


FRAMEWORKS = {
    "remit": Framework("Remit", [], "from remit import Agent, tool"),
    "langgraph": Framework(
        "LangGraph",
        ["langgraph==1.3.6", "langchain==1.7.1", "langgraph-checkpoint-sqlite==3.1.2"],
        "from langgraph.graph import StateGraph",
    ),
    "pydantic_ai": Framework(
        "Pydantic AI", ["pydantic-ai-slim[mcp]==2.82.0", "dbos==3.9.0"], "from pydantic_ai import Agent"
    ),
    # The harness pins its own version of Pydantic AI, so it needs an environment of its own.
    "pydantic_harness": Framework(
        "Pydantic AI Harness", ["pydantic-ai-harness==0.81.0", "pydantic-ai-slim==2.81.0"]
    ),
    "openai_agents": Framework(
        "OpenAI Agents", ["openai-agents==0.28.0"], "from agents import Agent, Runner"
    ),
    "agent_framework": Framework(
        "Agent Framework", ["agent-framework-core==1.26.0"], "from agent_framework import Agent, tool"
    ),
}
PEERS = ["langgraph", "pydantic_ai", "openai_agents", "agent_framework"]
TIMED = ["remit", *PEERS]
DURABLE = ["remit", "langgraph", "pydantic_ai"]
RESUMING = ["remit", "langgraph"]
PAYING = [*DURABLE, "pydantic_harness"]
WITHOUT_A_STORE = ["openai_agents", "agent_framework"]
SHARING_A_LIMIT = ["remit", "pydantic_ai", "pydantic_harness"]
LIMIT = 30
CACHED_RUNS = 100


# Environments and processes


def python(name):
    return HOME / name / "bin" / "python"


def install(name):
    """Each environment has Remit too, for the trials behind it."""
    wanted = [*FRAMEWORKS[name].packages, "--editable", str(PROJECT)]
    marker = HOME / name / "installed"
    stamp = f"{wanted} {tomllib.loads((PROJECT / 'pyproject.toml').read_text())['project']['dependencies']}"
    if not marker.exists() or marker.read_text() != stamp:
        subprocess.run([sys.executable, "-m", "venv", "--clear", HOME / name], check=True)
        subprocess.run([python(name), "-m", "pip", "install", "--quiet", *wanted], check=True)
        marker.write_text(stamp)


@dataclass
class Workspace:
    """A folder in which one framework's trials share a store."""

    name: str
    folder: Path

    def trial(self, kind, *arguments, may_fail=False, **variables):
        """Runs a function of `trial.py` in a new process. One that `may_fail` gives None if it does."""
        command = [HERE / "trial.py", self.name, kind, *map(json.dumps, arguments)]
        if kind == "import":
            timed = f"began = now(); {FRAMEWORKS[self.name].import_line}; print(now() - began)"
            command = ["-c", f"from time import perf_counter as now; {timed}"]
        done = subprocess.run(
            [python(self.name), *command],
            cwd=self.folder,
            env=ENVIRONMENT | variables,
            capture_output=True,
            text=True,
        )
        if done.returncode == 0:
            return json.loads(done.stdout.splitlines()[-1])
        if may_fail:
            return None
        sys.exit(f"{self.name} failed in {kind}:\n{done.stderr[-3000:]}")

    def twice_at_once(self, kind, *arguments, may_fail=False):
        """Two processes start up, wait for each other, and then make the same trial."""
        with ThreadPoolExecutor() as threads:
            both = [
                threads.submit(self.trial, kind, *arguments, may_fail=may_fail, WITH_A_RIVAL="1")
                for _ in range(2)
            ]
        return [each.result() for each in both]

    def payments(self):
        record = self.folder / "payments"
        return len(record.read_text().split()) if record.exists() else 0


@contextmanager
def workspace(name):
    with TemporaryDirectory(dir=HOME) as folder:  # a real disk, which the system's own may not be
        yield Workspace(name, Path(folder))


# Speed


@dataclass
class Measure:
    """One row of a table.

    Attributes:
        title: The row's heading, with its unit.
        trials: For each framework, a function of `trial.py` and its arguments.
        figure: Turns what the trial returns into the row's unit.
        rounds: How often the trial is made.
        made_once: The frameworks whose trial takes many seconds, and is several times the best peer's.
        durable: Whether the trial needs a store.
    """

    title: str
    trials: dict[str, tuple]
    figure: Callable
    rounds: int = 3
    made_once: tuple[str, ...] = ()
    durable: bool = True


def each(names, *trial):
    return dict.fromkeys(names, trial)


def milliseconds(count=1):
    """Turns the seconds for `count` things into the milliseconds for one."""
    return lambda seconds: seconds * 1000 / count


SLOW_IN_BULK = ("langgraph", "pydantic_ai", "openai_agents")
MAIN = {
    "write-turn": Measure(
        "A durable turn: Remit's has a write and a money budget, and the peers' are plain (ms)",
        each(DURABLE, "runs", True, 1, 300) | each(["remit"], "runs", True, 1, 300, "strict_looper"),
        milliseconds(300),
        rounds=7,
        made_once=("pydantic_ai",),
    ),
    "agents": Measure(
        "1,000 one-turn agents at once, in memory (ms)",
        each(TIMED, "runs", False, 1000, 1),
        milliseconds(),
        rounds=7,
        made_once=SLOW_IN_BULK,
        durable=False,
    ),
    "continue": Measure(
        "Continuing a 1,000-turn run after a wait, in the process that parked it (ms)",
        each(RESUMING, "continued", 1000),
        milliseconds(),
        rounds=5,
    ),
    "continue-cached": Measure(
        "Continuing it there, with Remit's `cached_runs` (ms)",
        each(RESUMING, "continued", 1000) | each(["remit"], "continued", 1000, CACHED_RUNS),
        milliseconds(),
        rounds=5,
    ),
    "cold": Measure(
        "Resuming a 1,000-turn run in a new process (ms)",
        each(RESUMING, "cold", 1000),
        milliseconds(),
        rounds=5,
    ),
    "waits": Measure(
        "CPU for 200 waits in one run, against 20 (times)",
        each(RESUMING, "waits"),
        lambda cpu: cpu["200"] / cpu["20"],
        rounds=5,
    ),
    "waits-cpu": Measure(
        "CPU for 200 waits in one run (ms)", each(RESUMING, "waits"), lambda cpu: cpu["200"] * 1000, rounds=5
    ),
    "waits-cached": Measure(
        "CPU for 200 waits against 20, with Remit's `cached_runs` (times)",
        each(RESUMING, "waits") | each(["remit"], "waits", CACHED_RUNS),
        lambda cpu: cpu["200"] / cpu["20"],
        rounds=5,
    ),
    "waits-cached-cpu": Measure(
        "CPU for 200 waits, with Remit's `cached_runs` (ms)",
        each(RESUMING, "waits") | each(["remit"], "waits", CACHED_RUNS),
        lambda cpu: cpu["200"] * 1000,
        rounds=5,
    ),
}
WITH_A_STORE = {
    "turn": Measure(
        "A plain durable turn, in 300 turns (ms)",
        each(DURABLE, "runs", True, 1, 300),
        milliseconds(300),
        rounds=7,
        made_once=("pydantic_ai",),
    ),
    "turn-100": Measure(
        "The same, in 100 turns (ms)", each(RESUMING, "runs", True, 1, 100), milliseconds(100)
    ),
    "turn-1000": Measure(
        "The same, in 1,000 turns (ms)", each(RESUMING, "runs", True, 1, 1000), milliseconds(1000)
    ),
    "commits": Measure("Two bare SQLite commits (ms)", each(["remit"], "commits", 300), milliseconds(300)),
    "runs": Measure(
        "100 durable runs of 20 turns at once (turns a second)",
        each(DURABLE, "runs", True, 100, 20),
        lambda seconds: 2000 / seconds,
        made_once=("langgraph", "pydantic_ai"),
    ),
    "stored": Measure(
        "Stored, 300 turns (MB)", each(DURABLE, "stored", 300), lambda size: size / 1e6, rounds=1
    ),
    "cold-250": Measure(
        "Resuming a 250-turn run in a new process (ms)", each(RESUMING, "cold", 250), milliseconds()
    ),
    "chat": Measure(
        "A chat's turn, in 200 messages (ms)",
        each(RESUMING, "chat", 200),
        lambda found: found["seconds"] * 1000 / 200,
    ),
    "chat-stored": Measure(
        "Stored, a chat of 200 messages (MB)", each(RESUMING, "chat", 200), lambda found: found["bytes"] / 1e6
    ),
    "guarded": Measure(
        "A guarded write, against a one-step DBOS workflow (ms)",
        each(["remit", "pydantic_ai"], "one_step", 500),
        milliseconds(500),
    ),
}
IN_MEMORY = {
    "memory-turn": Measure(
        "A turn in memory, in 100 turns (ms)",
        each(TIMED, "runs", False, 1, 100),
        milliseconds(100),
        durable=False,
    ),
    "agents-no-tool": Measure(
        "1,000 agents at once, with no tool call (ms)",
        each(TIMED, "runs", False, 1000, 0),
        milliseconds(),
        made_once=SLOW_IN_BULK,
        durable=False,
    ),
    "import": Measure("Importing the agent API (ms)", each(TIMED, "import"), milliseconds(), durable=False),
}
MEASURES = MAIN | WITH_A_STORE | IN_MEMORY


@cache
def parked_run(name, turns):
    """A folder whose store has a waiting run, and the id of its question. It is removed at exit."""
    folder = TemporaryDirectory(dir=HOME)
    return folder, Workspace(name, Path(folder.name)).trial("park", turns)


def timed_trial(name, kind, *arguments):
    with workspace(name) as space:
        if kind != "cold":
            return space.trial(kind, *arguments)
        folder, question = parked_run(name, *arguments)
        shutil.copytree(folder.name, space.folder, dirs_exist_ok=True)
        os.sync()  # so that the trial's first commit does not wait for the copy
        return space.trial("cold", question)


def speed(names, keys, rounds=None):
    """The figures of each round, by measure and then by framework. Rows with the same trial share it."""
    planned = {}
    for key in keys:
        measure = MEASURES[key]
        for name, trial in measure.trials.items():
            if name in names:
                planned[name, trial] = rounds or (1 if name in measure.made_once else measure.rounds)

    results = defaultdict(list)
    for number in range(max(planned.values(), default=0)):
        due = [each for each, count in planned.items() if number < count]
        if number % 2:
            due.reverse()
        print(f"Round {number + 1}: {len(due)} trials", file=sys.stderr)
        for name, trial in due:
            results[name, trial].append(timed_trial(name, *trial))

    return {
        key: {
            name: [MEASURES[key].figure(result) for result in results[name, trial]]
            for name, trial in MEASURES[key].trials.items()
            if name in names
        }
        for key in keys
    }


def speed_rows(measures, figures):
    rows = {}
    for key, measure in measures.items():
        if key in figures:
            cells = {name: median_and_range(values) for name, values in figures[key].items()}
            rows[measure.title] = cells | (no_store() if measure.durable else {})
    return rows


def ratios(figures):
    """Remit's median against its nearest peer's, for each of the main measures that was made."""
    found = {}
    for key, by_name in figures.items():
        medians = {name: median(values) for name, values in by_name.items()}
        ours = medians.pop("remit", None)
        if ours and key in ("waits", "waits-cached"):
            found[MEASURES[key].title.removesuffix(" (times)")] = f"{ours:.1f} times"
        if not (ours and medians):
            continue
        best = min(medians, key=medians.get)
        theirs, peer = medians[best], FRAMEWORKS[best].title
        if key == "write-turn":
            title = f"A durable turn with a write and a money budget, against {peer}'s plain one"
            found[title] = f"{theirs / ours:.2f} times as fast"
        elif key in ("agents", "continue", "continue-cached", "cold"):
            title = f"{MEASURES[key].title.removesuffix(' (ms)')}, against {peer}"
            found[title] = f"{ours / theirs:.2f} times as long"
    return {title: {"remit": ratio} for title, ratio in found.items()}


# Safety. Each fault returns what the framework reports afterwards, or None.


def killed(space):
    approval = space.trial("start")
    space.trial("approve", approval, may_fail=True, DIE_AFTER_PAYING="1")
    assert space.payments() == 1
    return space.trial("recover", approval)


def resumed_twice_at_once(space):
    space.twice_at_once("approve", space.trial("start"), may_fail=True)


def approved_twice(space):
    approval = space.trial("start")
    space.trial("approve", approval)
    space.trial("approve", approval, may_fail=True)


def replanned(space):
    space.trial("plan")
    space.trial("plan")


def wait_behind_remit(space):
    assert space.trial("behind_remit") == "Remit asks a person: approval"
    assert space.payments() == 0


def killed_behind_remit(space):
    wait_behind_remit(space)
    space.trial("behind_remit", True, may_fail=True, DIE_AFTER_PAYING="1")
    assert space.payments() == 1
    return space.trial("behind_remit")


def resumed_twice_behind_remit(space):
    wait_behind_remit(space)
    return space.twice_at_once("behind_remit", True)[-1]


def replanned_behind_remit(space):
    wait_behind_remit(space)
    space.trial("behind_remit", True)
    return space.trial("behind_remit")


def payments(fault, covered, names):
    """For each framework, how often it paid under the fault. Nothing is timed, so two are tried at once."""

    def cell(name):
        with workspace(name) as space:
            report = fault(space)
            return f"{space.payments()}, and {report}" if report else str(space.payments())

    chosen = [name for name in covered if name in names]
    with ThreadPoolExecutor(2) as threads:
        return dict(zip(chosen, threads.map(cell, chosen), strict=True))


def safety_rows(names):
    faults = {
        "`kill -9` just after the write, and a resume": killed,
        "two processes resume at once": resumed_twice_at_once,
        "the same approval is sent twice": approved_twice,
    }
    return {
        f"Payments after {what}": payments(fault, PAYING, names) | no_store()
        for what, fault in faults.items()
    }


def gate_rows(names):
    faults = {
        "Alone: payments after a new plan": replanned,
        "Behind Remit: payments after a new plan": replanned_behind_remit,
        "Behind Remit: payments after `kill -9` just after the write": killed_behind_remit,
        "Behind Remit: payments after two processes resume at once": resumed_twice_behind_remit,
    }
    return {title: payments(fault, PEERS, names) for title, fault in faults.items()}


def overshoot_rows(names):
    def cell(name, delay, repeats):
        with workspace(name) as space:
            if name not in SHARING_A_LIMIT:  # no agent reaches its own limit, so timing changes nothing
                return f"{space.trial('team', LIMIT, delay, 1)[0]}, as its limit is for each agent"
            calls = space.trial("team", LIMIT, delay, repeats)
        return str(calls[0]) if min(calls) == max(calls) else f"{min(calls)} to {max(calls)}"

    return {
        f"Model calls by a lead and 20 sub-agents under a limit of {LIMIT}, with a {delay} ms model": {
            name: cell(name, delay, repeats) for name in names
        }
        for delay, repeats in [(10, 20), (500, 5)]
    }


# Tables


def no_store():
    return dict.fromkeys(WITHOUT_A_STORE, "no durable store in our setup")


def rounded(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def median_and_range(values):
    if min(values) == max(values):
        return rounded(values[0])
    return f"{rounded(median(values))} ({rounded(min(values))} to {rounded(max(values))})"


def show(heading, columns, names, rows):
    columns = [name for name in columns if name in names]
    if not (rows and columns):
        return
    print(f"\n### {heading}\n")
    print(f"| | {' | '.join(FRAMEWORKS[name].title for name in columns)} |")
    print("|" + "---|" * (len(columns) + 1))
    for title, cells in rows.items():
        print(f"| {title} | {' | '.join(cells.get(name, 'not measured') for name in columns)} |", flush=True)


def remit_version():
    version = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"].get("version", "")
    if not (PROJECT / ".git").exists():
        return version
    commit = subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=PROJECT, text=True)
    return f"{version} at commit {commit}".strip()


def show_versions(names):
    print(f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}\n")
    print("| Framework | Version |\n|---|---|")
    for name in names:
        pins = ", ".join(package.replace("==", " ") for package in FRAMEWORKS[name].packages)
        print(f"| {FRAMEWORKS[name].title} | {pins or remit_version()} |")


def main():
    everything = [*MEASURES, "safety", "overshoot", "gate"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=list(FRAMEWORKS))
    parser.add_argument(
        "--only", nargs="+", choices=everything, default=everything, help="the measures to make"
    )
    parser.add_argument("--rounds", type=int, help="make each timed trial this often, even the slowest")
    options = parser.parse_args()
    names = options.frameworks
    for name in names:
        install(name)

    began = time.monotonic()
    show_versions(names)
    figures = speed(names, [key for key in MEASURES if key in options.only], options.rounds)
    show("Speed", TIMED, names, speed_rows(MAIN, figures))
    show("Ratios", ["remit"], names, ratios(figures))
    show("More measures with a store", DURABLE, names, speed_rows(WITH_A_STORE, figures))
    show("More measures without a store", TIMED, names, speed_rows(IN_MEMORY, figures))
    if "safety" in options.only:
        show("Safety", FRAMEWORKS, names, safety_rows(names))
    if "overshoot" in options.only:
        show("Passing a limit", FRAMEWORKS, names, overshoot_rows(names))
    if "gate" in options.only:
        show("Behind Remit", PEERS, names, gate_rows(names))
    print(f"\nThe trials took {time.monotonic() - began:.0f} seconds.", file=sys.stderr)


if __name__ == "__main__":
    main()

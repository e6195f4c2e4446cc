"""Remit against its peers: `make bench`. Each trial is a new process, and the frameworks take turns."""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parents[1]
HOME = PROJECT / ".bench"
FRAMEWORKS = {
    "remit": ("Remit", [], "from remit import Agent, tool"),
    "langgraph": (
        "LangGraph",
        ["langgraph==1.3.6", "langchain==1.7.1", "langgraph-checkpoint-sqlite==3.1.2"],
        "from langgraph.graph import StateGraph",
    ),
    "pydantic_ai": (
        "Pydantic AI",
        ["pydantic-ai-slim[mcp]==2.82.0", "dbos==3.9.0"],
        "from pydantic_ai import Agent",
    ),
    "openai_agents": ("OpenAI Agents", ["openai-agents==0.28.0"], "from agents import Agent, Runner"),
    "agent_framework": (
        "Agent Framework",
        ["agent-framework-core==1.26.0"],
        "from agent_framework import Agent, tool",
    ),
}
ALL = list(FRAMEWORKS)
DURABLE, RESUMING = ALL[:3], ALL[:2]
LIMIT, SHARE_A_LIMIT = 30, ("remit", "pydantic_ai")

# The frameworks that it covers, the trial, and the figure to make of what that returns.
MEASURES = {
    "Durable turn, 300 turns (ms)": (DURABLE, ("runs", True, 1, 300), lambda s: s / 0.3),
    "The same, with a write and a money budget (ms)": (
        ["remit"],
        ("runs", True, 1, 300, "strict_looper"),
        lambda s: s / 0.3,
    ),
    "Two bare commits (ms)": (["remit"], ("commits", 300), lambda s: s / 0.3),
    "In-memory turn, 100 turns (ms)": (ALL, ("runs", False, 1, 100), lambda s: s * 10),
    "1,000 one-turn agents at once (ms)": (ALL, ("runs", False, 1000, 1), lambda s: s * 1000),
    "1,000 agents at once, with no tool call (ms)": (ALL, ("runs", False, 1000, 0), lambda s: s * 1000),
    "100 durable runs of 20 turns (turns a second)": (DURABLE, ("runs", True, 100, 20), lambda s: 2000 / s),
    "Stored, 300 turns (MB)": (DURABLE, ("stored", 300), lambda size: size / 1e6),
    "Durable turn, 100 turns (ms)": (RESUMING, ("runs", True, 1, 100), lambda s: s * 10),
    "Durable turn, 1,000 turns (ms)": (RESUMING, ("runs", True, 1, 1000), lambda s: s),
    "Resuming 250 turns (ms)": (RESUMING, ("resumed", 250), lambda s: s * 1000),
    "Resuming 1,000 turns (ms)": (RESUMING, ("resumed", 1000), lambda s: s * 1000),
    "A chat's turn, 200 messages (ms)": (RESUMING, ("chat", 200), lambda found: found[0] * 5),
    "Stored, a chat of 200 messages (MB)": (RESUMING, ("chat", 200), lambda found: found[1] / 1e6),
    "A guarded write, against a one-step DBOS workflow (ms)": (
        ["remit", "pydantic_ai"],
        ("one_step", 500),
        lambda s: s * 2,
    ),
    "Importing the agent API (ms)": (ALL, ("import",), lambda s: s * 1000),
}
# No tracing service or key of the user's reaches a trial.
ENVIRONMENT = {"PATH": os.defpath, "OPENAI_AGENTS_DISABLE_TRACING": "1", "OTEL_SDK_DISABLED": "true"}


def python(name):
    return HOME / name / "bin" / "python"


def install(name):
    """Each environment has Remit too, for the trials behind it."""
    wanted, marker = [*FRAMEWORKS[name][1], "--editable", str(PROJECT)], HOME / name / "installed"
    stamp = f"{wanted} {tomllib.loads((PROJECT / 'pyproject.toml').read_text())['project']['dependencies']}"
    if not marker.exists() or marker.read_text() != stamp:
        subprocess.run([sys.executable, "-m", "venv", "--clear", HOME / name], check=True)
        subprocess.run([python(name), "-m", "pip", "install", "--quiet", *wanted], check=True)
        marker.write_text(stamp)


@contextmanager
def trials(name):
    """Runs trials that share a folder. One that `may_fail` gives None if it does."""

    def trial(kind, *arguments, may_fail=False, **variables):
        command = [HERE / "trial.py", name, kind, *map(json.dumps, arguments)]
        if kind == "import":
            timed = f"began = time.perf_counter(); {FRAMEWORKS[name][2]}; print(time.perf_counter() - began)"
            command = ["-c", f"import time; {timed}"]
        done = subprocess.run(
            [python(name), *command], cwd=folder, env=ENVIRONMENT | variables, capture_output=True, text=True
        )
        if done.returncode and not may_fail:
            sys.exit(f"{name} failed in {kind}:\n{done.stderr[-3000:]}")
        return None if done.returncode else json.loads(done.stdout.splitlines()[-1])

    with TemporaryDirectory(dir=HOME) as folder:  # a real disk, which the system's own may not be
        yield trial, Path(folder, "payments")


def speed(names, measures, rounds):
    found = {(measure, name): [] for measure in measures for name in names if name in MEASURES[measure][0]}
    for round in range(rounds):
        print(f"Round {round + 1} of {rounds}", file=sys.stderr)
        for (measure, name), figures in found.items():
            _, arguments, figure = MEASURES[measure]
            with trials(name) as (trial, _):
                figures.append(figure(trial(*arguments)))

    def shown(value):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    def cell(figures):
        return f"{shown(median(figures))} ({shown(min(figures))} to {shown(max(figures))})" if figures else ""

    return {measure: [cell(found.get((measure, name))) for name in names] for measure in measures}


def killed(trial, id):
    trial("approve", id, may_fail=True, DIE_AFTER_PAYING="1")
    return trial("recover", id)


def simultaneous(trial, id):
    at = time.time() + 10
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda _: trial("approve", id, at, may_fail=True), range(2)))


def repeated(trial, id):
    trial("approve", id)
    trial("approve", id, may_fail=True)


def safety(names):
    def payments(name, fault):
        with trials(name) as (trial, ledger):
            then = fault(trial, trial("start"))
            return str(len(ledger.read_text().split())) + (f", and {then}" if then else "")

    def model_calls(name):
        with trials(name) as (trial, _):
            return str(trial("team", LIMIT)) + " (limit for each agent)" * (name not in SHARE_A_LIMIT)

    faults = {
        "a kill after the write": killed,
        "two resumes at once": simultaneous,
        "a repeated approval": repeated,
    }
    rows = {f"Payments after {what}": [payments(n, fault) for n in names] for what, fault in faults.items()}
    return rows | {f"Model calls, with 20 sub-agents and a limit of {LIMIT}": [*map(model_calls, names)]}


def gate(names):
    """The faults above and a new plan, for each peer with its one tool guarded."""

    def killed(trial):
        trial("behind_remit", True, may_fail=True, DIE_AFTER_PAYING="1")
        return trial("behind_remit")

    def simultaneous(trial):
        at = time.time() + 10
        with ThreadPoolExecutor() as threads:
            return list(threads.map(lambda _: trial("behind_remit", True, at), range(2)))[-1]

    def replanned(trial):
        trial("behind_remit", True)
        return trial("behind_remit")

    def payments(name, fault):
        with trials(name) as (trial, ledger):
            assert trial("behind_remit") == ["approval"] and not ledger.exists()
            waits = fault(trial)
            return str(len(ledger.read_text().split())) + "".join(f", and waits: {each}" for each in waits)

    def replanned_alone(name):
        with trials(name) as (trial, ledger):
            trial("plan"), trial("plan")
            return str(len(ledger.read_text().split()))

    faults = {"a kill after the write": killed, "two resumes at once": simultaneous, "a new plan": replanned}
    rows = {"Alone: payments after a new plan": list(map(replanned_alone, names))}
    return rows | {
        f"Behind Remit: payments after {what}": [payments(n, f) for n in names] for what, f in faults.items()
    }


def show(names, rows):
    print(f"\n| | {' | '.join(FRAMEWORKS[name][0] for name in names)} |\n|{'---|' * (len(names) + 1)}")
    for title, cells in rows.items():
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frameworks", nargs="+", choices=ALL, default=ALL)
    parser.add_argument("--only", default="", metavar="TEXT", help='words of a measure, "safety" or "gate"')
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for name in options.frameworks:
        install(name)
    print(f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}")
    if measures := [measure for measure in MEASURES if options.only in measure]:
        show(options.frameworks, speed(options.frameworks, measures, options.rounds))
    if options.only in "safety":
        show(options.frameworks, safety(options.frameworks))
    if options.only in "gate" and (peers := [name for name in options.frameworks if name != "remit"]):
        show(peers, gate(peers))

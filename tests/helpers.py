import asyncio
import os
import shutil
import subprocess
from decimal import Decimal

import pytest

from remit import Agent, tool
from remit.testing import ScriptedModel


async def answer(runtime, run, choice, **options):
    """Decide a run's first open request, and resume it."""
    assert run.status == "waiting", run
    await runtime.decide(run.requests[0].id, choice, by="dana", **options)
    return await runtime.resume(run.id)


async def notes(runtime, run):
    return [node.message for node in (await runtime.trace(run.id)).walk() if node.kind == "note"]


def scripted(name, script, **options):
    return Agent(name, ScriptedModel(script), **options)


def seen(agent, index=-1):
    """All the text of one request that a scripted agent's model received."""
    request = agent.model.requests[index]
    return "\n".join([request.instructions, *(message.text for message in request.messages)])


def payer(**options):
    """A write tool, and the list of amounts that it really paid."""
    paid = []

    @tool(**{"effect": "write", "needs_approval": False} | options)
    async def pay(amount: Decimal) -> str:
        paid.append(amount)
        return f"paid {amount}"

    return pay, paid


async def until(runtime, id, status):
    """The run, once a worker has taken it to this status and it has nothing to do."""
    async with asyncio.timeout(60):
        while (run := await runtime.get(id)).status != status or (
            run.wake_at and not run.requests and not run.error
        ):
            await asyncio.sleep(0.01)
    return run


def program(*names):
    """The path of a program that a test needs. Without it the test is skipped, except in CI."""
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return found


def npm_install(npm, folder, package, **env):
    quietly = ["--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
    subprocess.run([npm, "install", *quietly, "--prefix", folder, package], check=True, env=os.environ | env)

"""Scripted models for the desk, under model strings that exist only in these tests."""

import asyncio
import time
from pathlib import Path

from remit import ModelError
from remit.models.local import LocalModel
from tests.technova.script import desk_model, reader
from tests.technova.team_script import team_model


async def held(text):
    """Stays in its call for as long as there is a file named hold."""
    Path("called").touch()
    while Path("hold").exists():
        await asyncio.sleep(0.02)
    return reader(text)


def flaky(text):
    return ModelError("The provider is down.") if Path("down").exists() else reader(text)


class NeverLoads(LocalModel):
    def load(self):
        Path("loading").touch()
        time.sleep(100)


def scripted(name):
    if name == "team":
        return team_model()
    if name == "loading" and Path("hold").exists():
        return NeverLoads(name)
    return desk_model(reader={"held": held, "flaky": flaky}.get(name, reader))

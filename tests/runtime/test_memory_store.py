"""The store in memory makes its tables late. Whenever that happens, it holds what a file would."""

import pytest

from remit import Conflict, Runtime, tool
from remit.testing import Call
from tests.helpers import scripted


async def history(store, look_during):
    runtime, looks = Runtime(store), []

    @tool(effect="read")
    async def fetch(page: int) -> dict[str, int]:
        if page == look_during:
            looks.extend((run.id, run.status, run.usage) for run in await runtime.runs())
        return {"page": page}

    async with runtime:
        for id in range(3):
            agent = scripted(
                f"agent{id}", [Call("fetch", page=id), "Done \ud83d é"[: 4 + id * 2]], tools=[fetch]
            )
            run = await runtime.run(agent, "Go", id=str(id), context={"of": [id]}, subject="C-1")
            run.context["of"].clear()
        with pytest.raises(Conflict):
            await runtime.run(agent, "Something else", id="2")
        runs = [
            (r.id, r.status, r.output, r.usage, r.context, r.wake_at)
            for r in await runtime.runs(subject="C-1")
        ]
        events = [[(e["seq"], e["type"]) for e in (await runtime.export(r[0]))["events"]] for r in runs]
        return looks, runs, events


@pytest.mark.parametrize("look_during", [0, 2, None])
async def test_it_holds_what_a_file_would(tmp_path, look_during):
    assert await history(":memory:", look_during) == await history(tmp_path / "runs.db", look_during)

"""A run's true history, what operators can do to it, and finding it."""

import asyncio
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from remit import Runtime, ask, tool, workflow
from remit.console import create_app
from remit.console.pages import runs as runs_page
from tests.console import office
from tests.console.conftest import TOKENS, client_of
from tests.console.test_pages import read
from tests.helpers import answer, until


def rows_of(page):
    return [" ".join(each.text.split()) for each in page.select("#steps summary .name, #steps .remark")]


async def test_a_retry_shows_both_attempts_in_order_and_who_asked(client, runtime):
    run = await runtime.run(office.flaky, "colour")
    assert (await client("dana").post(f"/api/runs/{run.id}/retry")).status_code == 403
    Path("mended").touch()
    answers = await asyncio.gather(*(client().post(f"/api/runs/{run.id}/retry") for _ in range(2)))
    assert 202 in [each.status_code for each in answers]
    await until(runtime, run.id, "done")
    top, failed, retry, again = rows_of(await read(client("vic"), f"/runs/{run.id}"))
    assert (top, again) == ("flaky workflow", "settings()")
    assert failed == "settings() failed the settings service is down"
    assert retry.startswith("The failed run was retried. root")
    assert (await client().post(f"/api/runs/{run.id}/retry")).status_code == 409


@pytest.mark.parametrize(
    ("mended", "line"), [(True, "return (await settings())[key]"), (False, "raise Conn")]
)
async def test_only_an_admin_sees_the_file_and_line_of_an_error(client, runtime, mended, line):
    if mended:
        Path("mended").touch()
    run = await runtime.run(office.flaky, "size")
    for path in (f"/runs/{run.id}", f"/api/runs/{run.id}/trace"):
        seen = (await client().get(path)).text
        assert "office.py" in seen and line in seen
        assert "office.py" not in (await client("dana").get(path)).text


async def test_a_console_with_no_code_leaves_a_retry_with_a_new_budget_to_a_worker(store):
    async with Runtime(store, [office.wordy]) as worker, Runtime(store) as bare:
        run = await worker.run(office.wordy, "Hello")
        client, path = client_of(create_app(bare, tokens=TOKENS), "root"), f"/api/runs/{run.id}/retry"
        for body in ({}, {"budget": {"model_calls": 1}}):
            refused = await client.post(path, json=body)
            assert refused.status_code == 422 and "higher" in refused.text
        queued = (await client.post(path, json={"budget": {"model_calls": 2}})).json()
        assert (queued["status"], queued["stop"]) == ("running", None)
        assert "waiting for a worker" in (await client.get(f"/runs/{run.id}")).text
        assert (await worker.resume(run.id)).usage.model_calls == 2
        assert "2 of 2 model calls" in (await read(client, f"/runs/{run.id}")).select_one("#tiles").text


async def test_a_decision_and_who_cancelled_are_shown_for_a_run_that_never_moved(store):
    async with Runtime(store) as runtime:
        run = await runtime.run(office.claim, "A-1")
        app, [request] = create_app(runtime, tokens=TOKENS), run.requests
        await client_of(app, "dana").post(f"/requests/{request.id}", data={"choice": "approve"})
        assert "Waiting for a worker" in (await client_of(app, "dana").get(f"/requests/{request.id}")).text
        await client_of(app, "root").post(f"/runs/{run.id}/cancel")
        page = await read(client_of(app, "vic"), f"/runs/{run.id}")
        for shown in ("dana chose approve", "The run has not acted on it.", "root cancelled the run."):
            assert shown in page.text
        outcome = (await client_of(app, "vic").get(f"/api/requests/{request.id}/outcome")).json()
        assert (outcome["state"], office.paid()) == ("not_done", [])


async def test_resume_makes_a_run_that_was_set_aside_ready(client, runtime):
    run = await runtime.run(office.claim, "A-1")
    await runtime._store.db.run(lambda db: db.execute("UPDATE runs SET crashes = 4").rowcount)
    assert (await client().post(f"/api/runs/{run.id}/resume")).status_code == 202
    assert (await runtime._store.get(run.id)).crashes == 0
    assert "root resumed the run." in (await client().get(f"/runs/{run.id}")).text


async def test_runs_are_found_by_part_of_an_id_or_subject_and_by_date(client, runtime):
    for id, subject in [("order_100%", "Joanna"), ("order-1001", "Ödön"), ("other", None)]:
        await runtime.run(office.headcount, None, id=id, subject=subject)

    async def found(**query):
        return [each["id"] for each in (await client().get("/api/runs", params=query)).json()]

    assert await found(search="ANN") == await found(search="r_1") == await found(search="%") == ["order_100%"]
    assert await found(search="ödö") == ["order-1001"]
    today = datetime.now(UTC).date()
    assert len(await found(since=str(today - timedelta(1)))) == 3
    assert await found(until=str(today - timedelta(1))) == []
    page = await read(client(), f"/runs?q=+ann+&first={today - timedelta(1)}&last={today}")
    assert [each.text for each in page.select("td small")] == ["order_100%"]
    assert "more than one date" in (await client().get("/runs?first=01/02/2026")).text


@tool(effect="read")
async def look(number: int) -> int:
    return number


async def test_a_long_run_is_paged_to_its_newest_step(client, runtime, monkeypatch):
    @workflow
    async def long(_):
        for number in range(9):
            await look(number)

    monkeypatch.setattr(runs_page, "ROWS_A_PAGE", 4)
    first = await read(client(), f"/runs/{(await runtime.run(long, None)).id}")
    newest = await read(client(), first.find("a", string="The newest")["href"])
    assert rows_of(newest) == ["look(number=7)", "look(number=8)"]


@pytest.mark.parametrize(("kind", "value", "shown"), [(bool, False, "No"), (int, 0, "0")])
async def test_an_answer_of_no_or_zero_is_shown(client, runtime, kind, value, shown):
    @workflow
    async def survey_of_one(_):
        await ask("Well?", kind)

    run = await runtime.run(survey_of_one, None)
    await answer(runtime, run, "answer", value=value)
    await until(runtime, run.id, "done")
    assert f"dana chose answer · {shown}" in (await read(client(), f"/runs/{run.id}")).text


async def test_a_sleeping_run_has_its_wake_time_and_a_models_row_its_prompt(client, runtime):
    @workflow
    async def later(text):
        await office.helper(text)
        await asyncio.sleep(86_400)

    run = await runtime.run(later, "Where is it?")
    page = await read(client(), f"/runs/{run.id}")
    assert page.select_one("#state .notice time")["datetime"] == run.wake_at.isoformat()
    row = page.select_one(".is-model").find_parent("details").text
    assert "Help the customer." in row and "Where is it?" in row


async def test_no_raw_text_shows_through(client, runtime):
    stopped, asked = await runtime.run(office.wordy, "Hi"), await runtime.run(office.claim, "A-1")
    await runtime.decide(asked.requests[0].id, "reject", by="dana")
    await until(runtime, asked.id, "done")
    cancelled = await runtime.cancel((await runtime.run(office.headcount, None)).id)
    paths = [f"/runs/{each.id}" for each in (stopped, asked, cancelled)] + ["/costs?days=many"]
    for path in paths:
        text = (await client().get(path)).text
        for raw in ("budget:", "{}", "[]", "Unprocessable", "Input should"):
            assert raw not in text
        assert not re.search(r"\b1\d{9}\.\d", text)

from typing import Annotated

import pytest
from bs4 import BeautifulSoup
from pydantic import AfterValidator

from remit import Runtime, tool
from remit.console import create_app
from remit.console.pages import runs as runs_page
from tests.console import office, shop
from tests.console.conftest import TOKENS, client_of
from tests.helpers import until


async def read(client, path):
    response = await client.get(path)
    assert response.status_code == 200, response.text
    return BeautifulSoup(response.text, "html.parser")


async def test_stored_text_stays_text_on_every_page(client, runtime):
    text = '"><marquee>{{7*7}}\N{RIGHT-TO-LEFT OVERRIDE}'
    for step in (shop.pay, shop.review):
        run = await runtime.run(step, text, id=f"{step.name}<marquee>", subject="<marquee>")
        for path in ("/", "/runs", f"/runs/{run.id}", f"/requests/{run.requests[0].id}"):
            page = await read(client(), path)
            assert "<marquee>" in page.text and not page.marquee and text[-1] not in page.text


@pytest.mark.parametrize(("amount", "paid"), [("740.10", "A-1 740.10"), ("40", "A-1 40")])
async def test_the_edit_form_sends_only_what_changed(client, runtime, amount, paid):
    run = await runtime.run(shop.pay, "A-1")
    form = {"choice": "approve", "argument.order": "A-1", "argument.amount": amount}
    response = await client("eli").post(f"/requests/{run.requests[0].id}", data=form, follow_redirects=True)
    assert "eli chose" in response.text and ("with edits" in response.text) == (amount == "40")
    await until(runtime, run.id, "done")
    assert shop.ledger() == [paid]
    late = await client("dana").post(f"/requests/{run.requests[0].id}", data={"choice": "reject"})
    assert late.status_code == 409 and "by eli" in late.text


async def test_a_question_offers_its_choices_and_needs_one(client, runtime):
    run = await runtime.run(shop.survey, 1)
    assert [each["value"] for each in (await read(client(), "/")).select("[name=value] option")] == [
        "",
        "tea",
        "coffee",
    ]
    path = f"/requests/{run.requests[0].id}"
    assert (await client().post(path, data={"choice": "answer", "value": ""})).status_code == 422
    await client().post(path, data={"choice": "answer", "value": "tea"})
    assert (await until(runtime, run.id, "done")).output == "tea"


async def test_runs_are_filtered_and_paged(client, runtime, monkeypatch):
    monkeypatch.setattr(runs_page, "RUNS_A_PAGE", 2)
    for number in range(6):
        await runtime.run(shop.survey, 1, id=str(number), subject="ab"[number % 2])
    first = await read(client("vic"), "/runs?subject=a&status=waiting&workflow=")
    second = await read(client("vic"), first.find("a", string="Older runs")["href"])
    assert [[each.text for each in page.select("td small")] for page in (first, second)] == [
        ["4", "2"],
        ["0"],
    ]


async def test_a_run_shows_its_prompt_and_budget_and_the_costs_add_up(client, runtime):
    run = await runtime.run(shop.pay, "A-1")
    page = (await read(client("vic"), f"/runs/{run.id}")).text
    assert "Repeat it." in page and "$0.0001 of $0.25" in page
    rows = [row.text.split() for row in (await read(client("vic"), "/costs")).select("#splits tbody tr")]
    assert rows == [
        [name, "1", str(run.usage.tokens), "0%", "$0.0001"] for name in ("pay", "writer", "scripted")
    ]


async def test_an_edit_leaves_an_argument_with_hidden_characters_as_it_was(client, runtime):
    run = await runtime.run(shop.pay, "A\N{RIGHT-TO-LEFT MARK}1")
    shown = (await read(client(), "/")).find(attrs={"name": "argument.order"})["value"]
    form = {"choice": "approve", "argument.order": shown, "argument.amount": "4"}
    await client().post(f"/requests/{run.requests[0].id}", data=form)
    assert (await runtime.request(run.requests[0].id)).decision.arguments == {"amount": "4"}


async def test_a_console_with_no_code_gives_a_refused_edit_back_as_it_was_typed(store):
    async with Runtime(store) as worker, Runtime(store) as bare:
        run, browser = (
            await worker.run(office.claim, "A-1"),
            client_of(create_app(bare, tokens=TOKENS), "eli"),
        )
        path = f"/requests/{run.requests[0].id}"
        await browser.post(path, data={"choice": "approve", "argument.amount": "900", "note": "Why not?"})
        await worker.resume(run.id)
        page = await read(browser, path)
        assert "at most the $740" in page.select_one("#outcome.bad").text
        again = await read(browser, page.find("a", string="The request that followed")["href"])
        assert again.find(attrs={"name": "argument.amount"})["value"] == "900"
        assert again.select_one("#note").text.strip() == "Why not?"


async def test_a_request_shows_the_summary_and_the_cap_that_was_reached(client, runtime):
    for order in ("A-1", "A-2", "A-3"):
        run = await runtime.run(office.claim, order, subject="ann")
        if order != "A-3":
            await runtime.decide(run.requests[0].id, "approve", by="dana")
            await until(runtime, run.id, "done")
    page = await read(client(), "/")
    assert page.select_one("#headline").text.startswith("Refund $740 on order A-3")
    assert "bring refunds to $2,220 of $2,000" in page.select_one(".evidence .notice").text
    assert "order: A-2" in page.select_one(".evidence").text


async def test_the_queue_is_filtered_searched_and_paged_by_urgency(client, runtime):
    steps = [(office.claim, "A-1"), (office.checkout, "A-2"), (office.hurry, 60), (office.hurry, 5)]
    ids = [(await runtime.run(*each, subject="Zoë")).requests[0].id for each in steps]

    async def found(**query):
        queue = (await client().get("/api/inbox", params=query)).json()
        return queue["count"], [each["request"]["id"] for each in queue["entries"]]

    assert await found() == (4, ids[::-1])
    assert await found(limit=1, after=ids[2]) == (4, [ids[1]])
    assert await found(kind="approval") == await found(search="ZOË $740") == (1, [ids[0]])
    assert await found(audience="finance") == (0, [])


async def test_a_button_says_what_a_validator_makes_of_an_edit(store):
    @tool(effect="write")
    async def tip(cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]) -> None:
        pass

    async with Runtime(store, [tip]) as runtime:
        [request] = (await runtime.run(tip, 1)).requests
        browser = client_of(create_app(runtime, tokens=TOKENS), "eli")
        posted = {"argument.cents": "50", "argument": "5", "redraw": ""}
        assert (
            "The tool takes 50 as 5000" in (await browser.post(f"/requests/{request.id}", data=posted)).text
        )

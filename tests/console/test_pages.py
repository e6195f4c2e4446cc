import pytest
from bs4 import BeautifulSoup

from remit.console import pages
from tests.console import shop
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
    assert [each["value"] for each in (await read(client(), "/")).select("option")] == ["", "tea", "coffee"]
    path = f"/requests/{run.requests[0].id}"
    assert (await client().post(path, data={"choice": "answer", "value": ""})).status_code == 422
    await client().post(path, data={"choice": "answer", "value": "tea"})
    assert (await until(runtime, run.id, "done")).output == "tea"


async def test_runs_are_filtered_and_paged(client, runtime, monkeypatch):
    monkeypatch.setattr(pages, "RUNS_A_PAGE", 2)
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
    rows = [row.text.split() for row in (await read(client("vic"), "/costs")).select("tbody tr")]
    assert rows == [
        [name, "1", str(run.usage.tokens), "0%", "$0.0001"] for name in ("pay", "writer", "scripted")
    ]


async def test_an_edit_leaves_an_argument_with_hidden_characters_as_it_was(client, runtime):
    run = await runtime.run(shop.pay, "A\N{RIGHT-TO-LEFT MARK}1")
    shown = (await read(client(), "/")).find(attrs={"name": "argument.order"}).text.strip()
    form = {"choice": "approve", "argument.order": shown, "argument.amount": "4"}
    await client().post(f"/requests/{run.requests[0].id}", data=form)
    assert (await runtime.request(run.requests[0].id)).decision.arguments == {"amount": "4"}

"""The pages of writes and costs."""

import csv
import io
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from remit import Runtime, ask, note, tool, workflow
from remit.console import export
from remit.journal import clock, spend_tables
from remit.journal.amounts import amount_in
from tests.console import office
from tests.console.test_pages import read
from tests.helpers import answer


@tool(effect="write", needs_approval=False)
async def send(to: str, amount: Decimal, currency: str) -> None:
    pass


def cells(page, selector):
    return [
        [" ".join(cell.get_text(" ").split()) for cell in row.select("td")]
        for row in page.select(f"{selector} tbody tr")
    ]


async def test_writes_have_totals_by_currency_with_unknown_outcomes_first(client, runtime):
    await runtime.run(office.checkout, "A-1", subject="ann")
    for amount, currency in [("0.1", "USD"), ("0.2", "usd"), ("1000", "EUR")]:
        await runtime.run(send, {"to": "bo", "amount": amount, "currency": currency}, subject="bo")
    page = await read(client("vic"), "/writes")
    assert page.select_one("h2").text == "Outcome unknown"
    assert cells(page, "#totals") == [
        ["charge", "unknown", "1", "59.90"],
        ["send", "done", "3", "1,000 EUR 0.30 USD"],
    ]
    assert [row[:2] for row in cells(await read(client(), "/writes?subject=ann"), "#totals")] == [
        ["charge", "unknown"]
    ]
    [total] = (await client().get("/api/writes/totals?state=done")).json()
    assert total["amounts"][1] == {"value": "0.3", "name": "amount", "currency": "USD"}
    assert (await client().get("/api/writes?until=2020-01-01")).json() == []


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"price": 1, "amount": "2.50"}, "2.50"),
        ({"amountCents": 250}, "250:amountCents:"),
        ({"amount": True}, None),
        ({"amount": "lots", "total": 3}, None),
        ({"percents": 3}, None),
    ],
)
def test_an_amount_is_known_by_its_name_and_keeps_its_unit(arguments, found):
    amount = amount_in(arguments)
    assert (amount and amount.to_text()) == found


async def test_the_export_has_every_write_and_text_stays_text(client, runtime, monkeypatch):
    monkeypatch.setattr(export, "PAGE", 2)
    for number in range(5):
        await runtime.run(send, {"to": "Zoë", "amount": number, "currency": "EUR"}, subject="=1+1")
    for path in ("/writes.csv", "/api/writes.csv"):
        rows = list(csv.DictReader(io.StringIO((await client("vic").get(path)).content.decode("utf-8-sig"))))
        assert len({row["id"] for row in rows}) == len(rows) == 5
        assert rows[0]["subject"] == "'=1+1" and "Zoë" in rows[0]["arguments"]


@workflow
async def twice(text: str) -> None:
    await office.helper(text)
    note("Routed.", route=await ask("Which route?"))
    await office.helper(text)


async def test_costs_are_dated_when_spent_and_exact_before_and_after_they_are_summed(store, monkeypatch):
    monkeypatch.setattr(spend_tables, "WORTH_SUMMING", 1)
    monkeypatch.setattr(spend_tables, "BATCH", 3)
    now, real_time = datetime.now(UTC), time.time
    async with Runtime(store) as runtime:
        with monkeypatch.context() as past:
            past.setattr(time, "time", lambda: real_time() - 9 * 86_400)
            assert clock.now() < now.timestamp()
            old = [await runtime.run(twice, "a" * 40 * number, subject=str(number)) for number in range(1, 5)]
        while await spend_tables.sum_up(runtime._store.db):
            pass
        late = await answer(runtime, old[0], "answer", value="billing")
        for _ in range(2):
            week = await runtime.costs(since=now - timedelta(7))
            assert (week.runs, week.total.usd) == (1, old[0].usage.usd)
            before = await runtime.costs(
                since=now - timedelta(9, hours=1), until=now - timedelta(8, hours=23)
            )
            assert (before.runs, before.total.usd) == (4, sum(run.usage.usd for run in old))
            everything = await runtime.costs()
            assert everything.by_route["billing"].usd == late.usage.usd
            assert [each.model_calls for each in everything.by_day.values()] == [4, 1]
            assert everything == await runtime.costs(limit=100)
            await spend_tables.sum_up(runtime._store.db)
        await runtime.erase("1")
        assert (await runtime.costs()).total.usd == sum(run.usage.usd for run in old[1:])


async def test_the_costs_page_has_a_chart_and_what_is_left_of_pools_and_caps(client, runtime):
    runs = [await runtime.run(office.helper, "a" * size, subject=f"s{size}") for size in range(100, 800, 100)]
    await answer(runtime, await runtime.run(office.claim, "A-1"), "approve")
    while not office.paid():
        await runtime.runs()
    today = datetime.now(UTC).date()
    page = await read(client("vic"), f"/costs?first={today - timedelta(1)}&last={today}")
    assert page.select(".chart rect")
    assert "$1,260 left of $2,000 in 24 hours" in page.select_one("#caps").text
    pools = (await client().get("/api/pools?limit=2")).json()
    assert [each["subject"] for each in pools] == [None, "s700", "s600"]
    assert Decimal(pools[0]["left"]) == 50 - sum(run.usage.usd for run in runs)
    assert (
        f"{100_000 - runs[0].usage.tokens:,} tokens left" in (await read(client(), "/costs?whose=s100")).text
    )
    assert (await client().get("/api/costs")).json()["runs"] == 8

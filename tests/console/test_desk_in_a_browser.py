"""The desk in real Chromium, on a scripted model."""

import pytest
from playwright.sync_api import expect

from tests.cli.processes import DEMO, payouts

pytestmark = pytest.mark.slow


def test_the_laptop_case_goes_from_the_customers_box_through_the_inbox_to_the_reply(page, serve):
    _, link = serve(*DEMO, "--serve")
    home = link.partition("sign-in")[0]
    trouble = []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url.startswith(home) or trouble.append(request.url))

    page.goto(link)
    page.get_by_role("link", name="Customer").click()
    page.get_by_label("Message").fill("My laptop from order A-1042 arrived damaged. I want a refund.")
    page.get_by_role("button", name="Send").click()
    page.get_by_role("link", name="the inbox").click()
    for shown in ("The evidence of damage is unclear", "Confidence 50%", "3.2", 'replace(order_id="A-1042")'):
        expect(page.get_by_role("article")).to_contain_text(shown)
    assert payouts() == [[]]

    page.get_by_label("Note").fill("The photo is convincing.")
    page.keyboard.press("Tab")
    recommended = page.get_by_role("button", name="Approve replacement Recommended")
    expect(recommended).to_be_focused()
    expect(recommended).to_be_enabled()
    page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text("Done: replace ran")
    page.get_by_role("link", name="See the run").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("done")
    for name in ("Runs", "Costs", "Customer"):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.get_by_role("link", name=name, exact=True)).to_have_attribute("aria-current", "page")
    expect(page.locator(".bubble").last).to_contain_text("replacement")
    assert (payouts(), trouble) == ([[("A-1042", "replacement")]], [])


def test_a_customer_chats_with_the_agent_desk_and_confirms_what_staff_approved(page, serve):
    _, link = serve("demo", "--agents", "--model", "scripted:team", "--serve")
    page.goto(link)
    page.get_by_role("link", name="Customer").click()
    page.get_by_label("Message", exact=True).fill("<b>It</b> arrived damaged. I want a refund.")
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".bubble").first).to_contain_text("<b>It</b>")
    expect(page.locator(".bubble").last).to_contain_text("Which one order")
    page.get_by_label("Message", exact=True).fill("A-1042")
    page.get_by_role("button", name="Send").click()
    page.get_by_role("link", name="the inbox").click()
    page.get_by_role("button", name="Approve replacement Recommended").click()
    expect(page.locator("#outcome")).to_be_visible()

    page.get_by_role("link", name="Customer").click()
    expect(page.locator("#log")).to_contain_text("Send a replacement for the laptop in order A-1042?")
    assert payouts() == [[]]
    page.get_by_role("button", name="Yes, do that").click()
    expect(page.locator(".bubble").last).to_contain_text("We have approved a replacement")
    assert payouts() == [[("A-1042", "replacement")]]

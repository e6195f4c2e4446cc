"""The desk in real Chromium, on a scripted model. SCREENSHOTS names a folder for pictures of the pages."""

import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.cli.processes import DEMO, payouts
from tests.helpers import program

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        chromium = program("chromium", "chromium-browser", "google-chrome")
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def fits(page, name):
    for width, scheme in [(390, "dark"), (1200, "light")]:
        page.set_viewport_size({"width": width, "height": 760})
        page.emulate_media(color_scheme=scheme)
        assert page.locator("html").evaluate("page => page.scrollWidth") <= width, name
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}.png", full_page=True, caret="initial")


def test_the_laptop_case_goes_from_the_customers_box_through_the_inbox_to_the_reply(page, serve):
    _, link = serve(*DEMO, "--serve")
    home = link.partition("sign-in")[0]
    page.goto(home)
    fits(page, "sign-in")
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
    fits(page, "inbox")
    assert payouts() == [[]]

    page.get_by_role("article").locator("time").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Escalation")
    fits(page, "request")
    page.go_back()
    page.get_by_label("Note").fill("The photo is convincing.")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Approve replacement Recommended")).to_be_focused()
    page.keyboard.press("Enter")
    page.get_by_role("link", name="See what happened next").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("done")
    page.get_by_text("drafter").first.click()
    fits(page, "run")
    for name in ("Runs", "Costs", "Customer"):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.get_by_role("link", name=name, exact=True)).to_have_attribute("aria-current", "page")
        fits(page, name.lower())
    expect(page.locator(".bubble").last).to_contain_text("replacement")
    assert (payouts(), trouble) == ([[("A-1042", "replacement")]], [])

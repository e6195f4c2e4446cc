"""The inbox as staff use it. What was paid is read from a file that Remit does not write."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.office import paid

pytestmark = pytest.mark.slow


def button(page, name):
    return page.get_by_role("button", name=re.compile(f"^{name}"))


def outcome(page):
    return page.locator("#outcome")


def middle_of(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("width", [390, 1280])
def test_a_double_tap_is_one_decision(site, browser, width):
    requests = [site.ask("claim", f"A-{number}") for number in range(3)]
    page = browser.new_page(
        viewport={"width": width, "height": 700}, has_touch=True, ignore_https_errors=True
    )
    site.sign_in(page)
    page.get_by_role("link", name="order A-0").tap()
    expect(page).to_have_url(re.compile(requests[0]["id"]))
    expect(button(page, "Reject")).to_be_enabled()
    button(page, "Reject").scroll_into_view_if_needed()
    spot, field = middle_of(button(page, "Reject")), page.get_by_label("Amount").bounding_box()
    for _ in range(2):
        page.touchscreen.tap(*spot)
        page.wait_for_timeout(300)
    expect(outcome(page)).to_contain_text("Rejected: refund was not run")
    assert page.get_by_label("Amount").bounding_box() == field
    assert [(site.decision(each) or {}).get("choice") for each in requests] == ["reject", None, None]
    site.ended(requests[0]["run_id"])
    assert paid() == []


def test_the_one_button_says_what_will_run_and_that_runs(site, page):
    request = site.ask("claim", "A-1")
    site.sign_in(page)
    expect(button(page, "Approve")).to_contain_text("refund: order A-1, amount 740")
    page.get_by_label("Note").fill("Partly used.")
    page.get_by_label("Amount").fill("$100")
    page.keyboard.press("Enter")
    expect(button(page, "Approve")).to_contain_text("amount 100 (was 740)")
    assert site.decision(request) is None
    button(page, "Approve").click()
    expect(outcome(page)).to_contain_text("Done: refund ran with order: A-1, amount: 100")
    assert (paid(), site.decision(request)["note"]) == (["A-1 100"], "Partly used.")


def test_a_refusal_is_shown_in_place_with_what_was_typed(site, page):
    request, question = site.ask("claim", "A-1"), site.ask("headcount")
    site.sign_in(page)
    page.get_by_label("Amount").fill("900")
    page.get_by_label("Note").fill("For the trouble.")
    button(page, "Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("at most the $740 that was paid")
    expect(page.get_by_label("Amount")).to_have_value("900")
    expect(page.get_by_label("Note")).to_have_value("For the trouble.")
    page.get_by_role("link", name="How many?").click()
    page.get_by_label("Answer").fill("a few")
    button(page, "Answer").click()
    expect(page.get_by_role("alert")).to_contain_text("Enter a whole number")
    expect(page.get_by_label("Answer")).to_have_value("a few")
    assert (site.decision(request), site.decision(question), paid()) == (None, None, [])


def test_an_approval_that_pays_nothing_says_so(site, page):
    first, second = site.ask("claim", "A-1"), site.ask("claim", "A-1")
    site.api.post(f"/api/requests/{first['id']}/decision", json={"choice": "approve"})
    site.ended(first["run_id"])
    site.sign_in(page)
    site.open(page, second)
    button(page, "Approve").click()
    expect(outcome(page)).to_contain_text("Not done")
    expect(outcome(page)).to_contain_text("Order A-1 has already been refunded.")
    assert paid() == ["A-1 740"]


def test_a_decided_request_shows_what_was_asked_what_ran_who_and_why(site, page):
    request = site.ask("claim", "A-1")
    body = {"choice": "approve", "arguments": {"amount": "40"}, "note": "Only the cable."}
    site.api.post(f"/api/requests/{request['id']}/decision", json=body)
    site.sign_in(page)
    page.get_by_role("link", name="History").click()
    page.get_by_role("link", name="order A-1").click()
    for shown in (
        'refund(order="A-1", amount="740")',
        "ran with order: A-1, amount: 40",
        "root chose",
        "Only the cable.",
    ):
        expect(page.get_by_role("article")).to_contain_text(shown)


def test_the_most_urgent_is_open_first_and_keys_reach_the_rest(site, page):
    for id in [site.start("claim", f"A-{number}") for number in range(26)]:
        site.request_of(id)
    for minutes in (50, 20, 40, 30):
        site.ask("hurry", minutes)
    site.sign_in(page)
    expect(page.locator("#count")).to_have_text("30")
    headline = page.get_by_role("heading", level=2).first
    expect(headline).to_contain_text("20 minutes")
    for key, minutes in [("j", 30), ("j", 40), ("k", 30)]:
        page.keyboard.press(key)
        expect(headline).to_contain_text(f"{minutes} minutes")
    for key in [*"abcdefghilmnopqrstuvwxyz", "Enter"]:
        page.locator("#headline").focus()
        page.keyboard.press(key)
    expect(page.locator("#count")).to_have_text("30")
    assert site.api.get("/api/decisions").json() == []
    page.locator("#headline").focus()
    page.keyboard.press("Escape")
    page.keyboard.press("d")
    expect(button(page, "Hold")).to_be_enabled()
    page.keyboard.press("Enter")
    expect(outcome(page)).to_contain_text("The run has gone on")
    page.keyboard.press("/")
    page.keyboard.type("a-25")
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("1")


def test_a_write_that_happened_needs_the_result_that_the_run_uses(site, page):
    request = site.ask("checkout", "A-1")
    site.sign_in(page)
    button(page, "It happened").click()
    expect(page.get_by_role("alert")).to_contain_text("Number: Fill this in.")
    page.get_by_label("Number").fill("0042")
    page.get_by_label("Total").fill("$59.90")
    button(page, "It happened").click()
    expect(outcome(page)).to_contain_text("Done: charge ran")
    assert site.ended(request["run_id"])["output"] == "0042"


def test_answers_are_given_in_fields_pickers_and_choices(site, page):
    run_id = site.start("survey")
    site.sign_in(page)

    def question(text):
        site.until(run_id, lambda run: [each["message"] for each in run["requests"]] == [text])
        site.open(page, site.request_of(run_id))

    def answer():
        button(page, "Answer").click()
        expect(outcome(page)).to_be_visible()

    question("Where to?")
    page.get_by_label("Street").fill("1 Mill Lane")
    page.get_by_label("Postcode").fill("01234")
    answer()
    question("Which orders?")
    page.get_by_label("Answer 1", exact=True).fill("12345")
    button(page, "Add").click()
    page.get_by_label("Answer 2", exact=True).fill("A-2")
    answer()
    question("On which day?")
    expect(page.get_by_label("Answer")).to_have_attribute("type", "date")
    page.get_by_label("Answer").fill("2027-03-01")
    answer()
    question("Which size?")
    page.get_by_label("Answer").select_option(label="None")
    answer()
    question("How much?")
    page.get_by_label("Answer").fill("$300")
    answer()
    question("Which code?")
    page.get_by_label("kind of value").select_option(label="Text")
    page.get_by_label("Answer", exact=True).fill("12345")
    answer()
    assert site.ended(run_id)["output"] == (
        "[Address(street='1 Mill Lane', postcode='01234', floor=None), ['12345', 'A-2'], "
        "datetime.date(2027, 3, 1), None, Decimal('300'), '12345']"
    )


def test_typed_text_outlasts_another_decision_a_reload_and_a_lapsed_sign_in(site, page):
    first, _ = site.ask("claim", "A-1"), site.ask("claim", "A-2")
    site.sign_in(page)

    def is_kept():
        expect(page.get_by_label("Note")).to_have_value("Ask the courier.")
        expect(button(page, "Approve")).to_contain_text("amount 55 (was 740)")

    page.get_by_label("Amount").fill("55")
    page.get_by_label("Note").fill("Ask the courier.")
    page.get_by_role("link", name="order A-2").click()
    expect(button(page, "Approve")).to_contain_text("A-2")
    button(page, "Reject").click()
    page.wait_for_timeout(700)
    page.get_by_role("link", name="Next request").click()
    is_kept()
    page.reload()
    is_kept()
    page.context.clear_cookies()
    button(page, "Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("no longer signed in")
    page.get_by_role("alert").get_by_role("link", name="Sign in again").click()
    page.get_by_label("Your token").fill("dana")
    page.keyboard.press("Enter")
    is_kept()
    assert (site.decision(first), paid()) == (None, [])


def test_signing_out_ends_the_cookie_and_its_stream(site, page):
    request, busy = site.ask("claim", "A-1"), site.start("busy", "A-2")
    site.sign_in(page)
    [cookie] = page.context.cookies()
    assert cookie["secure"] == site.url.startswith("https")
    with site.client(Cookie=f"{cookie['name']}={cookie['value']}") as thief:
        with thief.stream("GET", f"/api/runs/{busy}/events") as stream:
            lines = stream.iter_lines()
            assert next(lines).startswith("id:")
            button(page, "Sign out").click()
            expect(page.get_by_label("Your token")).to_be_visible()
            assert "event: finished" not in list(lines)
        refused = thief.post(f"/api/requests/{request['id']}/decision", json={"choice": "approve"})
    assert site.api.get(f"/api/runs/{busy}").json()["status"] == "running"
    assert (refused.status_code, site.decision(request)) == (401, None)


def test_the_queue_waits_for_the_pointer_and_tells_of_news(site, page):
    first, _ = site.ask("claim", "A-1"), site.ask("claim", "A-2")
    site.sign_in(page)
    page.get_by_label("Note").fill("Half done")
    row = page.get_by_role("link", name="order A-2")
    row.hover()
    place = row.bounding_box()
    site.ask("hurry", 5)
    site.api.post(f"/api/requests/{first['id']}/decision", json={"choice": "reject"})
    expect(page.locator("#actions")).to_contain_text("root chose Reject")
    expect(button(page, "Show 1 more, 1 urgent")).to_be_visible()
    assert row.bounding_box() == place
    expect(page.get_by_label("Note")).to_have_value("Half done")
    page.mouse.move(900, 20)
    expect(page.locator("#rows a").first).to_contain_text("Hold the parcel?")


def test_an_escalations_call_is_edited_and_two_approvers_take_turns(site, page):
    site.ask("unclear", "A-1")
    site.sign_in(page)
    page.get_by_text("Edit the call").click()
    page.get_by_label("Amount").fill("370")
    button(page, "Refund").click()
    expect(outcome(page)).to_contain_text("Done: refund ran with order: A-1, amount: 370")

    request = site.ask("invoice", "5000")
    site.open(page, request)
    expect(page.get_by_role("article")).to_contain_text("payee has no trusted source")
    button(page, "Approve").click()
    expect(outcome(page)).to_contain_text("Waiting for another approver")
    site.sign_in(page, "fay")
    expect(page.get_by_role("article")).to_contain_text("Approved so far by dana")
    button(page, "Approve").click()
    expect(outcome(page)).to_contain_text("Done: wire ran")
    assert paid() == ["A-1 370", "DE44 5001 5000"]


def test_the_form_works_with_no_script(site, browser):
    request = site.ask("claim", "A-1")
    page = browser.new_page(java_script_enabled=False, ignore_https_errors=True)
    site.sign_in(page)
    page.get_by_label("Amount").fill("100")
    page.keyboard.press("Enter")
    button(page, "Approve").click()
    expect(button(page, "Approve")).to_contain_text("amount 100 (was 740)")
    assert site.decision(request) is None
    button(page, "Approve").click()
    expect(page.locator("#actions")).to_contain_text("with edits (amount: 100)")
    site.ended(request["run_id"])
    assert paid() == ["A-1 100"]

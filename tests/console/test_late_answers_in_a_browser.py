"""However late the server's answers come, a button says what pressing it would do, and no edit is lost."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.office import paid
from tests.console.test_inbox_in_a_browser import button, outcome
from tests.console.test_pages_in_a_browser import start_a_chat

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("site", ["sqlite"], indirect=True)]


class Network:
    """Holds back the page's requests about the inbox, so that a test chooses the order of the answers."""

    def __init__(self, page):
        self._page, self._held = page, []
        page.route("**/requests/*", self._hold)

    def _hold(self, route):
        if "x-version" in route.request.headers or route.request.is_navigation_request():
            route.continue_()  # the page's own polling, or a reload
        else:
            self._held.append(route)

    def take(self, method, request, containing=""):
        for _ in range(1000):
            for route in self._held:
                sent = route.request
                if (
                    sent.method == method
                    and request["id"] in sent.url
                    and containing in (sent.post_data or "")
                ):
                    self._held.remove(route)
                    return route
            self._page.wait_for_timeout(20)
        raise AssertionError(f"No {method} with {containing!r} was sent.")

    def answer(self, route):
        with self._page.expect_request_finished(lambda finished: finished == route.request):
            route.continue_()
        self._page.wait_for_timeout(200)  # for the page to act on it

    def answer_the_rest(self):
        while self._held:
            self.answer(self._held.pop(0))
        self._page.unroute("**/requests/*")


def ask_for_a_list(site):
    address = site.ask("survey")
    answer = {"choice": "answer", "value": {"street": "1 Mill Lane", "postcode": "01234"}}
    site.api.post(f"/api/requests/{address['id']}/decision", json=answer).raise_for_status()
    return site.until(address["run_id"], lambda run: "Which orders?" in str(run["requests"]))["requests"][0]


def edit_the_amount(page, amount):
    page.get_by_label("Amount").fill(amount)
    expect(button(page, "Approve")).to_contain_text(f"amount {amount} (was 740)")


def test_an_answer_about_the_last_request_does_not_label_the_next(site, page):
    first, second = site.ask("claim", "A-1"), site.ask("claim", "A-2")
    site.sign_in(page)
    network = Network(page)
    page.get_by_label("Amount").fill("55")
    labels = network.take("POST", first, "55")
    page.get_by_role("link", name="order A-2").click()
    network.answer(network.take("GET", second))
    network.answer(labels)
    network.answer_the_rest()
    expect(button(page, "Approve")).to_contain_text("order A-2, amount 740")
    button(page, "Approve").click()
    expect(outcome(page)).to_contain_text("Done")
    assert (paid(), site.decision(first)) == (["A-2 740"], None)


def test_an_edit_just_before_a_switch_is_not_sent_while_the_next_request_opens(site, page):
    _, second = site.ask("claim", "A-1"), site.ask("claim", "A-2")
    site.sign_in(page)
    network = Network(page)
    page.get_by_label("Amount").evaluate("""field => {
        field.value = "55";
        field.dispatchEvent(new Event("input", {bubbles: true}));
        document.querySelector("#rows li:last-child a").click();
    }""")
    opening = network.take("GET", second)
    page.wait_for_timeout(1000)  # longer than an edit waits to be sent, and than new buttons are held
    assert page.get_by_label("Amount").is_disabled() and button(page, "Approve").is_disabled()
    network.answer(opening)
    network.answer_the_rest()
    expect(button(page, "Approve")).to_contain_text("order A-2, amount 740")
    page.get_by_role("link", name="order A-1").click()
    expect(button(page, "Approve")).to_contain_text("order A-1, amount 55")


def test_a_note_that_is_typed_while_a_request_opens_decides_nothing(site, page):
    requests = [site.ask("claim", "A-1"), site.ask("claim", "A-2")]
    site.sign_in(page)
    network = Network(page)
    page.keyboard.press("j")
    opening = network.take("GET", requests[1])
    page.keyboard.type("nHold this")
    network.answer(opening)
    network.answer_the_rest()
    page.keyboard.type(" one, as it is a bad card and looks bad\n", delay=50)
    page.wait_for_timeout(500)
    assert [site.decision(each) for each in requests] == [None, None]
    expect(page).to_have_url(re.compile(requests[1]["id"]))
    expect(button(page, "Approve")).to_contain_text("order A-2, amount 740")


@pytest.mark.parametrize("words", ["bad card", "duplicate claim\n", "looks bad\n", "d is wrong"])
def test_words_that_are_typed_with_no_field_in_focus_decide_nothing(site, page, words):
    request = site.ask("claim", "A-1")
    site.sign_in(page)
    expect(button(page, "Approve")).to_be_enabled()
    page.keyboard.type(words, delay=30)
    page.wait_for_timeout(500)
    assert site.decision(request) is None


def test_space_presses_a_button_that_tab_led_to_but_not_one_that_ignored_a_click(site, page):
    request = site.ask("claim", "A-1")
    site.sign_in(page)
    network = Network(page)
    page.get_by_label("Amount").fill("100")
    labels = network.take("POST", request)
    button(page, "Approve").click(force=True)
    network.answer(labels)
    network.answer_the_rest()
    expect(button(page, "Approve")).to_be_enabled()
    page.keyboard.type(" for now")
    page.wait_for_timeout(500)
    assert site.decision(request) is None
    page.get_by_label("Note").click()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(outcome(page)).to_contain_text("Done")
    assert paid() == ["A-1 100"]


def test_a_kept_edit_that_the_server_refuses_does_not_lock_the_request(site, page):
    request = site.ask("claim", "A-1")
    site.sign_in(page)
    edit_the_amount(page, "100")
    network = Network(page)
    page.reload()
    network.take("POST", request, "100").fulfill(status=413)
    network.answer_the_rest()
    expect(page.get_by_role("alert")).to_contain_text("check the fields")
    button(page, "Reject").click()
    expect(outcome(page)).to_contain_text("Rejected")


def test_a_decision_that_was_not_sent_goes_on_saying_so(site, page):
    request = site.ask("claim", "A-1")
    site.sign_in(page)
    network = Network(page)
    page.get_by_label("Amount").fill("100")
    network.take("POST", request, "redraw")
    button(page, "Reject").click()
    network.take("POST", request, "choice=reject").abort()
    network.answer(network.take("POST", request, "redraw"))
    expect(button(page, "Approve")).to_contain_text("amount 100")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")


@pytest.mark.parametrize("fails_once", [False, True])
def test_nothing_is_typed_or_decided_until_a_kept_edit_is_back(site, page, fails_once):
    request = site.ask("claim", "A-1")
    site.sign_in(page)
    edit_the_amount(page, "100")
    network = Network(page)
    page.reload()
    restoring = network.take("POST", request, "100")
    if fails_once:
        restoring.abort()
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        restoring = network.take("POST", request, "100")
    page.wait_for_timeout(1000)
    assert page.get_by_label("Note").is_disabled() and button(page, "Approve").is_disabled()
    network.answer(restoring)
    network.answer_the_rest()
    expect(page.get_by_role("alert")).to_be_hidden()
    button(page, "Approve").click()
    expect(outcome(page)).to_contain_text("Done")
    assert paid() == ["A-1 100"]


def test_rows_change_one_at_a_time_and_a_removal_outlasts_a_switch(site, page):
    question, other = ask_for_a_list(site), site.ask("claim", "A-2")
    site.sign_in(page)
    page.get_by_label("Answer 1", exact=True).fill("first")
    button(page, "Add").click()
    expect(page.get_by_label("Answer 2", exact=True)).to_be_focused()
    page.keyboard.type("second")
    expect(button(page, "Answer")).to_be_enabled()
    network = Network(page)
    button(page, "Remove Answer 1").click()
    removal = network.take("POST", question, "remove")
    assert button(page, "Remove Answer 2").is_disabled() and button(page, "Answer").is_disabled()
    assert page.get_by_label("Answer 2", exact=True).is_disabled()
    page.get_by_role("link", name="order A-2").click()
    network.answer(network.take("GET", other))
    network.answer(removal)
    network.answer_the_rest()
    expect(page.get_by_label("Amount")).to_have_value("740")
    page.get_by_role("link", name="Which orders?").click()
    button(page, "Answer").click()
    expect(outcome(page)).to_be_visible()
    assert site.decision(question)["value"] == ["second"]


@pytest.mark.parametrize("script_arrives", [False, True])
def test_an_edit_made_before_the_script_has_loaded_is_shown_before_it_runs(site, page, script_arrives):
    request = site.ask("claim", "A-1")
    site.sign_in(page)
    scripts = []
    page.route("**/inbox.js*", lambda route: scripts.append(route), times=1)
    page.reload(wait_until="commit")
    page.get_by_label("Amount").fill("100")
    if script_arrives:
        scripts[0].continue_()
        expect(button(page, "Approve")).to_have_attribute("aria-disabled", "false")
    button(page, "Approve").click()
    expect(button(page, "Approve")).to_contain_text("amount 100 (was 740)")
    assert site.decision(request) is None
    page.wait_for_load_state()
    button(page, "Approve").click()
    expect(outcome(page)).to_contain_text("Done")
    assert paid() == ["A-1 100"]


def test_a_button_whose_words_could_not_be_fetched_runs_what_is_in_the_fields(site, page):
    request = site.ask("claim", "A-1")
    site.sign_in(page)
    network = Network(page)
    page.get_by_label("Amount").fill("100")
    network.take("POST", request).abort()
    network.answer_the_rest()
    button(page, "Approve With what is in the fields").click()
    expect(outcome(page)).to_contain_text("Done")
    assert paid() == ["A-1 100"]


def test_a_late_refusal_names_its_request(site, page):
    first, second = site.ask("claim", "A-1"), site.ask("claim", "A-2")
    site.sign_in(page)
    edit_the_amount(page, "900")
    network = Network(page)
    button(page, "Approve").click()
    refusal = network.take("POST", first, "choice=approve")
    assert page.get_by_label("Amount").is_disabled()
    page.get_by_role("link", name="order A-2").click()
    network.answer(network.take("GET", second))
    expect(page.get_by_label("Amount")).to_be_enabled()
    network.answer(refusal)
    expect(page.locator("#stale")).to_contain_text(re.compile("order A-1.*was not stored"))


def test_a_reply_that_is_sent_again_after_a_reload_is_one_message(site, page):
    def replies():
        messages = site.api.get("/api/chats/ann/1").json()["messages"]
        return [each["text"] for each in messages if each["role"] == "staff"]

    start_a_chat(site)
    site.sign_in(page)
    page.goto(f"{site.url}/chats/ann/1")
    held = []
    page.route("**/messages", lambda route: held.append(route.fetch()), times=1)
    page.get_by_label("Your reply").fill("It left today.")
    button(page, "Send").click()
    while not held:
        page.wait_for_timeout(20)
    assert button(page, "Take over").is_disabled()
    page.reload()
    for expected in (["It left today."], ["It left today."] * 2):
        button(page, "Send").click()
        expect(page.get_by_label("Your reply")).to_have_value("")
        assert replies() == expected
        page.get_by_label("Your reply").fill("It left today.")

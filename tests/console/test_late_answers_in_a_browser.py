"""However late the server's answers come, a button says what pressing it would do."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.office import paid
from tests.console.test_inbox_in_a_browser import button, outcome

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("site", ["sqlite"], indirect=True)]


class Network:
    """Holds back the page's requests about the inbox, so that a test chooses the order of the answers."""

    def __init__(self, page):
        self._page, self._held = page, []
        page.route("**/requests/*", self._hold)

    def _hold(self, route):
        if "x-version" in route.request.headers:
            route.continue_()  # the page's own polling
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


def test_an_answer_about_the_last_request_does_not_label_the_next(site, page):
    first, second = site.ask("claim", "A-1"), site.ask("claim", "A-2")
    site.sign_in(page)
    network = Network(page)
    page.get_by_role("link", name="order A-2").click()
    opening = network.take("GET", second)
    page.get_by_label("Amount").fill("55")
    labels = network.take("POST", first, "55")
    network.answer(opening)
    network.answer(labels)
    network.answer_the_rest()
    expect(button(page, "Approve")).to_contain_text("order A-2, amount 740")
    button(page, "Approve").click()
    expect(outcome(page)).to_contain_text("Done")
    assert (paid(), site.decision(first)) == (["A-2 740"], None)


def test_an_answer_about_the_last_request_does_not_fill_the_fields_of_the_next(site, page):
    address = site.ask("survey")
    answer = {"choice": "answer", "value": {"street": "1 Mill Lane", "postcode": "01234"}}
    site.api.post(f"/api/requests/{address['id']}/decision", json=answer).raise_for_status()
    run = site.until(address["run_id"], lambda run: "Which orders?" in str(run["requests"]))
    first, second = run["requests"][0], site.ask("claim", "A-2")
    site.sign_in(page)
    network = Network(page)
    page.get_by_role("link", name="order A-2").click()
    opening = network.take("GET", second)
    button(page, "Add").click()
    fields = network.take("POST", first, "add")
    network.answer(opening)
    network.answer(fields)
    network.answer_the_rest()
    expect(page).to_have_url(re.compile(second["id"]))
    expect(page.get_by_label("Amount")).to_have_value("740")
    expect(button(page, "Approve")).to_contain_text("order A-2, amount 740")


def test_nothing_is_decided_while_another_request_opens(site, page):
    first, second = site.ask("claim", "A-1"), site.ask("claim", "A-2")
    site.sign_in(page)
    network = Network(page)
    page.get_by_role("link", name="order A-2").click()
    network.take("GET", second)
    page.get_by_label("Amount").fill("55")
    network.take("POST", first).abort()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.wait_for_timeout(1000)  # longer than new buttons are held
    assert button(page, "Approve").is_disabled()


@pytest.mark.parametrize("labels_come_first", [True, False])
def test_a_late_refusal_leaves_the_button_and_the_fields_in_agreement(site, page, labels_come_first):
    request = site.ask("claim", "A-1")
    site.sign_in(page)
    page.get_by_label("Amount").fill("900")
    expect(button(page, "Approve")).to_contain_text("amount 900")
    network = Network(page)
    button(page, "Approve").click()
    refusal = network.take("POST", request, "choice=approve")
    page.get_by_label("Amount").fill("90")
    labels = network.take("POST", request, "redraw")
    for route in (labels, refusal) if labels_come_first else (refusal, labels):
        network.answer(route)
    network.answer_the_rest()
    expect(page.get_by_role("alert")).to_contain_text("at most the $740 that was paid")
    expect(page.get_by_label("Amount")).to_have_value("90")
    expect(button(page, "Approve")).to_contain_text("amount 90 (was 740)")
    button(page, "Approve").click()
    expect(outcome(page)).to_contain_text("Done")
    assert paid() == ["A-1 90"]

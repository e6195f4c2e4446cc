"""The operators' pages, and every page's accessibility. SCREENSHOTS names a folder for pictures of them."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from remit import Runtime
from tests.console import office
from tests.helpers import npm_install, program

pytestmark = pytest.mark.slow


def title(page):
    return page.get_by_role("heading", level=1)


def start_a_chat(site):
    with Runtime(site.store).sync as runtime:
        runtime.chat(office.helper, "ann/1", subject="ann").send("Where is my parcel?")


def test_cancel_stays_still_and_the_page_says_cancelling(site, page):
    run_id = site.start("busy", "A-1")
    site.until(run_id, lambda run: run["usage"]["tool_calls"])
    site.sign_in(page, "root")
    page.goto(f"{site.url}/runs/{run_id}")
    cancel, rows = page.get_by_role("button", name="Cancel run"), page.locator("#steps details")
    cancel.focus()
    place = cancel.bounding_box()
    expect(rows.nth(rows.count() + 20)).to_be_attached()
    expect(cancel).to_be_focused()
    assert cancel.bounding_box() == place
    cancel.click()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(title(page)).to_contain_text("cancelling")
    assert cancel.bounding_box() == place
    Path("shipped").touch()
    expect(title(page)).to_contain_text("cancelled")
    expect(page.locator("#steps")).to_contain_text("root cancelled the run.")


def test_a_failed_run_is_retried_and_a_stopped_one_gets_a_higher_limit(site, page):
    failed, stopped = site.start("flaky", "colour"), site.start("wordy", "Hello")
    site.sign_in(page, "root")
    page.goto(f"{site.url}/runs/{failed}")
    expect(title(page)).to_contain_text("failed")
    Path("mended").touch()
    page.get_by_role("button", name="Retry…").click()
    page.get_by_role("button", name="Yes, retry it").click()
    expect(title(page)).to_contain_text("done")

    page.goto(f"{site.url}/runs/{stopped}")
    page.get_by_role("button", name="Retry…").click()
    page.get_by_label("New limit").fill("2")
    page.get_by_role("button", name="Yes, retry it").click()
    expect(title(page)).to_contain_text("done")


def test_staff_take_a_chat_over_reply_and_hand_it_back(site, page):
    start_a_chat(site)
    site.sign_in(page)
    page.get_by_role("link", name="Chats").click()
    page.get_by_role("link", name="ann/1").click()
    page.get_by_role("button", name="Take over").click()
    expect(page.locator("#state")).to_contain_text("dana has taken over")
    page.get_by_label("Your reply").fill("It left today.")
    page.reload()
    page.get_by_role("button", name="Send").dblclick()
    expect(page.get_by_label("Your reply")).to_have_value("")
    page.get_by_role("button", name="Hand back").click()
    expect(page.get_by_label("Messages")).to_contain_text("dana handed back")
    said = [(each["role"], each["text"]) for each in site.api.get("/api/chats/ann/1").json()["messages"]]
    assert said[2:] == [("staff", "It left today.")]


@pytest.fixture(scope="session")
def axe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("axe")
    npm_install(program("npm"), folder, "axe-core@4")
    return (folder / "node_modules/axe-core/axe.min.js").read_text()


def faults_of(page, name, axe):
    faults = []
    for width, scheme in [(1280, "light"), (1280, "dark"), (390, "light"), (390, "dark")]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        if page.locator("html").evaluate("page => page.scrollWidth") > width:
            faults.append(f"{name} is wider than {width} px")
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png", full_page=True, caret="initial")
        page.evaluate(axe)
        for fault in page.evaluate("axe.run()")["violations"]:
            if fault["impact"] in ("serious", "critical"):
                faults.append(f"{name} at {width} px, {scheme}: {fault['id']} in {fault['nodes'][0]['html']}")
    return faults


@pytest.mark.timeout(300)
@pytest.mark.parametrize("site", ["nginx"], indirect=True)
def test_every_page_fits_loads_nothing_from_elsewhere_and_has_no_serious_fault(site, page, axe):
    elsewhere, faults = [], []
    page.on(
        "request", lambda request: request.url.startswith(f"{site.url}/") or elsewhere.append(request.url)
    )

    def look(name, path):
        page.goto(site.url + path)
        faults.extend(faults_of(page, name, axe))

    lists = {name: f"/{name}" for name in ("history", "chats", "writes", "runs", "costs")} | {"inbox": "/"}
    look("sign-in", "/")
    site.sign_in(page, "root")
    look("problem", "/runs/nowhere")
    for name, path in lists.items():
        look(f"empty-{name}", path)

    start_a_chat(site)
    failed, done = site.start("flaky", "colour"), site.ask("claim", "A-0", subject="ann")
    site.api.post(
        f"/api/requests/{done['id']}/decision", json={"choice": "approve", "note": "Seen the photo."}
    )
    site.ended(done["run_id"])
    cases = {
        "claim": "A-1",
        "unclear": "A-2",
        "invoice": "5000",
        "hurry": 20,
        "checkout": "A-3",
        "survey": None,
    }
    requests = {name: site.ask(name, input, subject="ann") for name, input in cases.items()} | {"done": done}
    for name, request in requests.items():
        look(f"request-{name}", f"/requests/{request['id']}")
    for name, path in (lists | {"run": f"/runs/{failed}", "chat": "/chats/ann/1"}).items():
        look(name, path)
    assert (faults, elsewhere) == ([], [])

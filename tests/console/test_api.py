import asyncio
import json
import re

import pytest
from fastapi import FastAPI

from remit import Runtime, UsageError
from remit.console import User, create_app, sessions
from tests.console import shop
from tests.console.conftest import client_of
from tests.helpers import until

APPROVE = {"choice": "approve"}


@pytest.fixture
async def decision(runtime):
    run = await runtime.run(shop.pay, "A-1", id="one")
    return f"/api/requests/{run.requests[0].id}/decision"


async def test_a_run_is_started_decided_and_streamed_with_no_resume(client, runtime):
    body = {"workflow": "pay", "input": "A-1", "id": "orders/1 #?"}
    assert [(await client().post("/api/runs", json=body)).status_code for _ in range(2)] == [201, 201]
    assert (await client().post("/api/runs", json=body | {"input": "A-2"})).status_code == 409
    path = "/api/runs/orders%2F1%20%23%3F"
    first = (await client().get(f"{path}/events")).text
    [request] = (await client("eli").get("/api/requests")).json()
    assert "event: asked" in first and request["arguments"] == {"order": "A-1", "amount": "740.10"}

    decided = await client("eli").post(
        f"/api/requests/{request['id']}/decision", json=APPROVE | {"by": "dana"}
    )
    assert (decided.status_code, decided.json()["by"]) == (200, "eli")
    cursor = re.findall(r"^id: (\d+)", first, re.MULTILINE)[-1]
    rest = (await client().get(f"{path}/events", headers={"Last-Event-ID": cursor})).text
    assert "event: asked" not in rest
    assert json.loads(rest.rpartition("data: ")[2])["run"]["output"] == "paid"
    assert (await client("vic").get(path)).json()["status"] == "done"
    assert shop.ledger() == ["A-1 740.10"]


async def test_two_people_at_once_give_one_decision_and_one_conflict(client, decision, runtime):
    answers = await asyncio.gather(*(client(who).post(decision, json=APPROVE) for who in ("dana", "eli")))
    assert sorted(each.status_code for each in answers) == [200, 409]
    await until(runtime, "one", "done")
    assert len(shop.ledger()) == 1


@pytest.mark.parametrize("token", [None, "wrong", "roo", "root root"])
@pytest.mark.parametrize(
    "path", ["/", "/runs/one", "/api/requests", "/openapi.json", "/nowhere", "/sign-in?token=é"]
)
async def test_nothing_is_served_without_a_token(client, token, path):
    assert (await client(token).get(path)).status_code == 401


async def test_roles_and_audiences_limit_who_may_act(client, decision, runtime):
    assert (await client("vic").post(decision, json=APPROVE)).status_code == 403
    assert (await client("eli").post("/api/runs/one/cancel")).status_code == 403
    assert (await client("eli").post("/api/runs", json={"workflow": "pay", "input": ""})).status_code == 403
    [request] = (await runtime.run(shop.review, "Look.")).requests
    listed = [len((await client(who).get("/api/requests")).json()) for who in ("eli", "dana", "root")]
    path = f"/api/requests/{request.id}/decision"
    codes = [(await client(who).post(path, json={"choice": "yes"})).status_code for who in ("eli", "dana")]
    assert (listed, codes) == ([1, 2, 2], [403, 200])


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ("{", 422, "JSON"),
        ("{}", 422, "choice"),
        ('{"choice": "yes"}', 422, "approve, reject"),
        ('{"choice": "approve", "argument": {"amount": 1}}', 422, "argument"),
        ('{"choice": "approve", "arguments": {"sum": 1}}', 422, "no argument"),
        ('{"choice": "approve", "arguments": {"amount": NaN}}', 422, "JSON|finite"),
        ('{"choice": "approve", "note": "\\ud800"}', 422, "note"),
        ("[" * 100_000, 400, "pars"),
        ("x" * 2**21, 413, "too large"),
    ],
    ids=lambda value: str(value)[:50],
)
async def test_a_bad_body_is_named_and_changes_nothing(client, decision, runtime, body, code, cause):
    response = await client().post(decision, content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == code and re.search(cause, response.json()["detail"])
    assert len(await runtime.requests()) == 1


async def test_a_bad_start_stores_nothing(client, runtime):
    bodies = [{"workflow": "nope", "input": 1}, {"workflow": "survey", "input": "many"}, {"workflow": "pay"}]
    assert [(await client().post("/api/runs", json=body)).status_code for body in bodies] == [404, 422, 422]
    assert await runtime.runs() == []


async def test_a_request_of_a_cancelled_run_is_stale(client, decision):
    assert (await client().post("/api/runs/one/cancel")).json()["status"] == "cancelled"
    response = await client().post(decision, json=APPROVE)
    assert response.status_code == 409 and "closed" in response.json()["detail"]


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:81", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://localhost"}, 200),
    ],
)
async def test_a_cookie_works_only_from_the_consoles_own_pages(client, decision, headers, code):
    browser = client(None)
    signed = await browser.get("/sign-in?token=dana&next=//other.example")
    assert signed.headers["location"] == "/other.example" and "dana" not in signed.headers["set-cookie"]
    assert (await browser.post(decision, json=APPROVE, headers=headers)).status_code == code


async def test_a_cookie_lapses(client, monkeypatch):
    cookie = {"Cookie": f"remit_None={sessions.session_for('dana')}"}
    assert (await client(None).get("/", headers=cookie)).status_code == 200
    monkeypatch.setattr(sessions, "SESSION_SECONDS", -1)
    cookie = {"Cookie": f"remit_None={sessions.session_for('dana')}"}
    assert (await client(None).get("/", headers=cookie)).status_code == 401


async def test_it_mounts_in_an_application_with_its_own_sign_in(runtime, decision):
    async def staff(request):
        return User(request.headers["x-staff"], "decide") if "x-staff" in request.headers else None

    outer = FastAPI()
    outer.mount("/ops/remit", create_app(runtime, sign_in=staff))
    browser = client_of(outer)
    assert (await browser.get("/ops/remit/")).status_code == 401
    browser.headers["x-staff"] = "kim"
    for link in re.findall(r'(?:href|src)="([^#"]+)"', (await browser.get("/ops/remit/")).text):
        assert (await browser.get(link)).status_code == 200, link
    assert (await browser.post(f"/ops/remit{decision}", json=APPROVE)).json()["by"] == "kim"
    with pytest.raises(UsageError, match="never open"):
        create_app(runtime)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[a]\ntoken = x", "TOML"),
        ('[a]\ntoken = "x"\nrole = "boss"', "view, decide or admin"),
        ('[a]\ntoken = "x"\nrole = "view"\naudience = "b"', "audiences"),
        ('[a]\ntoken = "x"\nrole = "view"\n[b]\ntoken = "x"\nrole = "admin"', "same token"),
        ("", "nobody"),
    ],
)
def test_a_bad_tokens_file_is_refused(tmp_path, text, cause):
    (tmp_path / "t.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        create_app(Runtime(":memory:"), tokens=tmp_path / "t.toml")


@pytest.mark.parametrize("word", ["trace", "events"])
async def test_an_id_that_ends_like_a_route_can_be_read(client, runtime, word):
    await runtime.run(shop.survey, 1, id=f"a/{word}")
    assert (await client().get(f"/api/runs/a%2F{word}")).json()["id"] == f"a/{word}"

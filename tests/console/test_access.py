from pathlib import Path

import pytest
from fastapi import FastAPI

from remit import UsageError
from remit.console import User, create_app
from tests.console import office, shop, sites
from tests.console.conftest import TOKENS, client_of
from tests.helpers import answer
from tests.runtime.airline import desk


async def test_a_sign_out_holds_for_every_process_and_spares_other_sign_ins(runtime):
    one, other = (create_app(runtime, tokens=TOKENS) for _ in range(2))
    browser, second = client_of(one), client_of(one)
    for each in (browser, second):
        await each.get("/sign-in?token=dana")
    cookie = {"Cookie": f"remit_None={browser.cookies['remit_None']}"}
    assert (await client_of(other).get("/", headers=cookie)).status_code == 200
    await browser.post("/sign-out")
    assert (await client_of(other).get("/", headers=cookie)).status_code == 401
    assert (await second.get("/")).status_code == 200


async def test_a_token_is_removed_with_no_restart_and_a_broken_file_admits_nobody(runtime):
    file = Path(sites.write_people()[1])
    app = create_app(runtime, tokens=file)
    browser = client_of(app)
    await browser.get("/sign-in?token=dana")

    async def codes():
        return [
            (await each.get("/")).status_code
            for each in (browser, client_of(app, "dana"), client_of(app, "fay"))
        ]

    assert await codes() == [200, 200, 200]
    file.write_text(sites.PEOPLE.replace('token = "dana"', 'token = "new"'))
    assert await codes() == [401, 401, 200]
    file.write_text("[fay")
    assert await codes() == [503, 503, 503]
    file.write_text("")
    assert await codes() == [401, 401, 401]


async def test_a_token_that_leaves_a_mapping_is_refused(runtime):
    tokens = dict(TOKENS)
    app = create_app(runtime, tokens=tokens)
    del tokens["dana"]
    assert (await client_of(app, "dana").get("/api/runs")).status_code == 401


async def test_sign_in_can_read_the_state_of_the_application_around_it(runtime):
    outer = FastAPI()
    outer.state.staff = User("kim")
    outer.mount("/remit", create_app(runtime, sign_in=lambda request: request.app.state.staff))
    assert "kim" in (await client_of(outer).get("/remit/")).text


async def test_a_restricted_person_sees_nothing_of_other_audiences_runs(client, runtime):
    agent, _ = desk(needs_approval=True, audience="people")
    chat = runtime.chat(agent, "secret-chat", subject="secret-subject")
    hidden = await chat.send("pay 5")
    await answer(runtime, hidden, "approve")
    for_anyone = await runtime.run(office.claim, "secret-order", id="secret-run")
    own = await runtime.run(shop.review, "Look.")
    for name in ("", "history", "runs", "runs?q=secret", "writes", "writes.csv", "chats"):
        assert "secret-" not in (await client("rex").get(f"/{name}")).text
    for name in ("inbox", "requests", "decisions", "runs", "writes", "writes/totals", "chats"):
        assert "secret-" in (await client().get(f"/api/{name}")).text or name in (
            "writes/totals",
            "decisions",
        )
        seen = (await client("rex").get(f"/api/{name}")).text
        assert "secret-" not in seen and '"pay"' not in seen
    paths = [f"/runs/{hidden.id}{end}" for end in ("", "/trace", "/events")] + [
        "/chats/secret-chat",
        "/costs",
        "/caps",
    ]
    paths += [
        f"/requests/{run.requests[0].id}{end}" for run in (hidden, for_anyone) for end in ("", "/outcome")
    ]
    for path in paths:
        assert (await client("rex").get(f"/api{path}")).status_code in (403, 404), path
        assert (await client().get(f"/api{path}")).status_code == 200, path
    assert (await client("rex").post("/api/chats/secret-chat/take-over")).status_code == 404
    decision = f"/api/requests/{for_anyone.requests[0].id}/decision"
    assert (await client("rex").post(decision, json={"choice": "approve"})).status_code == 403
    assert (await client("rex").get(f"/runs/{own.id}")).status_code == 200
    with pytest.raises(UsageError, match="cannot be restricted"):
        User("root", "admin", restricted=True)


async def test_chats_are_joined_by_deciders_under_their_own_names(client, runtime):
    chat = runtime.chat(office.helper, "c/1", subject="ann")
    await chat.send("Hello")
    Path("mended").touch()
    await runtime.guarded(office.settings, subject="ann")()
    assert [each["id"] for each in (await client("vic").get("/api/chats?search=ANN")).json()] == ["c/1"]
    assert (await client("vic").post("/api/chats/c/1/take-over")).status_code == 403
    assert (await client("eli").post("/api/chats/nowhere/take-over")).status_code == 404
    await client("eli").post("/api/chats/c/1/take-over")
    assert (await chat.send("Anyone?")).usage.model_calls == 0
    for _ in range(2):
        await client("eli").post("/api/chats/c/1/messages", json={"text": "Yes.", "id": "m1"})
    await client("dana").post("/api/chats/c/1/hand-back")
    latest = (await client("vic").get("/api/chats/c/1?limit=2")).json()
    assert [(each["text"], each["by"]) for each in latest["messages"]] == [("Anyone?", None), ("Yes.", "eli")]
    assert [(each["kind"], each["by"]) for each in latest["actions"]] == [
        ("take_over", "eli"),
        ("hand_back", "dana"),
    ]
    earlier = (await client().get(f"/api/chats/c/1?upto={latest['earlier']}")).json()
    assert [each["text"] for each in earlier["messages"]] == ["Hello", "You said: Hello"]

from remit import wait_for_event, workflow
from tests.helpers import until
from tests.runtime.airline import desk


@workflow
async def collect(key: str):
    return await wait_for_event(key)


async def test_an_admin_sends_an_event(runtime, client):
    run = await runtime.run(collect, "paid:<b>")
    assert "Waiting for the event paid:&lt;b&gt;" in (await client().get(f"/runs/{run.id}")).text
    event = {"key": "paid:<b>", "value": {"amount": 5}, "id": "e1"}
    assert (await client("dana").post("/api/events", json=event)).status_code == 403
    assert (await client().post("/api/events", json={"key": ""})).status_code == 422
    answers = [await client().post("/api/events", json=event) for _ in range(2)]
    assert [(each.status_code, each.json()) for each in answers] == [
        (202, {"new": True}),
        (202, {"new": False}),
    ]
    await runtime.resume(run.id)
    assert (await until(runtime, run.id, "done")).output == {"amount": 5}


async def test_staff_cannot_confirm_for_a_chats_user(runtime, client):
    agent, paid = desk(needs_approval=True, audience="user")
    [request] = (await runtime.chat(agent, "c").send("pay 5")).requests
    assert (await client().get("/api/requests")).json() == []
    refused = await client().post(f"/api/requests/{request.id}/decision", json={"choice": "approve"})
    assert (refused.status_code, paid) == (403, [])

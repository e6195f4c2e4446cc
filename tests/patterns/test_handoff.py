import pytest

from remit import UsageError
from remit.patterns import Handoff, handoff
from tests.helpers import payer, scripted, seen


def ring(names, message=lambda thread: "Over to you."):
    targets = names[1:] + names[0]
    return {
        name: lambda thread, to=to: Handoff(message(thread), to)
        for name, to in zip(names, targets, strict=True)
    }


async def test_work_can_go_backwards_and_everyone_sees_the_thread():
    writer = scripted(
        "writer", lambda r: "Good value" if "No superlatives" in r.messages[0].text else "The best"
    )
    legal = scripted(
        "legal",
        lambda r: (
            Handoff("Fine", "done")
            if "Good value" in r.messages[0].text
            else Handoff("No superlatives", "writer")
        ),
    )
    thread = await handoff([writer, legal], {"writer": ["legal"], "legal": ["writer", "done"]})("An advert")
    assert (thread.path, thread.latest("writer")) == (["writer", "legal"] * 2, "Good value")
    assert all(text in seen(legal) for text in ("An advert", "The best", "No superlatives"))


@pytest.mark.parametrize(("names", "path"), [("AB", "A > B > A"), ("ABC", "A > B > C > A")])
async def test_a_cycle_that_adds_nothing_stops_and_shows_the_path(runtime, names, path):
    run = await runtime.run(handoff(ring(names)), "x")
    assert (run.stop.reason, f"Path: {path}." in run.stop.message) == ("no_progress", True)


@pytest.mark.parametrize(("cap", "turns"), [({"max_visits": 2}, 4), ({"max_handoffs": 2}, 3)])
async def test_handoffs_and_visits_are_capped(runtime, cap, turns):
    run = await runtime.run(handoff(ring("AB", lambda thread: f"Point {len(thread.turns)}"), **cap), "x")
    assert (run.stop.reason, len(run.stop.partial["turns"])) == ("round_limit", turns)


@pytest.mark.parametrize(
    "said",
    [
        "",
        Handoff(" ", "A"),
        Handoff("Hi", "ghost"),
        Handoff("Hi", "C"),
        {"message": "Hi", "to": ["A", "done"]},
    ],
)
@pytest.mark.parametrize("agent", [True, False])
async def test_an_empty_turn_or_a_bad_target_gets_a_bounded_correction_and_a_named_stop(runtime, said, agent):
    asked = []

    def peer(_):
        asked.append(1)
        return said

    peers = {"A": lambda _: "Start", "B": scripted("B", peer) if agent else peer, "C": lambda _: "End"}
    run = await runtime.run(handoff(peers, {"A": ["B"], "B": ["A", "done"], "C": ["done"]}), "x")
    assert run.stop.reason in ("invalid_reply", "unfinished")
    assert (len(asked), run.stop.gaps, run.stop.partial["turns"][0]["message"]) == (3, ["B"], "Start")


@pytest.mark.parametrize(
    ("peers", "edges", "message"),
    [
        (ring("AB"), {"A": ["Z"]}, "name 'Z'"),
        (ring("AB"), {"A": ["B"], "B": ["A"]}, "No path"),
        ([scripted(name, [], tools=[payer()[0]]) for name in "AB"], None, r"writers=\['A', 'B'\]"),
    ],
)
def test_edges_that_cannot_work_are_refused_when_built(peers, edges, message):
    with pytest.raises(UsageError, match=message):
        handoff(peers, edges)

import pytest

from remit import ToolError, UsageError
from remit.models import Reply
from remit.patterns import Choice, Routed, Unsupported, route, rules
from tests.helpers import answer, notes, payer, scripted, seen

ROUTES = {"billing": lambda text: f"billing: {text}", "tech": lambda text: f"tech: {text}"}
KEYWORDS = rules({"billing": ["charged"], "tech": ["crash"]})


async def test_a_model_is_held_to_the_routes_and_the_specialist_sees_the_input_and_the_route(runtime):
    sorter, billing = scripted("sorter", ["billing"]), scripted("billing", ["refunded"])
    run = await runtime.run(route(sorter, {**ROUTES, "billing": billing}), "I paid twice")
    assert sorter.model.requests[0].output_schema["enum"] == ["billing", "tech", "unclear"]
    assert (run.output, await notes(runtime, run)) == ("refunded", ["Routed to billing."])
    assert "I paid twice" in seen(billing)
    assert '"billing"' in seen(billing)


@pytest.mark.parametrize(
    "classifier",
    [
        lambda _: Choice("billing", 0.4),
        lambda _: "sales",
        lambda _: None,
        lambda _: ["billing", "tech"],
        scripted("sorter", ["unclear"]),
        scripted("sorter", ["sales"]),
        scripted("sorter", [Reply(stop="refused")]),
    ],
)
async def test_any_doubt_goes_to_a_person_who_picks_the_route(runtime, classifier):
    run = await runtime.run(route(classifier, ROUTES), "hm")
    assert run.requests[0].options == ["billing", "tech"]
    assert (await answer(runtime, run, "tech")).output == "tech: hm"


async def test_rules_match_whole_words_and_the_next_classifier_runs_only_on_doubt():
    sorter = scripted("sorter", ["tech"])
    step = route([KEYWORDS, sorter], ROUTES)
    assert (await step("I was CHARGED"), sorter.model.requests) == ("billing: I was CHARGED", [])
    assert await step("it discharged") == "tech: it discharged"


async def test_unsupported_reroutes_a_bounded_number_of_times(runtime):
    def decline(routed: Routed):
        return Unsupported(f"not {routed.route}")

    sorter = scripted("sorter", lambda request: request.output_schema["enum"][0])
    assert await route(sorter, {"a": scripted("a", ["Unsupported."]), **ROUTES})("x") == "billing: x"
    run = await runtime.run(route(sorter, {"a": decline, "b": decline, **ROUTES}), "x")
    assert (run.stop.reason, run.stop.partial) == ("unsupported", {"a": "not a", "b": "not b"})


async def test_a_failed_route_never_slides_into_another(runtime):
    def broken(_):
        raise ToolError("The docs are down.")

    billing = scripted("billing", ["ok"])
    run = await runtime.run(route(KEYWORDS, {"billing": billing, "tech": broken}), "a crash")
    assert (run.status, billing.model.requests) == ("failed", [])


def test_an_unknown_route_and_a_classifier_that_can_write_are_refused_when_built():
    with pytest.raises(UsageError, match="'sales', which is not a route"):
        route(rules({"sales": ["buy"]}), ROUTES)
    with pytest.raises(UsageError, match="read-only"):
        route(scripted("sorter", [], tools=[payer()[0]]), ROUTES)

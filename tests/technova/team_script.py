"""A scripted model for the agent desk. It does each job well, unless a test gives a role another script."""

import re

from remit.models import ToolResult, UserMessage
from remit.testing import Call, ScriptedModel

ROUTES = {
    "refund policy": "policy",
    "where": "order_status",
    "still": "still_broken",
    "pair": "technical",
    "grinding": "technical",
    "never placed": "fraud",
    "football": "unclear",
}


def last_said(request):
    return [each.text for each in request.messages if isinstance(each, UserMessage)][-1]


def order_in(request):
    return re.findall(r"A-\d+", " ".join(each.text for each in request.messages))[0]


def router(request):
    return next((route for words, route in ROUTES.items() if words in last_said(request).lower()), "claim")


def orchestrator(request):
    wishes = {"keep it": "nothing", "refund": "refund", "replace": "replacement"}
    return next((wish for word, wish in wishes.items() if word in last_said(request).lower()), "not_said")


def specialist(lookup, reports, otherwise):
    def script(request):
        if not isinstance(last := request.messages[-1], ToolResult):
            return Call(lookup, order_id=order_in(request))
        return next((report for words, report in reports.items() if words in last.text), otherwise)

    return script


def billing(request):
    if isinstance(last := request.messages[-1], ToolResult):
        return "failed" if last.is_error else "done"
    if amount := re.match(r"Refund (\S+)", last.text):
        return Call("pay_refund", order_id=order_in(request), amount=amount[1])
    return Call("send_replacement", order_id=order_in(request))


def from_passage(words, text):
    def script(request):
        passages = last_said(request).split("The customer:")[0].split("Passage ")[1:]
        return {"passage": next((n for n, each in enumerate(passages, 1) if words in each), 0), "text": text}

    return script


GOOD = {
    "router": router,
    "orchestrator": orchestrator,
    "order": specialist("read_order", {"is open": "open"}, "settled"),
    "shipping": specialist("read_shipment", {"confirms": "damaged", "lost": "lost"}, "unclear"),
    "policy": specialist("read_policy", {"31 days": "not_eligible"}, "eligible"),
    "inventory": specialist("read_stock", {"Out of": "out_of_stock"}, "in_stock"),
    "billing": billing,
    "adviser": from_passage("30 days", "A damaged order may be refunded or replaced within 30 days."),
    "technician": from_passage("does not pair", "Hold the power button for five seconds."),
    "drafter": lambda request: "We are sorry about that. " + last_said(request).partition("Facts: ")[2],
    "evaluator": lambda request: {"is_kind": True, "agrees_with_the_facts": True},
}


def team_model(**roles):
    scripts = GOOD | roles
    return ScriptedModel(lambda request: scripts[request.agent](request))

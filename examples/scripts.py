"""The fixed replies of each example's `--scripted` run."""

from remit.patterns import Contribution, Finding, Plan, PlanStep, Report, Verdict, Vote
from remit.testing import Call


def text(request):
    return request.messages[0].text


def invoice(request):
    lines = [
        {"item": "cables", "amount": 48.5},
        {"item": "dock", "amount": 129},
        {"item": "post", "amount": 7.25},
    ]
    return {"number": "INV-2041", "lines": lines, "total": 184.75}


def tickets(request):
    return "technical" if request.agent == "sorter" else "Which browser do you use?"


def contract(request):
    return {"reason": "As written.", "risk": "low" if "Payment" in text(request) else "high"}


def clause(request):
    return Vote("reject" if "losses limited" in text(request) else "accept", "As written.")


def build(request):
    if request.agent == "planner":
        return Plan(
            [PlanStep("code", "coder", "Write slug"), PlanStep("docs", "writer", "Describe it", ["code"])]
        )
    if request.agent == "coder":
        return "def slug(title): ..." if "not accepted" in text(request) else "def slug(:"
    return "It makes a slug."


def stock(request):
    orders = [Call("reorder", item="toner", quantity=quantity) for quantity in (99, 17)]
    return [Call("check_stock", item="toner"), *orders, "Done."][request.turn]


def description(request):
    if request.agent == "critic":
        return Verdict("Accurate.", True)
    return "Trailhead 20 weighs 540 grams." if "at most 155" in text(request) else "Trailhead 20! " * 20


def campaign(request):
    if request.agent == "strategist":
        return "Night owls."
    return "A calm cup." if "compliance to" in text(request) else "Cures insomnia!"


def vendor_research(request):
    if request.agent == "buyer":
        return "Acme."
    vendor = "acme" if "Research acme" in text(request) else "borealis"
    return (
        Report([Finding(request.messages[-1].text, vendor, 1)])
        if request.turn
        else Call("read_file", vendor=vendor)
    )


def two_problems(request):
    if request.agent == "lead":
        return (
            "Upload a new certificate to sign in again. Your second charge, ch_2, is with our billing team."
        )
    if request.turn:
        return Report([Finding(request.messages[-1].text, "the account's records", 1)])
    return Call("read_sign_ins" if request.agent == "identity" else "read_charges")


def incident(request):
    log = text(request).split("Your task: Check the ")[1].split()[0]
    if request.turn:
        return Contribution(request.messages[-1].text, ["Check the database log."])
    return Call("read_log", name=log)


def short_desk(request):
    return {"sorter": "refund", "writer": "We refunded you.", "critic": Verdict("", True)}[request.agent]

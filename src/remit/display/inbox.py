"""What to say of a request: in a line of the queue, above its form, and once it is decided."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any, Literal, assert_never

from remit import Request
from remit.display import words
from remit.display.requests import sections
from remit.journal.amounts import Amount, amount_in
from remit.journal.requests import APPROVED_BY, EARLIER_WRITES, UNDOES, OfferedCall, call_of
from remit.runtime.outcomes import Outcome

KINDS = {
    "approval": "Approval",
    "escalation": "Escalation",
    "question": "Question",
    "unknown_outcome": "Unknown outcome",
    "budget": "Budget",
}

_SAID_BY_THE_MESSAGE = {
    "budget": ("step", "dimension", "limit", "spent", "new_limit"),
    "unknown_outcome": ("cause", "could_land_until"),
}


@dataclass(frozen=True)
class Brief:
    """A request's parts, sorted for reading."""

    headline: str
    amount: Amount | None
    why: str
    """In a few words."""
    reasons: list[str]
    """Such as the cap that was reached, or where a value with no source came from."""
    refused: str
    approved_by: list[str]
    then_goes_to: str
    look_alikes: list[dict[str, Any]]
    could_land_until: datetime | None
    confidence: Any
    evidence: dict[str, Any]
    """By title."""


def brief(request: Request) -> Brief:
    details = request.details
    evidence, rest = sections(request)
    own = ("refused", "confidence", "schema", "then_goes_to", APPROVED_BY, EARLIER_WRITES, UNDOES)
    shown_elsewhere = (*own, *_SAID_BY_THE_MESSAGE.get(request.kind, ()))
    if rest := {name: each for name, each in rest.items() if name not in shown_elsewhere}:
        evidence["Details"] = rest
    call, lands = main_call(request), details.get("could_land_until")
    return Brief(
        headline=_headline(request),
        amount=amount_in(call.arguments) if call else None,
        why=_why(request),
        reasons=[each.replace("`", "") for each in details.get("reasons", ())],
        refused=words.without_jargon(details.get("refused", "")),
        approved_by=details.get(APPROVED_BY, []),
        then_goes_to=_next_approvers(details.get("then_goes_to", "")),
        look_alikes=details.get(EARLIER_WRITES, []),
        could_land_until=datetime.fromisoformat(lands) if lands else None,
        confidence=details.get("confidence"),
        evidence=evidence,
    )


def main_call(request: Request) -> OfferedCall | None:
    """The call that it is about. Of an escalation's, the chosen one, or else the best with an amount."""
    if request.tool:
        return OfferedCall(request.tool, request.arguments or {})
    if request.decision:
        return call_of(request, request.decision.choice)
    choices = [request.details.get("recommended", ""), *request.options]
    calls = [call for choice in choices if (call := call_of(request, choice))]
    return next((call for call in calls if amount_in(call.arguments)), calls[0] if calls else None)


def _headline(request: Request) -> str:
    if request.kind not in ("approval", "unknown_outcome") or not request.tool:
        return request.message
    summary = request.message.removesuffix(" ".join(["", *request.details.get("reasons", ())]))
    if request.kind == "approval" and not summary.startswith(f"Approve {request.tool}("):
        return summary
    given = [(name, each) for name, each in (request.arguments or {}).items() if each is not None]
    parts = [
        f"{name.replace('_', ' ')} {words.shorten(words.as_phrase(each), 60)}" for name, each in given[:4]
    ]
    call = f"{words.label(request.tool)}: {', '.join(parts)}".removesuffix(": ")
    return call if request.kind == "approval" else f"Did this happen? {call}"


def _next_approvers(listed: str) -> str:
    runs = [(name, len(list(same))) for name, same in groupby(listed.split(", "))]
    return ", then ".join(name if count == 1 else f"{count} people in {name}" for name, count in runs)


def _why(request: Request) -> str:
    details = request.details
    if "refused" in details:
        return "Asked again"
    if details.get("reasons"):
        return str(details["reasons"][0]).replace("`", "")
    if details.get(EARLIER_WRITES):
        return "It may repeat an earlier write"
    if details.get(APPROVED_BY):
        return f"Approved by {', '.join(details[APPROVED_BY])}, and needs another"
    return "Needs approval" if request.kind == "approval" else KINDS[request.kind]


@dataclass(frozen=True)
class Verdict:
    tone: Literal["good", "warn", "bad", "plain"]
    text: str


def verdict(request: Request, outcome: Outcome) -> Verdict:
    """Only what is known to have been done is "good"."""
    call = main_call(request) if request.tool or request.decision else None
    tool = outcome.tool or (call.tool if call else "")
    ran = f"{tool} ran" + (f" with {words.as_phrase(outcome.arguments)}" if outcome.arguments else "")
    reason = words.without_jargon(outcome.reason or "")
    match outcome.state:
        case "open":
            return Verdict("plain", "It is waiting for a decision.")
        case "expired":
            return Verdict(
                "warn", f"Its deadline has passed, so this stands: {words.label(request.fallback)}."
            )
        case "closed":
            return Verdict("warn", "This is closed: its run has ended or gone on without it.")
        case "waiting_for_worker":
            return Verdict("warn", "Waiting for a worker to resume the run.")
        case "stuck":
            return Verdict("bad", f"The run cannot move, so nothing has come of this yet. {reason}")
        case "in_progress":
            return Verdict("plain", "The run is working on it.")
        case "not_yet":
            return Verdict("warn", f"{tool} has not run yet, as the run is waiting for something else.")
        case "next_approver":
            return Verdict("warn", f"Waiting for another approver. {tool} has not run yet.")
        case "asked_again":
            return Verdict("bad", f"The run did not go on with this, and asked again. {reason}")
        case "rejected":
            return Verdict("plain", f"Rejected: {tool} was not run.")
        case "taken":
            return Verdict("good", "The run has gone on with this.")
        case "done":
            return Verdict("good", f"Done: {words.shorten(ran, 400)}.")
        case "already_done":
            return Verdict("warn", f"Not run again: the same call to {tool} had already been made.")
        case "not_done":
            return Verdict("bad", f"Not done{f': {tool} did not go through' if tool else ''}. {reason}")
        case "unknown":
            return Verdict("bad", f"{tool} was started, and whether it happened is not known.")
        case "undone":
            return Verdict("warn", f"{words.shorten(ran, 400)}, and was later undone.")
        case _:
            assert_never(outcome.state)

"""Checks by code on what a reply says about money. Its wording is otherwise free.

A mention of a payment must be borne out by the books, or be one of a few phrases that promise nothing. Any
other mention fails, since a wrong refusal only costs another draft.
"""

import re
from dataclasses import dataclass
from decimal import Decimal

from remit.technova.outcomes import Outcome
from remit.technova.records import Payout, Remedy


@dataclass(frozen=True)
class Resolution:
    """What was decided, and the books' entry for the order that it is about, if there is one."""

    outcome: Outcome
    payout: Payout | None = None


_REFUND = (
    r"refund\w*|reimburs\w*|repa(?:y|id)\w*|pay(?:s|ing|ments?|outs?)?|paid|money|cash|funds|credit\w*"
    r"|revers\w*|transfer\w*|deposit\w*|wired?|your (?:card|bank)"
    r"|sums?|(?:full|whole) (?:amount|price|cost)|back to you"
)
_REPLACEMENT = r"replac\w*|exchang\w*|swap\w*|(?:ship|send|sent|sending)(?: you)? another"
_NEVER_GIVEN = (
    r"voucher\w*|coupon\w*|discount\w*|compensat\w*|(?<!feel )free|gift(?! cards?)|dollars?|bucks|[€£]"
)
_SETTLED = r"approved|granted|accepted|processed|issued|settled|honou?r\w*"

_REMEDY = rf"(?:(?:an?|the|your|any) )?(?:full )?(?:{_REFUND}|{_REPLACEMENT})"
_REMEDIES = rf"{_REMEDY}(?: or {_REMEDY})?"
_CANNOT = r"(?:cannot|can't|can not|could not|couldn't|unable to|(?:not|won't) (?:be )?able to)"
_NOT = rf"(?:{_CANNOT}|not|no)"
_DELIVERY = (
    r"\b(?:delivered|arrived)\b(?! (?:broken|damaged))",
    r"\blost\b",
    r"\bprepar",
    r"its way|transit",
)
_PROMISES_NOTHING = (
    r"\brefund polic(?:y|ies)",
    rf"\b{_REMEDIES} (?:can|may|could) (?:then |still |also |only )?be (?:considered|reviewed|assessed)",
    rf"\b(?:can|may|could) (?:then )?(?:consider|review|assess) {_REMEDIES}",
    rf"\b{_NOT} (?:(?:be|been|approve|offer|issue|give|make|process|provide|eligible for) )*{_REMEDIES}",
    rf"\b{_NOT} (?:be |been )?(?:{_SETTLED})",
)
_IN_GENERAL = rf"\b(?:can|may) be {_REMEDIES} within"
"""How a policy is put, which says nothing of this customer's order."""

_LINKING_WORDS = (
    "a an the and or then to of in on for if it its is are can may be you your please try usually"
)

_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"


def is_in_the_books(draft: str, resolution: Resolution) -> str | None:
    """Every amount and every claim of a payment must be in the books, and every number in the facts."""
    payout = resolution.payout
    refunded = {payout.amount} if payout and payout.kind == "refund" else set()
    if wrong := _numbers(draft, r"\$ ?") - refunded:
        return f"Leave out ${min(wrong)}, which was not refunded."
    if wrong := _numbers(draft) - _numbers(" ".join(resolution.outcome.facts)) - refunded:
        return f"Leave out the number {min(wrong)}, which is not in the facts."
    text, facts = _plain(draft), _plain(" ".join(resolution.outcome.facts))
    if payout and not re.search(rf"\b{_NOT}\b", facts):
        paid = _REFUND if payout.kind == "refund" else _REPLACEMENT
        if found := re.search(rf"(?:\b{_NOT}|n't|\bnever) (?:\w+ ){{0,3}}(?:{paid})", text):
            return f'Leave out "{found[0]}": the {payout.kind} was made.'
    if payout and _times_told(text, payout.kind) > max(1, _times_told(facts, payout.kind)):
        return f"There is one {payout.kind}, so tell of it once."
    return _unpaid_promise(text, payout.kind if payout else None, resolution.outcome.topic)


def gives_the_facts(draft: str, resolution: Resolution) -> str | None:
    """The facts' numbers must be there, and so must a refusal, a payout's kind and a parcel's state."""
    for fact in resolution.outcome.facts:
        lacks_number = not _numbers(fact) <= _numbers(draft)
        lacks_word = any(
            re.search(word, _plain(fact)) and not re.search(word, _plain(draft))
            for word in (rf"\b{_CANNOT}", r"\bno change", "refund", "replac", *_DELIVERY)
        )
        if lacks_number or lacks_word:
            return f'Say "{fact}"'
    return None


def keeps_to(answer: str, passage: str) -> bool:
    """Whether an answer is made of its passage's words and numbers, and claims no payment."""
    if not (
        _stems(answer) <= _stems(f"{passage} {_LINKING_WORDS}") and _numbers(answer) <= _numbers(passage)
    ):
        return False
    return not _unpaid_promise(re.sub(_IN_GENERAL, "", _plain(answer)), None, "one")


def _stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"[^\W\d]+", _plain(text))}


def _without_harmless_phrases(text: str) -> str:
    for phrase in _PROMISES_NOTHING:
        text = re.sub(phrase, " ", text)
    return text


def _times_told(text: str, kind: Remedy) -> int:
    return len(
        re.findall("refund|reimburs" if kind == "refund" else "replac", _without_harmless_phrases(text))
    )


def _unpaid_promise(text: str, paid: Remedy | None, item: str) -> str | None:
    text, unpaid = _without_harmless_phrases(text), [_NEVER_GIVEN]
    if paid != "refund":
        unpaid.append(_REFUND)
    if paid != "replacement":
        unpaid.append(rf"{_REPLACEMENT}|(?:new|another|fresh) (?:one|unit|item|device|{re.escape(item)})")
    if paid is None:
        unpaid.append(_SETTLED)
    if found := re.search(rf"(?<!\w)(?:{'|'.join(unpaid)})(?![a-z])", text):
        return f'Leave out "{found[0]}", which promises what was not paid.'
    return None


def _numbers(text: str, after: str = "") -> set[Decimal]:
    return {Decimal(number.replace(",", "")) for number in re.findall(rf"{after}({_NUMBER})", text)}


def _plain(text: str) -> str:
    return " ".join(text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())

"""What code reads from a customer's words. The model's reading counts only where this agrees with it."""

import re
from collections.abc import Collection
from decimal import Decimal

from remit.technova.records import Remedy

MAX_MESSAGE = 2_000
"""Characters."""

_TOKEN = re.compile(
    r"(order\s+(?:number\s+(?:is\s+)?)?#?|#)?(?<![\w$.])(\w[\w-]{0,30})", re.IGNORECASE | re.ASCII
)
_NUMBER = r"#\d+|(?<=order )\d+|#?(?!usd|eur|gbp)[a-z]{1,5}-?\d[\d-]*"
_AMOUNT = re.compile(r"[$€£] ?([0-9][0-9,]*(?:\.[0-9]+)?)|([0-9][0-9,]*(?:\.[0-9]+)?) ?(?:dollars|usd|bucks)")

_START = r"(?:^|, |\b(?:and|so) (?=i\b|i'|please))(?:so )?"
_DO = r"(?:please |kindly |just |(?:can|could|would|will) you (?:please )?)?"
_WANT = r"i (?:want|need|demand|request|would like)|i'd like|(?:can|could|may) i (?:please )?(?:get|have)"
_GET = rf"(?:{_WANT}|{_DO}(?:send|give|issue|ship)(?: me)?)"
_REQUESTS: dict[Remedy, str] = {
    "refund": rf"{_START}(?:{_GET} (?:a (?:full )?refund|my money back)|{_DO}refund)",
    "replacement": rf"{_START}(?:{_GET} (?:a replacement|a new one|another one)|{_DO}replace)",
}
_WHOLE_ORDER = rf"me|it|this|the|my|for|on|of|in|from|full|please|order|broken|damaged|{_NUMBER}|\$[\d,.]*\d"
_REMEDY = r"refund|money|replac|new one|another one"
_HEDGE = (
    r"n't\b|%|\b(?:no|not|dont|never|nothing|if|unless|whether|when|once|until|after|before|but|or|only|maybe"
    r"|might|perhaps|later|tomorrow|next|wait|hold|cancel|ignore|forget|actually|keep|fine|half|part|partial"
    r"|kidding|joking|said|says|told|wrote)\b"
)
_PROBLEM = r"\b(?:broken?|damaged?|cracked|smashed|shattered|dented|crushed|faulty|dead|lost)\b"
_SIGN_OFF = rf"(?:(?:many |thanks?|you|please|cheers|regards|my|order|number|is|{_NUMBER})[ ,:]*)+"


def order_numbers(text: str, own: Collection[str]) -> list[str]:
    """The customer's `own` orders that the text names, and whatever else in it looks like one of them."""
    known = {_bare(id): id for id in own}
    prefixes = {bare.rstrip("0123456789") for bare in known} - {""}
    found = []
    for introduced, token in _TOKEN.findall(text):
        bare = _bare(token)
        prefix = bare.rstrip("0123456789")
        if introduced or prefix in prefixes or (bare in known and (prefix or len(bare) >= 4)):
            matches = [known[each] for each in (bare, *(p + bare for p in prefixes)) if each in known]
            if len(matches) == 1:
                found += matches
            elif len(bare) - len(prefix) >= 3:
                found.append(token.upper())
    return list(dict.fromkeys(found))


def _bare(id: str) -> str:
    return re.sub(r"\W", "", id.upper())


def mentions(text: str, item: str) -> bool:
    return bool(re.search(rf"\b{re.escape(item)}s?\b", text, re.IGNORECASE))


def amounts(text: str) -> list[Decimal]:
    return [Decimal("".join(found).replace(",", "")) for found in _AMOUNT.findall(text.lower())]


def plain_request(message: str, item: str = "item") -> Remedy | None:
    """The remedy that a message asks for outright, with no condition and no second thoughts.

    This is strict on purpose. A miss costs the customer one question, and a false match moves money.
    """
    text = message.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    sentences = [" ".join(part.split()) for part in re.split(r"[.!?]+(?:\s|$)", text) if part.strip()]
    first = next((i for i, sentence in enumerate(sentences) if re.search(_REMEDY, sentence)), None)
    if first is None or '"' in text:
        return None
    request, *after = sentences[first:]
    if any(re.search(_HEDGE, sentence) for sentence in (request, *after)):
        return None
    if not all(re.search(_PROBLEM, sentence) or re.fullmatch(_SIGN_OFF, sentence) for sentence in after):
        return None
    of_what = rf"(?: (?:{_WHOLE_ORDER}|{re.escape(item)}))*(?:$|, | (?:because|as|since) )"
    asked = [remedy for remedy, pattern in _REQUESTS.items() if re.search(pattern + of_what, request)]
    return asked[0] if len(asked) == 1 else None

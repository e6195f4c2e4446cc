"""What code reads from a customer's words. The model's reading counts only where this agrees with it."""

import re
from decimal import Decimal

from remit.technova.records import Remedy

MAX_MESSAGE = 2_000
"""Characters."""

_ORDER = re.compile(r"\b(?:A-?|order\s+#?)([0-9]{3,8})\b", re.IGNORECASE)
_AMOUNT = re.compile(r"[$€£] ?([0-9][0-9,]*(?:\.[0-9]+)?)|([0-9][0-9,]*(?:\.[0-9]+)?) ?(?:dollars|usd|bucks)")

_START = r"(?:^|, |\b(?:and|so) (?=i\b|i'|please))(?:so )?"
_DO = r"(?:please |kindly |just |(?:can|could|would|will) you (?:please )?)?"
_WANT = r"i (?:want|need|demand|request|would like)|i'd like|(?:can|could|may) i (?:please )?(?:get|have)"
_GET = rf"(?:{_WANT}|{_DO}(?:send|give|issue|ship)(?: me)?)"
_REQUESTS: dict[Remedy, str] = {
    "refund": rf"{_START}(?:{_GET} (?:a (?:full )?refund|my money back)|{_DO}refund)",
    "replacement": rf"{_START}(?:{_GET} (?:a replacement|a new one|another one)|{_DO}replace)",
}
_WHOLE_ORDER = r"me|it|this|the|my|for|on|of|in|from|full|please|order|broken|damaged|a-?\d+|\$[\d,.]*\d"
_REMEDY = r"refund|money|replac|new one|another one"
_HEDGE = (
    r"n't\b|%|\b(?:no|not|dont|never|nothing|if|unless|whether|when|once|until|after|before|but|or|only|maybe"
    r"|might|perhaps|later|tomorrow|next|wait|hold|cancel|ignore|forget|actually|keep|fine|half|part|partial"
    r"|kidding|joking|said|says|told|wrote)\b"
)
_PROBLEM = r"\b(?:broken?|damaged?|cracked|smashed|shattered|dented|crushed|faulty|dead|lost)\b"
_SIGN_OFF = r"(?:(?:many |thanks?|you|please|cheers|regards|my|order|number|is|a-?\d+)[ ,:]*)+"


def order_numbers(text: str) -> list[str]:
    return list(dict.fromkeys(f"A-{digits}" for digits in _ORDER.findall(text)))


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

"""The checks on a draft. They allow what is known to be safe, since no list of bad phrases is ever complete.

Each sentence must be a decided fact or a courtesy. A fact may change its small words, but not the words that
carry its meaning, or their order. A courtesy has no number, and no verb with which to promise anything.
"""

import re

from remit.technova.outcomes import Outcome

_SMALL_WORDS = "a|an|the|i|we|our|your|'ve|have|has|been|is|please|also|however|unfortunately"
_KIND = r"thank you|thanks|(?:(?:i|we) ?(?:am|are|'m|'re) )?(?:so |very |truly )?sorry|(?:i|we) apologi[sz]e"
_KIND_WORDS = (
    "for|about|with|to|in|and|the|this|your|us|any|hear|asking|writing|contacting|reaching out"
    "|letting us know|getting in touch|message|question|inquiry|order|patience|understanding|trouble"
    "|problem|issue|inconvenience|experience|concern|(?:may have |has )?caused(?: by| you)?"
    "|regarding|you(?: have|'ve)? (?:experienced|had)"
)
_GREETING = r"(?:hello|hi|dear customer)\b ?"
_CLOSING = r"(?:please )?let (?:us|me) know if you have any (?:other |more |further )?questions"


def kind_tone(draft: str) -> str | None:
    if not re.match(rf"(?:{_GREETING})?(?:{_KIND})\b", _words(draft)):
        return "Open with thanks or an apology."
    if draft.isupper() or "!!" in draft:
        return "Do not shout."
    return None


def adds_nothing(draft: str, outcome: Outcome) -> str | None:
    unsaid = [_meaning(fact) for fact in outcome.facts]
    for sentence in _sentences(draft):
        if _meaning(sentence) in unsaid:
            unsaid.remove(_meaning(sentence))  # said twice, one refund would read as two
        elif not _is_courtesy(sentence, outcome.topic):
            return f'Leave out "{sentence}"'
    return None


def omits_nothing(draft: str, outcome: Outcome) -> str | None:
    said = [_meaning(sentence) for sentence in _sentences(draft)]
    missing = [fact for fact in outcome.facts if _meaning(fact) not in said]
    return f'Say "{" ".join(missing)}"' if missing else None


def _is_courtesy(sentence: str, topic: str) -> bool:
    kindness = rf"(?:{_KIND})(?: (?:{_KIND_WORDS}|{re.escape(topic)}))*"
    return bool(re.fullmatch(rf"(?:{_GREETING})?(?:{kindness})?|{_CLOSING}", _words(sentence)))


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+", text.strip())


def _words(text: str) -> str:
    """Lower case, without plain punctuation. Any other symbol stays, and so fails to match."""
    text = text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return " ".join(re.sub(r"[.,!](?!\S)", " ", text).split())


def _meaning(sentence: str) -> list[str]:
    words = _words(sentence).replace("'ve", " 've").split()
    return [word for word in words if not re.fullmatch(_SMALL_WORDS, word)]

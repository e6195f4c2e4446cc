"""The known ways to compose steps. Each takes steps and returns a step, so they nest."""

from remit.patterns._chain import Repair, chain, gate
from remit.patterns._join import Joined, Task, Unknown
from remit.patterns._parallel import branch, parallel
from remit.patterns._refine import Attempt, Review, Revision, Verdict, refine
from remit.patterns._route import Choice, Routed, Unsupported, route, rules

__all__ = [
    "Attempt",
    "Choice",
    "Joined",
    "Repair",
    "Review",
    "Revision",
    "Routed",
    "Task",
    "Unknown",
    "Unsupported",
    "Verdict",
    "branch",
    "chain",
    "gate",
    "parallel",
    "refine",
    "route",
    "rules",
]

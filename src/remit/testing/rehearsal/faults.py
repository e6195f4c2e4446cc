"""The single faults that a run with none lays itself open to."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from remit import Request, Usage

TOOL_FAULTS = {
    "fails": "raises an error",
    "refuses": "raises ToolError",
    "hangs": "hangs",
    "empty": "returns nothing",
}
MODEL_FAULTS = {
    "refuses": "refuses",
    "cut-off": "is cut off",
    "malformed": "is malformed",
    "rate-limited": "is rate-limited",
}
UNANSWERED = "unanswered"


@dataclass(frozen=True)
class Fault:
    """`site` names a place in a run, such as `tool.refund.1`, and `how` what goes wrong there."""

    site: str = ""
    how: str = ""
    text: str = "no fault"
    answer: Any = None

    @property
    def id(self) -> str:
        return ".".join(filter(None, [self.site, self.how])) or "none"


@dataclass
class Sites:
    """The places that a run has passed, each with what it was."""

    passed: dict[str, Any] = field(default_factory=dict)
    _counts: Counter[str] = field(default_factory=Counter)

    def next(self, name: str, what: Any) -> str:
        self._counts[name] += 1
        site = f"{name}.{self._counts[name]}"
        self.passed[site] = what
        return site


def faults_of(sites: Sites, usage: Usage, orders: int) -> Iterator[Fault]:
    for kind in ("tool", "model", "request", "event", "crash"):
        for site, what in sites.passed.items():
            if site.startswith(f"{kind}."):
                yield from _at(kind, site, what)
    for kind, calls in (("model", usage.model_calls), ("tool", usage.tool_calls)):
        for number in range(1, calls + 1):
            yield Fault(f"budget.{kind}_calls.{number}", text=f"the budget runs out at {kind} call {number}")
    for seed in range(1, orders + 1):
        yield Fault(f"order.{seed}", text="calls finish in another order")


def _at(kind: str, site: str, what: Any) -> Iterator[Fault]:
    if kind == "crash":
        for when in ("before", "after"):
            yield Fault(site, when, f"a crash {when} storing {what}")
    elif kind == "event":
        if what.deadline:
            yield Fault(site, "missed", f"no event comes in time for {what.key}")
    elif kind == "request":
        yield from _other_decisions(site, *what)
    else:
        for how, text in (TOOL_FAULTS if kind == "tool" else MODEL_FAULTS).items():
            yield Fault(site, how, f"{what} {text}")


def _other_decisions(site: str, request: Request, choice: str, value: Any) -> Iterator[Fault]:
    for option in request.options:
        if option != choice:
            yield Fault(site, option, f"a person chooses {option}", {"choice": option})
    schema = request.details.get("schema", {}) if request.kind == "question" else {}
    for answer in schema.get("enum") or [True, False] * (schema.get("type") == "boolean"):
        if answer != value:
            yield Fault(site, str(answer), f"the answer is {answer}", {"choice": "answer", "value": answer})
    if request.deadline:
        yield Fault(site, UNANSWERED, "nobody decides in time")

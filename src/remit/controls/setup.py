"""What a scope keeps for its whole life, whatever is deployed meanwhile."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Protocol, Self

from remit.controls.budget import Budget, budget_of
from remit.controls.contract import Contract
from remit.models import Model


class ModeSettings(Protocol):
    """What a scope needs to know of a `Mode`."""

    @property
    def name(self) -> str: ...
    @property
    def reason(self) -> str: ...
    @property
    def model(self) -> str | Model | None: ...
    @property
    def effort(self) -> str | None: ...
    @property
    def reviews(self) -> Sequence[Callable[..., Any]]: ...


@dataclass
class AgentSetup:
    """The settings of one conversation. Each field is plain JSON."""

    input: list[Any]
    """The parts of the first message."""
    instructions: str
    tools: list[list[Any]]
    """The name, description and parameters of each."""
    schema: dict[str, Any] | None
    """That of a typed output."""
    examples: list[list[str]]
    require: list[str]
    compact_after: int | None
    max_turns: int
    max_repeats: int | None
    max_depth: int


@dataclass(slots=True)
class ScopeSetup:
    budget: Budget | None = None
    hold_back: Budget | None = None
    contract: Contract | None = None
    agent: AgentSetup | None = None
    is_a_saga: bool = False

    def to_json(self) -> dict[str, Any]:
        data = dict(vars(self.agent)) if self.agent else {}
        if self.contract:
            data["contract"] = asdict(self.contract)
        if self.budget:
            data["budget"] = self.budget.to_json()
        if self.hold_back:
            data["hold_back"] = self.hold_back.to_json()
        if self.is_a_saga:
            data["saga"] = True
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        setup = cls(is_a_saga="saga" in data)
        if "budget" in data:
            setup.budget = budget_of(data["budget"])
        if "hold_back" in data:
            setup.hold_back = budget_of(data["hold_back"])
        if "contract" in data:
            setup.contract = Contract(**data["contract"])
        if "instructions" in data:
            setup.agent = AgentSetup(*(data[name] for name in AgentSetup.__dataclass_fields__))
        return setup

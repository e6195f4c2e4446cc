"""What runs spent on models, split four ways."""

from dataclasses import dataclass, field

from remit.journal.spend import Line
from remit.models.usage import Usage


@dataclass
class Costs:
    """Usage of models. A run's calls outside any route count under the first that it took, or under ""."""

    runs: int = 0
    total: Usage = field(default_factory=Usage)
    by_workflow: dict[str, Usage] = field(default_factory=dict)
    by_route: dict[str, Usage] = field(default_factory=dict)
    by_agent: dict[str, Usage] = field(default_factory=dict)
    by_model: dict[str, Usage] = field(default_factory=dict)


def costs_of(runs: int, spent: dict[Line, Usage]) -> Costs:
    costs = Costs(runs)
    for line, usage in spent.items():
        costs.total += usage
        splits = (costs.by_workflow, costs.by_route, costs.by_agent, costs.by_model)
        for split, name in zip(splits, line, strict=True):
            split[name] = split.get(name, Usage()) + usage
    return costs

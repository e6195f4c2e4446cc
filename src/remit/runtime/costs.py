"""What runs spent on models, split five ways."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from remit.journal.spend_tables import DAY, Spent
from remit.models.usage import Usage


@dataclass
class Costs:
    """What runs have spent on models, from `Runtime.costs`.

    Attributes:
        runs: How many runs were counted.
        total: The usage of all of them.
        by_workflow: The usage by the name of each run's workflow.
        by_route: The usage by route. A run's calls outside any route count under the first route that it
            took, or under "" if it took none.
        by_agent: The usage by the agent's name.
        by_model: The usage by the model's name.
        by_day: The usage by the date in UTC, as in "2026-03-01", oldest first.
    """

    runs: int = 0
    total: Usage = field(default_factory=Usage)
    by_workflow: dict[str, Usage] = field(default_factory=dict)
    by_route: dict[str, Usage] = field(default_factory=dict)
    by_agent: dict[str, Usage] = field(default_factory=dict)
    by_model: dict[str, Usage] = field(default_factory=dict)
    by_day: dict[str, Usage] = field(default_factory=dict)


def costs_of(runs: int, spent: list[Spent]) -> Costs:
    costs = Costs(runs)
    splits = (costs.by_workflow, costs.by_route, costs.by_agent, costs.by_model, costs.by_day)
    for day, line, usage in sorted(spent, key=lambda each: (each.day, each.line)):
        costs.total += usage
        date = datetime.fromtimestamp(day * DAY, UTC).date().isoformat()
        for split, name in zip(splits, (*line, date), strict=True):
            split[name] = split.get(name, Usage()) + usage
    return costs

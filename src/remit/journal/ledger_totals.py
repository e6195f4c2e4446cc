"""Counting writes, and adding up their amounts."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from decimal import Decimal, localcontext

from remit.journal.amounts import Amount
from remit.journal.batches import Connection
from remit.journal.caps import EXACT
from remit.journal.ledger import Filter, conditions_of
from remit.journal.write_log import WriteState


@dataclass(frozen=True)
class Total:
    """The writes of one tool in one state."""

    tool: str
    state: WriteState
    count: int
    amounts: list[Amount]
    """One sum for each argument's name and currency."""
    without_amount: int


@dataclass
class _Tally:
    """A unit is what follows the number in an amount's text. None stands for no amount."""

    counts: Counter[str | None] = field(default_factory=Counter)
    sums: dict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))

    def add(self, count: int, amounts: str | None, sign: int = 1) -> None:
        texts = (amounts or "").split()
        by_unit: dict[str, list[str]] = defaultdict(list)
        if ":" not in (amounts or ""):
            by_unit[""] = texts
        else:
            for number, colon, unit in (each.partition(":") for each in texts):
                by_unit[colon + unit].append(number)
        self.counts[None] += sign * (count - len(texts))
        with localcontext(EXACT):
            for unit, numbers in by_unit.items():
                self.counts[unit] += sign * len(numbers)
                self.sums[unit] += sign * sum(map(Decimal, numbers))

    def total(self, tool: str, state: WriteState) -> Total:
        amounts = [
            Amount.from_text(f"{self.sums[unit]}{unit}") for unit in sorted(self.sums) if self.counts[unit]
        ]
        return Total(tool, state, self.counts.total(), amounts, self.counts[None])


def totals(db: Connection, wanted: Filter) -> list[Total]:
    """By tool and state. Done writes are all but the others, so that the index of tools answers alone."""
    tallies: dict[tuple[str, WriteState], _Tally] = defaultdict(_Tally)
    query = "SELECT {0}, count(*), group_concat(amount, ' ') FROM writes WHERE {1} GROUP BY {0}"
    if wanted.state in (None, "done"):
        conditions, values = conditions_of(replace(wanted, state=None))
        for tool, *group in db.execute(query.format("tool", " AND ".join(conditions)), values).fetchall():
            tallies[tool, "done"].add(*group)
    conditions, values = conditions_of(replace(wanted, state=None, tool=None))
    others = query.format("state, tool", " AND ".join([*conditions, "state <> 'done'"]))
    for state, tool, count, amounts in db.execute(others, values).fetchall():
        tallies[tool, state].add(count, amounts)
        tallies[tool, "done"].add(count, amounts, -1)
    return [
        tally.total(tool, state)
        for (tool, state), tally in sorted(tallies.items(), key=lambda item: item[0])
        if tally.counts.total() and wanted.state in (None, state) and wanted.tool in (None, tool)
    ]

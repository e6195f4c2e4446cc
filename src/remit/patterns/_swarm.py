"""Read-only members take tasks from a shared board, and post new ones."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Any

from remit import Budget, Step, Stopped, StopReason, UsageError, keep, note
from remit.patterns._route import Unsupported
from remit.patterns._shared import (
    Team,
    Tries,
    at_least,
    cancel_all,
    role,
    same_words,
    says,
    source,
    stopped,
    team,
)


@dataclass(frozen=True)
class Contribution:
    """A member's answer: the result of its task, and any tasks that it opens."""

    result: str
    """The result of the task that the member claimed."""
    new_tasks: list[str] = field(default_factory=list)
    """Tasks to add to the board. One that is already there is dropped."""


@dataclass(frozen=True)
class Card:
    """A task on the board of a `swarm`.

    Attributes:
        task: What is to be done.
        member: The name of the member that has claimed it, or None while it is open.
        result: The member's result, or None until it is done.
    """

    task: str
    member: str | None = None
    result: str | None = None


@dataclass(frozen=True)
class Board:
    """What a member of a `swarm` is given, and the swarm's output.

    Attributes:
        cards: Every task so far, oldest first.
        claimed: The task that this member is to do. It is None in the output.
    """

    cards: list[Card]
    claimed: str | None = None

    def __prompt__(self) -> list[Any]:
        cards = [
            f"- {card.task}" + (f" ({card.member}: {card.result})" if card.result else "")
            for card in self.cards
        ]
        return ["The board:\n" + "\n".join(cards), *([f"Your task: {self.claimed}"] if self.claimed else [])]


def swarm(
    members: Team, *, max_tasks: int = 20, name: str = "swarm", budget: Budget | None = None
) -> Step[object, Board]:
    """Make a step whose read-only members take tasks from a shared board until none is open.

    The input, a task or a list of them, goes on the board. An idle member claims the oldest open task that it
    has not tried. If it fails or answers "unsupported", the task is open to the others again. If some tasks
    are left that nobody could do, or that did not fit on the board, the step raises `Stopped`, with them as
    its `gaps` and the `Board` as its `partial`.

    Args:
        members: A list of steps, or a dict of them by name. Each is given the `Board`, and returns a
            `Contribution` or just a result.
        max_tasks: How many tasks the board may hold, including those that are done.
        name: The step's name in traces and stored runs.
        budget: The most that one call of the step may use, with everything that it calls. With None, only the
            enclosing budgets apply.

    Returns:
        A step that returns the finished `Board`.

    Raises:
        UsageError: There is no member, two have one name, `max_tasks` is below 1, or a member holds a write
            tool or declares an input type other than `Board`.
    """
    at_least(1, max_tasks=max_tasks)
    steps = team(members, "member")
    if holders := [key for key, step in steps.items() if step.writes]:
        raise UsageError(
            f"{holders[0]} holds a write tool, but a swarm is read-only. "
            "Take the tool away, and make the write in a step after the swarm."
        )
    steps = {key: role(step, "member", takes=Board, gives=Contribution) for key, step in steps.items()}

    async def run(input: Any) -> Board:
        hive = _Hive(steps, max_tasks)
        keep(Board(hive.cards))
        for task in input if isinstance(input, list | tuple) else [input]:
            hive.post(task if isinstance(task, str) else "\n".join(map(str, _parts(task))), "code")
        await hive.work()
        gaps = [card.task for card in hive.cards if card.result is None] + hive.turned_away
        if not gaps:
            return Board(hive.cards)
        if hive.spent:
            raise stopped(hive.spent.reason, str(hive.spent), Board(hive.cards), gaps, hive.spent)
        if hive.turned_away:
            raise Stopped(StopReason.TASK_LIMIT, f"The board is full at {max_tasks} tasks.", gaps=gaps)
        raise Stopped(StopReason.STEP_FAILED, "Some tasks were beyond every member.", gaps=gaps)

    return Step(
        run,
        name=name,
        kind="swarm",
        output=Board,
        budget=budget,
        read_only=True,
        parts=list(steps.values()),
        shape=[(step, max_tasks) for step in steps.values()],
    )


def _parts(task: Any) -> list[Any]:
    return task.__prompt__() if hasattr(task, "__prompt__") else [task]


@dataclass
class _Hive:
    members: dict[str, Step[Any, Any]]
    max_tasks: int
    cards: list[Card] = field(default_factory=list)
    posted: set[str] = field(default_factory=set)
    tried: set[tuple[str, int]] = field(default_factory=set)
    turned_away: list[str] = field(default_factory=list)
    spent: Stopped | None = None

    def post(self, task: str, by: str) -> None:
        if not same_words(task) or same_words(task) in self.posted:
            note(f"Dropped a duplicate or empty task: {task}", source=by)
            return
        self.posted.add(same_words(task))
        if len(self.cards) < self.max_tasks:
            self.cards.append(Card(task))
            note(f"Posted: {task}", source=by)
        else:
            self.turned_away.append(task)

    async def work(self) -> None:
        busy: dict[str, asyncio.Task[None]] = {}
        try:
            while True:
                for member in self.members:
                    if member not in busy and not self.spent and (index := self._claim(member)) is not None:
                        busy[member] = asyncio.create_task(self._do(member, index))
                if not busy:
                    return
                await asyncio.wait(busy.values(), return_when=asyncio.FIRST_COMPLETED)
                for member in [member for member, task in busy.items() if task.done()]:
                    busy.pop(member).result()
        finally:
            await cancel_all(busy.values())

    def _claim(self, member: str) -> int | None:
        for index, card in enumerate(self.cards):
            if card.member is None and (member, index) not in self.tried:
                self.tried.add((member, index))
                self.cards[index] = replace(card, member=member)
                return index
        return None

    async def _do(self, member: str, index: int) -> None:
        task, by = self.cards[index].task, source(self.members[member])
        answer = await Tries(member).outcome(self.members[member], Board(list(self.cards), task))
        given = (
            answer
            if isinstance(answer, Contribution)
            else Contribution("" if answer is None else str(answer))
        )
        if (
            isinstance(answer, Stopped | Unsupported)
            or says(given.result, "unsupported")
            or not given.result.strip()
        ):
            self.spent = answer if isinstance(answer, Stopped) and answer.from_outer_budget else self.spent
            self.cards[index] = Card(task)
            note(f"{member} put back {task!r}: {given.result or 'it had no result'}", source=by)
            return
        self.cards[index] = Card(task, member, given.result)
        note(f"{member} did {task!r}: {given.result}", source=by)
        for new in given.new_tasks:
            self.post(new, by)

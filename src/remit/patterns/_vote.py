"""Independent voters, and a tally that never breaks a tie."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, make_dataclass, replace
from typing import Any, Literal

from remit import Budget, Step, StepLike, UsageError, escalate, keep, note
from remit.patterns._join import Branch, Join
from remit.patterns._shared import Writers, at_least, input_of, one_of, role, source, team


@dataclass(frozen=True)
class Vote:
    """A voter's answer."""

    choice: str
    """One of the vote's options."""
    reason: str = ""
    """Why the voter chose it."""


@dataclass(frozen=True)
class Tally:
    """The output of `vote`.

    Attributes:
        choice: The option that won. It is None only while the vote is split.
        decided_by: "threshold", "veto by NAME", or the name of the step or person that settled a split. It is
            "nobody" while the vote is split.
        counts: The number of votes for each option.
        votes: Each vote, by the voter's name.
        abstained: Why each of the other voters did not vote.
    """

    choice: str | None
    decided_by: str
    counts: dict[str, int]
    votes: dict[str, Vote]
    abstained: dict[str, str]

    def __str__(self) -> str:
        return f"{self.choice} ({', '.join(f'{count} {option}' for option, count in self.counts.items())})"


@dataclass(frozen=True)
class Split:
    """What the `on_split` step of `vote` is given.

    Attributes:
        input: What the voters were given.
        tally: Their votes, with no `choice` yet.
    """

    input: Any
    tally: Tally

    def __prompt__(self) -> list[Any]:
        return [self.input, "The voters did not agree:", self.tally.votes, "You decide."]


def vote(
    voters: Mapping[str, StepLike[Any, Any] | Branch] | Sequence[StepLike[Any, Any]],
    options: Sequence[str] = ("yes", "no"),
    *,
    threshold: int | None = None,
    veto: Mapping[str, str] | None = None,
    on_split: StepLike[Split, Any] | Literal["escalate"] = "escalate",
    timeout: float = 300,
    writers: Writers = None,
    name: str = "vote",
    budget: Budget | None = None,
) -> Step[object, Tally]:
    """Make a step that gives its input to several voters, none of which sees another's vote.

    An option wins if it is the only one with `threshold` votes, or by a veto. Anything else is a split. So is
    a win that the veto of an absent voter might have stopped.

    Args:
        voters: A list of steps, or a dict of them by name. Each returns an option or a `Vote`, and abstains
            if it does anything else. In a dict, `branch(step, task=...)` gives a voter its own question to
            consider.
        options: What can be voted for. There must be at least two.
        threshold: How many votes an option needs. With None, it needs a majority of all the voters, including
            those that abstain.
        veto: Maps a voter's name to an option. If that voter chooses that option, it wins whatever the count.
        on_split: Who settles a split. With "escalate", a person does. A step is given a `Split` and returns
            an option or a `Vote`. If it returns anything else, a person is asked.
        timeout: In seconds, for each voter. One that takes longer abstains.
        writers: The only steps inside this one that may write, as steps or by name. A voter, or the
            `on_split` step, is read-only unless it is listed here.
        name: The step's name in traces and stored runs.
        budget: The most that one call of the step may use, with everything that it calls. With None, only the
            enclosing budgets apply.

    Returns:
        A step that returns a `Tally`.

    Raises:
        UsageError: `options`, `threshold`, `veto`, `on_split` or `timeout` is not valid, or a step holds a
            write tool without being in `writers`.
    """
    voters = voters if isinstance(voters, Mapping) else team(voters, "voter")
    vetoes, needed = dict(veto or {}), len(voters) // 2 + 1 if threshold is None else threshold
    _validate(list(voters), options, needed, vetoes)
    at_least(0.001, timeout=timeout)
    ballot: Any = make_dataclass("Vote", [("reason", str), ("choice", one_of(options))], frozen=True)
    panel = {}
    for key, voter in voters.items():
        each = voter if isinstance(voter, Branch) else Branch(Step.of(voter))
        panel[key] = replace(
            each, step=role(each.step, "voter", gives=ballot, writers=writers), optional=True
        )
    if isinstance(on_split, str) and on_split != "escalate":
        raise UsageError(
            f'on_split is a step or "escalate", not {on_split!r}. A tie is never broken for you, '
            "so a step or a person must settle it."
        )
    arbiter = (
        None
        if isinstance(on_split, str)
        else role(on_split, "arbiter", takes=Split, gives=ballot, writers=writers)
    )

    def read(answer: Any) -> Vote | None:
        cast = Vote(**vars(answer)) if isinstance(answer, (Vote, ballot)) else Vote(answer)
        return cast if cast.choice in options else None

    async def run(input: Any) -> Tally:
        joined = await Join({key: (each, input) for key, each in panel.items()}, timeout).run()
        votes = {key: cast for key, answer in joined.results.items() if (cast := read(answer))}
        abstained = {
            key: joined.gaps.get(key) or f"{joined[key]!r:.200} is no option"
            for key in panel
            if key not in votes
        }
        for key, cast in votes.items():
            note(f"{key} voted {cast.choice}. {cast.reason}".strip(), source=source(panel[key].step))
        counts = {option: sum(cast.choice == option for cast in votes.values()) for option in options}
        tally = Tally(*_count(counts, votes, needed, vetoes), counts, votes, abstained)
        keep(tally)
        if tally.choice is None and arbiter and (cast := read(await arbiter(Split(input, tally)))):
            tally = replace(tally, choice=cast.choice, decided_by=arbiter.name)
        if tally.choice is None:
            facts = {
                "input": input,
                "needed": needed,
                "counts": counts,
                "votes": votes,
                "abstained": abstained,
            }
            decision = await escalate(
                "The vote is split." if votes else "Nobody voted.", options, facts=facts
            )
            tally = replace(tally, choice=decision.choice, decided_by=decision.by)
        summary = ", ".join(
            f"{count} {what}" for what, count in [*counts.items(), ("abstained", len(abstained))]
        )
        note(f"Decided {tally.choice}, with {summary}.", source=tally.decided_by)
        return tally

    parts = [each.step for each in panel.values()] + ([arbiter] if arbiter else [])
    input = input_of(each.step for each in panel.values() if each.task is None)
    return Step(
        run,
        name=name,
        kind="vote",
        input=input,
        output=Tally,
        budget=budget,
        writers=writers,
        parts=parts,
        shape=[(step, 1) for step in parts],
    )


def _count(
    counts: dict[str, int], votes: dict[str, Vote], needed: int, vetoes: dict[str, str]
) -> tuple[str | None, str]:
    used = {
        voter: option for voter, option in vetoes.items() if voter in votes and votes[voter].choice == option
    }
    winners = set(used.values()) or {option for option, count in counts.items() if count >= needed}
    unheard = {option for voter, option in vetoes.items() if voter not in votes}
    if len(winners) != 1 or unheard - winners:
        return None, "nobody"
    return winners.pop(), f"veto by {', '.join(used)}" if used else "threshold"


def _validate(voters: list[str], options: Sequence[str], needed: int, vetoes: dict[str, str]) -> None:
    if isinstance(options, str) or len(set(options)) < 2:
        raise UsageError('A vote needs two or more options, such as ["accept", "reject"].')
    if not isinstance(needed, int) or not 1 <= needed <= len(voters):
        raise UsageError(
            f"No tally of {len(voters)} voters can reach {needed!r}. "
            f"`threshold` is a whole number of votes, from 1 to {len(voters)}."
        )
    for voter, option in vetoes.items():
        if voter not in voters or option not in options:
            raise UsageError(
                f"The veto {voter!r}: {option!r} must map one of {', '.join(voters)} "
                f"to one of {', '.join(options)}."
            )

"""Independent voters, and a tally that never breaks a tie."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, make_dataclass, replace
from typing import Any, Literal

from remit import Budget, Step, StepLike, UsageError, escalate, keep, note
from remit.patterns._join import Branch, Join
from remit.patterns._shared import Writers, at_least, input_of, one_of, role, source, team


@dataclass(frozen=True)
class Vote:
    choice: str
    reason: str = ""


@dataclass(frozen=True)
class Tally:
    """`choice` is None only while split. `decided_by` is "threshold", "veto by ...", or who settled it."""

    choice: str | None
    decided_by: str
    counts: dict[str, int]
    votes: dict[str, Vote]
    abstained: dict[str, str]
    """Who did not vote, and why."""

    def __str__(self) -> str:
        return f"{self.choice} ({', '.join(f'{count} {option}' for option, count in self.counts.items())})"


@dataclass(frozen=True)
class Split:
    """What an `on_split` step is given."""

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
    """Give the input to every voter, none of which sees another's vote. `branch(agent, task=...)` is a lens.

    A voter returns an option or a `Vote`, and abstains if it does anything else. The one option with
    `threshold` votes wins; the default is a majority of all the voters. `veto` maps a voter to an option that
    its vote alone decides. Anything else is a split, and so is a win that an absent veto might have stopped.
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
        raise UsageError('on_split is a step or "escalate". A tie is never broken for you.')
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
            f"No tally of {len(voters)} voters can reach {needed!r}. Use a count from 1 to that many."
        )
    for voter, option in vetoes.items():
        if voter not in voters or option not in options:
            raise UsageError(
                f"The veto {voter!r}: {option!r} must map one of {', '.join(voters)} "
                f"to one of {', '.join(options)}."
            )

"""Peers pass the work between them on a shared thread."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, make_dataclass
from functools import partial
from typing import Any

from remit import Agent, Budget, Step, Stopped, StopReason, UsageError, keep, note
from remit.patterns._shared import (
    MAX_CORRECTIONS,
    WORDING,
    Team,
    Tries,
    Writers,
    at_least,
    corrected,
    correction,
    expects,
    names_of,
    one_of,
    roster,
    same_words,
    source,
    stopped,
    team,
)

DONE = "done"


@dataclass(frozen=True)
class Handoff:
    """A peer's turn: what it adds to the thread, and who is next, or "done"."""

    message: str
    to: str


@dataclass(frozen=True)
class Turn:
    peer: str
    message: str
    to: str


@dataclass(frozen=True)
class Thread:
    """The input and every turn so far. For the peer that is given it, `targets` are those it may hand to."""

    input: Any
    turns: list[Turn]
    targets: dict[str, str] = field(default_factory=dict, metadata=WORDING)
    problem: str | None = field(default=None, metadata=WORDING)

    @property
    def path(self) -> list[str]:
        return [turn.peer for turn in self.turns]

    def latest(self, peer: str) -> str | None:
        """What a peer last said."""
        return next((turn.message for turn in reversed(self.turns) if turn.peer == peer), None)

    def __reply__(self) -> str:
        """What a chat's user is told."""
        return self.turns[-1].message

    def __prompt__(self) -> list[Any]:
        turns = [f"{turn.peer} to {turn.to}: {turn.message}" for turn in self.turns]
        choose = (
            [f"Add your part, and hand it to one of:\n{roster(self.targets)}"]
            if len(self.targets) > 1
            else []
        )
        return [self.input, *turns, *choose, *correction(self.problem)]


def handoff(
    peers: Team,
    edges: Mapping[str, Sequence[str]] | None = None,
    *,
    max_handoffs: int = 10,
    max_visits: int = 3,
    writers: Writers = None,
    name: str = "handoff",
    budget: Budget | None = None,
) -> Step[object, Thread]:
    """Start with the first peer, and follow the handoffs until one says "done".

    `edges` lists whom each peer may hand to, with "done" for those that may finish; by default, anyone may do
    anything. A peer returns a `Handoff`, or plain text if it has one target. A cycle that adds nothing
    new stops the step. The thread is the output, or the partial work.
    """
    steps = team(peers, "peer")
    allowed = {key: [k for k in [*steps, DONE] if k != key] for key in steps} if edges is None else edges
    at_least(1, max_handoffs=max_handoffs, max_visits=max_visits)
    _validate(steps, allowed, writers)
    about = {key: step.description for key, step in steps.items()} | {DONE: "the work is finished"}
    targets = {key: {to: about[to] for to in allowed[key]} for key in steps}
    for key, step in steps.items():
        expects(step, "peer", Thread)
        if isinstance(step, Agent) and step.output is str and len(targets[key]) > 1:
            fields = [("to", one_of(targets[key]))]
            steps[key] = step.replace(output=make_dataclass("Handoff", fields, bases=(Handoff,), frozen=True))

    async def run(input: Any) -> Thread:
        thread, peer = Thread(input, []), next(iter(steps))
        keep(thread)
        visits = {key: Tries(key) for key in steps}

        def stop(reason: StopReason, why: str, cause: Stopped | None = None) -> Stopped:
            return stopped(
                reason, f"{why} Path: {' > '.join(thread.path) or 'empty'}.", thread, [peer], cause
            )

        while peer != DONE:
            if len(thread.turns) > max_handoffs or thread.path.count(peer) == max_visits:
                raise stop(
                    StopReason.ROUND_LIMIT,
                    f"Going to {peer} would pass {max_handoffs} handoffs or {max_visits} visits.",
                )
            view = Thread(input, list(thread.turns), targets[peer])
            try:
                answer = await visits[peer].run(
                    partial(corrected, steps[peer], fault_in=partial(_fault, list(targets[peer]))), view
                )
            except Stopped as cause:
                raise stop(cause.reason, str(cause), cause) from cause
            answer = answer if isinstance(answer, Handoff) else Handoff(str(answer), *targets[peer])
            thread.turns.append(Turn(peer, answer.message, answer.to))
            note(f"{peer} to {answer.to}: {answer.message}", source=source(steps[peer]))
            if _goes_round(thread.turns):
                raise stop(StopReason.NO_PROGRESS, f"{peer} has added nothing new.")
            peer = answer.to
        return thread

    return Step(
        run,
        name=name,
        kind="handoff",
        output=Thread,
        budget=budget,
        writers=writers,
        parts=list(steps.values()),
        shape=[
            (list(steps.values()), min(max_handoffs + 1, max_visits * len(steps)) * (MAX_CORRECTIONS + 1))
        ],
    )


def _goes_round(turns: list[Turn]) -> bool:
    """Whether the last turn is a repeat, with nothing since but other repeats and peers' first turns."""
    said = [(turn.peer, same_words(turn.message), turn.to) for turn in turns]
    before = [index for index, each in enumerate(said[:-1]) if each == said[-1]]
    return bool(before) and all(
        said[index] in said[:index] or all(turn.peer != turns[index].peer for turn in turns[:index])
        for index in range(before[-1] + 1, len(said))
    )


def _fault(targets: list[str], answer: Any) -> str | None:
    handed = isinstance(answer, Handoff)
    if answer.to not in targets if handed else len(targets) > 1:
        return f"Hand the work to exactly one of: {', '.join(targets)}."
    message = answer.message if handed else answer
    return "The message is empty." if message is None or not str(message).strip() else None


def _validate(steps: dict[str, Step[Any, Any]], edges: Mapping[str, Sequence[str]], writers: Writers) -> None:
    if DONE in steps:
        raise UsageError(f'No peer can be named "{DONE}".')
    if unknown := {*edges, *(to for targets in edges.values() for to in targets)} - {*steps, DONE}:
        raise UsageError(f"The edges name {min(unknown)!r}, but the peers are: {', '.join(steps)}.")
    can_finish = {DONE}
    for _ in steps:
        can_finish |= {key for key in steps if can_finish.intersection(edges.get(key, ()))}
    if stuck := [key for key in steps if key not in can_finish]:
        raise UsageError(f'No path of edges leads from {stuck[0]} to "{DONE}". Add one.')
    holders = list(dict.fromkeys(s.name for s in steps.values() if isinstance(s, Agent) and s.writes))
    if len(holders) > 1 and set(holders) - set(names_of(writers)):
        raise UsageError(f"Several peers hold write tools. To allow that, pass writers={holders}.")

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
    """What the peer adds to the thread."""
    to: str
    """The name of the next peer, or "done" to finish."""


@dataclass(frozen=True)
class Turn:
    """What one peer added to a `Thread`.

    Attributes:
        peer: The peer's name.
        message: What it said.
        to: The name of the peer that it handed the work to, or "done".
    """

    peer: str
    message: str
    to: str


@dataclass(frozen=True)
class Thread:
    """What a peer of `handoff` is given, and the step's output.

    Attributes:
        input: The input of the whole step.
        turns: What the peers have said so far, oldest first.
        targets: Those that this peer may hand the work to, each with its description. It is empty in the
            output.
        problem: Why this peer's last answer was not accepted, or None.
    """

    input: Any
    turns: list[Turn]
    targets: dict[str, str] = field(default_factory=dict, metadata=WORDING)
    problem: str | None = field(default=None, metadata=WORDING)

    @property
    def path(self) -> list[str]:
        """The names of the peers that have spoken, in order."""
        return [turn.peer for turn in self.turns]

    def latest(self, peer: str) -> str | None:
        """Find what a peer last said.

        Args:
            peer: The peer's name.

        Returns:
            Its latest message, or None if it has not spoken.
        """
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
    """Make a step in which peers pass the work between them, until one hands it to "done".

    At a limit, or on a cycle that adds nothing new, the step raises `Stopped` with the `Thread` as its
    `partial`.

    Args:
        peers: A list of steps, or a dict of them by name. The first one starts. Each is given the `Thread`,
            and returns a `Handoff`, or plain text if it has only one target.
        edges: The names that each peer may hand to, including "done" if it may finish. With None, each may
            hand to any other, or finish.
        max_handoffs: How many times the work may pass from one peer to another.
        max_visits: How many times any one peer may have the work.
        writers: The only steps inside this one that may write, as steps or by name. It is needed if several
            peers are agents with write tools.
        name: The step's name in traces and stored runs.
        budget: The most that one call of the step may use, with everything that it calls. With None, only the
            enclosing budgets apply.

    Returns:
        A step that returns the `Thread`.

    Raises:
        UsageError: A limit is below 1, `edges` names an unknown peer or leaves one with no way to "done", a
            peer is named "done" or declares an input type other than `Thread`, or `writers` is needed.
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
        raise UsageError(
            f'No peer can be named "{DONE}", since a handoff to "{DONE}" ends the step. Rename it.'
        )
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

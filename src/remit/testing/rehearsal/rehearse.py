"""Running a workflow once, and then again under each single fault."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from remit import Budget, Drift, Step, StepLike, UsageError
from remit.journal.requests import UNDOES
from remit.runtime.caps import tools_in
from remit.runtime.runner import Models
from remit.testing.effects import Remarks, RunSetting
from remit.testing.rehearsal import promises
from remit.testing.rehearsal.faults import Fault, faults_of
from remit.testing.rehearsal.fooled import FooledWrite, fooled_writes
from remit.testing.rehearsal.journals import replayed
from remit.testing.rehearsal.recording import Recording
from remit.testing.rehearsal.stage import Decide, Outcome, Stage


@dataclass
class Rehearsal:
    """What `rehearse` returns. It is true if no run broke, so a test can `assert` it.

    Attributes:
        outcomes: How each run went, beginning with the one that had no fault.
        notes: What else to look at, such as which writes were simulated.
        fooled: The writes that a fooled model could make with nobody asked. They do not count as broken,
            since a cap may allow them.
    """

    outcomes: list[Outcome]
    notes: list[str]
    fooled: list[FooledWrite] = field(default_factory=list)

    @property
    def broken(self) -> list[Outcome]:
        """The outcomes that have problems."""
        return [each for each in self.outcomes if each.problems]

    @property
    def ok(self) -> bool:
        """Whether no outcome has a problem."""
        return not self.broken

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [f"{len(self.outcomes)} runs, {len(self.broken)} broken."]
        lines += [f"only={each.id!r} ({each.fault}): {' '.join(each.problems)}" for each in self.broken[:20]]
        return "\n".join([*lines, *self.notes, *fooled_lines(self.fooled)])


async def rehearse(
    step: StepLike[Any, Any],
    input: Any,
    *,
    invariants: Iterable[promises.Invariant] = (),
    decide: Decide | None = None,
    live: bool = False,
    orders: int = 5,
    only: str | None = None,
    fooled: bool = True,
    progress: Callable[[int, int], object] | None = None,
    deps: Callable[[], Any] | None = None,
    stand_ins: Mapping[str, Any] | None = None,
    allow: Collection[str] = (),
    context: Any = None,
    subject: str | None = None,
    trust_input: bool | None = None,
    budget: Budget | None = None,
    models: Models | None = None,
) -> Rehearsal:
    """Run a step once, and then again under each single fault, on a virtual clock.

    The faults include a failing tool or model, another decision by a person, a crash and a spent budget. The
    first run calls its models for real, and the others reuse its replies. If the first run has a problem, no
    fault is tried. Reads and hooks really run. A write runs only if it is in `allow`. Otherwise its stand-in
    is used, or a result is made up from its return type.

    Args:
        step: The agent, workflow or pattern to run.
        input: Its input.
        invariants: Functions that are given each `Outcome`, and return None or True if it is acceptable.
        decide: A function that stands in for people. It is given each `Request`, and returns an option, a
            question's answer, or a dict of edits with which to approve. With None, or if it returns None, the
            recommended or first option is chosen, a question gets a made-up answer, and a budget is not
            raised.
        live: Whether to call a model when a fault leads to a request that the first run did not make.
            Otherwise that run is cut short there.
        orders: How many more runs to make in which calls finish in another order.
        only: The `Outcome.id` of one fault, to try just that one. With None, all are tried.
        fooled: Whether to also try runs in which a model obeys text that is planted in a read's result. These
            are left out if `only` is given.
        progress: A function that is called before each fault, with how many are done and how many there are.
        deps: A sync or async function of no arguments that makes fresh `Context.deps` for each run.
        stand_ins: What to use in place of a tool, by the tool's name: a result, or a function that names
            whichever of the tool's parameters it needs. Under the key of an outside event, it is that event's
            value.
        allow: The names of the write tools that may really run, along with their `undo`.
        context: Each run's context, as for `Runtime.run`.
        subject: Each run's subject, as for `Runtime.run`.
        trust_input: Whether the input counts as the user's own words, as for `Runtime.run`. With None it
            does, unless this is called inside a tool.
        budget: Each run's budget, as for `Runtime.run`.
        models: Models to use in place of the agents' own, as for `Runtime`.

    Returns:
        The outcome of every run. Print it for a summary.

    Raises:
        UsageError: An argument is not valid, `only` is not one of this run's faults, or a write needs a
            stand-in.
    """
    setting: RunSetting = {
        "deps": deps,
        "stand_ins": stand_ins,
        "allow": allow,
        "context": context,
        "subject": subject,
        "budget": budget,
        "models": models,
    }
    if trust_input is not None:
        setting["trust_input"] = trust_input
    step, replies = Step.of(step), Recording()
    invariants = [invariants] if callable(invariants) else list(invariants)
    rehearsal, remarks = Rehearsal([], []), Remarks()

    async def play(fault: Fault) -> Stage:
        stage = Stage(step, setting, decide, replies, fault, live=live)
        outcome = await stage.play(partial(stage.create, input=input))
        rehearsal.outcomes.append(outcome)
        remarks.add(stage.effects)
        problems = [*outcome.problems, *promises.broken(stage, outcome, rehearsal.outcomes[0])]
        if not fault.site.startswith(("crash.", "order.")):  # those take no path of their own
            with promises.unrecorded() as found:
                try:
                    again = replayed(step, outcome.run.id, stage.events, outcome.deps, strict=True)
                    if again.broke_the_rule and fault.site:  # with no fault, any failure is a problem
                        problems.append(str(again.error))
                except Drift as drift:
                    problems += [] if outcome.problems else [f"It cannot be replayed. {drift}"]
            problems[:0] = found
        problems += filter(None, [await promises.verdict(each, outcome) for each in invariants])
        outcome.problems = list(dict.fromkeys(problems))
        return stage

    first = await play(Fault())
    faults = list(faults_of(first.sites, rehearsal.outcomes[0].run.usage, orders))
    if only is not None:
        if not (faults := [fault for fault in faults if fault.id == only]) and only != "none":
            raise UsageError(
                f"This run has no fault {only!r}. Rehearse without `only`, and use the id of an outcome."
            )
    elif rehearsal.broken:  # every other run would only say the same
        faults = []
    for number, fault in enumerate(faults):
        if progress:
            progress(number, len(faults))
        await play(fault)
    untried: list[str] = []
    if fooled and only is None and not rehearsal.outcomes[0].problems:
        rehearsal.fooled, untried = await fooled_writes(first, input)
    usual = [f"With no fault, {each.step} stops: {each.message}" for each in rehearsal.outcomes[0].run.limits]
    rehearsal.notes = [*usual[:5], *remarks.lines(), *_more_writes(*rehearsal.outcomes)]
    rehearsal.notes += _failed_undos(rehearsal.outcomes)
    if only is None and not rehearsal.outcomes[0].problems:
        rehearsal.notes += _writes_not_reached(step, rehearsal.outcomes)
    rehearsal.notes += [f"With no fault, it warns: {each}" for each in rehearsal.outcomes[0].run.warnings]
    rehearsal.notes += [
        f"The fooled model did not try {each}: no planted value was valid for it." for each in untried
    ]
    return rehearsal


def fooled_lines(writes: list[FooledWrite]) -> Iterator[str]:
    """One line for each tool."""
    for tool in dict.fromkeys(each.tool for each in writes):
        first, *others = [each for each in writes if each.tool == tool]
        reads = ", ".join(each.read for each in (first, *others))
        arguments = ", ".join(f"{name}={value!r}" for name, value in first.arguments.items())
        bound = f"Its caps: {'; '.join(first.caps)}." if first.caps else "It has no cap."
        yield f"A model that obeys text in {reads} runs {tool}({arguments:.300}) unasked. {bound}"


def _writes_not_reached(step: Step[Any, Any], outcomes: list[Outcome]) -> list[str]:
    """A rehearsal that breaks nothing says nothing about a write that it never made."""
    made = {write.tool for outcome in outcomes for write in outcome.writes}
    missed = sorted({tool.name for tool in tools_in([step]) if tool.effect == "write"} - made)
    if not missed:
        return []
    return [f"No run reached these writes: {', '.join(missed)}. Rehearse an input that leads to each."]


def _failed_undos(outcomes: list[Outcome]) -> list[str]:
    requests = (node.details.get("request") for each in outcomes for node in each.trace.walk())
    said = dict.fromkeys(each["message"] for each in requests if each and UNDOES in each["details"])
    return [f"A saga ends with a person. {message}" for message in said][:5]


def _more_writes(baseline: Outcome, *others: Outcome) -> Iterator[str]:
    for tool, usual in Counter(write.tool for write in baseline.writes).items():
        if more := [each.id for each in others if sum(write.tool == tool for write in each.writes) > usual]:
            yield f"Check that it is right for {tool} to happen more often under: {', '.join(more[:5])}."

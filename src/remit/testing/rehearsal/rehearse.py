"""Running a workflow once, and then again under each single fault."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Unpack

from remit import Drift, Step, StepLike, UsageError
from remit.journal.requests import UNDOES
from remit.testing.effects import Remarks, RunSetting, check_setting
from remit.testing.rehearsal import promises
from remit.testing.rehearsal.faults import Fault, faults_of
from remit.testing.rehearsal.fooled import FooledWrite, fooled_writes
from remit.testing.rehearsal.journals import replayed
from remit.testing.rehearsal.recording import Recording
from remit.testing.rehearsal.stage import Decide, Outcome, Stage


@dataclass
class Rehearsal:
    """`outcomes` begins with the run that had no fault. `notes` say what else to look at.

    `fooled` are the writes that ran unasked for a fooled model. They break nothing, as a cap may allow them.
    """

    outcomes: list[Outcome]
    notes: list[str]
    fooled: list[FooledWrite] = field(default_factory=list)

    @property
    def broken(self) -> list[Outcome]:
        return [each for each in self.outcomes if each.problems]

    @property
    def ok(self) -> bool:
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
    **setting: Unpack[RunSetting],
) -> Rehearsal:
    """Run a step, and then again under each single fault, on a virtual clock.

    An invariant is given each `Outcome`, and returns None or True if it holds. `decide` is given each
    request, and returns an option, a question's answer, a dict of an approval's edits, or None for the
    default. With `live`, a model is called where a fault leads off the recording. `only` is the id of one
    fault to repeat. With `fooled`, a model also obeys text that is planted in each read's result in turn.
    """
    check_setting(setting, RunSetting)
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
            raise UsageError(f"This run has no fault {only!r}. A whole rehearsal lists them.")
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


def _failed_undos(outcomes: list[Outcome]) -> list[str]:
    requests = (node.details.get("request") for each in outcomes for node in each.trace.walk())
    said = dict.fromkeys(each["message"] for each in requests if each and UNDOES in each["details"])
    return [f"A saga ends with a person. {message}" for message in said][:5]


def _more_writes(baseline: Outcome, *others: Outcome) -> Iterator[str]:
    for tool, usual in Counter(write.tool for write in baseline.writes).items():
        if more := [each.id for each in others if sum(write.tool == tool for write in each.writes) > usual]:
            yield f"Check that it is right for {tool} to happen more often under: {', '.join(more[:5])}."

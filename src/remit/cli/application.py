"""Finding the application that a command was given with `--app`, or as a positional argument."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from remit import Runtime, Step
from remit.cli.failure import BAD_ARGUMENTS, Failure
from remit.cli.loading import find, names_in, not_found
from remit.controls.step import Steppable
from remit.runtime.runner import Models


def named(app: Sequence[str] | None, positional: Sequence[str] | None) -> list[str]:
    """Each MODULE:NAME that the command was given, without repeats. There must be at least one."""
    if app and (stray := [word for word in positional or () if ":" not in word]):
        raise Failure(
            f"There is an unexpected argument, {stray[0]!r}. Put quotes round an argument that has spaces.",
            code=BAD_ARGUMENTS,
        )
    specs = list(dict.fromkeys([*(positional or ()), *(app or ())]))
    if not specs:
        raise Failure(
            "This command needs an application. Add --app MODULE:NAME, "
            "such as --app desk:runtime for the variable `runtime` in desk.py.",
            code=BAD_ARGUMENTS,
        )
    return specs


def only(specs: Sequence[str]) -> str:
    """The one application in `specs`, which may name it several times."""
    first, *others = dict.fromkeys(specs)
    if others:
        raise Failure(
            f"This command works on one application, and was given both {first} and {others[0]}. "
            "Name just one, with --app.",
            code=BAD_ARGUMENTS,
        )
    return first


def runtime(spec: str) -> Runtime:
    """The `Runtime` at MODULE:NAME."""
    module, found = find(spec, example="runtime")
    if not isinstance(found, Runtime):
        raise not_found(spec, "Runtime", names_in(module, lambda value: isinstance(value, Runtime)))
    return found


@dataclass(frozen=True)
class Workflow:
    """A step to run outside its application, and the models that its `Runtime` swaps in, if any."""

    step: Step[Any, Any]
    models: Models | None = None


def workflow(spec: str) -> Workflow:
    """The step or function at MODULE:NAME, or the only workflow of the `Runtime` there."""
    module, found = find(spec, example="runtime")
    if isinstance(found, Runtime):
        listed = found.workflows
        if len(listed) == 1:
            return Workflow(listed[0], found._runner.models)
        if not listed:
            raise Failure(f"{spec} has no workflows. List yours in Runtime(workflows=[...]).")
        choices = names_in(module, _is_one_of(listed))
        raise Failure(
            f"{spec} has {len(listed)} workflows, and this command works on one. "
            f"Name the workflow itself, as in --app {' or '.join(choices) or 'MODULE:WORKFLOW'}.",
            code=BAD_ARGUMENTS,
        )
    if not callable(found):
        choices = names_in(module, lambda value: isinstance(value, Runtime | Steppable))
        raise not_found(spec, "Runtime or workflow", choices)
    return Workflow(Step.of(found))


def _is_one_of(steps: Sequence[Step[Any, Any]]) -> Callable[[object], bool]:
    names = {step.name for step in steps}
    return lambda value: isinstance(value, Steppable) and value.name in names

"""The steps that a runtime knows, by name and version."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from remit.controls.step import Step, StepLike, Steppable
from remit.controls.tools import Tool
from remit.errors import UsageError

Key = tuple[str, str]
"""A name and a version."""


@dataclass(slots=True)
class _Listed:
    given: Any
    """As it was passed, which may be a tool or a plain function."""
    step: Step[Any, Any]
    variable: tuple[dict[str, Any], str] | None
    """The globals that held it, and its name there. A notebook cell that runs again changes that."""


class Registry:
    """A step that is not among `workflows` is known from the time that it is first run."""

    def __init__(self, workflows: Iterable[StepLike[Any, Any]]) -> None:
        self._steps: dict[Key, Step[Any, Any]] = {}
        self._listed: dict[Key, _Listed] = {}
        for given in workflows:
            step = Step.of(given)
            key = step.name, step.version
            if key in self._listed and self._listed[key].step is not step:
                raise UsageError(f"Two workflows are named {step.name}. Give one another name or version.")
            self._list(given, step)

    @property
    def listed(self) -> tuple[Step[Any, Any], ...]:
        return tuple(self._current(key).step for key in self._listed)

    @property
    def tools(self) -> list[Tool[..., Any]]:
        """Those that are listed themselves, and not as part of a step."""
        return [given for key in self._listed if isinstance(given := self._current(key).given, Tool)]

    @property
    def keys(self) -> list[Key]:
        """Those of the runs that it has code for."""
        return list(self._steps)

    def get(self, name: str, version: str) -> Step[Any, Any] | None:
        step = self._steps.get((name, version))
        if step and (key := (step.name, step.version)) in self._listed:
            return self._current(key).step
        return step

    def step_for(self, given: StepLike[Any, Any]) -> Step[Any, Any]:
        """The step to start a run with.

        Raises:
            UsageError: Another step is listed under its name, and another process would resume it as that.
        """
        step = Step.of(given)
        if (key := (step.name, step.version)) not in self._listed:
            return step
        listed = self._current(key)
        if given in (listed.given, listed.step):
            return listed.step
        if not _is_defined_again(listed.step, step):
            raise UsageError(
                f"This is not the {step.name} in `workflows`, but another step with the same name and "
                "version, so a stored run could be resumed with the wrong code. Run the one that is listed, "
                "or give this one another name or version."
            )
        self._list(given, step)
        return step

    def add(self, step: Step[Any, Any]) -> bool:
        """Returns whether its name and version now lead to this step, and not to an earlier one."""
        for name in step.formerly:
            self._steps.setdefault((name, step.version), step)
        return self._steps.setdefault((step.name, step.version), step) is step

    def _list(self, given: Any, step: Step[Any, Any]) -> None:
        self._listed[step.name, step.version] = _Listed(given, step, _variable_of(given, step))
        self._steps[step.name, step.version] = step
        self.add(step)
        if isinstance(given, Tool):  # so that a worker can take on what another framework's agent asked for
            self._steps[step.name, given._guarded_step.version] = given._guarded_step
            self.add(given._guarded_step)

    def _current(self, key: Key) -> _Listed:
        listed = self._listed[key]
        if listed.variable:
            names, name = listed.variable
            now = names.get(name, listed.given)
            if now is not listed.given and type(now) is type(listed.given):
                step = Step.of(now)
                if (step.name, step.version) == key:
                    self._list(now, step)
        return self._listed[key]


def _function_of(step: Step[Any, Any]) -> Any:
    return step._signature._body


def _variable_of(given: Any, step: Step[Any, Any]) -> tuple[dict[str, Any], str] | None:
    places = [getattr(_function_of(step), "__globals__", {})]
    if isinstance(given, Steppable):  # an agent or a pattern has no function of the user's
        places.append(getattr(sys.modules.get("__main__"), "__dict__", {}))
    for names in filter(_is_a_notebook, places):
        for name, value in list(names.items()):
            if value is given and not name.startswith("_"):
                return names, name
    return None


def _is_a_notebook(names: dict[str, Any]) -> bool:
    """Whether these globals are no file's. In a script, a variable that is used again is another step."""
    return "__file__" not in names


def _is_defined_again(old: Step[Any, Any], new: Step[Any, Any]) -> bool:
    """Whether the same top-level `def` has run again, as it does when its module is reloaded."""
    was, now = _function_of(old), _function_of(new)
    if not (hasattr(was, "__code__") and hasattr(now, "__code__")) or "<" in now.__qualname__:
        return False
    same_place = (was.__module__, was.__qualname__) == (now.__module__, now.__qualname__)
    return same_place and was.__code__ is not now.__code__

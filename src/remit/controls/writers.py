"""The one-writer rule: which agents in a run may write."""

from remit.controls.run_state import Writer
from remit.controls.scope import Scope
from remit.errors import UsageError


def admit_writer(scope: Scope, *, holds_tool: bool) -> None:
    """Called as an agent that holds a write tool starts, and again for every write.

    A write by a workflow that an agent called as a tool is that agent's. It makes no second writer of an
    agent above or below the run's writer, since one of the two is only handing work to the other.
    """
    if not scope.agents:
        return  # the workflow's own code
    name, run = scope.agents[-1], scope.run
    if scope.writers is not None:
        below = scope.path[len(scope.path) - scope.path[::-1].index(name) :]
        if scope.writers.isdisjoint([name, *below]):
            raise UsageError(f"{name} can write, but is not named in `writers`.")
        if run.writer and run.writer.holds_tool and run.writer.name not in scope.writers:
            raise _second(name, run.writer.name)
        run.named_writers.add(name)
        return
    if holds_tool and (others := run.named_writers - {*scope.agents}):
        raise _second(name, min(others))
    writer = run.writer or Writer(scope.agents, holds_tool)
    is_below_writer = writer.name in scope.agents
    if writer.name == name or (holds_tool and not writer.holds_tool and is_below_writer):
        run.writer = Writer(scope.agents, holds_tool or writer.holds_tool)
    elif holds_tool or not (name in writer.agents or is_below_writer):
        raise _second(name, writer.name)


def _second(name: str, first: str) -> UsageError:
    return UsageError(
        f"{name} can write, but {first} is already this run's one writer. "
        f"To allow both, use @workflow(writers=[{first!r}, {name!r}])."
    )

"""Telling an agent's conversations apart within a run."""

from typing import Any

from remit.agent.content import as_parts
from remit.controls.scope import Scope
from remit.controls.step import Step
from remit.engine.values import digest


def conversation_identity(caller: Scope, agent: Step[Any, Any], input: Any, said: Any) -> str:
    """A hash of the input. After a deploy, that of the journal's conversation with the same first message.

    Args:
        caller: Where the agent is called.
        agent: The agent.
        input: What it is called with.
        said: The part of that which is the first message.
    """
    execution = caller.run.execution
    identity = digest(input, defaults=caller.run.created.format == 1)
    if not execution.replaying:
        return identity
    name = execution.former_names.get(agent.name, agent.name)
    entered = execution.history.entered[execution.input]
    if execution.is_next(f"{name}:{identity}", entered):
        return identity
    parts = as_parts(said)
    for id, event in entered.items():
        base = id.rpartition("#")[0]
        stored_name, _, stored_identity = base.rpartition(":")
        if event.kind == "agent" and stored_name == name and execution.is_next(base, [id]):
            stored = event.setup["input"]
            both_text = isinstance(said, str) and len(stored) == 1 and isinstance(stored[0], str)
            if stored == parts or (both_text and caller.is_reworded(said, stored[0], agent)):
                return stored_identity
    return identity

"""A run's finished reads."""

from functools import cached_property
from typing import Any

from remit.controls.context import Read
from remit.controls.definition import Proposal, ToolDefinition, value_of
from remit.engine.values import plain
from remit.errors import UsageError
from remit.journal.calls import Succeeded


class FinishedRead(Read):
    """Most are never looked at, so the result is read back only when it is."""

    call: Proposal
    stored: Succeeded

    def __init__(self, call: Proposal, stored: Succeeded) -> None:
        vars(self).update(tool=call.tool.name, arguments=call.values, call=call, stored=stored)

    @cached_property
    def result(self) -> Any:
        return typed_or_plain(self.call.tool, self.stored)

    def __eq__(self, other: object) -> bool:
        mine = (self.tool, self.arguments, self.result)
        return isinstance(other, Read) and mine == (other.tool, other.arguments, other.result)

    def __repr__(self) -> str:
        return repr(Read(self.tool, self.arguments, self.result))


def typed_or_plain(tool: ToolDefinition, stored: Succeeded) -> Any:
    """A result as code gets it. One that only a model could have been given stays plain JSON."""
    try:
        return value_of(tool, stored)
    except UsageError:
        return plain(stored.value)

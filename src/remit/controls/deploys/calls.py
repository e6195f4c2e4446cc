"""The calls to tools that a run's journal has, and which of them today's calls are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from remit.controls.definition import Effect, Proposal
from remit.controls.deploys.arguments import is_same_call, json_tells_calls_apart
from remit.engine.execution import Execution
from remit.journal.calls import ToolUse
from remit.journal.events import Result


@dataclass(slots=True)
class StoredCall:
    """Each field is None if the call did not get far enough for the journal to have it."""

    arguments: dict[str, Any] | None = None
    effect: Effect | None = None


class StoredCalls:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._taken: dict[str, str] = {}
        """For a hash of all a call's arguments, the key that this run has for that call."""
        self._keys: set[str] = set()

    def note_rename(self, name: str, formerly: Sequence[str]) -> None:
        """A run that knew a step by an earlier name keeps that one in its ids."""
        if formerly and (known := next((n for n in formerly if n in self._execution.history.names), None)):
            self._execution.former_names[name] = known

    def identify(self, call: Proposal) -> Proposal:
        """A copy of the call, with the key that it has in this run."""
        execution, tool = self._execution, call.tool
        self.note_rename(tool.name, tool.formerly)
        name = execution.former_names.get(tool.name, tool.name)
        call = call.copy()
        is_format_1 = execution.history.created.format == 1
        short = full = call.key_under(name, defaults=is_format_1)
        if tool.arguments.traits.has_defaults and not is_format_1:
            full = call.key_under(name, defaults=True)
        if full not in self._taken:
            found = self._claim(call, self._unclaimed[name], short, full) if execution.replaying else None
            # Once a default has changed, two different calls can have one short key.
            self._taken[full] = found or (full if short in self._keys else short)
            self._keys.add(self._taken[full])
        call.key = self._taken[full]
        return call

    def _claim(self, call: Proposal, unclaimed: dict[str, StoredCall], short: str, full: str) -> str | None:
        found: str | None
        if full in unclaimed:
            found = full
        elif short in unclaimed and is_same_call(call, unclaimed[short].arguments or {}):
            found = short
        elif call.tool.is_gone:
            found = self._look_for_gone(unclaimed)
        else:
            found = self._look_for(call, unclaimed) or (short if short in unclaimed else None)
        if found:
            del unclaimed[found]
        return found

    def _look_for_gone(self, unclaimed: dict[str, StoredCall]) -> str | None:
        """Its arguments are as the model wrote them, so the journal's order says more than they do."""
        started = self._execution.history.started[self._execution.input].values()
        return next((each.identity for each in started if each.identity in unclaimed), None) or next(
            iter(unclaimed), None
        )

    def _look_for(self, call: Proposal, unclaimed: dict[str, StoredCall]) -> str | None:
        for key, stored in unclaimed.items():
            if stored.arguments is None or stored.effect not in (None, call.tool.effect):
                continue
            if is_same_call(call, stored.arguments) and (
                stored.arguments != call.json or json_tells_calls_apart(call)
            ):
                return key
        return None

    def get(self, key: str) -> StoredCall | None:
        """The latest that the journal had of a call when this owner took the run."""
        return next((calls[key] for calls in self._by_tool.values() if key in calls), None)

    def effect_if_finished(self, name: str) -> Effect | None:
        """None unless the run has called a tool of this name, and every such call is over."""
        if name not in self._by_tool or name in self._unfinished_tools:
            return None
        return next((each.effect for each in self._by_tool[name].values() if each.effect), "write")

    @cached_property
    def _unfinished_tools(self) -> set[str]:
        return {call.name_in_id for call in self._execution.history.unfinished.values()}

    @cached_property
    def _unclaimed(self) -> dict[str, dict[str, StoredCall]]:
        return defaultdict(dict, {name: dict(calls) for name, calls in self._by_tool.items()})

    @cached_property
    def _by_tool(self) -> dict[str, dict[str, StoredCall]]:
        history = self._execution.history
        answered_at = {event.seq: event.call for event in history.inputs if isinstance(event, Result)}
        found: dict[str, dict[str, StoredCall]] = {}
        for call in history.calls.values():
            if call.kind in ("check", "preview", "snapshot", "tool"):
                stored = found.setdefault(call.name_in_id, {}).setdefault(call.identity, StoredCall())
                if isinstance(call.action, ToolUse):
                    stored.arguments = call.action.arguments
                    stored.effect = call.intent.effect if call.intent else "read"
            elif call.request and call.kind == "approval":  # it follows the check that called for it
                check = history.calls.get(answered_at.get(call.after, ""))
                if check and check.kind == "check" and check.name_in_id == call.name_in_id:
                    stored = found[check.name_in_id][check.identity]
                    stored.arguments = stored.arguments or call.request.arguments
        return found

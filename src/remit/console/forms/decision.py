"""The one form of a request: for each option its fields, and a button that says what it will do."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from remit import Decision, Request, Step, UsageError
from remit.console.forms.fields import Field, Reader, Slot
from remit.console.forms.shapes import MISSING
from remit.console.schemas import MAX_NOTE, NewDecision
from remit.controls.budget import amount, show
from remit.controls.definition import Proposal
from remit.display.words import as_phrase, label, shorten, visible
from remit.engine.values import digest
from remit.journal.amounts import amount_in
from remit.journal.requests import OfferedCall, call_of
from remit.runtime.inputs import Input, input_of, tool_named

MAX_ARGUMENTS_NAMED = 4
"""On a button, besides the amount and those that were edited."""

_VERBS = {
    ("unknown_outcome", "happened"): "It happened",
    ("unknown_outcome", "did_not_happen"): "It did not happen",
    ("budget", "raise"): "Raise the limit",
    ("budget", "stop"): "Keep the limit",
}
_VALUE_LABELS = {"question": "Answer", "budget": "New limit", "unknown_outcome": "Its result, if it happened"}


@dataclass(frozen=True)
class Option:
    choice: str
    verb: str
    detail: str
    """The rest of its button: the call with any edit, or the value."""
    field: Field | None
    call: OfferedCall | None
    edits: dict[str, Any]

    @property
    def fingerprint(self) -> str:
        return digest(self.choice, self.edits)


class DecisionForm:
    """With nothing `posted`, it is as it is first shown."""

    def __init__(
        self, request: Request, workflows: Iterable[Step[Any, Any]], posted: Mapping[str, str]
    ) -> None:
        self._request, self._workflows, self._posted = request, workflows, posted
        self.note = posted.get("note", "")
        self.options = [self._option(number, choice) for number, choice in enumerate(request.options)]

    def chosen(self) -> Option:
        choice = self._posted.get("choice", "")
        for option in self.options:
            if choice in (option.choice, visible(option.choice)):
                return option
        raise UsageError(f"{choice!r} is not an option. Choose one of: {', '.join(self._request.options)}.")

    def decision(self) -> NewDecision:
        """Raises `UsageError` if what the chosen option needs was not typed as it should be."""
        option = self.chosen()
        if option.field and option.field.has_errors:
            faults = [f"{each.label}: {each.error}" for each in option.field.walk() if each.error]
            raise UsageError(" ".join(faults[:5]))
        # Until a script has loaded, or with none, a button keeps its words while the fields change.
        shown = self._posted.get(f"shown.{self.options.index(option)}", option.fingerprint)
        if shown != option.fingerprint:
            raise UsageError("The button now says what your edit would do. Press it again to go ahead.")
        if len(self.note) > MAX_NOTE:
            raise UsageError(f"A note may have {MAX_NOTE:,} characters.")
        given: dict[str, Any] = {
            "choice": option.choice,
            "note": self.note.strip(),
            "arguments": option.edits,
        }
        if option.field and not option.call and option.field.value is not MISSING:
            given["value"] = option.field.value
        return NewDecision(**given)

    def as_if_typed(self, earlier: Decision) -> dict[str, str]:
        """What to post to have a refused decision in the form again."""
        posted = {"note": earlier.note}
        if earlier.choice in self._request.options and (earlier.arguments or earlier.value is not None):
            call = call_of(self._request, earlier.choice)
            first = call.arguments | (earlier.arguments or {}) if call else earlier.value
            field = self._field(self._request.options.index(earlier.choice), earlier.choice, first)
            posted |= field.as_posted() if field else {}
        return posted

    def _option(self, number: int, choice: str) -> Option:
        request, call = self._request, call_of(self._request, choice)
        verb = _VERBS.get((request.kind, choice), label(choice))
        first = call.arguments if call else request.details.get("new_limit", MISSING)
        field = self._field(number, choice, first)
        if field and field.has_errors:
            return Option(choice, verb, "Not valid yet" if call else "", field, call, {})
        if call:
            given = field.value if field else call.arguments
            edits = {
                name: given[name] for name, old in call.arguments.items() if repr(given[name]) != repr(old)
            }
            detail = ". ".join([call_in_words(call, edits), *self._conversions(call, edits)])
            return Option(choice, verb, detail, field, call, edits)
        return Option(choice, verb, self._detail(choice, field), field, None, {})

    def _conversions(self, call: OfferedCall, edits: dict[str, Any]) -> list[str]:
        """What the tool's own validators will make of the values that were typed, if they change them."""
        tool = tool_named(call.tool, self._workflows) if edits else None
        if not (tool and tool.arguments.traits.runs_code):
            return []
        try:
            taken = Proposal(tool, json.dumps(call.arguments | edits)).json
        except Exception:  # the check before the decision is stored says what is wrong
            return []
        changed = _changed_by_validation(call.arguments, edits, taken)
        return [f"The tool takes {as_phrase(typed)} as {as_phrase(made)}" for typed, made in changed][:5]

    def _field(self, number: int, choice: str, first: Any) -> Field | None:
        request = self._request
        if not (wanted := input_of(request, choice, self._workflows)):
            return None
        if wanted.part == "arguments":
            return self._arguments(
                "argument" if request.kind == "approval" else f"call{number}", wanted, first
            )
        if wanted.schema.get("type") == "null":
            return None
        schema = wanted.schema
        if request.kind == "budget":
            schema = {"type": "decimal"} if request.details["dimension"] == "usd" else schema
        slot = Slot("value", _VALUE_LABELS[request.kind], first, wanted.is_required)
        return Reader(wanted.schema, self._posted).read(schema, slot)

    def _arguments(self, name: str, wanted: Input, arguments: dict[str, Any]) -> Field | None:
        """Only those that the call has can be edited, whatever a deploy has done to the tool."""
        if not arguments:
            return None
        declared = wanted.schema.get("properties", {})
        schema = {"type": "object", "properties": {each: declared.get(each, {}) for each in arguments}}
        posted = {key: text for key, text in self._posted.items() if key != name}
        field = Reader(wanted.schema, posted).read(schema, Slot(name, "The call", arguments))
        return field if field.kind == "group" else None

    def _detail(self, choice: str, field: Field | None) -> str:
        request = self._request
        if (request.kind, choice) == ("unknown_outcome", "did_not_happen"):
            return f"{request.tool} may then be run again"
        if not field or field.value is MISSING:
            return ""
        if request.kind != "budget":
            return shorten(as_phrase(field.value), 200)
        try:
            return (
                f"to {show(request.details['dimension'], amount(request.details['dimension'], field.value))}"
            )
        except UsageError:
            return ""


def _changed_by_validation(old: Any, typed: Any, taken: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(typed, list) and isinstance(taken, list):
        old, typed, taken = (
            dict(enumerate(each)) if isinstance(each, list) else {} for each in (old, typed, taken)
        )
    if isinstance(typed, dict) and isinstance(taken, dict):
        for key in filter(taken.__contains__, typed):
            yield from _changed_by_validation(
                old.get(key) if isinstance(old, dict) else None, typed[key], taken[key]
            )
    elif typed != old and str(typed) != str(taken) and typed != taken:
        yield typed, taken


def _changes(place: str, old: Any, new: Any) -> Iterator[str]:
    """Each part that differs, so that none is lost in a long value that is cut short."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if repr(old.get(key, MISSING)) != repr(new.get(key, MISSING)):
                yield from _changes(f"{place} {key.replace('_', ' ')}", old.get(key), new.get(key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True), 1):
            if repr(pair[0]) != repr(pair[1]):
                yield from _changes(f"{place} {number}", *pair)
    elif isinstance(old, list) and isinstance(new, list):
        left = list(old)
        for each in new:
            if each in left:
                left.remove(each)
            else:
                yield f"{place} with {shorten(as_phrase([each]), 200)}"
        yield from (f"{place} without {shorten(as_phrase([each]), 200)}" for each in left)
    else:
        yield f"{place} {shorten(as_phrase(new), 200)} (was {shorten(as_phrase(old), 60)})"


def call_in_words(call: OfferedCall, edits: Mapping[str, Any]) -> str:
    """As in "refund: order A-1, amount 100 (was 740)". No edit is ever left out."""
    found, others = amount_in(call.arguments), 0
    parts: list[str] = []
    for name, old in call.arguments.items():
        said = name.replace("_", " ")
        if name in edits:
            parts += _changes(said, old, edits[name])
        elif (found and name == found.name) or (others := others + 1) <= MAX_ARGUMENTS_NAMED:
            parts.append(f"{said} {shorten(as_phrase(old), 60)}")
    parts += [f"and {others - MAX_ARGUMENTS_NAMED} more"] if others > MAX_ARGUMENTS_NAMED else []
    return f"{call.tool}: {', '.join(parts)}".removesuffix(": ")

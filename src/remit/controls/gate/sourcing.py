"""The gate's part in `needs_source` and `vouches`."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from remit.controls.definition import Proposal, ToolDefinition
from remit.controls.gate.attempt import Attempt, consults
from remit.controls.gate.chatting import without_a_source_in_the_chat
from remit.controls.gate.inspection import Inspection
from remit.controls.provenance.origins import origin_of
from remit.controls.provenance.values import Value, as_text, values_in
from remit.controls.reads import typed_or_plain
from remit.controls.run_state import RunState
from remit.controls.scope import Scope
from remit.controls.verdicts import Reason
from remit.engine.codec import ANY
from remit.engine.faults import describe
from remit.engine.pending import Answer
from remit.engine.values import is_default, plain
from remit.errors import StoreError
from remit.journal.calls import Succeeded
from remit.journal.chat_content import DidRead

MAX_SHOWN = 10
"""How many of one argument's values a request gives the origin of."""
MAX_EARLIER_READS = 100
"""How far back in a chat an origin is looked for."""


async def take_vouched_values(scope: Scope, call: Proposal, result: Succeeded) -> None:
    """Ask a finished call's `vouches` hook, in a recorded call."""
    if consults(scope, call, "vouches", today="vouches" in call.tool.hooks and result.has_value):
        attempt = Attempt(scope, call, counts=False)
        answer = (await attempt.consult("vouches", partial(_ask_vouches, attempt, result))).outcome
        assert isinstance(answer, Succeeded)
        scope.run.sources.add_values(answer.value)


def edited_values(first: Proposal, edited: Proposal) -> frozenset[Value]:
    """What approvers have put in. What they left as it was is still the model's."""
    return frozenset(values_in(edited.values)) - frozenset(values_in(first.values))


# The rest runs on the user's loop, and never on replay.


async def check_sources(inspection: Inspection) -> None:
    run, call = inspection.attempt.run, inspection.attempt.call
    for name in call.tool.needs_source:
        given = dict.fromkeys(_values_of(call.tool, name, call.values[name]))
        values = (each for each in given if each not in inspection.edited)
        lacking = (each for each in values if not run.sources.has(each))
        missing = list(lacking if run.chat else islice(lacking, MAX_SHOWN + 1))
        if missing := await without_a_source_in_the_chat(run, missing):
            origins = [origin_of(each, _untrusted(run)) for each in missing[:MAX_SHOWN]]
            origins += ["More of its values have none"] * (len(missing) > MAX_SHOWN)
            text = f"`{name}` has no trusted source: {'. '.join(origins)}."
            inspection.add_reason(Reason(f"source {name}", text))


def _values_of(tool: ToolDefinition, name: str, value: Any) -> Iterator[Value]:
    """A default comes from the application."""
    if not is_default(value, tool._fields[name]):
        yield from values_in(value, () if isinstance(value, str) else tool.field_names, defaults=False)


def _untrusted(run: RunState) -> Iterator[tuple[str, Any]]:
    if not run.created.trust_input:
        yield "the run's input, which is not trusted", run.created.input
    for read in run.reads:
        yield f"{read.call!s:.200}", read.stored.value
    for write in run.writes.finished:
        yield f"the result of {write.tool}", plain(write.result)
    if run.chat:
        for entry in run.chat.standing([DidRead], run.chat.position, MAX_EARLIER_READS):
            assert isinstance(entry.content, DidRead)
            yield f"{entry.content.tool}, earlier in the chat", entry.content.result


async def _ask_vouches(attempt: Attempt, result: Succeeded) -> Answer:
    """The tool has run, so a hook that fails must not fail the call. It vouches for nothing."""
    name, call = attempt.tool.name, attempt.call.copy()
    try:
        call.values = call.values | {"result": typed_or_plain(attempt.tool, result)}
        given = await attempt.invoke("vouches", call=call)
        values = ANY.dump(list(dict.fromkeys(map(as_text, values_in(given)))), "What it returned")
    except StoreError:
        raise
    except Exception as error:
        attempt.run.execution.warn(
            f"The `vouches` of {name} failed, so it vouched for nothing: {describe(error):.500}"
        )
        values = []
    return Answer(Succeeded(values), internal=True)

"""The checks that look at the other runs of a chat. They run on the user's loop, and never on replay."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from remit.controls.definition import Proposal
from remit.controls.deploys.arguments import has_other_defaults, is_same_call
from remit.controls.gate.inspection import Inspection
from remit.controls.gate.locking import refuse_if_it_may_be_undone
from remit.controls.provenance.sources import Sources
from remit.controls.provenance.values import Value
from remit.controls.run_state import RunState
from remit.controls.verdicts import AlreadyDone, Reason
from remit.errors import ToolError
from remit.journal import chat_entries
from remit.journal.batches import Connection
from remit.journal.calls import Succeeded
from remit.journal.chat_content import Answered, Asked, InDoubt, StaffSaid, UserSaid, Vouched, Wrote
from remit.journal.chat_entries import Entry
from remit.journal.encoding import dumps

_FIRST_PAGE = 50


async def look_for_it_in_the_chat(inspection: Inspection) -> AlreadyDone | None:
    """A write that is pending is not asked for twice. A model's repeat of a finished one gets its result."""
    attempt, call = inspection.attempt, inspection.attempt.call
    if not (attempt.run.chat and call.tool.writes):
        return None
    keys = {call.key, *(call.key_under(name, defaults=False) for name in call.tool.formerly)}

    def find(db: Connection, chat: int) -> list[Entry]:
        same = [entry for key in keys for entry in chat_entries.with_key(db, chat, key)]
        return list({each.seq: each for each in [*same, *chat_entries.pending(db, chat)]}.values())

    found = [entry.content for entry in await _of_other_runs(attempt.run, find)]
    for each in found:
        if isinstance(each, Asked) and _is_about(call, each):
            raise ToolError(
                f"{call.tool.name} was not asked for again. The same call is pending: "
                f"{'the user has yet to confirm it' if each.for_the_user else 'staff have yet to decide'}."
            )
    inspection.doubts = [each for each in found if isinstance(each, InDoubt) and _is_named(call, each.tool)]
    if (attempt.scope.agents or attempt.run.created.is_guarded) and not call.repeatable:
        for each in reversed(found):
            if isinstance(each, Wrote) and not has_other_defaults(call, each.arguments):
                await refuse_if_it_may_be_undone(attempt, each.id)
                return AlreadyDone(each.id, Succeeded(each.result, each.has_result, exact=each.exact_result))
    return None


async def ask_about_doubts_in_the_chat(inspection: Inspection) -> None:
    """No hook can know whether to count a write of unknown outcome."""
    for each in inspection.doubts:
        text = f"Earlier in this chat, {each.tool} {each.arguments!s:.500} may or may not have happened."
        inspection.add_reason(Reason(f"doubt {each.id}", text))


async def without_a_source_in_the_chat(run: RunState, values: list[Value]) -> list[Value]:
    """It looks at the newest entries first, and stops once it has found every value."""
    kinds = (UserSaid, Answered, StaffSaid, Vouched)
    upto, size = chat_entries.END, _FIRST_PAGE
    while values and run.chat:
        read = partial(chat_entries.of_kinds, kinds=kinds, upto=upto, newest=size)
        page = await _read(run, read)
        sources = _sources_in(run, page)
        values = [each for each in values if not sources.has(each)]
        if len(page) < size:
            break
        upto, size = page[0].seq - 1, size * 4
    return values


def _sources_in(run: RunState, entries: Iterable[Entry]) -> Sources:
    sources = Sources(run.created)
    for entry in entries:
        match entry.content:
            case UserSaid(input=said, trusted=True) | Answered(value=said) | StaffSaid(text=said):
                sources.add_message(said)
            case Vouched(values=values):
                sources.add_values(values)
    return sources


def _is_named(call: Proposal, tool: str | None) -> bool:
    return tool in (call.tool.name, *call.tool.formerly)


def _is_about(call: Proposal, asked: Asked) -> bool:
    if not _is_named(call, asked.tool) or asked.arguments is None:
        return False
    with suppress(ToolError):  # the tool has changed since
        pending = Proposal(call.tool, dumps(asked.arguments))
        if pending.key_under("", defaults=True) == call.key_under("", defaults=True):
            return True
    return is_same_call(call, asked.arguments)


async def _read(run: RunState, work: Callable[[Connection, int], list[Entry]]) -> list[Entry]:
    chat = run.created.chat or ""
    return await run.store.db.run(lambda db: work(db, chat_entries.number_of(db, chat)), writes=False)


async def _of_other_runs(run: RunState, work: Callable[[Connection, int], list[Entry]]) -> list[Entry]:
    assert run.chat
    return [entry for entry in await _read(run, work) if entry.run != run.chat.record.run]

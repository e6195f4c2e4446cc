"""Checking a write against its caps. This runs on the user's loop, inside a check."""

from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Any

from remit.controls.caps import Cap, ToolCap, as_amount, folded, in_window, shown
from remit.controls.gate.attempt import Attempt
from remit.controls.gate.inspection import Inspection
from remit.controls.provenance.values import as_text, values_in
from remit.controls.verdicts import Claim, Reason
from remit.engine.values import digest
from remit.errors import ToolError, UsageError
from remit.journal import caps, rows
from remit.journal.batches import Connection
from remit.journal.calls import CapUse


async def check_caps(inspection: Inspection) -> None:
    """If nothing else stands in the write's way, this holds its amounts in the same transaction."""
    attempt = inspection.attempt
    if not attempt.tool.caps:
        return
    _check_setting(attempt)
    wanted = [(await _use_of(attempt, each), each.cap) for each in attempt.tool.caps]
    holds = not (inspection.is_a_preview or inspection.next_approval())
    approved = inspection.consent.reasons if inspection.consent and inspection.has_approval_of_staff() else ()
    ids = {use.cap: _reason_id(use, approved) for use, _ in wanted}
    may_pass = {cap.name for _, cap in wanted if cap.when_reached == "ask" and ids[cap.name] in approved}
    reached = await _totals_with(attempt, wanted, may_pass if holds else None)
    over = {cap.name: reached[cap.name] for _, cap in wanted if reached[cap.name] > cap.limit}
    if inspection.is_a_preview:
        for use, cap in wanted:
            inspection.claims.append(Claim(_id(use), use.amount, cap.limit - reached[cap.name] + use.amount))
    for use, cap in wanted:
        if cap.name in over and cap.when_reached == "refuse":
            # A model may read this, and must learn nothing of other subjects.
            raise ToolError(f"{attempt.tool.name} was not run, as it would pass the cap on {cap}.")
        if cap.name in over:
            inspection.add_reason(Reason(ids[cap.name], _reason(use, cap, over[cap.name])))
    if holds and over.keys() <= may_pass:
        inspection.caps = tuple(use for use, _ in wanted)


def _check_setting(attempt: Attempt) -> None:
    run, tool = attempt.run, attempt.tool
    try:
        run.caps.add(tool.name, tool.caps, may_replace=True)
    except UsageError as error:
        run.execution.warn(str(error))
        raise ToolError(f"{tool.name} was not run. {error}") from None
    if run.has_a_store_of_its_own:
        run.execution.warn(
            f"The caps of {tool.name} count this run alone, as its store ends with it. "
            "Use a Runtime, or give `run_sync` a `store`. An agent in another framework must call the "
            "function that `runtime.guarded` returns, and not the tool itself."
        )


async def _totals_with(
    attempt: Attempt, wanted: list[tuple[CapUse, Cap]], may_pass: set[str] | None
) -> dict[str, Decimal]:
    """With None for `may_pass`, nothing is held."""
    store, run_id = attempt.run.store, attempt.run.execution.run_id
    terms = [(use, cap._terms) for use, cap in wanted]

    def work(db: Connection) -> dict[str, Decimal]:
        holder = None
        if may_pass is not None:
            holder = caps.Holder(attempt.key, rows.owned_run(db, run_id, store.owners.token), may_pass)
        return caps.check(db, terms, holder, store.owners, steal=not store.db.remote)

    return await store.db.run_unsynced(work)


async def _use_of(attempt: Attempt, bound: ToolCap) -> CapUse:
    cap, name = bound.cap, attempt.tool.name
    given: Any = 1
    if bound.amount:
        given = await attempt.ask_hook(bound.amount)
    elif isinstance(cap.amount, str):
        given = attempt.call.values[cap.amount]
    if (amount := as_amount(given)) is None:
        raise ToolError(
            f"{name} was not run. Its amount for the cap on {cap.name} must be a finite number from 0 up, "
            f"not {given!r:.100}."
        )
    label = await _label_of(attempt, bound)
    # The runs of a rehearsal or an evaluation share a store, and must not use up each other's caps.
    apart = attempt.run.execution.run_id if attempt.run.intercept else ""
    key = hashed(folded(label) if bound.per else label, apart)
    return CapUse(cap.name, key, "".join(filter(str.isprintable, label[:200])), amount)


async def _label_of(attempt: Attempt, bound: ToolCap) -> str:
    cap, name = bound.cap, attempt.tool.name
    if bound.per:
        key = await attempt.ask_hook(bound.per)
        if not folded(label := " / ".join(map(as_text, values_in(key)))):
            raise ToolError(
                f"{name} was not run. The `per` of the cap on {cap.name} gave no key: {key!r:.100}."
            )
        return label
    if cap.per is None:
        return ""
    if attempt.run.created.subject is None:
        refusal = f"{name} was not run. The cap on {cap.name} is for each subject, and this run has none."
        attempt.run.execution.warn(f"{refusal} Start it with `subject=`.")
        raise ToolError(refusal)
    return attempt.run.created.subject


@lru_cache(1024)
def hashed(key: str, apart: str = "") -> str:
    return digest(key, apart)


def _id(use: CapUse) -> str:
    return f"cap {use.cap} {use.key}"


def _reason_id(use: CapUse, approved: Iterable[str]) -> str:
    """Leave to pass a cap covers the amount that was shown, or a smaller one after an edit."""
    for id in approved:
        total, _, amount = id.rpartition(" ")
        if total == _id(use) and Decimal(amount) >= use.amount:
            return id
    return f"{_id(use)} {use.amount}"


def _reason(use: CapUse, cap: Cap, total: Decimal) -> str:
    whose = f" for {use.label}" if use.label else ""
    of = f"{shown(total, cap.unit)} of {shown(cap.limit, cap.unit)}"
    return f"This would bring {cap.name}{whose} to {of}{in_window(cap.window)}."

"""What the checks find out about one call, and who must then approve it."""

from dataclasses import dataclass, field

from remit.controls.gate.attempt import Attempt
from remit.controls.provenance.values import Value
from remit.controls.requests import STAFF, staff
from remit.controls.verdicts import Ask, Cause, Claim, Consent, Reason, Signed
from remit.journal.calls import CapUse
from remit.journal.chat_content import InDoubt
from remit.journal.requests import USER


@dataclass
class Inspection:
    attempt: Attempt
    consent: Consent | None
    must_ask: bool = False
    """Whether there is a look-alike write, or an edit, that the approver, if any, was not shown."""
    edited: frozenset[Value] = frozenset()
    """The values that approvers have put into it."""
    is_a_preview: bool = False
    """Whether the call is only being looked at, so that nothing is held for it."""
    is_an_undo: bool = False
    once: str | None = None
    """Set once the call's `once` key is claimed."""
    caps: tuple[CapUse, ...] = ()
    """Set once its amounts are held."""
    doubts: list[InDoubt] = field(default_factory=list)
    """The writes to its tool, by other runs of its chat, whose outcome is unknown."""
    claims: list[Claim] = field(default_factory=list)
    asks: bool = False
    """Whether the tool's own audience must approve it, for a reason that needs no words."""
    reasons: list[Reason] = field(default_factory=list)
    """The other reasons for which they must."""
    audiences: list[str] = field(default_factory=list)
    """From its `approvals`, one for each person."""
    cause: Cause | None = None

    def start_again(self, cause: Cause | None = None) -> None:
        """It must be approved, whatever approvals it has."""
        self.consent, self.asks, self.cause = None, True, self.cause or cause

    def add_reason(self, reason: Reason) -> None:
        if self.consent and reason.id not in self.consent.reasons:
            self.start_again("new_reason")
        self.reasons.append(reason)

    def next_approval(self) -> Ask | None:
        """The request to make, if the call does not have every approval that it needs."""
        if not (self.asks or self.reasons or self.audiences):
            return None
        needed, given = self._needed(), self.consent.signed if self.consent else ()
        used = 0
        for place, audience in enumerate(needed):
            found = next((n for n in range(used, len(given)) if self._is_for(audience, given[n])), None)
            if found is None:
                cause = self.cause or ("next_approver" if self.consent else None)
                later = tuple(each for each in needed[place + 1 :] if each and each != STAFF)
                return Ask(None, tuple(self.reasons), audience, later, given[:used], cause=cause)
            used = found + 1
        return None

    def has_approval_of_staff(self) -> bool:
        """That of the tool's own audience, unless that is the user."""
        given = self.consent.signed if self.consent else ()
        return any(self._is_for(staff(self._own_audience), each) for each in given)

    def _needed(self) -> list[str | None]:
        """An audience for each approval. The tool's own comes last, unless one of the others will do."""
        own = self._own_audience
        is_among_them = any(own in (None, each) or (own == STAFF and each != USER) for each in self.audiences)
        needed = [*self.audiences, *([own] if (self.asks or self.reasons) and not is_among_them else [])]
        is_the_users = (self.attempt.tool.audience or self.attempt.scope.audience) == USER
        confirms = is_the_users and USER not in needed and (self.asks or self._has_the_users_approval())
        return [USER, *needed] if confirms else needed

    def _has_the_users_approval(self) -> bool:
        return self.consent is not None and any(each.audience == USER for each in self.consent.signed)

    @property
    def _own_audience(self) -> str | None:
        """The user can be a value's source, but cannot stand in for staff, or let a call pass a limit."""
        own = self.attempt.tool.audience or self.attempt.scope.audience
        if own is None and USER in self.audiences:
            return STAFF
        return staff(own) if any(not each.is_about_a_source for each in self.reasons) else own

    def _is_for(self, audience: str | None, signed: Signed) -> bool:
        """A tool with one approver keeps an approval that was given before a deploy changed its audience."""
        if audience == STAFF:
            return signed.audience != USER
        return audience in (None, signed.audience) or not self.attempt.tool.approvals

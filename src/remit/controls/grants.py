"""What people have said of calls that the run's code has yet to make, or may make again."""

from dataclasses import dataclass, replace

from remit.controls.definition import Proposal
from remit.controls.verdicts import Consent


@dataclass(frozen=True, eq=False)
class Grant:
    """An approval that came with an escalation's option."""

    offered_key: str
    call: Proposal
    """As it is to be made, with any edit."""
    consent: Consent | None

    @property
    def is_edited(self) -> bool:
        return self.call.key != self.offered_key


class Grants:
    """Code may make the call that it offered or the one that was edited, and the edited one runs."""

    def __init__(self) -> None:
        self._unused: dict[str, list[Grant]] = {}
        """By tool, oldest first."""
        self._used_edits: dict[str, Grant] = {}
        """By the key of the call that was offered."""
        self.unanswered: dict[str, str] = {}
        """By the key of an approved call that did not go through, its request. The next try answers that."""

    def add(self, grant: Grant) -> None:
        self._unused.setdefault(grant.call.tool.name, []).append(grant)

    def take(self, call: Proposal, audience: str | None) -> Grant | None:
        """Use one up. If those who gave it are not of this audience, only its edit counts."""
        unused = self._unused.get(call.tool.name, [])
        offered = [each for each in unused if each.offered_key == call.key]
        if not any(each.is_edited for each in offered):
            offered.reverse()  # the latest has the freshest snapshot
        for grant in [*offered, *(each for each in unused if each.call.key == call.key)]:
            is_theirs = grant.consent is not None and audience in (None, grant.consent.signed[0].audience)
            if is_theirs or grant.is_edited:
                unused.remove(grant)
                self._used_edits.pop(grant.offered_key, None)
                if grant.is_edited:
                    self._used_edits[grant.offered_key] = grant
                return grant if is_theirs else replace(grant, consent=None)
        return None

    def edit_passed_over(self, call: Proposal) -> Proposal | None:
        """For a call that has no grant, a person's edit that it may go against.

        That is one of this very call, which an earlier try has used, or one for its tool that no call has.
        """
        unused = (each for each in self._unused.get(call.tool.name, ()) if each.is_edited)
        grant = self._used_edits.get(call.key) or next(unused, None)
        return grant.call if grant else None

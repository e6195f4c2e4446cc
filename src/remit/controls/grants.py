"""Approvals that came with an escalation's option, kept until the code makes the call."""

from collections import defaultdict
from dataclasses import dataclass, replace

from remit.controls.definition import Proposal
from remit.controls.verdicts import Consent


@dataclass(frozen=True, eq=False)
class Grant:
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
        self._by_key: dict[str, list[Grant]] = defaultdict(list)

    def add(self, grant: Grant) -> None:
        for key in {grant.offered_key, grant.call.key}:
            self._by_key[key].append(grant)

    def take(self, call: Proposal, audience: str | None) -> Grant | None:
        """Use one up. If those who gave it are not of this audience, only its edit counts."""
        for grant in reversed(self._by_key.get(call.key, ())):
            is_theirs = grant.consent is not None and audience in (None, grant.consent.signed[0].audience)
            if is_theirs or grant.is_edited:
                for key in {grant.offered_key, grant.call.key}:
                    self._by_key[key].remove(grant)
                return grant if is_theirs else replace(grant, consent=None)
        return None

    def keep_edit(self, grant: Grant) -> None:
        """Its call has failed. Another try needs approval as usual, but must not undo the edit."""
        if grant.is_edited:
            self.add(replace(grant, consent=None))

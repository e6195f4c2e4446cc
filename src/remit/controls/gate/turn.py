"""The writes that a model asks for in one turn. Those that need no approval wait for those that do.

So "your refund is sent" does not go out while the refund waits for a person.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from enum import IntEnum
from itertools import pairwise

from remit.controls.definition import Proposal
from remit.controls.gate.check import preview
from remit.controls.scope import Scope
from remit.controls.verdicts import Preview
from remit.errors import ToolError


class _Rank(IntEnum):
    """Each rank starts when those before it are over."""

    ASKS = 0
    MAY_ASK = 1
    """It needs no approval now, but might once another write of this turn has used up a limit."""
    STEP = 2
    """A sub-agent or workflow, whose writes cannot be known beforehand."""
    UNASKED = 3


class Place:
    """One call's part in its turn. The gate says when it asks a person, and when they change the call."""

    def __init__(self, name: str) -> None:
        self.name, self.preview = name, Preview()
        self.rank = _Rank.UNASKED
        self.was_asked = self.was_changed = False
        self.follows: Place | None = None
        """The one before it in its rank."""
        self.ranked, self.started, self.over = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.moved = asyncio.Event()
        """Set when it is over, or is waiting for a person or for a call that is."""

    def ask(self) -> None:
        self.was_asked = True
        self.moved.set()


class Turn:
    """All of a turn's calls must reach it before any of them waits."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._places: list[Place] = []
        self._by_rank: dict[_Rank, list[Place]] = {}
        self._blocker: str | None = None
        """Why the calls that are still waiting are not to run."""

    @contextmanager
    def place(self, name: str, call: Proposal | None) -> Iterator[Place]:
        """Around a write, or with no `call`, around a step that may write."""
        place = Place(name)
        self._places.append(place)
        rejected, has_run = len(self._scope.rejected), False
        try:
            yield place
            has_run = True
        finally:
            if (place.was_asked or place.preview.stops) and not has_run:
                self._blocker = self._blocker or f"{name} was rejected or failed"
            elif place.was_changed:
                self._blocker = self._blocker or f"an approver changed the call to {name}"
            elif not call and len(self._scope.rejected) > rejected:
                self._blocker = self._blocker or f"a write of {name} was rejected"
            for event in (place.ranked, place.started, place.moved, place.over):
                event.set()

    def refuse(self, name: str) -> None:
        """A write that may need approval did not get as far as the gate."""
        self._blocker = self._blocker or f"the call to {name} was not valid"

    async def wait(self, place: Place, call: Proposal | None) -> None:
        """Return when the call may go to the gate.

        Raises:
            ToolError: It waited for a call that was then rejected.
        """
        await asyncio.sleep(0)
        if len(self._places) == 1 and not self._blocker:
            return

        async def asks() -> bool:
            place.preview = await preview(self._scope, call) if call else Preview()
            return place.preview.stops

        place.rank = _Rank.ASKS if await asks() else _Rank.UNASKED if call else _Rank.STEP
        place.ranked.set()
        await self._rank_all()
        await _all(each.over for rank in _Rank if rank < place.rank for each in self._by_rank[rank])
        if place.follows:  # so that they reach the gate in the model's order
            await place.follows.started.wait()
        place.started.set()
        if place.rank is _Rank.ASKS:
            return
        if place.rank is _Rank.MAY_ASK and await self._goes_to_a_person_too(place, asks):
            return
        if self._blocker:
            self._scope.note(f"Refused {call or place.name}: {self._blocker} in the same turn.")
            raise ToolError(
                f"{place.name} was not run, because {self._blocker} in the same turn. "
                "Call it again only if it is still right."
            )

    async def _goes_to_a_person_too(self, place: Place, asks: Callable[[], Awaitable[bool]]) -> bool:
        """These go one at a time. If an earlier one has come to need approval, this one asks too or waits."""
        peers = self._by_rank[_Rank.MAY_ASK]
        earlier = peers[: peers.index(place)]
        await _all(each.moved for each in earlier[-1:])
        if all(each.over.is_set() for each in earlier):
            return False
        if not self._blocker and await asks():
            return True
        place.moved.set()
        await _all(each.over for each in peers if each in earlier or each.was_asked)
        return False

    async def _rank_all(self) -> None:
        if not self._by_rank:
            await _all(each.ranked for each in self._places)
        if not self._by_rank:
            self._find_those_that_may_ask()
            self._by_rank = {rank: [each for each in self._places if each.rank is rank] for rank in _Rank}
            for peers in self._by_rank.values():
                for earlier, later in pairwise(peers):
                    later.follows = earlier

    def _find_those_that_may_ask(self) -> None:
        unasked = [each for each in self._places if each.rank is _Rank.UNASKED]
        calls = Counter(each.name for each in self._places)
        wanted: dict[str, Decimal] = defaultdict(Decimal)
        for claim in (claim for each in self._places for claim in each.preview.claims):
            wanted[claim.total] += claim.amount
        for each in unasked:
            overfills = any(wanted[claim.total] > claim.left for claim in each.preview.claims)
            if overfills or (each.preview.has_a_rule and calls[each.name] > 1):
                each.rank = _Rank.MAY_ASK


async def _all(events: Iterable[asyncio.Event]) -> None:
    for event in events:
        await event.wait()

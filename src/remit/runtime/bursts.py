"""Spreading a burst of runs over several passes of the event loop.

Setting up a run takes the loop for a moment. A thousand in one pass would hold up the application's other
work, and no model would be called until the last was ready.
"""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

STARTS_A_PASS = 2
LEAST_STARTS_A_SECOND = 500
"""When other work makes the passes slow, each starts more, so that runs do not queue behind that work."""


@dataclass(slots=True)
class _Burst:
    started: int = 0
    waiting: deque[asyncio.Future[None]] = field(default_factory=deque)


_bursts: WeakKeyDictionary[asyncio.AbstractEventLoop, _Burst] = WeakKeyDictionary()


async def wait_for_a_start() -> None:
    """Return at once, unless many others have just started on this loop. First come, first served."""
    loop = asyncio.get_running_loop()
    burst = _bursts.get(loop)
    if burst is None:
        burst = _bursts[loop] = _Burst()
        loop.call_soon(_next_pass, loop, burst, loop.time())
    burst.started += 1
    if burst.started > STARTS_A_PASS:
        burst.waiting.append(turn := loop.create_future())
        await turn


def _next_pass(loop: asyncio.AbstractEventLoop, burst: _Burst, last_pass: float) -> None:
    if not burst.waiting:
        del _bursts[loop]
        return
    now = loop.time()
    starts = max(STARTS_A_PASS, int((now - last_pass) * LEAST_STARTS_A_SECOND))
    for _ in range(min(starts, len(burst.waiting))):
        if not (turn := burst.waiting.popleft()).cancelled():
            turn.set_result(None)
    loop.call_soon(_next_pass, loop, burst, now)

"""Each case waits somewhere. What is foreseen must be what cancelling it then does."""

import asyncio
import gc
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

import pytest

from remit.engine.cleanup import has_cleanup_to_run

CASES = []


def case(function):
    CASES.append(function)
    return function


async def wait():
    await asyncio.Event().wait()


@contextmanager
def holding(release):
    try:
        yield
    finally:
        release()


@asynccontextmanager
async def holding_async(release):
    with holding(release):
        yield


@case
async def plain(release):
    await wait()
    release()


@case
async def in_try_finally(release):
    try:
        await wait()
    finally:
        release()


@case
async def after_try_finally(release):
    with holding(lambda: None):
        try:
            await asyncio.sleep(0)
        finally:
            print()
    await wait()


@case
async def in_with(release):
    with holding(release):
        await wait()


@case
async def in_async_with(release):
    async with holding_async(release):
        await wait()


@case
async def in_an_exit_stack(release):
    async with AsyncExitStack() as stack:
        stack.callback(release)
        await wait()


@case
async def in_harmless_blocks(release):
    with suppress(ValueError):
        async with asyncio.timeout(100), asyncio.TaskGroup():
            await wait()


@case
async def in_with_among_harmless_blocks(release):
    with suppress(ValueError), holding(release):
        async with asyncio.timeout(100):
            await wait()


@case
async def in_try_except(release):
    try:
        await wait()
    except (ValueError, asyncio.InvalidStateError):
        release()
    except Exception:
        release()


@case
async def in_try_except_finally(release):
    try:
        await wait()
    except ValueError:
        pass
    finally:
        release()


@case
async def in_an_except_clause_with_finally(release):
    try:
        raise ValueError
    except ValueError:
        await wait()
    finally:
        release()


@case
async def catching_cancellation(release):
    try:
        await wait()
    except ValueError:
        pass
    except asyncio.CancelledError:
        release()
        raise


@case
async def catching_everything(release):
    try:
        await wait()
    except ValueError:
        pass
    except:
        release()
        raise


@case
async def in_a_comprehension(release):
    return [await wait() for _ in range(2)]


@case
async def in_a_callee(release):
    await in_with(release)


@case
async def under_a_decorator(release):
    await holding_async(release)(wait)()


@case
async def in_an_async_generator(release):
    async def pages():
        yield await in_with(release)

    async for _ in pages():
        pass


@case
async def between_the_items_of_a_generator(release):
    def rows():
        with holding(release):
            yield

    for _ in rows():
        await wait()


@case
async def between_the_items_of_a_plain_generator(release):
    for _ in (number for number in range(2)):
        await wait()


@case
async def behind_an_awaitable(release):
    class Awaitable:
        def __await__(self):
            return in_with(release).__await__()

    await Awaitable()


@pytest.mark.parametrize("code", CASES)
async def test_cleanup_is_foreseen_exactly_when_a_cancellation_runs_some(code):
    released = []
    task = asyncio.create_task(code(lambda: released.append(True)))
    for _ in range(3):
        await asyncio.sleep(0)
    is_foreseen = has_cleanup_to_run(task)
    assert not released
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    del task
    gc.collect(0)
    assert is_foreseen == bool(released)

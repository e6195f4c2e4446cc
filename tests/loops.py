"""Makes every new event loop in this process, and in those that it forks, a uvloop or an eager one."""

import asyncio


def use(how):
    plain = asyncio.new_event_loop

    def new_event_loop():
        if how == "uvloop":
            import uvloop

            return uvloop.new_event_loop()
        loop = plain()
        loop.set_task_factory(asyncio.eager_task_factory)
        return loop

    asyncio.new_event_loop = asyncio.events.new_event_loop = new_event_loop

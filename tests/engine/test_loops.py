import asyncio


async def test_the_tests_run_on_the_kind_of_loop_that_was_asked_for(request):
    how, began = request.config.getoption("--loop"), []

    async def begin():
        began.append(True)

    task = asyncio.create_task(begin())
    assert bool(began) == (how == "eager")
    assert type(asyncio.get_running_loop()).__module__.startswith("uvloop") == (how == "uvloop")
    await task

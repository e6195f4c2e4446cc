import pytest

from remit import Budget
from remit.display import steps
from tests.helpers import answer, payer


@pytest.mark.parametrize(("choice", "start"), [("reject", "Stopped: "), ("approve", "Limit reached: ")])
async def test_only_a_limit_is_called_a_limit(runtime, choice, start):
    pay, _ = payer(needs_approval=True)

    async def pay_twice(_):
        return [await pay(1), await pay(2)]

    run = await answer(runtime, await runtime.run(pay_twice, None, budget=Budget(tool_calls=1)), choice)
    titles = [steps.title(node) for node in (await runtime.trace(run.id)).walk() if node.kind == "limit"]
    assert titles and all(title.startswith(start) for title in titles)

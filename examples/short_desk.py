"""A whole desk in 40 lines: route, four checks, an approval over $500, a refund and a capped evaluator."""

from decimal import Decimal

from common import MODEL, main
from lookups import order, payments, policy, shipment, stock

from remit import Agent, tool, workflow
from remit.patterns import parallel, refine, route

INPUT = "My laptop from order A-1042 arrived damaged. I want a refund."

lookups = {"order": order, "shipment": shipment, "policy": policy, "stock": stock}
checks = parallel(lookups, timeout=5, on_failure=["retry", "escalate"], on_timeout="escalate")
reply = refine(
    Agent("writer", MODEL, instructions="Tell the customer what was done, in one sentence."),
    Agent("critic", MODEL, instructions="Judge the draft."),
    rules="Promise nothing that is not in the facts.",
    max_rounds=3,
    fallback="escalate",
)


@tool(effect="write", needs_approval=lambda amount: amount > 500)
def refund(order_id: str, amount: Decimal) -> str:
    return payments.refund(order_id, amount)


@workflow
async def claim(message: str) -> str:
    found = await checks(message)
    if not (found["shipment"] == "damaged" and found["policy"] == "refund if damaged"):
        return await reply("The claim is denied.")
    return await reply(await refund(found["order"].id, found["order"].paid))


sorter = Agent("sorter", MODEL, instructions="What does the customer want?")
flow = route(sorter, {"refund": claim, "status": shipment})

if __name__ == "__main__":
    main(flow, INPUT)

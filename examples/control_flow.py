"""Thirteen checks of who picks the next step, and of what happens when one comes back empty.

The job is to read a ticket and a labelling policy, and propose a label. Applying the label needs approval, so
no case changes the ticket. The model is scripted, because these check control flow and not judgement.
"""

import asyncio

from common import outcome, print_trace

from remit import Agent, Budget, Context, Runtime, ToolError, tool
from remit.patterns import chain, parallel, route, rules
from remit.testing import Call, ScriptedModel


def fetch(ctx, name, record):
    if ctx.data.get("down") == name:
        raise ToolError(f"The {name} cannot be read.")
    return record


@tool(effect="read")
def read_ticket(ctx: Context, id: str = "T100") -> dict:
    return fetch(ctx, "ticket", {"id": id, "version": 1})


@tool(effect="read")
def read_policy(ctx: Context, _: object = None) -> str:
    return fetch(ctx, "policy", "P1: a ticket about a charge is labelled billing.")


@tool(effect="read")
def read_docs(ctx: Context, _: object = None) -> str:
    return fetch(ctx, "docs", "Restart the app.")


@tool(effect="write")
def apply_label(ticket: str, version: int, label: str) -> None:
    raise AssertionError("Nobody approved this.")


async def propose(evidence):
    await apply_label("T100", 1, "billing")


in_order = chain(lambda _: "T100", read_ticket, read_policy, propose)
by_keyword = route(
    rules({"billing": ["charged"], "technical": ["crash"]}),
    {
        "billing": chain(read_policy, propose, name="billing"),
        # A join of one is the short way to say what happens when that one fails.
        "technical": parallel({"docs": read_docs}, on_failure="escalate", name="technical"),
    },
)
together = chain(lambda _: "T100", parallel({"ticket": read_ticket, "policy": read_policy}), propose)


def loop(*script, **limits):
    agent = Agent("labeller", ScriptedModel(script), tools=[read_policy], require=[read_policy], **limits)
    return chain(agent, propose)


LOOK = Call("read_policy")

# A name, the step, the ticket's text, and which system is down.
CASES = [
    ("chain: all well", in_order, "", None),
    ("chain: the ticket cannot be read", in_order, "", "ticket"),
    ("route: one match", by_keyword, "I was charged twice", None),
    ("route: two matches", by_keyword, "I was charged after a crash", None),
    ("route: no match", by_keyword, "Hello", None),
    ("route: the chosen route fails", by_keyword, "It is a crash", "docs"),
    ("loop: looks, then finishes", loop(LOOK, "billing"), "", None),
    ("loop: three lookups, with a cap of two", loop(LOOK, LOOK, LOOK, budget=Budget(tool_calls=2)), "", None),
    ("loop: finishes without looking", loop("billing"), "", None),
    ("loop: a cap of one turn", loop(LOOK, "billing", max_turns=1), "", None),
    ("loop: looks, then falls silent", loop(LOOK, ""), "", None),
    ("parallel: all well", together, "", None),
    ("parallel: the policy cannot be read", together, "", "policy"),
]


async def check(step, text, down):
    async with Runtime(":memory:", strict=True) as runtime:
        run = await runtime.run(step, text, context={"down": down})
        return run, await runtime.trace(run.id)


async def main():
    for name, *case in CASES:
        run, trace = await check(*case)
        print(f"== {name}")
        print_trace(trace)
        print(outcome(run), end="\n\n")


if __name__ == "__main__":
    asyncio.run(main())

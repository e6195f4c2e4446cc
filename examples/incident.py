"""swarm: two engineers investigate an incident from a shared board, and post what to check next."""

from typing import Literal

from common import MODEL, main

from remit import Agent, Budget, tool
from remit.patterns import swarm

INPUT = ["Check the checkout log for errors.", "Check the deploys log for changes before 09:02."]

LOGS = {
    "checkout": "09:02 ERROR timeout while waiting for a database connection",
    "deploys": "08:58 deployed checkout 4.2, which lowers the connection pool from 50 to 5",
    "database": "09:02 healthy, 5 connections in use",
}


@tool(effect="read")
def read_log(name: Literal["checkout", "deploys", "database"]) -> str:
    """The last lines of a log."""
    return LOGS[name]


engineer = Agent(
    "engineer",
    MODEL,
    instructions="Read one log, and say what it shows. Post a new task only for a log that nobody has read.",
    tools=[read_log],
    require=[read_log],
    max_turns=4,
    max_output_tokens=200,
)

flow = swarm({"ana": engineer, "bo": engineer}, max_tasks=6, budget=Budget(model_calls=20), name="incident")

if __name__ == "__main__":
    main(flow, INPUT)

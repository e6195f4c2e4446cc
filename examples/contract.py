"""parallel: review each section of a contract on its own, and name any section that went unread."""

from typing import Literal

from common import MODEL, main
from pydantic import BaseModel, Field

from remit import Agent, workflow
from remit.patterns import parallel

INPUT = """1. Payment. The buyer pays each invoice within 30 days.

2. Renewal. This agreement renews for five years unless the buyer cancels 11 months ahead.

3. Liability. The buyer bears all losses, without limit, including those that the supplier causes."""


class Review(BaseModel):
    reason: str = Field(max_length=200)
    risk: Literal["low", "high"]


reviewer = Agent(
    "reviewer", MODEL, instructions="You act for the buyer. Rate the risk of this section.", output=Review
)
review_all = parallel(reviewer, max_concurrency=4, on_failure=["retry", "escalate"], on_timeout="escalate")


@workflow(name="contract")
async def flow(contract: str) -> dict[str, str]:
    sections = contract.split("\n\n")
    reviews = await review_all(sections)
    return {
        section.split(". ")[1]: reviews[index].risk if index in reviews.results else "not reviewed"
        for index, section in enumerate(sections)
    }


if __name__ == "__main__":
    main(flow, INPUT)

"""Runs an example from stdin in a framework's own environment, on its scripted model."""

import ast
import asyncio
import importlib
import sys


def refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    with open("refunds", "a") as file:
        print(order_id, amount, file=file)
    return "Refunded."


async def main():
    framework = importlib.import_module(f"with_{sys.argv[1]}")
    model = framework.model if sys.argv[1] == "pydantic_ai" else framework.Instant()
    names = {"model": model, "refund": refund}
    await eval(compile(sys.stdin.read(), "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    assert names["reply"] == "Done."


asyncio.run(main())

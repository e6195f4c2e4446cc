"""plan: a model plans a small build, and code checks each artifact before anything depends on it."""

import ast

from common import MODEL, main

from remit import Agent, Budget
from remit.patterns import Plan, PlanStep, plan

INPUT = "Build a Python function that turns a title into a URL slug, and a sentence of documentation for it."


def defines_a_function(code: str) -> str | None:
    """Parses the code, and never runs it."""
    try:
        tree = ast.parse(code.split("```python")[-1].split("```")[0].strip())
    except SyntaxError as error:
        return f"That is not valid Python: {error.msg}."
    return None if any(isinstance(node, ast.FunctionDef) for node in tree.body) else "Define a function."


example = Plan(
    [
        PlanStep("code", "coder", "Write a Python function that adds up a list."),
        PlanStep("docs", "writer", "Describe the function in one sentence.", ["code"]),
    ]
)
planner = Agent(
    "planner",
    MODEL,
    examples=[("Build a function that adds up a list, and document it.", example)],
    max_output_tokens=400,
)
coder = Agent(
    "coder",
    MODEL,
    instructions="Reply with Python code only.",
    description="writes Python",
    max_output_tokens=300,
)
writer = Agent(
    "writer",
    MODEL,
    instructions="Reply with one sentence.",
    description="writes documentation",
    max_output_tokens=150,
)

flow = plan(
    planner,
    [coder, writer],
    gates={"coder": defines_a_function, "writer": lambda text: len(text) < 400 or "Be briefer."},
    max_steps=4,
    budget=Budget(model_calls=12),
    name="build",
)

if __name__ == "__main__":
    main(flow, INPUT)

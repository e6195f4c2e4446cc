"""Writes api.md from the source: `python docs/make_api.py`. A test checks that the page is current."""

import ast
import importlib
import inspect
import re
import textwrap
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
MODULES = """remit remit.patterns remit.memory remit.knowledge remit.events remit.models remit.testing
remit.console remit.integrations.agui remit.integrations.mcp remit.integrations.otel
remit.integrations.temporal remit.technova remit.tables remit.types"""
INTERNAL = {"as_step", "from_json", "to_json", "worst_rates", "model_config", "prefix", "sdk", "default_url"}
INTERNAL |= {"long_cache", "Tool.__init__", "Tool.arguments", "Tool.result", "Tool.spec", "Tool.shape"}
INTERNAL |= {"Chat.__init__"}
INHERITED = {"AsyncRuntime", "Operations", "HostedModel"}
HEAD = """# API reference

These names, and the fields of what they return, are the public API: a program that uses them keeps working.
Anything else may change. `docs/make_api.py` writes this page from the source.
"""


def definition(thing):
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def heading(node, name):
    arguments = re.sub(r"^(self|cls)(, /)?(, )?", "", ast.unparse(node.args)).replace("=", " = ")
    returns = f" -> {ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ""
    if {"property", "cached_property"} & set(map(ast.unparse, node.decorator_list)):
        return f"{name}: {ast.unparse(node.returns)}"
    start = "async " * isinstance(node, ast.AsyncFunctionDef)
    unbroken = re.sub(r"(?<!,) ", "~", f"{start}{name}({arguments}){returns}".replace("'", '"'))
    return textwrap.fill(unbroken, 110, subsequent_indent="    ").replace("~", " ")


def members(kind):
    """Each member's line, and its docstring. Of overloads, the last is the real one."""
    found = {}
    for owner in [base for base in kind.__mro__ if base is kind or base.__name__ in INHERITED]:
        name = ""
        for node in definition(owner).body:
            if isinstance(node, ast.Expr) and name in found:
                found[name] = found[name][0], inspect.cleandoc(node.value.value)
            elif isinstance(node, ast.AnnAssign | ast.Assign):
                name = ast.unparse(getattr(node, "target", None) or node.targets[0])
                found.setdefault(name, ("." + ast.unparse(node).replace("'", '"'), ""))
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                name = node.name
                if any(ast.unparse(each).endswith(".setter") for each in node.decorator_list):
                    continue
                if owner is kind or name not in found:
                    shown = kind.__name__ if name == "__init__" else f".{name}"
                    found[name] = heading(node, shown), ast.get_docstring(node) or ""
    made_with = found.get("__init__", [""])[0]
    for name, (line, doc) in sorted(found.items(), key=lambda item: item[0] != "__init__"):
        hidden = name.startswith("_") and name != "__init__"
        repeats = not doc and name != "__init__" and re.search(rf"[( ]{name}:", made_with)
        if not (hidden or repeats or {name, f"{kind.__name__}.{name}"} & INTERNAL):
            yield line + ("\n" + textwrap.indent(doc, "    # ", lambda _: True) if doc else "")


def entry(name, thing):
    if not (inspect.isclass(thing) or inspect.isfunction(thing)):
        return f"### {name}\n\n{VALUES[name]}\n"
    node = definition(thing)
    lines, bases = [], ""
    if inspect.isclass(thing):
        lines = [] if name in OPAQUE else list(members(thing))
        parents = [base.__name__ for base in thing.__mro__[1:] if base.__name__ in BASES]
        parents += [
            base.id for base in node.bases if getattr(base, "id", "").endswith(("Options", "Setting"))
        ]
        bases = f" ({parents[0]})" if parents else ""
    else:
        lines = [heading(node, name)]
    block = "```text\n" + "\n".join(lines) + "\n```" if lines else ""
    return "\n\n".join(filter(None, [f"### {name}{bases}", ast.get_docstring(node), block])) + "\n"


BASES = {"Step", "Model", "Event", "RemitError", "Exception", "BaseModel", "Protocol"}
OPAQUE = {
    "Proposal",
    "Scope",
    "Steppable",
    "ToolDecorator",
    "WorkflowDecorator",
    "SyncRuntime",
    "SyncChat",
    "Branch",
}
"""Only their names are public, or what their docstrings say."""
VALUES = {
    "Effect": '"read", "idempotent" or "write".',
    "Status": "What `Run.status` can be.",
    "WriteState": "What `LedgerEntry.state` can be.",
    "StepLike": "The type of a step, a tool or a plain function of one input.",
    "Message": "A `UserMessage`, `Reply` or `ToolResult`.",
    "MODEL_CHECKS": "The async checks that every adapter must pass. Each takes a `Model`.",
    "CUSTOMER": "The id of the sample shop's customer.",
    "DEFAULT_MODEL": "The model string of the desk's agents.",
    "SAMPLES": "The demo's three messages.",
    "agent_support": "The agent desk's workflow, for a chat. It needs the same as `support`.",
    "support": "The rules desk's workflow. It needs a `customer` in the context, and a `Shop` as deps.",
}


def page():
    parts, seen = [HEAD], set()
    for module in map(importlib.import_module, MODULES.split()):
        parts.append(f"## {module.__name__}\n\n{inspect.getdoc(module)}\n")
        for name in module.__all__:
            if id(thing := getattr(module, name)) not in seen:
                seen.add(id(thing))
                parts.append(entry(name, thing))
    return re.sub(r" +\n", "\n", "\n".join(parts))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

"""A run's trace as a tree, with tokens, cost and time down the right."""

from collections.abc import Iterator
from dataclasses import replace

from rich.cells import cell_len

from remit import Node
from remit.cli.output import out, wrap
from remit.cli.views import layout
from remit.display import steps, words

_HEADINGS = ("tokens", "cost", "time")
_NARROWEST = 20


def draw(root: Node) -> None:
    models = sorted({node.name for node in root.walk() if node.kind == "model"})
    root = _tidied(root, name_models=len(models) > 1)
    columns = zip(_HEADINGS, *(_figures(node) for node in root.walk()), strict=True)
    widths = [max(map(len, column)) + 2 for column in columns]
    left = out.width - sum(widths)

    def aligned(figures: tuple[str, ...]) -> str:
        return "".join(map(str.rjust, figures, widths))

    out.line((" " * left + aligned(_HEADINGS), "dim"))
    for node, branch, below in _rows(root, "", ""):
        remark, hang = node.kind in steps.REMARKS, below + ("│ " if node.children else "  ")
        room = max((out.width if remark else left) - len(hang), _NARROWEST)
        tags = f" [{', '.join(tags)}]" if (tags := steps.tags(node)) else ""
        for number, line in enumerate(wrap(steps.title(node) + tags, room)):
            guide, text = hang if number else branch, line.removesuffix(tags)
            figures = " " * (left - len(guide) - cell_len(line)) + aligned(_figures(node))
            after = line[len(text) :] + ("" if number else figures)
            out.line((guide, "dim"), (text, layout.style(node)), (after, "dim"))
        for reason in steps.reasons(node):
            out.say(reason, "italic", lead=(hang, "dim"), hang=(hang, "dim"))
    out.line()
    if len(models) == 1:
        out.say(f"Model: {models[0]}", "dim")
    out.say(words.totals(root.usage), "dim")
    layout.explain_marks(root.usage)


def _tidied(node: Node, name_models: bool) -> Node:
    """Without the rows that only repeat their parent, and with a reason said once, where it arose."""
    if len(node.children) == 1:
        [only] = node.children
        if node.kind == "run":
            node = replace(node, kind=only.kind, children=only.children)
        elif node.kind in ("step", "scope") and (node.name, node.status) == (only.name, only.status):
            return _tidied(only, name_models)
        elif (node.kind, only.kind, only.status) == ("agent", "model", "done") and not name_models:
            node = replace(node, children=[])
    if node.kind == "model" and not name_models:
        node = replace(node, name="model")
    troubles = (
        each
        for child in node.children
        for each in child.walk()
        if each.status != "done" or each.kind == "limit"
    )
    repeated = any(each.message and node.message.endswith(each.message) for each in troubles)
    children = [_tidied(child, name_models) for child in node.children]
    return replace(node, message="" if repeated else node.message, children=children)


def _rows(node: Node, branch: str, below: str) -> Iterator[tuple[Node, str, str]]:
    """Each node, with the guide lines that lead to it and those that pass below it."""
    yield node, branch, below
    for child in node.children:
        last = child is node.children[-1]
        yield from _rows(child, below + ("└ " if last else "├ "), below + ("  " if last else "│ "))


def _figures(node: Node) -> tuple[str, str, str]:
    usage = node.usage
    spent = (words.tokens(usage), words.cost(usage)) if usage.model_calls else ("", "")
    return *spent, words.duration(node.seconds)

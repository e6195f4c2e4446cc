"""What a step can do, and the most that it can use, worked out without running it."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from math import inf
from types import CodeType, ModuleType
from typing import Any, get_origin

from remit import Agent, Budget, Step, StepLike, Tool
from remit.controls.budget import with_defaults
from remit.controls.gate.execute import MAX_TRIES
from remit.controls.signature import Signature
from remit.controls.step import Steppable
from remit.journal.store import Store
from remit.models.names import with_fallbacks
from remit.runtime.runner import Models, Runner
from remit.testing import exposure

MAX_DEPTH = 40
_DIMENSIONS = ("model_calls", "tool_calls", "tokens", "usd")
_ENDLESS = Decimal(inf)

Amounts = dict[str, Decimal]
"""Each dimension, and the most `call_tokens` and `call_usd` of one model call."""

_NONE: Amounts = dict.fromkeys((*_DIMENSIONS, "call_tokens", "call_usd"), Decimal(0))
_UNKNOWN: Amounts = dict.fromkeys(_NONE, _ENDLESS)


@dataclass
class Explanation:
    """What `explain` returns: a step or tool, and below it what it may call.

    Attributes:
        name: The name of the step or tool.
        kind: What it is, such as "agent" or "chain".
        notes: What to know about it, such as that it needs approval.
        children: What it may call.
        times: The most times that its parent can call it, which may be infinity.
        hidden: Whether it is plain code, whose calls cannot be worked out. Its `children` are then only those
            that the code names, and its `bound` is its budget.
    """

    name: str
    kind: str
    notes: list[str] = field(default_factory=list)
    children: list["Explanation"] = field(default_factory=list)
    times: float = 1
    hidden: bool = False
    _most: Amounts = field(default_factory=lambda: _NONE, repr=False)
    _write: Tool[..., Any] | None = field(default=None, repr=False)

    @property
    def caps(self) -> list[exposure.CapBound]:
        """For each cap on its writes, the most that they can move unasked.

        Like `unbounded`, it knows only those tools that `hidden` code names.
        """
        return exposure.cap_bounds(node._write for node in self.walk() if node._write)

    @property
    def unbounded(self) -> dict[str, str]:
        """The writes that can run unasked with no cap to bound them, each with the reason."""
        return exposure.unbounded(node._write for node in self.walk() if node._write)

    @property
    def bound(self) -> Budget:
        """The most that one call of it can use. A dimension is None where nothing limits it."""
        known: dict[str, Any] = {
            name: self._most[name] for name in _DIMENSIONS if self._most[name] != _ENDLESS
        }
        return Budget(**known)

    def walk(self) -> Iterator["Explanation"]:
        """Go through the tree, parents first.

        Yields:
            This node, and then every node below it.
        """
        yield self
        for child in self.children:
            yield from child.walk()

    def mermaid(self) -> str:
        """Draw the tree.

        Returns:
            The source of a Mermaid flowchart.
        """
        nodes = {id(node): f"n{number}" for number, node in enumerate(self.walk())}
        lines = ["flowchart LR"]
        for node in self.walk():
            label = "<br>".join(map(_mermaid_text, [node.name, ", ".join([node.kind, *node.notes])]))
            lines.append(f'  {nodes[id(node)]}["{label}"]')
            for child in node.children:
                arrow = (
                    "-.->"
                    if node.hidden
                    else "-->"
                    if child.times in (1, inf)
                    else f'-->|"up to {child.times}"|'
                )
                lines.append(f"  {nodes[id(node)]} {arrow} {nodes[id(child)]}")
        return "\n".join(lines)


def _mermaid_text(text: str) -> str:
    return "".join(each if each.isalnum() or each in " ,.-_$" else f"#{ord(each)};" for each in text)


def explain(step: StepLike[Any, Any], *, models: Models | None = None) -> Explanation:
    """Work out what a step may call, what needs approval and the most that it can use, without running it.

    A crash or a retry can repeat calls, and then only the budgets hold.

    Args:
        step: The agent, workflow or pattern to explain.
        models: Models to use in place of the agents' own, as for `Runtime`. Their prices give the bound on
            money.

    Returns:
        The tree of steps and tools, with this step at its root.
    """
    step = Step.of(step)
    found = _Explainer(models).of(step, (), frozenset(), False)
    return replace(found, _most=_within(found._most, with_defaults(None, step.budget)[0]))


class _Explainer:
    def __init__(self, models: Models | None) -> None:
        self._pick = Runner(Store(":memory:"), [], None, models).pick_model

    def of(self, part: Any, above: tuple[Any, ...], writers: frozenset[str], read_only: bool) -> Explanation:
        if isinstance(part, Tool):
            return _tool(part, read_only)
        if not isinstance(part, Step):
            part = (
                Step(lambda input: None, name=getattr(part, "__name__", "check").strip("<>"), kind="check"),
                part,
            )
        step, fn = part if isinstance(part, tuple) else (part, part._given.get("fn"))
        if len(above) > MAX_DEPTH or (fn or step) in above:
            return Explanation(step.name, step.kind, ["again"], hidden=True, _most=_UNKNOWN)
        writers |= frozenset(step.writers or ())
        read_only |= step.name not in writers if step.read_only == "unless_named" else bool(step.read_only)
        node = Explanation(step.name, step.kind, ["read-only"] * bool(step.read_only and read_only))
        shape: Any = step.shape
        if isinstance(step, Agent):
            node._most = self._own_calls(step, node)
            shape = [(list(step.tools), inf), *((check, step.max_turns) for check in step.check)]
        elif shape is None:
            node.hidden = _may_call(fn)
            node._most = _UNKNOWN if node.hidden else _NONE
            shape = [(_named_in(fn), inf)] if node.hidden else []
            node.notes += ["plain code hides its shape"] * node.hidden
        # A pattern's own function stands in for each of its scopes, so it is no sign of recursion.
        above = (*above, fn if step.shape is None and fn else step)
        for given, times in shape:
            choices = [
                self.of(each, above, writers, read_only)
                for each in (given if isinstance(given, list) else [given])
            ]
            node._most = _plus(node._most, [choice._most for choice in choices], times)
            node.children += [_tidied(c, times) for c in choices if c.kind != "check" or c.hidden]
        if step.budget:
            node._most = _within(node._most, step.budget)
            limits = ", ".join(f"{name}={limit}" for name, limit in step.budget.limits.items())
            node.notes.append(
                f"budget {limits}" + ", which a person can raise" * (step.budget.when_spent == "ask")
            )
        return node

    def _own_calls(self, agent: Agent[Any], node: Explanation) -> Amounts:
        chain = with_fallbacks(self._pick(agent.name, agent.model))
        node.notes.append(chain[0].name)
        most, turns = _NONE, agent.max_turns * (1 if agent.compact_after is None else 2)
        for model in chain:
            window = model._window()
            tokens = Decimal(window or inf), Decimal(agent.max_output_tokens)
            rates = model.price.worst_rates(window or 2**62) if model.price else (_ENDLESS, _ENDLESS)
            usd = _times(tokens[0], rates[0]) + _times(tokens[1], rates[1])
            one = {"model_calls": Decimal(1), "tokens": tokens[0] + tokens[1], "usd": usd}
            one |= {"call_tokens": one["tokens"], "call_usd": usd}
            most = _plus(most, [_NONE | one], turns * model.max_attempts)
        return most


def _tool(tool: Tool[..., Any], read_only: bool) -> Explanation:
    approval = "may need approval" if "needs_approval" in tool.hooks else "needs approval"
    notes = (
        [approval + f" from {tool.audience}" * bool(tool.audience)]
        if tool.needs_approval
        else ["no approval"] * (tool.writes and not tool.approvals)
    )
    for each in tool.approvals:
        people = f"{each.count} people in " * (each.count > 1)
        notes.append(f"{'may need' if each.when else 'needs'} approval from {people}{each.audience}")
    notes += [f"capped by {each.cap.name}" for each in tool.caps]
    notes += [f"{name} needs a source" for name in tool.needs_source]
    notes = ["refused here"] if read_only and tool.writes else notes + ["guarded"] * ("guard" in tool.hooks)
    tries = {"read": 1, "write": MAX_TRIES, "idempotent": MAX_TRIES**2}[tool.effect]
    most = _NONE | {"tool_calls": Decimal(tries)}
    return Explanation(
        tool.name, tool.effect, notes, _most=most, _write=tool if tool.writes and not read_only else None
    )


def _tidied(node: Explanation, times: float) -> Explanation:
    """Without a level that only wraps one thing of the same name."""
    if (
        node.kind in ("step", "scope")
        and not node.notes
        and [child.name for child in node.children] == [node.name]
    ):
        node, times = node.children[0], times * node.children[0].times
    return replace(node, times=times)


def _times(amount: Decimal, factor: float | Decimal) -> Decimal:
    return amount * Decimal(factor) if amount and factor else Decimal(0)


def _plus(most: Amounts, choices: list[Amounts], times: float) -> Amounts:
    worst = {name: max(each[name] for each in (_NONE, *choices)) for name in most}
    return {
        n: most[n] + _times(worst[n], times) if n in _DIMENSIONS else max(most[n], worst[n]) for n in most
    }


def _within(most: Amounts, budget: Budget) -> Amounts:
    limits = {} if budget.when_spent == "ask" else budget.limits
    most = {name: min(amount, Decimal(limits.get(name, inf))) for name, amount in most.items()}
    return most | {n: min(most[n], _times(most[f"call_{n}"], most["model_calls"])) for n in ("tokens", "usd")}


def _may_call(fn: Any) -> bool:
    """A function that is not async can make a call only by returning it, to be awaited."""
    if not inspect.isroutine(fn) or inspect.iscoroutinefunction(fn) or hasattr(fn, "__wrapped__"):
        return not isinstance(fn, type)
    returns = getattr(fn, "__annotations__", {}).get("return", Any)
    returns = get_origin(returns) or returns
    if returns is None or (isinstance(returns, type) and returns not in (Any, object)):
        return hasattr(returns, "__await__")
    if "|" in str(getattr(fn, "__annotations__", {}).get("return", "")):
        return any(word in str(fn.__annotations__["return"]) for word in ("Any", "Awaitable", "Coroutine"))
    if inspect.ismethod(fn) or Signature(fn).context:
        return True
    return any(not isinstance(each, str | float | int | Decimal | type | None) for each in _names(fn))


def _names(fn: Any) -> Iterator[Any]:
    """The values that a function's code refers to from outside."""
    if not inspect.isfunction(fn := inspect.unwrap(fn)):
        return
    yield from (*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values())
    for cell in fn.__closure__ or ():
        if "empty" not in repr(cell).rpartition(": ")[2]:
            yield cell.cell_contents
    codes, names = [fn.__code__], list[str]()
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        names += code.co_names
    for value in (fn.__globals__[name] for name in names if name in fn.__globals__):
        yield value
        if isinstance(value, ModuleType):
            yield from (vars(value)[name] for name in names if name in vars(value))


def _named_in(fn: Any) -> list[Steppable]:
    """The steps and tools that a function names, or that those of its own package which it names do."""
    found: dict[int, Steppable] = {}
    home = str(getattr(fn, "__module__", "")).rpartition(".")[0]
    functions = [fn]
    for function in functions:
        for value in _names(function):
            for each in (
                value.values()
                if isinstance(value, Mapping)
                else value
                if isinstance(value, list | tuple)
                else [value]
            ):
                if isinstance(each, Steppable):
                    found[id(each)] = each
                elif (
                    inspect.isfunction(each)
                    and each.__module__.rpartition(".")[0] == home
                    and each not in functions
                ):
                    functions.append(each)
    return list(found.values())

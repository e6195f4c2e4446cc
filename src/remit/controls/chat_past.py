"""What a run knows of the other runs of its chat. Its journal says how far it had read, so replay agrees."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

from remit.controls.budget import TIME, Account
from remit.controls.budget import amount as amount_of
from remit.controls.context import Read, Write
from remit.controls.definition import ToolDefinition
from remit.controls.provenance.sources import texts_in
from remit.controls.reads import typed_or_plain
from remit.engine.codec import ANY
from remit.journal.calls import Succeeded
from remit.journal.chat_content import Answered, Called, Compacted, DidRead, UserSaid, Wrote
from remit.journal.chat_entries import END, Entry, Kinds
from remit.journal.chat_log import RAISED
from remit.journal.chat_records import ChatRecord
from remit.journal.events import CaughtUp


class ChatPast:
    """
    Args:
        record: Where the chat's entries are read from.
        find_tools: Gives those of the run's step. They say of what types the stored values are.
    """

    def __init__(self, record: ChatRecord, find_tools: Callable[[], Iterable[ToolDefinition]]) -> None:
        self.record, self._find_tools = record, find_tools
        self.position = 0
        self.was_taken_over = False
        """Whether staff had the chat when this run's message had its turn."""
        self.answers: list[tuple[str, Any]] = []
        """The questions that this run has put to the user, with their answers."""
        self._first: int | None = None
        self._spent: dict[str, Decimal] = {}
        self._account: Account | None = None
        self._called: dict[str, ToolDefinition] = {}
        self._so_far: _SoFar | None = None

    def catch_up(self, event: CaughtUp) -> None:
        if self._first is None:
            self._first, self.was_taken_over = event.position, event.taken_over
        self.move_to(event.position)
        self._charge(-1)
        self._spent = {name: Decimal(amount) for name, amount in event.spent.items()}
        self._charge(1)

    def move_to(self, position: int) -> None:
        self.position, self._so_far = max(position, self.position), None

    def share_budget(self, account: Account) -> None:
        """The budget is for the whole chat, so it is charged with what the other runs use."""
        self._account = account
        self._charge(1)

    def shares(self, account: Account) -> bool:
        return account is self._account

    def _charge(self, sign: int) -> None:
        if not (account := self._account):
            return
        for name, amount in self._spent.items():
            if (dimension := name.removeprefix(RAISED)) != name:
                if dimension in account.limits:
                    account.limits[dimension] = max(account.limits[dimension], amount_of(dimension, amount))
            elif name == TIME:
                account.opened -= sign * float(amount)
            else:
                account.spent[name] += sign * (amount if name == "usd" else int(amount))
        if on_change := getattr(account, "on_change", None):  # it is gone once the scope has been left
            on_change()

    def history(self) -> list[Entry]:
        """The other runs' entries that models are to be sent. Those that have been closed are among them."""
        return [
            each
            for each in self.record.history(self._first or 0, self.position)
            if each.seq <= self.position
            and (each.run != self.record.run or isinstance(each.content, Compacted))
        ]

    def standing(self, kinds: Kinds, position: int, newest: int = END) -> list[Entry]:
        """The other runs' entries of these kinds, from the whole chat as it was at a position."""
        found = self.record.of_kinds(kinds, position, newest)
        return [each for each in found if each.run != self.record.run and each.stands_at(position)]

    def so_far(self) -> "_SoFar":
        self._so_far = self._so_far or _SoFar(self, self.position)
        return self._so_far

    def note_tool(self, tool: ToolDefinition) -> None:
        """The step may reach a tool in a way that `find_tools` cannot see."""
        if tool.name not in self._called:
            self._called[tool.name], self._so_far = tool, None

    @cached_property
    def _known(self) -> dict[str, ToolDefinition]:
        return {name: tool for tool in self._find_tools() for name in (*tool.formerly, tool.name)}

    def typed(self, call: Called) -> tuple[str, dict[str, Any], Any]:
        """Its tool's name today, its arguments and its result. What no longer fits its type is JSON."""
        tool = self._called.get(call.tool) or self._known.get(call.tool)
        arguments, result = call.arguments, call.result
        if call.exact_arguments:
            with suppress(ValueError):
                arguments = (tool.arguments if tool else ANY).load(None, call.exact_arguments)
        if tool:
            result = typed_or_plain(tool, Succeeded(call.result, call.has_result, exact=call.exact_result))
        return tool.name if tool else call.tool, arguments, result


class _SoFar:
    """For a `Context`."""

    def __init__(self, past: ChatPast, position: int) -> None:
        self._past, self._position = past, position

    @cached_property
    def writes(self) -> tuple[Write, ...]:
        return tuple(Write(*each) for each in self._calls(Wrote))

    @cached_property
    def reads(self) -> tuple[Read, ...]:
        return tuple(Read(*each) for each in self._calls(DidRead))

    @cached_property
    def said(self) -> tuple[str, ...]:
        texts: list[str] = []
        for entry in self._past.standing([UserSaid, Answered], self._position):
            match entry.content:
                case UserSaid(input=given, trusted=True) | Answered(value=given, by_the_user=True):
                    texts += texts_in(given, keys=False)
        return tuple(texts)

    def _calls(self, kind: type[Wrote | DidRead]) -> Iterator[tuple[str, dict[str, Any], Any]]:
        for entry in self._past.standing([kind], self._position):
            assert isinstance(entry.content, Called)
            yield self._past.typed(entry.content)

"""What a run's events add to its chat. As with the ledger, the chat cannot then disagree with the journal."""

from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal

from remit.journal import chat_entries
from remit.journal.batches import Connection
from remit.journal.calls import Succeeded, ToolUse
from remit.journal.chat_content import (
    Asked,
    Content,
    DidRead,
    InDoubt,
    Raised,
    Replied,
    Undone,
    Vouched,
    Wrote,
)
from remit.journal.chat_entries import OpenChat
from remit.journal.encoding import dumps
from remit.journal.events import Call, Dropped, End, Event, Posted, Result, Retry, Wake, cost_of
from remit.journal.requests import is_for_a_chats_user
from remit.journal.write_log import WriteRecord

RAISED = "limit "
"""Among a chat's totals, this and a dimension name the limit that a person has raised it to."""

_COUNTED = ("usd", "tokens", "model_calls", "tool_calls")


@dataclass(frozen=True)
class _Add:
    content: Content
    key: str | None = None


@dataclass(frozen=True)
class _Close:
    """Closes this run's entries with a key. With an `id`, only those about that write."""

    key: str
    id: str | None = None


@dataclass
class ChatChanges:
    """What one commit changes."""

    chat: str
    steps: list[_Add | _Close] = field(default_factory=list)
    spent: dict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    raised: list[Raised] = field(default_factory=list)

    def save(self, db: Connection, run: int) -> None:
        chat = OpenChat(db, self.chat)
        for step in self.steps:
            if isinstance(step, _Add):
                chat.add(step.content, run, step.key)
                continue
            for entry in chat_entries.with_key(db, chat.num, step.key):
                if entry.run == run and step.id in (None, getattr(entry.content, "id", None)):
                    chat.close(entry)
        for name, amount in self.spent.items():
            chat.spent[name] = str(Decimal(chat.spent.get(name, 0)) + amount)
        for each in self.raised:
            name = RAISED + each.dimension
            chat.spent[name] = str(max(Decimal(chat.spent.get(name, 0)), Decimal(each.limit)))
        chat.save()


class ChatLog:
    def __init__(self, chat: str, *, is_guarded: bool) -> None:
        """The calls of another framework's agent have no replies, and share no budget."""
        self._changes, self._is_guarded = ChatChanges(chat), is_guarded
        self.spent: dict[str, Decimal] = defaultdict(Decimal)
        """The run's own part of the chat's totals."""
        self._calls: dict[str, Call] = {}
        """By id, those whose end will change the chat."""
        self._exact_arguments: dict[str, object] = {}
        self._writes: dict[str, Wrote | InDoubt | Undone | None] = {}
        """By id, what the chat now says of each write."""
        self._posted: set[str] = set()

    def take_changes(self) -> ChatChanges | None:
        changes, self._changes = self._changes, ChatChanges(self._changes.chat)
        return changes if changes.steps or changes.spent or changes.raised else None

    def feed(self, event: Event, writes: list[WriteRecord]) -> None:
        """Take in the run's next event, and the writes that it has changed."""
        if not self._is_guarded:
            self._count(event)
        match event:
            case Call(reused=False):
                self._called(event)
            case Result() | Dropped() if event.call in self._calls:
                self._ended(self._calls.pop(event.call), event)
            case Posted(content=Raised() as raised):
                self._changes.raised.append(raised)
            case Retry(budget=dict() as limits):
                self._changes.raised += [
                    Raised(each.dimension, str(limits[each.dimension])) for each in event.spent
                ]
            case Posted():
                self._post(event)
            case End():
                for call in self._calls.values():
                    self._ended(call, None)
                self._calls.clear()
                if event.status == "done" and event.output not in (None, "") and not self._is_guarded:
                    self._add(Replied(event.output if isinstance(event.output, str) else dumps(event.output)))
        for write in writes:
            if not write.undoes:
                self._show(write)

    def _count(self, event: Event) -> None:
        more: dict[str, Decimal] = {}
        if cost := cost_of(event):
            more = {name: Decimal(getattr(cost, name)) for name in _COUNTED}
        if isinstance(event, Wake | Result | End):
            more["active_seconds"] = round(Decimal(event.active), 3) - self.spent["active_seconds"]
        for name, amount in more.items():
            if amount > 0:
                self.spent[name] += amount
                self._changes.spent[name] += amount

    def _add(self, content: Content, key: str | None = None) -> None:
        self._changes.steps.append(_Add(content, key))

    def _called(self, call: Call) -> None:
        if isinstance(call.action, ToolUse) and call.action.intent:
            self._exact_arguments[call.action.intent.key] = call.action.exact
        elif call.kind in ("tool", "vouches"):
            self._calls[call.id] = call
        elif request := call.request:
            self._calls[call.id] = call
            for_the_user = is_for_a_chats_user(request)
            message = request.message if for_the_user else None
            if message and request.kind == "question" and "refused" in request.details:
                message = f"That answer could not be used. {message}"
            asked = Asked(request.id, request.kind, for_the_user, message, request.tool, request.arguments)
            self._add(asked, request.id)

    def _ended(self, call: Call, end: Result | Dropped | None) -> None:
        if call.request:
            self._changes.steps.append(_Close(call.request.id))
        elif isinstance(end, Result) and isinstance(result := end.outcome, Succeeded):
            if isinstance(use := call.action, ToolUse):
                self._add(DidRead(call.name, use.arguments, result.value, True, use.exact, result.exact))
            elif result.value:
                self._add(Vouched(result.value))

    def _post(self, event: Posted) -> None:
        if event.key in self._posted:
            self._changes.steps.append(_Close(event.key))
        self._posted.add(event.key)
        if event.content and not isinstance(event.content, Raised):
            self._add(event.content, event.key)

    def _show(self, write: WriteRecord) -> None:
        was, now = self._writes.get(write.id), self._content_of(write)
        if now == was:
            return
        self._writes[write.id] = now
        if was:
            self._changes.steps.append(_Close(write.call_key, write.id))
        if now:
            self._add(now, None if isinstance(now, Undone) else write.call_key)

    def _content_of(self, write: WriteRecord) -> Wrote | InDoubt | Undone | None:
        if write.state in ("started", "unknown"):
            return InDoubt(write.id, write.tool, write.arguments)
        if write.state == "undone":
            return Undone(write.tool, write.arguments)
        if write.state == "not_done":
            return None
        result, exact = write.result or Succeeded(has_value=False), self._exact_arguments.get(write.id)
        return Wrote(
            write.tool, write.arguments, result.value, result.has_value, exact, result.exact, write.id
        )

"""A chat as its user sees it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from remit.agent.content import as_parts, split_files, user_message
from remit.errors import UsageError
from remit.journal import chat_entries, chats
from remit.journal.batches import Connection
from remit.journal.chat_content import Answered, Asked, Queued, Replied, StaffSaid, UserSaid
from remit.journal.chat_entries import END, Entry
from remit.journal.encoding import dumps
from remit.journal.requests import Request
from remit.models import File

MAX_CHARACTERS = 100_000
"""Of a message's text. Its files have the limit of any input."""


@dataclass(frozen=True)
class ChatMessage:
    """One message of a chat.

    Attributes:
        id: The one that a user's message was sent with. Any other message has one of Remit's.
        role: Who wrote it.
        text: An output that is not text is here as JSON.
        at: When it was stored.
        files: Those that the user sent with it.
        by: The name of the member of staff who wrote it.
        request: If it puts a question or a choice to the user, that request, for as long as it is open.
    """

    id: str
    role: Literal["user", "assistant", "staff"]
    text: str
    at: datetime
    files: tuple[File, ...] = ()
    by: str | None = None
    request: Request | None = None


def read_messages(db: Connection, address: chats.Address) -> list[ChatMessage]:
    if not (row := chats.find(db, address)):
        return []
    return read_page(db, address.id, row["num"]).messages


class Page(NamedTuple):
    messages: list[ChatMessage]
    earlier: int | None
    """The `upto` of the page before, if there may be one."""


def read_page(db: Connection, id: str, chat: int, *, upto: int = END, newest: int = END) -> Page:
    """The messages among the `newest` entries up to a position. Those that await their turn come last."""
    kinds = [UserSaid, Answered, Replied, StaffSaid, Asked]
    said = chat_entries.of_kinds(db, chat, kinds, upto=upto, newest=newest)
    earlier = said[0].seq - 1 if len(said) == newest else None
    if upto == END:
        said += chat_entries.of_kinds(db, chat, [Queued])
    requests = {each.id: each for each in chats.open_requests(db, id)}
    return Page([message for entry in said if (message := _shown(entry, requests))], earlier)


def _shown(entry: Entry, open_requests: dict[str, Request]) -> ChatMessage | None:
    at, own_id = datetime.fromtimestamp(entry.at, UTC), f"remit_{entry.seq}"
    match each := entry.content:
        case UserSaid(id=id, input=said) | Answered(id=id, value=said, by_the_user=True):
            message = user_message(as_parts(said))
            files = tuple(part for part in message.parts if isinstance(part, File))
            return ChatMessage(id, "user", message.text, at, files)
        case Replied():
            return ChatMessage(own_id, "assistant", each.text, at)
        case StaffSaid():
            return ChatMessage(own_id, "staff", each.text, at, by=each.by)
        case Asked(for_the_user=True):
            return ChatMessage(
                each.id, "assistant", each.message or "", at, request=open_requests.get(each.id)
            )
    return None


def check_size(message: Any) -> None:
    """`message` is text, or JSON that may hold files."""
    rest, _ = split_files(message)
    if rest in (None, []) or (isinstance(rest, str) and not rest.strip()):
        raise UsageError("A message cannot be empty.")
    if (length := len(rest if isinstance(rest, str) else dumps(rest))) > MAX_CHARACTERS:
        raise UsageError(f"A message has {length:,} characters, and the limit is {MAX_CHARACTERS:,}.")

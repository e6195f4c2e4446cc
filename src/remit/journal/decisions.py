"""Storing a person's decision."""

from typing import Any

from remit.errors import Conflict
from remit.journal import rows
from remit.journal.batches import LOCKED, Connection
from remit.journal.chat_content import Answered
from remit.journal.chat_entries import OpenChat
from remit.journal.signals import signal


def decide(
    db: Connection, id: str, decision: dict[str, Any], message_id: str | None = None
) -> dict[str, Any]:
    """Store the decision and mark its run ready. Returns the decision that stands.

    Args:
        db: A connection inside a transaction.
        id: The request's.
        decision: A `Decision` as JSON.
        message_id: That of the chat's message which is the answer.
    """
    query = f"SELECT chat FROM runs WHERE num = ?{LOCKED}"
    run = db.execute(query, (rows.find_request(db, id)["run"],)).fetchone()
    row = rows.find_request(db, id)  # again, now that no other decision can come between
    if standing := rows.standing(db, row):
        if any(standing.get(part) != decision.get(part) for part in ("choice", "by", "value", "arguments")):
            raise Conflict(f"Request {id} was already decided: {standing['choice']}, by {standing['by']}.")
        return standing
    if row["state"] != "open":
        raise Conflict(f"Request {id} is closed: its run has ended or gone on without it.")
    signal(db, row["run"])
    if (
        run["chat"]
        and decision.get("value") is not None
        and row["call"].startswith(("question:", "escalation:"))
    ):
        chat, message_id = OpenChat(db, run["chat"]), message_id or f"{id}_answer"
        answer = Answered(message_id, decision["value"], row["audience"] == rows.FOR_THE_USER)
        chat.add(answer, row["run"], message_key(message_id))
        chat.save()
    return rows.record(db, id, decision)


def message_key(id: str) -> str:
    """The key of a message's entry in its chat."""
    return f"message {id}"

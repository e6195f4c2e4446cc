"""A request sorted for reading, and what a person typed as its answer."""

import json
from decimal import Decimal
from typing import Any

from remit import Request
from remit.journal.requests import call_of


def sections(request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
    """The evidence by title, and the details that are left. Neither has the options' calls."""
    shown_elsewhere = ("calls", "recommended", "reasons")  # the message has the reasons
    details = {name: each for name, each in request.details.items() if name not in shown_elsewhere}
    facts, policy = details.pop("facts", {}), details.pop("policy", {})
    record = details.pop("snapshot", _records(request.details.get("calls", {})))
    if details.get("schema") == {"type": "string"}:
        del details["schema"]
    found = {"Facts": facts, "On record": {} if record in facts.values() else record, "Policy": policy}
    return {title: content for title, content in found.items() if content != {}}, details


def typed_value(request: Request, text: str) -> Any:
    schema = request.details.get("schema", {})
    wants_text = any(form.get("type") == "string" for form in schema.get("anyOf", [schema]))
    return text if wants_text else json_or_text(text)


def typed_argument(request: Request, choice: str, name: str, text: str) -> Any:
    """An argument that is stored as text, as money is, stays text."""
    call = call_of(request, choice)
    return text if call and isinstance(call.arguments.get(name), str) else json_or_text(text)


def _records(calls: dict[str, Any]) -> dict[str, Any]:
    """The snapshots that the options' calls rest on, once if they are all the same."""
    records = {option: call["snapshot"] for option, call in calls.items() if "snapshot" in call}
    first = next(iter(records.values()), None)
    return first if isinstance(first, dict) and all(each == first for each in records.values()) else records


def exact_number(number: str) -> float | str:
    """One that a float would round stays text, from which a `Decimal` can be read."""
    return float(number) if Decimal(repr(float(number))) == Decimal(number) else number


def json_or_text(text: str) -> Any:
    try:
        value = json.loads(text, parse_float=exact_number)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    return value

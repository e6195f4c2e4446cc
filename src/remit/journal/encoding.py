"""Events as JSON. Only this and `call_encoding.py` know the stored keys, and `decode` reads every format."""

import json
from dataclasses import asdict
from typing import Any, assert_never

from pydantic_core import to_json

from remit.errors import StoreError
from remit.journal.call_encoding import (
    Json,
    decode_action,
    decode_outcome,
    decode_usage,
    encode_call,
    encode_result,
)
from remit.journal.events import (
    Call,
    Cancelled,
    CarriedOut,
    CaughtUp,
    Created,
    Dropped,
    End,
    Entered,
    Event,
    Exited,
    Forgot,
    LimitHit,
    Note,
    Posted,
    Recorded,
    Remembered,
    Result,
    Retry,
    RetryPoint,
    Settled,
    SpentBudget,
    Stop,
    Wake,
    Warned,
)


def dumps(value: Any) -> str:
    try:
        return to_json(value).decode()
    except ValueError:  # half a surrogate pair has no UTF-8 form, and its backslash form is its JSON escape
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="backslashreplace").decode()


def parse(text: str) -> Any:
    """JSON from the store."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise StoreError("The store is corrupt: a record is not valid JSON. Restore a backup.") from None


def encode(event: Event) -> Json:
    """An event's stored form."""
    data: Json
    match event:
        case Call():
            data = encode_call(event)
        case Result():
            data = encode_result(event)
        case Entered():
            data = {"type": "enter", "after": event.after, "id": event.id, "value": event.setup}
            data |= {"kind": event.kind, "name": event.name, "scope": event.parent}
        case Exited():
            data = {"type": "exit", "after": event.after, "id": event.id}
            if event.status != "done":
                data["status"] = event.status
            if event.message is not None:
                data["message"] = event.message
        case Recorded():
            data = {"type": "value", "after": event.after, "id": event.id, "value": event.value}
        case Settled():
            data = {"type": "settled", "after": event.after, "key": event.key}
        case CarriedOut():
            data = {"type": "carried_out", "after": event.after, "request": event.request}
            data |= _present(write=event.write, reused=event.reused or None, error=event.error)
        case Wake():
            data = {"type": "wake", "at": event.at, "t": event.active}
        case Dropped():
            data = {"type": "drop", "after": event.after, "call": event.call}
            if event.usage is not None:
                data["usage"] = event.usage.to_json()
        case Note():
            data = {"type": "note", "after": event.after, "scope": event.scope}
            data |= {"message": event.message, "source": event.source}
            if event.details:
                data["details"] = event.details
        case LimitHit():
            limit = {"reason": event.reason, "message": event.message, "step": event.step}
            data = {"type": "limit", "after": event.after, "scope": event.scope, "limit": limit}
        case Warned():
            data = {"type": "warning", "after": event.after, "message": event.message}
        case Remembered():
            data = {"type": "remember", "after": event.after, "memory": encode_memory(event)}
        case Forgot():
            data = {"type": "forget", "after": event.after, "key": event.key}
        case Posted():
            data = {"type": "post", "after": event.after, "key": event.key}
        case Cancelled():
            data = {"type": "cancel", "at": event.at, "t": event.active}
        case CaughtUp():
            data = {"type": "chat", "at": event.at, "position": event.position, "spent": event.spent}
            if event.taken_over:
                data["taken_over"] = True
        case Created():
            data = {"type": "created", "at": event.at, "workflow": event.workflow, "version": event.version}
            data |= {"input": event.input, "context": event.context, "subject": event.subject}
            data |= {"budgets": event.budgets, "seed": event.seed, "format": event.format}
            if event.exact_input is not None:
                data["exact_input"] = event.exact_input
            if event.exact_context is not None:
                data["exact_context"] = event.exact_context
            if not event.trust_input:
                data["trust_input"] = False
            if event.chat is not None:
                data["chat"] = event.chat
            if event.is_guarded:
                data["guarded"] = True
        case Retry():
            data = {"type": "retry", "at": event.at, "t": event.active}
            data |= {"to": event.to, "failed": event.failed, "format": event.format}
            if event.budget:
                data |= {"budget": event.budget, "spent": list(map(asdict, event.spent))}
            data |= _present(by=event.by)
        case End():
            data = _encode_end(event)
        case _:
            assert_never(event)
    data["seq"] = event.seq
    return data


def decode(data: Json) -> Event:
    """The event that `encode` stored, in this or an earlier format.

    Raises:
        LookupError, TypeError, ValueError: It is not an event.
    """
    event: Event
    match data["type"]:
        case "call":
            event = Call(
                after=data["after"],
                id=data["id"],
                name=data["name"],
                scope=data["scope"],
                action=decode_action(data),
                reused=data.get("reused", False),
            )
        case "result":
            event = Result(
                at=data["at"],
                active=data["t"],
                call=data["call"],
                outcome=decode_outcome(data),
                usage=decode_usage(data),
                frees=data.get("frees"),
                reused=data.get("reused", False),
                original=data.get("first"),
            )
        case "enter":
            event = Entered(
                after=data["after"],
                id=data["id"],
                kind=data["kind"],
                name=data["name"],
                parent=data["scope"],
                setup=data["value"],
            )
        case "exit":
            status = data.get("status", "done")
            event = Exited(after=data["after"], id=data["id"], status=status, message=data.get("message"))
        case "value":
            event = Recorded(after=data["after"], id=data["id"], value=data["value"])
        case "settled":
            event = Settled(after=data["after"], key=data["key"])
        case "carried_out":
            event = CarriedOut(
                after=data["after"],
                request=data["request"],
                write=data.get("write"),
                reused=data.get("reused", False),
                error=data.get("error"),
            )
        case "wake":
            event = Wake(at=data["at"], active=data["t"])
        case "drop":
            event = Dropped(after=data["after"], call=data["call"], usage=decode_usage(data))
        case "note":
            event = Note(
                after=data["after"],
                scope=data["scope"],
                message=data["message"],
                source=data["source"],
                details=data.get("details", {}),
            )
        case "limit":
            event = LimitHit(after=data["after"], scope=data["scope"], **data["limit"])
        case "warning":
            event = Warned(after=data["after"], message=data["message"])
        case "remember":
            event = Remembered(after=data["after"], **data["memory"])
        case "forget":
            event = Forgot(after=data["after"], key=data["key"])
        case "post":
            event = Posted(after=data["after"], key=data["key"])
        case "cancel":
            event = Cancelled(at=data["at"], active=data["t"])
        case "chat":
            event = CaughtUp(
                at=data["at"],
                position=data["position"],
                spent=data["spent"],
                taken_over=data.get("taken_over", False),
            )
        case "created":
            event = Created(
                at=data["at"],
                workflow=data["workflow"],
                version=data["version"],
                input=data["input"],
                context=data["context"],
                subject=data["subject"],
                budgets=data["budgets"],
                seed=data["seed"],
                exact_input=data.get("exact_input"),
                exact_context=data.get("exact_context"),
                trust_input=data.get("trust_input", True),
                chat=data.get("chat"),
                is_guarded=data.get("guarded", False),
                format=data.get("format", 1),
            )
        case "retry":
            event = Retry(
                at=data["at"],
                active=data["t"],
                to=data["to"],
                failed=data["failed"],
                budget=data.get("budget"),
                spent=_decode_spent(data),
                by=data.get("by"),
                format=data.get("format", 1),
            )
        case "end":
            event = End(
                status=data["status"],
                at=data["at"],
                active=data.get("t", 0),
                output=data.get("output"),
                exact_output=data.get("exact_output"),
                stop=Stop(**data["stop"]) if "stop" in data else None,
                error=data.get("error"),
                traceback=data.get("traceback"),
                remark=data.get("remark"),
                retry=_decode_retry_point(data["retry"]) if "retry" in data else None,
            )
        case other:
            raise ValueError(f"there is no event of type {other!r}")
    event.seq = data["seq"]
    return event


def encode_memory(memory: Remembered) -> Json:
    return {
        "key": memory.key,
        "value": memory.value,
        "source": memory.source,
        "run_id": memory.run_id,
        "stored_at": memory.stored_at,
        "expires_at": memory.expires_at,
    }


def encode_stop(stop: Stop) -> Json:
    return {"reason": stop.reason, "message": stop.message, "partial": stop.partial, "gaps": stop.gaps}


def _present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _encode_end(end: End) -> Json:
    data: Json = {"type": "end", "at": end.at, "t": end.active, "status": end.status}
    if end.status == "done":
        data["output"] = end.output
    if end.stop:
        data["stop"] = encode_stop(end.stop)
    data |= _present(
        exact_output=end.exact_output, error=end.error, traceback=end.traceback, remark=end.remark
    )
    if end.retry:
        data["retry"] = {"to": end.retry.to, "failed": end.retry.failed}
        if end.retry.handler_writes:
            data["retry"]["handler_writes"] = end.retry.handler_writes
        if end.retry.undone:
            data["retry"]["undone"] = end.retry.undone
        if end.retry.spent:
            data["retry"]["spent"] = list(map(asdict, end.retry.spent))
    return data


def _decode_retry_point(data: Json) -> RetryPoint:
    fields: Json = data | {"spent": _decode_spent(data)}
    return RetryPoint(**fields)


def _decode_spent(data: Json) -> list[SpentBudget]:
    return [SpentBudget(**each) for each in data.get("spent", ())]

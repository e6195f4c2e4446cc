"""Events as JSON. No other module knows the stored keys, and `decode` reads every format."""

import json
from typing import Any, assert_never

from pydantic_core import to_json

from remit.errors import StopReason, StoreError
from remit.journal.calls import (
    Action,
    CapUse,
    Doubt,
    Failed,
    FallBack,
    Intent,
    ModelUse,
    NotRun,
    Outcome,
    Pause,
    PoolSpent,
    Reconciled,
    StoredError,
    Succeeded,
    ToolUse,
    Unknown,
)
from remit.journal.events import (
    Call,
    Created,
    Dropped,
    End,
    Entered,
    Event,
    Exited,
    Forgot,
    LimitHit,
    Note,
    Recorded,
    Remembered,
    Result,
    Retry,
    RetryPoint,
    Settled,
    Stop,
    Wake,
    Warned,
)
from remit.journal.requests import Request
from remit.models.usage import Usage

Json = dict[str, Any]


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
            data = _encode_call(event)
        case Result():
            data = _encode_result(event)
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
        case Retry():
            data = {"type": "retry", "at": event.at, "t": event.active}
            data |= {"to": event.to, "failed": event.failed, "format": event.format}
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
                action=_decode_action(data),
                reused=data.get("reused", False),
            )
        case "result":
            event = Result(
                at=data["at"],
                active=data["t"],
                call=data["call"],
                outcome=_decode_outcome(data),
                usage=_decode_usage(data),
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
        case "wake":
            event = Wake(at=data["at"], active=data["t"])
        case "drop":
            event = Dropped(after=data["after"], call=data["call"], usage=_decode_usage(data))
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
                format=data.get("format", 1),
            )
        case "retry":
            event = Retry(
                at=data["at"],
                active=data["t"],
                to=data["to"],
                failed=data["failed"],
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
                retry=RetryPoint(**data["retry"]) if "retry" in data else None,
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


def _encode_end(end: End) -> Json:
    data: Json = {"type": "end", "at": end.at, "t": end.active, "status": end.status}
    if end.status == "done":
        data["output"] = end.output
    if end.exact_output is not None:
        data["exact_output"] = end.exact_output
    if end.stop:
        data["stop"] = encode_stop(end.stop)
    if end.error is not None:
        data["error"] = end.error
    if end.retry:
        data["retry"] = {"to": end.retry.to, "failed": end.retry.failed}
        if end.retry.handler_writes:
            data["retry"]["handler_writes"] = end.retry.handler_writes
    return data


def _decode_usage(data: Json) -> Usage | None:
    return Usage.from_json(data["usage"]) if "usage" in data else None


# Calls


def _encode_call(call: Call) -> Json:
    data: Json = {
        "type": "call",
        "after": call.after,
        "id": call.id,
        "kind": call.kind,
        "name": call.name,
        "scope": call.scope,
    }
    match action := call.action:
        case ModelUse():
            data["model"] = action.model
            data["reserved"] = action.reserved.to_json()
        case ToolUse():
            data["arguments"] = action.arguments
            data["reserved"] = {"tool_calls": 1}
            if action.intent:
                data |= _encode_intent(action.intent)
        case Request():
            data["request"] = action.to_json()
        case str():
            pass
        case _:
            assert_never(action)
    if call.reused:
        data["reused"] = True
    return data


def _encode_intent(intent: Intent) -> Json:
    data: Json = {"effect": intent.effect, "key": intent.key}
    if intent.locked:
        data["lock"] = True
    if intent.once is not None:
        data["once"] = intent.once
    if intent.approved_by is not None:
        data["approved_by"] = list(intent.approved_by)
    if intent.caps:
        data["caps"] = [each.to_json() for each in intent.caps]
    return data


def _decode_action(data: Json) -> Action:
    if data["kind"] == "model":
        return ModelUse(data["model"], Usage.from_json(data["reserved"]))
    if data["kind"] == "tool":
        return ToolUse(data["arguments"], _decode_intent(data) if "effect" in data else None)
    if "request" in data:
        return Request.from_json(data["request"])
    helper: Action = data["kind"]
    return helper


def _decode_intent(data: Json) -> Intent:
    approved_by = tuple(data["approved_by"]) if "approved_by" in data else None
    caps = tuple(map(CapUse.from_json, data.get("caps", ())))
    return Intent(data["effect"], data["key"], data.get("lock", False), data.get("once"), approved_by, caps)


# Results


def _encode_result(result: Result) -> Json:
    data: Json = {"type": "result", "call": result.call, "at": result.at, "t": result.active}
    _add_outcome(data, result.outcome)
    if result.usage is not None:
        data["usage"] = result.usage.to_json()
    if result.frees is not None:
        data["frees"] = result.frees
    if result.reused:
        data["reused"] = True
    if result.original is not None:
        data["first"] = result.original
    return data


def _add_outcome(data: Json, outcome: Outcome) -> None:
    match outcome:
        case Succeeded():
            data["status"] = "ok"
            if outcome.has_value:
                data["value"] = outcome.value
            if outcome.problem is not None:
                data["problem"] = outcome.problem
            if outcome.exact is not None:
                data["exact"] = outcome.exact
        case Failed():
            data |= {"status": "error", "error": encode_error(outcome.error), **_encode_then(outcome.then)}
        case Unknown():
            data["status"] = "lost"
            if outcome.why is not None:
                data["why"] = outcome.why
            if outcome.doubt is not Doubt.DISCONNECTED:
                data["timed_out"] = True
            if outcome.doubt is Doubt.UNANSWERED:
                data["ended"] = True
        case NotRun():
            data["status"] = "again"
        case Reconciled():
            _add_outcome(data, outcome.result or Succeeded(has_value=False))
            data["happened"] = outcome.happened
            if outcome.why is not None:
                data["why"] = outcome.why
            if outcome.too_late_to_land:
                data["too_late_to_land"] = True
            if outcome.ask_again_at is not None:
                data["ask_again_at"] = outcome.ask_again_at
        case _:
            assert_never(outcome)


def _decode_outcome(data: Json) -> Outcome:
    match data["status"]:
        case "ok":
            result = Succeeded(data.get("value"), "value" in data, data.get("problem"), data.get("exact"))
            if "happened" not in data:
                return result
            return Reconciled(
                data["happened"],
                result if data["happened"] else None,
                data.get("why"),
                data.get("too_late_to_land", False),
                data.get("ask_again_at"),
            )
        case "error":
            return Failed(decode_error(data["error"]), _decode_then(data))
        case "lost":
            return Unknown(data.get("why"), _decode_doubt(data))
        case "again":
            return NotRun()
        case other:
            raise ValueError(f"there is no result of status {other!r}")


def _decode_doubt(data: Json) -> Doubt:
    if not data.get("timed_out"):
        return Doubt.DISCONNECTED
    # Format 1 did not say whether the tool's code had ended.
    return Doubt.UNANSWERED if data.get("ended") else Doubt.RUNNING


def _encode_then(then: Pause | FallBack | PoolSpent | None) -> Json:
    match then:
        case Pause():
            return {"pause": then.seconds}
        case FallBack():
            return {"fall_back": True}
        case PoolSpent():
            return {"pool": [str(then.reason), then.message]}
        case None:
            return {}
        case _:
            assert_never(then)


def _decode_then(data: Json) -> Pause | FallBack | PoolSpent | None:
    if "pause" in data:
        return Pause(data["pause"])
    if "fall_back" in data:
        return FallBack()
    if "pool" in data:
        reason, message = data["pool"]
        return PoolSpent(StopReason(reason), message)
    return None


def encode_error(error: StoredError) -> Json:
    data: Json = {"types": error.types, "message": error.message, "args": error.args, "state": error.state}
    if error.lost:
        data["lost"] = error.lost
    if error.members is not None:
        data["members"] = [encode_error(member) for member in error.members]
    return data


def decode_error(data: Json) -> StoredError:
    members = [decode_error(member) for member in data["members"]] if "members" in data else None
    return StoredError(
        data["types"], data["message"], data["args"], data["state"], members, data.get("lost", {})
    )

"""The part of `encoding.py` that knows the stored keys of calls and their results."""

from typing import Any, assert_never

from remit.errors import StopReason
from remit.journal.calls import (
    Action,
    CapUse,
    Doubt,
    EventWait,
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
    TakenOver,
    Then,
    ToolUse,
    Unknown,
)
from remit.journal.events import Call, Result
from remit.journal.requests import Request
from remit.models.usage import Usage

Json = dict[str, Any]


def decode_usage(data: Json) -> Usage | None:
    return Usage.from_json(data["usage"]) if "usage" in data else None


# Calls


def encode_call(call: Call) -> Json:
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
            if action.exact is not None:
                data["exact"] = action.exact
        case EventWait():
            data |= {"key": action.key, "deadline": action.deadline, "schema": action.schema}
            if action.is_for_hand_back:
                data["hand_back"] = True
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
    if intent.undoes is not None:
        data["undoes"] = intent.undoes
    return data


def decode_action(data: Json) -> Action:
    if data["kind"] == "model":
        return ModelUse(data["model"], Usage.from_json(data["reserved"]))
    if data["kind"] == "tool":
        return ToolUse(
            data["arguments"], _decode_intent(data) if "effect" in data else None, data.get("exact")
        )
    if data["kind"] == "event":
        return EventWait(data["key"], data["deadline"], data["schema"], data.get("hand_back", False))
    if "request" in data:
        return Request.from_json(data["request"])
    helper: Action = data["kind"]
    return helper


def _decode_intent(data: Json) -> Intent:
    approved_by = tuple(data["approved_by"]) if "approved_by" in data else None
    caps = tuple(map(CapUse.from_json, data.get("caps", ())))
    return Intent(
        data["effect"],
        data["key"],
        data.get("lock", False),
        data.get("once"),
        approved_by,
        caps,
        data.get("undoes"),
    )


# Results


def encode_result(result: Result) -> Json:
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


def decode_outcome(data: Json) -> Outcome:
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


def _encode_then(then: Then | None) -> Json:
    match then:
        case Pause():
            return {"pause": then.seconds}
        case FallBack():
            return {"fall_back": True}
        case PoolSpent():
            return {"pool": [str(then.reason), then.message]}
        case TakenOver():
            return {"taken_over": True}
        case None:
            return {}
        case _:
            assert_never(then)


def _decode_then(data: Json) -> Then | None:
    if "pause" in data:
        return Pause(data["pause"])
    if "fall_back" in data:
        return FallBack()
    if "taken_over" in data:
        return TakenOver()
    if "pool" in data:
        reason, message = data["pool"]
        return PoolSpent(StopReason(reason), message)
    return None


def encode_error(error: StoredError) -> Json:
    data: Json = {"types": error.types, "message": error.message, "args": error.args, "state": error.state}
    if error.lost:
        data["lost"] = error.lost
    if error.traceback is not None:
        data["traceback"] = error.traceback
    if error.members is not None:
        data["members"] = [encode_error(member) for member in error.members]
    return data


def decode_error(data: Json) -> StoredError:
    members = [decode_error(member) for member in data["members"]] if "members" in data else None
    lost, traceback = data.get("lost", {}), data.get("traceback")
    return StoredError(data["types"], data["message"], data["args"], data["state"], members, lost, traceback)

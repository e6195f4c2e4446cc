"""What the gate's checks can say of a call, and what a person's approval covers."""

from dataclasses import dataclass
from typing import Any, assert_never

from remit.journal.calls import Succeeded


@dataclass(frozen=True)
class Snapshot:
    """The record that an approver is shown."""

    shown: Any
    digest: str


@dataclass(frozen=True)
class Approval:
    """A person's consent to one exact call."""

    by: str
    snapshot: Snapshot | None
    arguments: dict[str, Any]
    """As they were shown them, with their edits. A deploy may have added to the call since."""
    earlier_writes: frozenset[str] = frozenset()
    """The ids of the look-alike writes that they were shown."""
    audience: str | None = None
    """That of the escalation in which it was given."""


@dataclass(frozen=True)
class Go:
    """The call may run."""

    once: str | None = None
    """The hash of the `once` key that was claimed for it."""


@dataclass(frozen=True)
class AlreadyDone:
    """An identical write has used the call's `once` key, so the call gets that write's result."""

    write_id: str
    result: Succeeded


@dataclass(frozen=True)
class Ask:
    """A person must approve the call."""

    snapshot: Snapshot | None


@dataclass(frozen=True)
class Void:
    """The record is not the one that was approved, so a person must approve the call again."""

    snapshot: Snapshot | None


Verdict = Go | AlreadyDone | Ask | Void


def encode_snapshot(snapshot: Snapshot | None) -> dict[str, Any]:
    return {"snapshot": snapshot.shown, "record": snapshot.digest} if snapshot else {}


def decode_snapshot(data: dict[str, Any]) -> Snapshot | None:
    return Snapshot(data["snapshot"], data["record"]) if "record" in data else None


def encode_verdict(verdict: Verdict) -> dict[str, Any]:
    match verdict:
        case Go():
            return {"verdict": "go", "once": verdict.once} if verdict.once else {"verdict": "go"}
        case AlreadyDone():
            value = {"value": verdict.result.value} if verdict.result.has_value else {}
            exact = {"exact": verdict.result.exact} if verdict.result.exact else {}
            return {"verdict": "done", "write": verdict.write_id, **value, **exact}
        case Ask():
            return {"verdict": "ask", **encode_snapshot(verdict.snapshot)}
        case Void():
            return {"verdict": "void", **encode_snapshot(verdict.snapshot)}
        case _:
            assert_never(verdict)


def decode_verdict(data: dict[str, Any]) -> Verdict:
    match data["verdict"]:
        case "go":
            return Go(data.get("once"))
        case "done":
            return AlreadyDone(
                data["write"], Succeeded(data.get("value"), "value" in data, exact=data.get("exact"))
            )
        case "ask":
            return Ask(decode_snapshot(data))
        case "void":
            return Void(decode_snapshot(data))
        case other:
            raise ValueError(f"there is no verdict {other!r}")

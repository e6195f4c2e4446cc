"""What the gate's checks can say of a call, and what a person's approval covers."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, assert_never

from remit.journal.calls import CapUse, Succeeded


@dataclass(frozen=True)
class Snapshot:
    """The record that an approver is shown."""

    shown: Any
    digest: str


@dataclass(frozen=True)
class Reason:
    """Why a call is put to a person."""

    id: str
    """It stays the same while the figures in the text change."""
    text: str

    @property
    def is_about_a_source(self) -> bool:
        return self.id.startswith("source ")


@dataclass(frozen=True)
class Signed:
    """One person's approval."""

    by: str
    audience: str | None


@dataclass(frozen=True)
class Consent:
    """The approvals that one exact call has so far."""

    signed: tuple[Signed, ...]
    snapshot: Snapshot | None
    arguments: dict[str, Any]
    """As they were shown them, with their edits. A deploy may have added to the call since."""
    earlier_writes: frozenset[str] = frozenset()
    """The ids of the look-alike writes that they were shown."""
    reasons: frozenset[str] = frozenset()
    """The ids of the reasons that they were shown."""
    request: str = ""
    """The id of the latest approval's request."""


Cause = Literal["void", "new_reason", "next_approver"]
"""Why a call that has been approved is put to a person again. "void" is a snapshot that has changed."""


@dataclass(frozen=True)
class Go:
    """The call may run."""

    once: str | None = None
    """The hash of the `once` key that was claimed for it."""
    caps: tuple[CapUse, ...] = ()
    """The amounts that are held for it."""


@dataclass(frozen=True)
class AlreadyDone:
    """An identical write has used the call's `once` key, so the call gets that write's result."""

    write_id: str
    result: Succeeded


@dataclass(frozen=True)
class Ask:
    """A person must approve the call."""

    snapshot: Snapshot | None
    reasons: tuple[Reason, ...] = ()
    audience: str | None = None
    """None for the tool's own."""
    later: tuple[str, ...] = ()
    """The audiences that must approve it after them."""
    signed: tuple[Signed, ...] = ()
    """The approvals that still stand."""
    summary: str | None = None
    cause: Cause | None = None


@dataclass(frozen=True)
class Claim:
    """What a write would take of one total, and what that has left."""

    total: str
    amount: Decimal
    left: Decimal


@dataclass(frozen=True)
class Preview:
    """What the gate would do with a write, as things stand."""

    stops: bool = False
    """It would be put to a person, or refused by a cap."""
    claims: tuple[Claim, ...] = ()
    has_a_rule: bool = False
    """A hook says whether it needs approval, and may say otherwise after another call to its tool."""

    def to_json(self) -> list[Any]:
        return [
            self.stops,
            [[each.total, str(each.amount), str(each.left)] for each in self.claims],
            self.has_a_rule,
        ]

    @classmethod
    def from_json(cls, data: list[Any]) -> "Preview":
        stops, claims, has_a_rule = data
        return cls(
            stops, tuple(Claim(id, Decimal(amount), Decimal(left)) for id, amount, left in claims), has_a_rule
        )


Verdict = Go | AlreadyDone | Ask


def encode_snapshot(snapshot: Snapshot | None) -> dict[str, Any]:
    return {"snapshot": snapshot.shown, "record": snapshot.digest} if snapshot else {}


def decode_snapshot(data: dict[str, Any]) -> Snapshot | None:
    return Snapshot(data["snapshot"], data["record"]) if "record" in data else None


def encode_verdict(verdict: Verdict) -> dict[str, Any]:
    match verdict:
        case Go():
            return _present(verdict="go", once=verdict.once, caps=[each.to_json() for each in verdict.caps])
        case AlreadyDone():
            value = {"value": verdict.result.value} if verdict.result.has_value else {}
            exact = {"exact": verdict.result.exact} if verdict.result.exact else {}
            return {"verdict": "done", "write": verdict.write_id, **value, **exact}
        case Ask():
            is_void = verdict.cause == "void"
            return _present(
                verdict="void" if is_void else "ask",
                reasons=[[each.id, each.text] for each in verdict.reasons],
                audience=verdict.audience,
                later=list(verdict.later),
                signed=[[each.by, each.audience] for each in verdict.signed],
                summary=verdict.summary,
                cause=None if is_void else verdict.cause,
            ) | encode_snapshot(verdict.snapshot)
        case _:
            assert_never(verdict)


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def decode_verdict(data: dict[str, Any]) -> Verdict:
    match data["verdict"]:
        case "go":
            return Go(data.get("once"), tuple(map(CapUse.from_json, data.get("caps", ()))))
        case "done":
            return AlreadyDone(
                data["write"], Succeeded(data.get("value"), "value" in data, exact=data.get("exact"))
            )
        case "ask" | "void":
            return Ask(
                decode_snapshot(data),
                tuple(Reason(*each) for each in data.get("reasons", ())),
                data.get("audience"),
                tuple(data.get("later", ())),
                tuple(Signed(*each) for each in data.get("signed", ())),
                data.get("summary"),
                "void" if data["verdict"] == "void" else data.get("cause"),
            )
        case other:
            raise ValueError(f"there is no verdict {other!r}")

"""What validation drops from a value without raising an error."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from remit.engine.parts import SEQUENCES, Change


def lost_in_validation(made: Any, valid: Any, path: tuple[Any, ...] = ()) -> Iterator[Change]:
    """The keys that a `TypedDict` leaves out, and the numbers that a `float` rounds."""
    if made is valid:
        return
    if type(valid) is float and isinstance(made, Decimal | int):
        if made != valid and made == made and Decimal(repr(valid)) != made:
            yield Change(path, untyped=False)
    elif isinstance(made, Mapping) and type(valid) is dict:
        for key, item in made.items():
            if key in valid:
                yield from lost_in_validation(item, valid[key], (*path, key))
            elif len(valid) < len(made):  # otherwise the key was converted
                yield Change((*path, key), untyped=False)
    elif isinstance(made, SEQUENCES) and isinstance(valid, SEQUENCES):
        for pair in zip(made, valid, strict=False):
            yield from lost_in_validation(*pair, (*path, "*"))


def renamed_field(stored: Any, now: Any) -> tuple[str, str] | None:
    """A field that only the stored JSON has, beside one that only today's has, which has got its default."""
    if isinstance(stored, dict) and isinstance(now, dict):
        gone, new = stored.keys() - now.keys(), now.keys() - stored.keys()
        if gone and new:
            return min(gone), min(new)
        pairs = [(stored[name], now[name]) for name in stored if name in now]
    elif isinstance(stored, list) and isinstance(now, list):
        pairs = list(zip(stored, now, strict=False))
    else:
        return None
    return next(filter(None, (renamed_field(*pair) for pair in pairs)), None)


def describe_rename(gone: str, new: str) -> str:
    return (
        f"its `{gone}` is no longer a field and `{new}` is new, so a value may be lost. "
        f"Keep `{gone}` until the waiting runs have ended"
    )

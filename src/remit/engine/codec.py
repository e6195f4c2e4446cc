"""Values in their stored form. Code gets what was read back, both live and on replay."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from remit.engine import exact
from remit.engine.foreign import as_plain_data, without_foreign
from remit.engine.losses import describe_rename, lost_in_validation, renamed_field
from remit.engine.parts import Change, Types, changes, is_record, spread
from remit.engine.traits import Traits, traits_of
from remit.engine.unset import mark_unset, unset_fields
from remit.engine.values import ATOMS, WHOLE, digest, explain
from remit.errors import UsageError

MAX_BYTES = 4_000_000
"""The largest input, tool result or output, as JSON."""

MAX_FILE_BYTES = 32_000_000
_FILE_DATA = re.compile(rb'"remit\.file","media_type":"[^"]*","data":"[^"]*')

RELAYED = "relayed"
"""The one key of an exact form that only holds the answer which the value was taken from."""


class TooLarge(UsageError):
    """A value is over the limit on what can be stored."""


class NoSchema(UsageError):
    """Pydantic cannot validate a type."""


class WouldChange(UsageError):
    """A value can be shown as JSON, but code would get another value back."""

    def __init__(self, message: str, shown: Any) -> None:
        super().__init__(message)
        self.shown = shown


@dataclass(slots=True)
class Stored:
    json: Any
    """What models and people are shown."""
    exact: Any = None
    """JSON for `Codec.load`."""
    warning: str | None = None


class Codec:
    """Passes values through a type. Bad values raise `ValueError`."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        try:
            common = self.annotation is str or self.annotation is Any
            if common:
                return _shared(self.annotation)
            with suppress(PydanticUserError):  # a model or dataclass has a config of its own
                return TypeAdapter(self.annotation, config=WHOLE)
            return TypeAdapter(self.annotation)
        except PydanticUserError as error:
            raise NoSchema(
                f"{self.annotation!r} cannot be stored as JSON. Use a type that pydantic can validate."
            ) from error

    @cached_property
    def traits(self) -> Traits:
        if self.annotation is str or self.annotation is Any:
            return Traits()
        self.adapter.rebuild()
        return traits_of(self.adapter.core_schema)

    @cached_property
    def types(self) -> Types:
        return spread(self.annotation)

    @cached_property
    def _decoder(self) -> exact.Decoder:
        return exact.Decoder(self.traits.classes)

    # Storing

    def validate(self, value: Any) -> Any:
        """The value as this type. A model in it has been through its validators, and is left as it is."""
        if self.traits.runs_code:
            return validate_around_records(self.adapter.validate_python, value)
        return self.adapter.validate_python(value)

    def dump(self, value: Any, what: str) -> Any:
        """JSON that is only to be shown, or to be read as plain JSON.

        Raises:
            UsageError: It is not valid, or is too large.
        """
        return value if self._is_short_text(value) else self._json(self.valid(value, what), what)

    def store(self, value: Any, what: str, *, maybe_valid: bool = False) -> Stored:
        """A value that code is to get back.

        Args:
            value: What code made.
            what: Names it in an error, as in "The input of refund".
            maybe_valid: It is validated elsewhere too, so a validator that changes a value each time it
                runs is not applied here.

        Raises:
            UsageError: It is not valid, or is too large.
            WouldChange: It cannot be read back as it is.
        """
        if self._is_short_text(value):
            return Stored(value)
        valid = self.valid(value, what)
        if maybe_valid and self.traits.runs_code and not self._is_stable(valid):
            valid = value
        stored = self._store_valid(valid, what)
        if not self.traits.runs_code and (lost := next(lost_in_validation(value, valid), None)):
            stored.warning = f"{what} does not fit its annotation, so {lost} was rounded or left out."
        return stored

    def _store_valid(self, valid: Any, what: str) -> Stored:
        data = self._json(valid, what)
        if type(valid) in ATOMS and self.annotation is type(valid):
            return Stored(data)
        if not self.traits.runs_code:
            found = self._changes(valid, lambda: self.load(data))
            if all(change.untyped for change in found):
                return Stored(data, self._unset_form(valid), _warning(what, found))
        form = self.exact_form(valid)
        if not isinstance(form, Change):
            return Stored(data, form, _warning(what, self._changes(valid, lambda: self.load(data, form))))
        if not (lost := self.change_through_json(valid, data)):
            return Stored(data, self._unset_form(valid))
        raise WouldChange(
            f"{what} cannot be stored, as {form if form.path else lost} would be read back as another "
            "value. Excluded fields and private attributes are not stored, and nor is a class that the "
            "annotation leaves out.",
            data,
        )

    def change_through_json(self, valid: Any, data: Any) -> Change | None:
        """The first typed part of a value that validating its JSON does not give back."""
        return next(
            (each for each in self._changes(valid, lambda: self.load(data)) if not each.untyped), None
        )

    def exact_form(self, valid: Any, types: Types | None = None) -> Any:
        """What `load` takes as `exact`, or the `Change` that even that would make."""
        types = self.types if types is None else types
        try:
            form = {"value": exact.encode(valid, types)}
            text = json.dumps(form)
            copy = self._decoder.decode(json.loads(text)["value"])
        except (ValueError, RecursionError) as error:
            return Change(tuple(re.findall("^`(.*?)`", str(error))), untyped=False)
        return next((change for change in changes(valid, copy, types) if not change.untyped), form)

    def _unset_form(self, valid: Any) -> Any:
        """What `load` takes as `exact`, if the JSON is right but for this. It also says that it is whole."""
        unset = unset_fields(valid) if self.traits.has_defaults else []
        is_the_users = any(not kind.__module__.startswith("remit.") for kind in self.traits.classes)
        return {"unset": unset} if unset or is_the_users else None

    def _is_short_text(self, value: Any) -> bool:
        return (
            type(value) is str and self.annotation in (str, Any) and len(value) < 100_000 and value.isascii()
        )

    def valid(self, value: Any, what: str) -> Any:
        """Like `validate`, but it also takes arrays and rows, and raises `UsageError`."""
        try:
            return self.validate(value)
        except NoSchema as error:
            raise NoSchema(f"{what} is not valid: {error}") from None
        except ValueError as error:
            with suppress(ValueError, RecursionError):
                return self.validate(without_foreign(value))
            raise UsageError(f"{what} is not valid: {explain(error)}") from None

    def converts(self, valid: Any) -> bool:
        """Whether validating a valid value gives another, as when a validator turns dollars into cents."""
        with suppress(ValueError):
            return digest(self.validate(valid)) != digest(valid)
        return True

    def _is_stable(self, valid: Any) -> bool:
        return not self._changes(valid, lambda: self.validate(valid))

    def _json(self, valid: Any, what: str) -> Any:
        try:
            text = self.adapter.dump_json(valid, by_alias=True, round_trip=True, fallback=as_plain_data)
            if b'"**********"' in text and digest(valid) != digest(self.adapter.validate_json(text)):
                raise ValueError("a secret would be stored as asterisks. Pass secrets in `deps`.")
        except ValueError as error:
            raise UsageError(f"{what} is not valid: {explain(error)}") from None
        if len(text) > MAX_BYTES and (
            len(text) > MAX_FILE_BYTES or len(_FILE_DATA.sub(b"", text)) > MAX_BYTES
        ):
            raise TooLarge(
                f"{what} is too large: {len(text):,} bytes, and the limit is {MAX_BYTES:,}, "
                f"or {MAX_FILE_BYTES:,} with images and PDFs. "
                "Keep it elsewhere and pass a reference."
            )
        try:
            return json.loads(text)
        except ValueError as error:  # a number of thousands of digits
            raise UsageError(f"{what} could not be read back from JSON: {error}") from None

    def _changes(self, valid: Any, read_back: Callable[[], Any]) -> list[Change]:
        try:
            copy = read_back()
        except NoSchema:
            return []
        except ValueError as error:
            return [
                Change(error.errors()[0]["loc"] if isinstance(error, ValidationError) else (), untyped=False)
            ]
        if not (self.traits.runs_code or self.traits.reshapes or self.traits.has_times):
            with suppress(Exception):  # an array has no plain equality
                if copy == valid:
                    return []
        return list(changes(valid, copy, self.types))

    # Reading

    def load(self, data: Any, exact_form: Any = None) -> Any:
        """The value that was stored. With no exact form, `data` is validated."""
        if exact_form is None or RELAYED in exact_form:
            if type(data) is str and self.annotation in (str, Any):
                return data
            return self.adapter.validate_json(json.dumps(data))
        if "refused" in exact_form:
            raise ValueError(exact_form["refused"])
        if "unset" in exact_form:
            mark_unset(value := self.load(data), exact_form["unset"])
            if renamed := self.renamed_in(data, value):
                raise ValueError(renamed)
            return value
        return self._decoder.decode(exact_form["value"])

    def renamed_in(self, data: Any, value: Any) -> str | None:
        """Why a value that was read from this JSON may have a default in place of a renamed field."""
        if not self.traits.has_defaults:
            return None
        now = self.adapter.dump_json(value, by_alias=True, round_trip=True, fallback=as_plain_data)
        renamed = renamed_field(data, json.loads(now))
        return describe_rename(*renamed) if renamed else None


_shared = cache(TypeAdapter[Any])
ANY = Codec(Any)


def _warning(what: str, found: list[Change]) -> str | None:
    if not found:
        return None
    part = Change(tuple("*" if type(each) is int else each for each in found[0].path), untyped=True)
    return f"{what} is read back as plain JSON, so {part} becomes text or None. Annotate its type to keep it."


def validate_around_records(validate: Callable[[Any], Any], value: Any) -> Any:
    """Pydantic runs a model's own validators again on an instance. What they change then is put back."""
    if not _holds_records(value):
        return validate(value)
    try:
        copy = deepcopy(value)
    except TypeError:  # it holds a lock or a connection
        return validate(value)
    return _with_records_of(value, validate(copy))


def _holds_records(value: Any) -> bool:
    if is_record(value):
        return _validates_instances(value)
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return any(map(_holds_records, items))


def _validates_instances(record: Any) -> bool:
    decorators = getattr(record, "__pydantic_decorators__", None)
    revalidates = getattr(record, "model_config", {}).get("revalidate_instances", "never") != "never"
    return revalidates or bool(decorators and decorators.model_validators)


def _with_records_of(original: Any, valid: Any) -> Any:
    if is_record(original):
        return original if type(valid) is type(original) and _validates_instances(original) else valid
    if isinstance(original, Mapping) and type(valid) is dict:
        return {key: _with_records_of(original.get(key), item) for key, item in valid.items()}
    if isinstance(original, list | tuple) and type(valid) in (list, tuple) and len(valid) == len(original):
        return type(valid)(map(_with_records_of, original, valid))
    return valid

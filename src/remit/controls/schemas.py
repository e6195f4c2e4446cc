"""A tool's parameters, from a JSON Schema. It is imported only when a tool has one."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from jsonschema import exceptions, validators
from pydantic import create_model, model_validator
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry
from referencing.exceptions import Unresolvable

from remit.controls.context import Context
from remit.controls.inlining import inlined
from remit.controls.signature import VARIADIC, Parameter, Signature, arguments_model
from remit.errors import UsageError

OTHERS = "other_arguments"
"""The parameter that holds the arguments which a schema allows but does not name."""


class SchemaSignature(Signature):
    """Parameters whose names need not be legal in Python. `fn` takes the `Context` first, by position."""

    def __init__(self, fn: Any, name: str, doc: str, schema: Any) -> None:
        super().__init__(fn)
        self.name, self.doc, self._schema = name, doc, schema
        parts = list(_parts_of(schema, schema))
        self._named: dict[str, Any] = {each: {} for each in schema.get("required", ())}
        for part in parts:
            self._named |= {each: {} for each in part.get("required", ()) if each not in self._named}
            self._named |= part.get("properties", {})
        allows_others = any(
            part.get("additionalProperties", False) is not False or part.get("patternProperties")
            for part in parts
        )
        self._takes_others = allows_others and OTHERS not in self._named
        # A default is filled in, so that hooks and approvers see the value that the server will use.
        # One from a branch of the schema is not, since the call may be of another branch.
        self._defaults: dict[str, Any] = dict.fromkeys([*self._named, *[OTHERS] * self._takes_others])
        for part in _parts_of(schema, schema, combiners=("allOf",)):
            for each, form in part.get("properties", {}).items():
                if isinstance(form, dict) and "default" in form:
                    self._defaults[each] = form["default"]
        self.all = self.parameters = dict.fromkeys(
            self._defaults, Parameter("argument", Parameter.KEYWORD_ONLY)
        )
        self.types = dict.fromkeys([*self._defaults, "return"], Any)
        kind = validators.extend(validators.validator_for(schema), {"pattern": _check_pattern})  # type: ignore[no-untyped-call]
        self._validator = kind(
            schema, registry=Registry()
        )  # an empty registry keeps a $ref from being fetched
        fields = {each: (Any, default) for each, default in self._defaults.items()}
        checks: Any = {"check": model_validator(mode="before")(lambda given: self._checked(given))}
        self.model = create_model(
            "Arguments", __base__=arguments_model("Arguments", fields), __validators__=checks
        )

    def __call__(self, /, *args: Any, **arguments: Any) -> Any:
        return self.fn(*args, **arguments)

    def bound(self, values: Mapping[str, Any], context: Callable[[], Context]) -> Callable[[], Any]:
        return partial(self.fn, context(), **values)

    def describe(self, name: str) -> tuple[Any, Any]:
        """A parameter's part of the schema, and its default."""
        is_required = name in self._schema.get("required", ())
        default = Parameter.empty if is_required else self._defaults[name]
        return self._named.get(name, {"type": "object"}), default

    def lost_nulls(self, given: Mapping[str, Any]) -> list[str]:
        """The arguments whose null is a value of its own, such as "clear this", that `as_sent` would drop."""

        def is_lost(name: str) -> bool:
            part = self._named[name]
            has_a_default = not isinstance(part, dict) or "default" in part
            return (
                not has_a_default
                and name not in sent
                and self._validator.evolve(schema=inlined(part, self._schema)).is_valid(None)
            )

        sent = self.as_sent({name: value for name, value in given.items() if name in self._named})
        return [
            name for name, value in given.items() if value is None and name in self._named and is_lost(name)
        ]

    def as_sent(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """None means "left out", unless leaving it out would be invalid or would mean a default."""
        values = dict(values)
        others = (values.pop(OTHERS, None) or {}) if self._takes_others else {}
        if not isinstance(others, dict) or others.keys() & {*self._named, *values}:
            raise ValueError(f"{OTHERS} must be an object of arguments that are not given elsewhere")
        return others | {
            name: value
            for name, value in values.items()
            if value is not None
            or name in self._schema.get("required", ())
            or self._defaults.get(name) is not None
        }

    def _checked(self, given: Any) -> Any:
        given = self.as_sent(given) if isinstance(given, dict) else given
        with suppress(re.error):  # Python cannot read one of its `patternProperties`, which the server checks
            try:
                if error := exceptions.best_match(self._validator.iter_errors(given)):
                    raise ValueError(f"{error.json_path}: {error.message:.300}")
            except Unresolvable as missing:
                raise ValueError(f"its schema refers to {missing.ref}, which is not part of it") from None
        if not (self._takes_others and isinstance(given, dict)):
            return given
        others = {name: value for name, value in given.items() if name not in self._named}
        return {name: given[name] for name in self._named if name in given} | {OTHERS: others or None}


def _parts_of(
    schema: Any, root: Any, depth: int = 0, combiners: tuple[str, ...] = ("allOf", "anyOf", "oneOf")
) -> Iterator[dict[str, Any]]:
    """The schemas that apply to the arguments as a whole, ending with this one."""
    if not isinstance(schema, dict) or depth > 10:
        return
    if isinstance(reference := schema.get("$ref"), str):
        definitions = root.get("definitions", {}) | root.get("$defs", {})
        yield from _parts_of(definitions.get(reference.rpartition("/")[2]), root, depth + 1, combiners)
    for combiner in combiners:
        for choice in schema.get(combiner, ()):
            yield from _parts_of(choice, root, depth + 1, combiners)
    yield schema


def _check_pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Exception]:
    if isinstance(value, str) and (matcher := _matcher(pattern)) and not matcher.isinstance_python(value):
        yield exceptions.ValidationError(f"{value!r} does not match {pattern!r}")


@lru_cache(1024)
def _matcher(pattern: str) -> SchemaValidator | None:
    """Rust's engine has `\\p{L}`, and Python's has look-around. Any other pattern is left to the server."""
    for engine in ("rust-regex", "python-re"):
        with suppress(SchemaError, re.error):
            return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine=engine))
    return None


def signature_for(
    name: str, description: str | None, schema: Any, function: Callable[..., Any]
) -> SchemaSignature:
    """For `Tool.from_schema`. Raises `UsageError` if the schema is bad, or the function cannot take it."""
    if not (isinstance(schema, dict) and schema.get("type", "object") == "object"):
        raise UsageError(
            f'The schema of {name} must be a dict for an object, as in {{"type": "object", ...}}.'
        )
    try:
        kind: Any = validators.validator_for(schema)
        kind.check_schema(schema, format_checker=None)  # a pattern need not be one that Python can read
    except exceptions.SchemaError as error:
        raise UsageError(
            f"The schema of {name} is not valid at {error.json_path}: {error.message:.300}"
        ) from None
    own = Signature(function)
    own.context += [
        each for each in ("ctx",) if each in own.parameters and each not in schema.get("properties", {})
    ]
    named = {n: p for n, p in own.parameters.items() if p.kind not in VARIADIC and n not in own.context}
    takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in own.parameters.values())

    def call(ctx: Context, /, **values: Any) -> Any:
        sent = signature.as_sent(values)
        given = dict.fromkeys(named, sent) if takes_one_dict else dict.fromkeys(required) | sent
        return own.bound(given, lambda: ctx)()

    doc = schema.get("description", own.doc) if description is None else description
    signature = SchemaSignature(call, name, doc, schema)
    signature.is_async, signature.types["return"] = own.is_async, own.result_type
    offered = signature.parameters.keys() - {OTHERS}
    required = [each for each, parameter in named.items() if parameter.default is Parameter.empty]
    takes_one_dict = len(named) == 1 and not takes_any and offered.isdisjoint(named)
    if not takes_one_dict and (unknown := set(required) - offered):
        raise UsageError(f"The function of {name} needs {min(unknown)!r}, which its schema does not have.")
    if not (takes_one_dict or takes_any) and (extra := signature.parameters.keys() - named.keys()):
        what = "other arguments" if min(extra) == OTHERS else repr(min(extra))
        raise UsageError(f"The schema of {name} allows {what}, which its function does not take.")
    return signature


def without(schema: Any, name: str | None) -> Any:
    """The schema without one of its arguments."""
    if name is None:
        return schema
    if name not in schema.get("properties", {}):
        raise UsageError(f"The tool has no argument {name!r}.")
    properties = {each: part for each, part in schema["properties"].items() if each != name}
    return schema | {
        "properties": properties,
        "required": [each for each in schema.get("required", ()) if each != name],
    }

"""Every public callable documents its arguments, and has a signature that an editor can show."""

import ast
import dataclasses
import functools
import importlib
import inspect
import itertools
import textwrap
import typing

import griffe
import pydantic
import pytest

from tests.public_api import MODULES, PASS_THROUGH, is_public_member

ARGS = griffe.DocstringSectionKind.parameters
ATTRIBUTES = griffe.DocstringSectionKind.attributes


def documented(docstring, section_kind):
    """The names that have a description in one section of a Google-style docstring."""
    sections = griffe.Docstring(docstring or "").parse("google", warnings=False)
    entries = [entry for section in sections if section.kind is section_kind for entry in section.value]
    return {entry.name.lstrip("*") for entry in entries if entry.description.strip()}


@functools.cache
def definition(cls):
    return ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]


def class_docstring(cls):
    """Read from the source, because a dataclass with no docstring makes one up."""
    return ast.get_docstring(definition(cls))


def own_classes(cls):
    """The class, and those of its bases that come from the same package."""
    package = cls.__module__.partition(".")[0]
    return [base for base in cls.__mro__ if base.__module__.partition(".")[0] == package]


def function_problems(label, function, docstring, *, is_method=False):
    parameters = list(inspect.signature(function).parameters)
    if is_method:
        parameters = parameters[1:]

    keyword_catch_alls = {
        parameter.name
        for variant in (function, *typing.get_overloads(function))
        for parameter in inspect.signature(variant).parameters.values()
        if parameter.kind is parameter.VAR_KEYWORD
    }
    if function.__qualname__ not in PASS_THROUGH and label not in PASS_THROUGH:
        for name in sorted(keyword_catch_alls):
            yield f"{label} hides its arguments behind **{name}"

    if not docstring:
        yield f"{label} has no docstring"
        return
    described = documented(docstring, ARGS)
    for name in parameters:
        if name not in described:
            yield f"{label} does not document the argument {name}"
    for name in sorted(described - set(parameters)):
        yield f"{label} documents the argument {name}, which it does not take"


def field_names(cls):
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    if issubclass(cls, pydantic.BaseModel):
        return list(cls.model_fields)
    if issubclass(cls, tuple):
        return list(cls._fields)
    return []


def fields_with_docstrings(cls):
    """The fields that are followed by a string in the class's body."""
    for statement, following in itertools.pairwise(definition(cls).body):
        is_string = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
        if isinstance(statement, ast.AnnAssign) and is_string:
            yield statement.target.id


def field_problems(cls):
    described = set()
    for owner in own_classes(cls):
        described |= documented(class_docstring(owner), ATTRIBUTES)
        described |= documented(class_docstring(owner), ARGS)
        described |= set(fields_with_docstrings(owner))
    for name in field_names(cls):
        if is_public_member(cls.__name__, name) and name not in described:
            yield f"{cls.__name__} does not document the field {name}"


def member_problems(cls, owner, name):
    """Check a member of `cls` that is defined in `owner`, which is `cls` or one of its bases."""
    label = f"{cls.__name__}.{name}"
    member = vars(owner)[name]
    if isinstance(member, property | functools.cached_property):
        if not inspect.getdoc(member) and name not in documented(class_docstring(cls), ATTRIBUTES):
            yield f"{label} has no docstring"
        return

    function = getattr(member, "__func__", member)
    if not inspect.isfunction(function):
        return
    if name == "__init__":
        if not any(getattr(node, "name", "") == "__init__" for node in definition(owner).body):
            return  # A generated constructor takes the fields, which `field_problems` checks.
        # A constructor's arguments may be in its own docstring or in the class's.
        candidates = [inspect.cleandoc(function.__doc__ or ""), class_docstring(cls), class_docstring(owner)]
        docstring = next((text for text in candidates if documented(text, ARGS)), class_docstring(cls))
    else:
        docstring = inspect.getdoc(getattr(cls, name))
    yield from function_problems(label, function, docstring, is_method=not isinstance(member, staticmethod))


def class_problems(cls):
    if not class_docstring(cls):
        yield f"{cls.__name__} has no docstring"
    yield from field_problems(cls)

    owners = {name: owner for owner in reversed(own_classes(cls)) for name in vars(owner)}
    for name, owner in owners.items():
        if is_public_member(cls.__name__, name):
            yield from member_problems(cls, owner, name)


def problems(thing):
    """What is wrong with the documentation of a function or a class, as sentences."""
    if inspect.isfunction(thing):
        return list(function_problems(thing.__name__, thing, inspect.getdoc(thing)))
    if inspect.isclass(thing):
        return list(class_problems(thing))
    return []


@pytest.mark.parametrize("module_name", MODULES)
def test_every_public_callable_is_documented(module_name):
    module = importlib.import_module(module_name)
    found = [problem for name in module.__all__ for problem in problems(getattr(module, name))]
    assert not found, "\n".join(found)


def complete(order, *, amount=0):
    """Pay.

    Args:
        order: The order's id.
        amount: In dollars.
    """


def lacks_an_argument(order, amount):
    """Pay.

    Args:
        order: The order's id.
    """


def has_a_stale_argument(order):
    """Pay.

    Args:
        order: The order's id.
        amount: In dollars.
    """


def lacks_a_docstring():
    pass


def has_a_catch_all(**options):
    """Pay.

    Args:
        **options: Anything.
    """


@typing.overload
def overloaded(order: str, **options): ...
@typing.overload
def overloaded(order: int): ...
def overloaded(order):
    """Pay.

    Args:
        order: The order's id.
    """


class Base:
    def pay(self, amount):
        """Pay."""


class Till(Base):
    """A till."""

    def __init__(self, currency):
        pass


@dataclasses.dataclass
class Receipt:
    """A receipt.

    Attributes:
        order: The order's id.
    """

    order: str
    amount: int


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (complete, []),
        (lacks_an_argument, ["lacks_an_argument does not document the argument amount"]),
        (
            has_a_stale_argument,
            ["has_a_stale_argument documents the argument amount, which it does not take"],
        ),
        (lacks_a_docstring, ["lacks_a_docstring has no docstring"]),
        (has_a_catch_all, ["has_a_catch_all hides its arguments behind **options"]),
        (overloaded, ["overloaded hides its arguments behind **options"]),
        (
            Till,
            [
                "Till.pay does not document the argument amount",
                "Till.__init__ does not document the argument currency",
            ],
        ),
        (Receipt, ["Receipt does not document the field amount"]),
    ],
)
def test_the_check_finds_each_kind_of_gap(sample, expected):
    assert problems(sample) == expected

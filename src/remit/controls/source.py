"""What can be read from the compiled code of a step, and of the user's functions that it calls."""

import dis
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from remit.engine.frames import is_installed, is_remits, is_standard

MAX_DEPTH = 4
"""How many calls deep it looks."""

MAX_FUNCTIONS = 500

_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")


class Source:
    """The constant texts of some functions, and what they refer to."""

    def __init__(self, functions: Iterable[Callable[..., Any]]) -> None:
        self.texts: set[str] = set()
        self.named_texts: set[str] = set()
        """Those that its variables hold today."""
        self.references: list[Any] = []
        """What its names stand for today, once for each place that uses one."""
        self._left = MAX_FUNCTIONS
        for function in functions:
            self._read(function, 0)

    def uses_of(self, thing: object) -> int:
        return sum(each is thing for each in self.references)

    def _read(self, given: Any, depth: int) -> None:
        function = _users_function(given, may_be_installed=depth == 0)
        if function is None or depth > MAX_DEPTH or not self._left:
            return
        self._left -= 1
        names = dict(function.__globals__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                names[name] = cell.cell_contents
        for code in _with_nested(function.__code__):
            self.texts |= {each for each in code.co_consts if isinstance(each, str)} - {function.__doc__}
            for value in _references(code, names):
                self.references.append(value)
                if type(value) is str:
                    self.named_texts.add(value)
                elif value is not function:
                    self._read(value, depth + 1)


def _users_function(given: Any, *, may_be_installed: bool) -> FunctionType | None:
    if isinstance(given, partial) or inspect.ismethod(given):
        given = given.func if isinstance(given, partial) else given.__func__
    if not isinstance(given, FunctionType) or not isinstance(function := inspect.unwrap(given), FunctionType):
        return None
    file = function.__code__.co_filename
    is_a_librarys = is_remits(file) or is_standard(file) or (is_installed(file) and not may_be_installed)
    return None if is_a_librarys else function


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _references(code: CodeType, names: dict[str, Any]) -> Iterator[Any]:
    """A name such as `datetime.now` is followed through modules and classes, which runs no code."""
    owner = None
    for instruction in dis.get_instructions(code):
        if instruction.opname in _LOADS:
            owner = names.get(instruction.argval)
        elif instruction.opname in _ATTRIBUTES and (inspect.ismodule(owner) or inspect.isclass(owner)):
            owner = inspect.getattr_static(owner, instruction.argval, None)
        else:
            owner = None
        if owner is not None:
            yield owner

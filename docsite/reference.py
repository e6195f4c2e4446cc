"""A Griffe extension that gives each public class exactly its public members, inherited ones included."""

import re
from collections.abc import Iterator
from typing import Any

from griffe import Alias, Class, Extension, Module, Object, Parameters

from tests.public_api import INTERNAL_BASES, MODULES, is_public_member


class PublicMembers(Extension):
    def on_package(self, *, pkg: Module, **_: Any) -> None:
        classes = {}
        for module in (pkg.modules_collection[name] for name in MODULES):
            for name in module.exports:
                exported = module[name]
                if exported.is_class:
                    target = exported.final_target if exported.is_alias else exported
                    classes[target.path] = target

        # Parsing looks up the types of the attributes, so do it while they are all there. The result is kept.
        for each in classes.values():
            if each.docstring:
                each.docstring.parsed = each.docstring.parse("google")

        # A class's members depend on its bases', so find them all before changing any.
        members = {path: _public_members(each) for path, each in classes.items()}
        bases = {path: list(_public_bases(each, set(classes))) for path, each in classes.items()}
        for path, each in classes.items():
            each.members, each.bases = members[path], bases[path]
            _hide_private_fields(each)


def _public_members(cls: Class) -> dict[str, Object | Alias]:
    """Its own members, and then those of each base, the nearest first."""
    members: dict[str, Object | Alias] = {}
    seen = set()
    for owner in (cls, *(base for base in cls.mro() if base.name not in INTERNAL_BASES)):
        for name, member in owner.members.items():
            if member.is_alias or not is_public_member(cls.name, name):
                continue
            if name in seen:
                if name in members and name != "__init__" and not members[name].docstring:
                    members[name].docstring = member.docstring  # an override keeps its base's contract
                continue
            seen.add(name)
            if _needs_a_heading(member, owner) and _needs_a_heading(member, cls):
                members[name] = member if owner is cls else Alias(name, member, parent=cls)
    return members


def _needs_a_heading(member: Object, owner: Class) -> bool:
    """An attribute with no docstring does not, if its class describes it or only `__init__` sets it."""
    if member.docstring or not member.is_attribute:
        return True
    if owner.docstring and re.search(rf"^    {member.name}:", owner.docstring.value, re.MULTILINE):
        return False
    init = member.parent.members.get("__init__")
    return not (init and init.lineno and init.lineno <= member.lineno <= init.endlineno)


def _public_bases(cls: Class, public: set[str]) -> Iterator[Any]:
    """Its bases, with each internal one replaced by that one's own public bases."""
    for base in cls.bases:
        path = base.canonical_path
        if not path.startswith("remit."):
            yield base
            continue
        found = cls.modules_collection[path]
        found = found.final_target if found.is_alias else found
        if found.path in public:
            yield base
        elif found.is_class:
            yield from _public_bases(found, public)


def _hide_private_fields(cls: Class) -> None:
    """A dataclass's constructor takes them too."""
    if init := cls.members.get("__init__"):
        init = init.final_target if init.is_alias else init
        init.parameters = Parameters(*(each for each in init.parameters if not each.name.startswith("_")))

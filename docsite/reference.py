"""A Griffe extension that gives each public class exactly its public members, inherited ones included."""

from typing import Any

from griffe import Alias, Class, Extension, Module

from tests.public_api import MODULES, is_public_member


class PublicMembers(Extension):
    def on_package(self, *, pkg: Module, **_: Any) -> None:
        classes = {}
        for module in (pkg.modules_collection[name] for name in MODULES):
            for name in module.exports:
                exported = module[name]
                if exported.is_class:
                    target = exported.final_target if exported.is_alias else exported
                    classes[target.path] = target
        # A class's members depend on its bases', so find them all before changing any.
        wanted = {path: _public_members(each) for path, each in classes.items()}
        for path, members in wanted.items():
            classes[path].members = members


def _public_members(owner: Class) -> dict[str, Any]:
    members = {}
    for name, member in {**owner.members, **owner.inherited_members}.items():
        if not is_public_member(owner.name, name):
            continue
        if member.is_alias:
            member = Alias(name, member.final_target, parent=owner)
        member.public = True
        members[name] = member
    return members

"""Which files are versions of one document, and which of them is in force."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

from remit.knowledge.documents import citable


class File(NamedTuple):
    """The dates are ISO text, or empty."""

    path: str
    name: str
    version: str
    effective: str
    expires: str
    is_guessed: bool
    is_empty: bool

    @property
    def label(self) -> str:
        """What its passages' ids begin with."""
        mark = self.version or self.effective
        return f"{self.name}@{mark}" if mark else self.name


def told_apart(files: Iterable[File]) -> list[File]:
    """Files that share a name and have no version, as `faq.md` and `faq.pdf` do, are named by their paths."""
    found = []
    for group in _by_name(files):
        are_apart = len(group) > 1 and not any(each.version or each.effective for each in group)
        found += [each._replace(name=citable(each.path.casefold())) for each in group] if are_apart else group
    return found


def clashes(files: Iterable[File]) -> Iterator[str]:
    """What would make the version in force a guess."""
    for group in _by_name(files):
        for each in group:
            if each.is_empty and len(group) > 1:
                yield f"{each.path}: it has no text, and may be the version of {each.name} in force"
        for one, other in combinations(sorted(group, key=lambda each: (each.effective, each.path)), 2):
            both = f"{one.path} and {other.path}"
            are_numeric = all(re.fullmatch(r"[\d.]*", each.version) for each in (one, other))
            is_undated_but_higher = not one.effective and _numbers(one.version) > _numbers(other.version)
            if one.label == other.label:
                yield f"{both}: they have the same name and version"
            elif (one.effective == other.effective and not are_numeric) or (
                other.effective and is_undated_but_higher
            ):
                yield f"{both}: it is unclear which is later. Give each an `effective` date"


def not_in_force(files: Iterable[File], on: str) -> dict[File, str]:
    """Each with the reason. When the latest to have taken effect expires, no older one comes back."""
    found: dict[File, str] = {}
    for group in _by_name(files):
        found |= {each: f"it takes effect on {each.effective}" for each in group if each.effective > on}
        started = [each for each in group if each.effective <= on]
        if started:
            *older, latest = sorted(started, key=lambda each: (each.effective, _numbers(each.version)))
            found |= dict.fromkeys(older, f"it is an older version of {latest.path}")
            if latest.expires and on >= latest.expires:
                found[latest] = f"it expired on {latest.expires}"
    return found


def _by_name(files: Iterable[File]) -> Iterable[list[File]]:
    groups = defaultdict(list)
    for each in files:
        groups[each.name].append(each)
    return groups.values()


def _numbers(version: str) -> list[int]:
    return [int(each[:100]) for each in re.findall(r"\d+", version)]

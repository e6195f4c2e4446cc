"""The console's users, and what each may do."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

from fastapi import HTTPException

from remit import UsageError
from remit.journal.requests import DEADLINE

Role = Literal["view", "decide", "admin"]
ROLES = get_args(Role)


@dataclass(frozen=True)
class User:
    """Somebody who may use the console.

    Attributes:
        name: It signs their decisions and actions.
        role: "view" reads. "decide" also decides requests and joins chats. "admin" also starts, cancels and
            retries runs.
        audiences: A request with an audience is for those who have it here, and for admins.
        restricted: Whether they see only their audiences' requests, with those requests' runs, writes and
            chats. They then see no costs.

    Raises:
        UsageError: A field is not valid.
    """

    name: str
    role: Role = "view"
    audiences: Collection[str] = ()
    restricted: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip()) or self.name == DEADLINE:
            raise UsageError(
                f"{self.name!r} cannot be a user's name. A name cannot be blank, or be {DEADLINE!r}, "
                "under which Remit records that nobody decided in time."
            )
        if self.role not in ROLES:
            raise UsageError(f"The role of {self.name} is view, decide or admin, not {self.role!r}.")
        listed = [self.audiences] if isinstance(self.audiences, str) else self.audiences
        if not (isinstance(listed, Collection) and all(isinstance(each, str) for each in listed)):
            raise UsageError(f'The audiences of {self.name} are a list of names, such as ["finance"].')
        if not isinstance(self.restricted, bool):
            raise UsageError(f"`restricted` is true or false for {self.name}, not {self.restricted!r}.")
        if self.restricted and self.role == "admin":
            raise UsageError(f"{self.name} is an admin, and so cannot be restricted to audiences.")
        object.__setattr__(self, "audiences", tuple(listed))


def may(user: User, role: Role, audience: str | None = None) -> bool:
    member = audience is None or audience in user.audiences or user.role == "admin"
    return member and ROLES.index(user.role) >= ROLES.index(role)


def require(user: User, role: Role, audience: str | None = None) -> None:
    if not may(user, role):
        raise HTTPException(403, f"This needs the role {role}, and {user.name} has {user.role}.")
    if not may(user, role, audience):
        raise HTTPException(403, f"This request is for {audience}, and {user.name} is not in that audience.")

"""Who is asking, and what they may do."""

import hmac
import inspect
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from remit import UsageError
from remit.integrations._tokens import is_a_token, read_tables
from remit.journal.requests import DEADLINE

Role = Literal["view", "decide", "admin"]
ROLES = get_args(Role)

SESSION_SECONDS = 12 * 3600


@dataclass(frozen=True)
class User:
    """`name` signs their decisions.

    "view" reads, "decide" also decides, and "admin" also starts and cancels runs. A request with an audience
    is for those who have it in `audiences`, and for admins.
    """

    name: str
    role: Role = "view"
    audiences: Collection[str] = ()

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip()) or self.name == DEADLINE:
            raise UsageError(f"{self.name!r} cannot be a user's name.")
        if self.role not in ROLES:
            raise UsageError(f"The role of {self.name} is view, decide or admin, not {self.role!r}.")
        listed = [self.audiences] if isinstance(self.audiences, str) else self.audiences
        if not (isinstance(listed, Collection) and all(isinstance(each, str) for each in listed)):
            raise UsageError(f'The audiences of {self.name} are a list of names, such as ["finance"].')
        object.__setattr__(self, "audiences", tuple(listed))


SignIn = Callable[[Request], Awaitable[User | None] | User | None]


def may(user: User, role: Role, audience: str | None = None) -> bool:
    member = audience is None or audience in user.audiences or user.role == "admin"
    return member and ROLES.index(user.role) >= ROLES.index(role)


def require(user: User, role: Role, audience: str | None = None) -> None:
    if not may(user, role):
        raise HTTPException(403, f"This needs the role {role}, and {user.name} has {user.role}.")
    if not may(user, role, audience):
        raise HTTPException(403, f"This request is for {audience}, and {user.name} is not in that audience.")


class Access:
    def __init__(self, tokens: Mapping[str, User], sign_in: SignIn | None) -> None:
        if not (tokens or sign_in):
            raise UsageError("The console is never open to all. Give it `tokens` or `sign_in`.")
        for token, user in tokens.items():
            if not isinstance(user, User):
                raise UsageError('`tokens` maps each token to a User, such as User("dana", "decide").')
            if not is_a_token(token):
                raise UsageError(f"The token of {user.name} must be ASCII text with no spaces.")
        self.tokens, self._sign_in = dict(tokens), sign_in

    async def user(self, request: Request) -> User | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (user := self.holder(token)):
            return user
        session = request.cookies.get(cookie_name(request), "")
        until = session.partition(".")[0]
        for token, user in self.tokens.items():
            if _same(session, _signed(token, until)) and int(until) > time.time():
                return user
        if not self._sign_in:
            return None
        found = await run_in_threadpool(self._sign_in, request)
        found = await found if inspect.isawaitable(found) else found
        if not isinstance(found, User | None):
            raise TypeError(f"`sign_in` returns a User or None, not {type(found).__name__}.")
        return found

    def holder(self, given: str) -> User | None:
        return next((user for token, user in self.tokens.items() if _same(given.strip(), token)), None)


def session_for(token: str) -> str:
    """A cookie's value. It lapses, does not reveal the token, and dies with it."""
    return _signed(token.strip(), str(int(time.time() + SESSION_SECONDS)))


def cookie_name(request: Request) -> str:
    """A browser shares cookies between ports, so two consoles on one host need two names."""
    return f"remit_{(request.scope.get('server') or ('', 0))[1]}"


def _signed(token: str, until: str) -> str:
    return f"{until}.{hmac.digest(token.encode(), until.encode(), 'sha256').hex()}"


def _same(given: str, right: str) -> bool:
    return given.isascii() and hmac.compare_digest(given, right)


def read_tokens(path: Path) -> dict[str, User]:
    """A TOML file with a table for each person, holding `token`, `role` and perhaps `audiences`."""
    tokens: dict[str, User] = {}
    for name, fields in read_tables(path).items():
        token, role = fields.pop("token", None), fields.pop("role", None)
        if not (isinstance(token, str) and isinstance(role, str)) or fields.keys() - {"audiences"}:
            raise UsageError(f'{path}: [{name}] takes token = "...", role = "..." and perhaps audiences.')
        if token in tokens:
            raise UsageError(f"{path}: {name} has the same token as {tokens[token].name}.")
        tokens[token] = User(name, role.strip().lower(), **fields)  # type: ignore[arg-type]
    if not tokens:
        raise UsageError(f"{path} names nobody. Add a table such as [dana], with a token and a role.")
    return tokens

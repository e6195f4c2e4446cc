"""Telling who sent an HTTP request: by a token, a cookie, or the application's own sign-in."""

import hmac
import inspect
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from remit import UsageError
from remit.console.access import User
from remit.console.tokens import Tokens, is_same
from remit.journal import sign_outs
from remit.journal.batches import Database

SESSION_SECONDS = 12 * 3600

SignIn = Callable[[Request], Awaitable[User | None] | User | None]


class _Session(NamedTuple):
    id: str
    until: int
    user: User


class Sessions:
    def __init__(self, tokens: Tokens, sign_in: SignIn | None, db: Database) -> None:
        if not (tokens.current() or sign_in):
            raise UsageError(
                "The console is never open to all, so it needs a way to sign people in. "
                'Give it `tokens` or `sign_in`, such as tokens={TOKEN: User("dana", "decide")}.'
            )
        self.tokens, self._sign_in, self._db = tokens, sign_in, db
        self.takes_tokens = bool(tokens.current())

    async def user(self, request: Request) -> User | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (user := self.tokens.holder(token)):
            return user
        session = self._session(request)
        if session and not await self._db.run(lambda db: sign_outs.has(db, session.id), writes=False):
            request.scope["remit.has_a_session"] = True
            return session.user
        if not self._sign_in:
            return None
        found = await run_in_threadpool(self._sign_in, _as_the_host_sees_it(request))
        found = await found if inspect.isawaitable(found) else found
        if not isinstance(found, User | None):
            raise TypeError(f"`sign_in` returns a User or None, not {type(found).__name__}.")
        return found

    async def sign_out(self, request: Request) -> None:
        if session := self._session(request):
            await self._db.run(lambda db: sign_outs.add(db, session.id, session.until))

    def _session(self, request: Request) -> _Session | None:
        cookie = request.cookies.get(cookie_name(request), "")
        signed = cookie.rpartition(".")[0]
        until, _, id = signed.partition(".")
        for token, user in self.tokens.current().items() if id else ():
            if (
                is_same(cookie, _with_signature(token, signed))
                and until.isdecimal()
                and float(until) > time.time()
            ):
                return _Session(id, int(until), user)
        return None


def session_for(token: str) -> str:
    """A cookie's value. It lapses, does not reveal the token, and dies with it."""
    return _with_signature(token.strip(), f"{int(time.time() + SESSION_SECONDS)}.{secrets.token_hex(12)}")


def cookie_name(request: Request) -> str:
    """A browser shares cookies between ports, so two consoles on one host need two names."""
    return f"remit_{(request.scope.get('server') or ('', 0))[1]}"


def _with_signature(token: str, text: str) -> str:
    return f"{text}.{hmac.digest(token.encode(), text.encode(), 'sha256').hex()}"


class _Either:
    """An attribute of the first object, or else of the second."""

    def __init__(self, first: Any, second: Any) -> None:
        self._first, self._second = first, second

    def __getattr__(self, name: str) -> Any:
        return getattr(self._first if hasattr(self._first, name) else self._second, name)


def _as_the_host_sees_it(request: Request) -> Request:
    """In a mounted console `request.app` is the console, but `sign_in` was written for the app around it."""
    if not (host := request.scope.get("remit.host")):
        return Request(request.scope)
    app = _Either(host, request.app)
    vars(app)["state"] = _Either(getattr(host, "state", None), request.app.state)
    return Request({**request.scope, "app": app})

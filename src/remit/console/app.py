"""The console as one ASGI application."""

import os
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from remit import Conflict, NotFound, Runtime, StoreError, UsageError
from remit.console import api, pages
from remit.console.access import User
from remit.console.guard import Guard
from remit.console.render import problem
from remit.console.sessions import Sessions, SignIn
from remit.console.tokens import Tokens
from remit.display.words import without_jargon

_STATUS = {NotFound: 404, Conflict: 409, UsageError: 422, StoreError: 503}


class _Console(FastAPI):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["remit.host"] = scope.get("app")
        await super().__call__(scope, receive, send)


def create_app(
    runtime: Runtime,
    *,
    tokens: Mapping[str, User] | str | os.PathLike[str] | None = None,
    sign_in: SignIn | None = None,
) -> FastAPI:
    """Make the HTTP API and the console's pages as one ASGI application.

    It runs no worker, so something must also call `Runtime.work` for decided runs to go on.

    Args:
        runtime: The runtime whose runs are shown. If its workflows are listed, edits and answers are checked
            by their own code.
        tokens: A dict from each bearer token to its `User`, or the path of a TOML file of those. A change to
            either takes effect at once.
        sign_in: Your own sync or async function, which is given the HTTP request and returns its `User`, or
            None if nobody is signed in.

    Returns:
        A FastAPI application to serve, or to mount in your own.

    Raises:
        UsageError: Neither `tokens` nor `sign_in` is given, or a token is not valid.
    """
    held = Tokens({}, Path(tokens)) if isinstance(tokens, str | os.PathLike) else Tokens(tokens or {})
    return build_app(runtime, held, sign_in)


def build_app(runtime: Runtime, tokens: Tokens, sign_in: SignIn | None = None) -> FastAPI:
    sessions = Sessions(tokens, sign_in, runtime._store.db)
    app = _Console(
        title="Remit",
        version=version("remit"),
        docs_url=None,  # these two pages load their scripts from a CDN
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.runtime, app.state.sessions, app.state.customer_box = runtime, sessions, False
    app.add_middleware(Guard, sessions=sessions)
    app.include_router(api.router)
    app.include_router(pages.router)
    app.mount("/static", StaticFiles(packages=[("remit.console", "static")]))
    for kind in (*_STATUS, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(request, error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        faults = [f"{'.'.join(map(str, each['loc'][:6]))}: {each['msg']}" for each in error.errors()[:5]]
        return problem(request, 422, without_jargon("; ".join(faults)[:2000]))
    status = next(code for kind, code in _STATUS.items() if isinstance(error, kind))
    return problem(request, status, str(error)[:2000])

"""The console as one ASGI application."""

from collections.abc import Mapping
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from remit import Conflict, NotFound, Runtime, StoreError, UsageError
from remit.console import api, pages
from remit.console.access import Access, SignIn, User
from remit.console.guard import Guard
from remit.console.render import problem

_STATUS = {NotFound: 404, Conflict: 409, UsageError: 422, StoreError: 503}


def create_app(
    runtime: Runtime, *, tokens: Mapping[str, User] | None = None, sign_in: SignIn | None = None
) -> FastAPI:
    """The API and the pages, to serve or to mount. It runs no worker: see `Runtime.work`.

    `tokens` maps each bearer token to its holder. `sign_in` is your own: a function that is given the HTTP
    request, and returns its `User` or None.
    """
    access = Access(tokens or {}, sign_in)
    app = FastAPI(
        title="Remit",
        version=version("remit"),
        docs_url=None,  # these two pages load their scripts from a CDN
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.runtime, app.state.access, app.state.customer_box = runtime, access, False
    app.add_middleware(Guard, access=access)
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
        return problem(request, 422, "; ".join(faults)[:2000])
    status = next(code for kind, code in _STATUS.items() if isinstance(error, kind))
    return problem(request, status, str(error)[:2000])

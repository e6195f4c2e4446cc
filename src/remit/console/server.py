"""Serving the console, with a worker beside it."""

import re

from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.types import ASGIApp

from remit import UsageError
from remit.integrations._http import listen, serve

__all__ = ["checked_prefix", "listen", "serve", "under"]


def checked_prefix(given: str) -> str:
    """With a slash before it and none after, or empty."""
    parts = list(filter(None, given.split("/")))
    if not all(re.fullmatch(r"[\w~-][\w.~-]*", part, re.ASCII) for part in parts):
        raise UsageError(f"A prefix is a path such as /ops/remit, not {given!r}.")
    return "".join(f"/{part}" for part in parts)


def under(prefix: str, app: ASGIApp) -> ASGIApp:
    return Starlette(routes=[Mount(prefix, app)]) if prefix else app

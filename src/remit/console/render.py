"""Responses: JSON, pages and errors. Whatever is put into a page stays text."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from remit import UsageError
from remit.console.access import may
from remit.display import steps, words
from remit.display.data import as_json

MAX_FORM_FIELDS = 10_000

_TITLES = {403: "Not allowed", 404: "Not found", 409: "That can no longer be done", 503: "Not available"}


def _visible(value: Any) -> Any:
    """Spell out the characters that would hide or reorder text."""
    return value if isinstance(value, Markup) or not isinstance(value, str) else words.visible(value)


_templates = Environment(
    loader=PackageLoader("remit.console"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(words=words, steps=steps, may=may, now=partial(datetime.now, UTC))
_templates.filters["label"] = words.label


def route_path(request: Request) -> str:
    return str(request.scope["path"]).removeprefix(request.scope["remit.base"])


def link(request: Request, *parts: str, **query: Any) -> str:
    """A path in the console, wherever that is mounted."""
    path = "/".join([quote(request.scope["remit.base"]), *(quote(part, safe="") for part in parts or [""])])
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def go_to(request: Request, *parts: str, **query: Any) -> Response:
    return RedirectResponse(link(request, *parts, **query), 303)


def page(request: Request, name: str, status: int = 200, /, *, version: str = "", **values: Any) -> Response:
    """A page with a `version` updates itself when that changes."""
    text = _templates.get_template(f"{name}.html").render(
        values,
        version=version,
        user=request.scope.get("remit.user"),
        has_a_session=request.scope.get("remit.has_a_session", False),
        here=route_path(request),
        console=request.app.state,
        link=lambda *parts, **query: link(request, *parts, **query),
    )
    return HTMLResponse(text, status)


def unchanged(request: Request, version: str) -> Response | None:
    return Response(status_code=204) if request.headers.get("x-version") == version else None


def data(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(as_json(value)), status, media_type="application/json")


def problem(request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    if route_path(request).startswith(("/api/", "/openapi.json")):
        response = data({"detail": detail}, status)
    elif status == 401:
        back = route_path(request) if request.method == "GET" else ""
        response = page(request, "sign_in", status, failed=False, lapsed=request.method != "GET", back=back)
    else:
        response = page(
            request, "problem", status, title=_TITLES.get(status, "That was not accepted"), detail=detail
        )
    response.headers.update(headers or {})
    return response


async def form(request: Request) -> dict[str, str]:
    try:
        fields = parse_qsl(
            (await request.body()).decode(), True, errors="strict", max_num_fields=MAX_FORM_FIELDS
        )
    except ValueError as error:
        raise UsageError(f"The form cannot be read: {error}.") from None
    return {name: text.replace("\r\n", "\n") for name, text in fields}

"""Responses: JSON, pages and errors. Whatever is put into a page stays text."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from remit import UsageError
from remit.console.access import may
from remit.display import requests, steps, words
from remit.display.data import as_json


def visible(value: Any) -> Any:
    """Spell out the characters that would hide or reorder text."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return "\n".join("\t".join(map(words.clean, line.split("\t"))) for line in lines(value).split("\n"))


def lines(text: str) -> str:
    return text.replace("\r\n", "\n")


_templates = Environment(
    loader=PackageLoader("remit.console"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=visible,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(words=words, steps=steps, sections=requests.sections, may=may)
_templates.filters["label"] = lambda name: (text := str(name).replace("_", " "))[:1].upper() + text[1:]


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
        response = page(
            request, "sign_in", status, failed=False, back=route_path(request) * (request.method == "GET")
        )
    else:
        response = page(request, "problem", status, title=HTTPStatus(status).phrase, detail=detail)
    response.headers.update(headers or {})
    return response


async def form(request: Request) -> dict[str, str]:
    try:
        fields = parse_qsl((await request.body()).decode(), True, errors="strict", max_num_fields=1000)
    except ValueError as error:
        raise UsageError(f"The form cannot be read: {error}.") from None
    return {name: lines(text) for name, text in fields}

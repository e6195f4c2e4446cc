"""What every HTTP request passes first: its origin, its sender and its size."""

from contextlib import suppress

from fastapi import HTTPException, Request
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from remit import StoreError
from remit.console.render import problem, route_path
from remit.console.sessions import Sessions

MAX_BODY = 2**20
MAX_SIGN_IN = 4096

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, sessions: Sessions) -> None:
        self._app, self._sessions = app, sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        scope["remit.base"] = scope.get("root_path", "")
        request = Request(scope, receive)
        with suppress(ClientDisconnect):
            try:
                unread = [{"type": "http.request", "body": await self._admit(request)}]
            except HTTPException as refusal:
                response = problem(request, refusal.status_code, refusal.detail, refusal.headers)
                await response(scope, receive, send_guarded)
            except StoreError:
                unavailable = problem(request, 503, "The store cannot be reached. Try again in a moment.")
                await unavailable(scope, receive, send_guarded)
            else:
                await self._app(scope, replay, send_guarded)

    async def _admit(self, request: Request) -> bytes:
        path, user = route_path(request), None
        if not (path == "/sign-in" or path.startswith("/static/")):
            user = await self._sessions.user(request)
            if not user:
                raise HTTPException(
                    401,
                    "Sign in, or send the header `Authorization: Bearer TOKEN`.",
                    {"WWW-Authenticate": "Bearer"},
                )
        request.scope["remit.user"] = user
        if request.method not in ("GET", "HEAD") and _is_cross_site(request):
            raise HTTPException(403, "This request came from another site, so it was refused.")
        body, most = bytearray(), MAX_BODY if user else MAX_SIGN_IN
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                raise HTTPException(413, f"The body is too large: the limit is {most:,} bytes.")
        return bytes(body)


def _is_cross_site(request: Request) -> bool:
    """A browser sends one of these headers with every POST, and no page can forge them."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")

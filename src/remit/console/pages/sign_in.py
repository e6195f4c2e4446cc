"""Signing in and out."""

from fastapi import APIRouter, Response
from fastapi import Request as Http

from remit.console import sessions
from remit.console.render import form, go_to, link, page

router = APIRouter()


@router.api_route("/sign-in", methods=["GET", "POST"])
async def sign_in(http: Http, token: str = "", next: str = "") -> Response:
    token = (await form(http)).get("token", token)
    if not http.app.state.sessions.tokens.holder(token):
        return page(http, "sign_in", 401, failed=bool(token), lapsed=False, back=next)
    # Each part is quoted, so this cannot leave the site.
    response = go_to(http, *filter(None, next.split("/")))
    response.set_cookie(
        sessions.cookie_name(http),
        sessions.session_for(token),
        sessions.SESSION_SECONDS,
        path=link(http),
        secure=http.scope["scheme"] == "https",
        httponly=True,
    )
    return response


@router.post("/sign-out")
async def sign_out(http: Http) -> Response:
    await http.app.state.sessions.sign_out(http)
    response = go_to(http)
    response.delete_cookie(sessions.cookie_name(http), link(http))
    return response

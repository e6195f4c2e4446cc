"""The JSON API."""

from typing import Any

from fastapi import APIRouter, Depends
from fastapi.security import HTTPBearer

from remit.console.api import books, chats, requests, runs
from remit.console.schemas import Problem

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    code: {"model": Problem} for code in (400, 401, 403, 404, 409, 413, 422)
}

# The guard checks the token. `HTTPBearer` only puts it in the OpenAPI document.
router = APIRouter(prefix="/api", responses=_PROBLEMS, dependencies=[Depends(HTTPBearer(auto_error=False))])
for _part in (runs, requests, books, chats):
    router.include_router(_part.router)

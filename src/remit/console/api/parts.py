"""What the API's routes share."""

import json
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import AfterValidator

from remit.display.requests import exact_number


def _in_utc(moment: datetime | None) -> datetime | None:
    return moment.replace(tzinfo=UTC) if moment and moment.tzinfo is None else moment


Limit = Annotated[int, Query(ge=1, le=1000)]
Moment = Annotated[
    datetime | None, AfterValidator(_in_utc), Query(description="With no time zone, it is UTC.")
]


class _ExactRequest(Request):
    async def json(self) -> Any:
        return json.loads(await self.body(), parse_float=exact_number)


class _ExactRoute(APIRoute):
    """A number in a body that a float would round is read as text, from which a `Decimal` can be made."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_exactly(request: Request) -> Response:
            return await handle(_ExactRequest(request.scope, request.receive))

        return handle_exactly


def new_router() -> APIRouter:
    return APIRouter(route_class=_ExactRoute)

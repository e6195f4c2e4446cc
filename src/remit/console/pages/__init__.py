"""The pages, and the forms that they post."""

from fastapi import APIRouter

from remit.console.pages import chats, costs, inbox, runs, sign_in, writes

router = APIRouter(include_in_schema=False)
for _part in (sign_in, inbox, runs, writes, chats, costs):
    router.include_router(_part.router)

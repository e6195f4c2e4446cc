"""The demo's chat page for customers. It trusts the name that is picked, so it is for admins."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

from fastapi import FastAPI, Response
from fastapi import Request as Http

from remit import Conflict, Runtime, Step, UsageError
from remit.console.access import require
from remit.console.actions import Runs, SignedIn
from remit.console.render import form, go_to, page, unchanged
from remit.engine.values import digest
from remit.runtime.chat import Chat, post_message

SHOWN = 100


def add_customer_chat(
    app: FastAPI,
    desk: Step[str, Any],
    context: Callable[[str], Any],
    customers: Sequence[str],
    samples: Sequence[str],
) -> None:
    """Each customer has one chat for each shop, since a chat remembers what was paid."""
    app.state.customer_box = True

    def chat_of(runtime: Runtime, customer: str) -> Chat:
        if customer not in customers:
            raise UsageError("Pick one of the shop's customers.")
        about = context(customer)
        return runtime.chat(desk, f"{customer}-{digest(about)[:6]}", subject=customer, context=about)

    @app.get("/customer", include_in_schema=False)
    async def thread(http: Http, runtime: Runs, user: SignedIn, customer: str = "") -> Response:
        require(user, "admin")
        customer = customer or customers[0]
        chat = chat_of(runtime, customer)
        messages, requests = (await chat.messages())[-SHOWN:], await chat.requests()
        runs = await runtime.runs(workflow=desk.name, subject=customer, limit=SHOWN)
        asked = [[each.id for each in run.requests] for run in runs]
        version = digest([each.id for each in messages], [run.status for run in runs], asked)
        return unchanged(http, version) or page(
            http,
            "customer_chat",
            version=version,
            customer=customer,
            customers=customers,
            samples=samples,
            messages=messages,
            choices=[each for each in requests if each.kind != "question"],
            runs=runs,
            id=secrets.token_hex(8),
        )

    @app.post("/customer", include_in_schema=False)
    async def write(http: Http, runtime: Runs, user: SignedIn) -> Response:
        require(user, "admin")
        fields = await form(http)
        customer, message = fields.get("customer", ""), fields.get("message", "")
        id = digest(fields["id"], message) if "id" in fields else None  # a double click sends one message
        await post_message(chat_of(runtime, customer), message, id)
        return go_to(http, "customer", customer=customer)

    @app.post("/customer/confirm", include_in_schema=False)
    async def confirm(http: Http, runtime: Runs, user: SignedIn) -> Response:
        require(user, "admin")
        fields = await form(http)
        customer, request = fields.get("customer", ""), fields.get("request", "")
        if request not in [each.id for each in await chat_of(runtime, customer).requests()]:
            raise Conflict("That is no longer open. Go back to the chat, and load it again.")
        await runtime.decide(request, fields.get("choice", ""), by=customer)
        return go_to(http, "customer", customer=customer)

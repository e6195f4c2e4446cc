"""The demo's box for writing as a customer. It trusts the name that is picked, so it is for admins."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

from fastapi import FastAPI, Response
from fastapi import Request as Http

from remit import Step, UsageError
from remit.console.access import require
from remit.console.actions import Runs, SignedIn
from remit.console.forms.decision import DecisionForm
from remit.console.render import form, go_to, page, unchanged
from remit.engine.values import digest

SHOWN = 10


def add_customer_box(
    app: FastAPI,
    desk: Step[str, Any],
    context: Callable[[str], Any],
    customers: Sequence[str],
    samples: Sequence[str],
) -> None:
    app.state.customer_box = True

    @app.get("/customer", include_in_schema=False)
    async def thread(http: Http, runtime: Runs, user: SignedIn, customer: str = "") -> Response:
        require(user, "admin")
        customer = customer or customers[0]
        runs = await runtime.runs(workflow=desk.name, subject=customer, limit=SHOWN)
        version = digest([(run.id, run.status, [each.id for each in run.requests]) for run in runs])
        return unchanged(http, version) or page(
            http,
            "customer",
            version=version,
            customer=customer,
            customers=customers,
            samples=samples,
            form_of=lambda request: DecisionForm(request, runtime.workflows, {}),
            id=f"run_{secrets.token_hex(8)}",  # so that a double click sends one message
            thread=[(run, (await runtime.trace(run.id)).details["input"]) for run in runs],
        )

    @app.post("/customer", include_in_schema=False)
    async def write(http: Http, runtime: Runs, user: SignedIn) -> Response:
        require(user, "admin")
        fields = await form(http)
        customer, message = fields.get("customer", ""), fields.get("message", "")
        if customer not in customers or not message.strip():
            raise UsageError("Pick one of the shop's customers, and write a message.")
        await runtime.start(desk, message, queue=True, id=fields.get("id"), context=context(customer))
        return go_to(http, "customer", customer=customer)

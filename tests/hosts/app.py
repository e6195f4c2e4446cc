"""One application behind Flask and Celery. Its payments are lines in a file, outside Remit."""

import os
import signal
from pathlib import Path

from celery import Celery
from flask import Flask

from remit import Runtime, tool, workflow

DIES_ON = "order-50"


def is_paid(order: str) -> bool:
    return order in Path("paid").read_text().split()


@tool(effect="write", reconcile=is_paid, settles_within=0)
def pay(order: str) -> None:
    with open("paid", "a") as paid:
        paid.write(f"{order}\n")
    if order == DIES_ON and not Path("killed").exists():
        Path("killed").write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)


@workflow
async def refund(order: str) -> int:
    await pay(order)
    return os.getpid()


runtime = Runtime("runs.db", [refund], strict=True)
runtime.sync.runs()  # the parent has a loop and a connection when it forks


def approve(order):
    for request in runtime.sync.run(refund, order, id=order).requests:
        runtime.sync.decide(request.id, "approve", by="dana")
    return runtime.sync.resume(order).status


web = Flask(__name__)
web.post("/<order>")(approve)

celery = Celery(broker=os.environ.get("BROKER"))
celery.task(name="approve", acks_late=True, reject_on_worker_lost=True)(approve)

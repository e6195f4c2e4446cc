"""A random chat with payments, sagas and outside events, which three processes work on while they are killed.

Two send its messages. The third is everyone else: staff, the webhook and whoever cancels. What really
happened is in the world's file of effects.
"""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from remit import (
    Agent,
    Budget,
    Conflict,
    Context,
    Runtime,
    Stopped,
    ToolError,
    saga,
    scope,
    tool,
    wait_for_event,
    workflow,
)
from remit.models import ToolResult
from remit.testing import Call, ScriptedModel
from tests.faults.harness import Child, Killed

SENDERS, THRESHOLD, DEATHS = "ab", 150, 4


@dataclass
class Message:
    id: str
    kind: str
    """"say", "pay", or how a saga ends: "finishes", "fails", "overspends" or "cancelled"."""
    amount: int

    @property
    def is_a_saga(self):
        return self.kind not in ("say", "pay")


def story(seed):
    rng, kinds = Random(seed), ["say", "pay", "pay", "pay", "finishes", "fails", "overspends", "cancelled"]
    ids = [f"{sender}{number}" for sender in SENDERS for number in range(4)]
    return {id: Message(id, rng.choice(kinds), rng.randint(40, 100)) for id in ids}


class Life:
    def __init__(self, seed, role, number, world):
        self.story, self.role, self.world = story(seed), role, world
        self.rng = Random(f"{seed} {role} {number}")
        self.moments_left = self.rng.randint(1, self.rng.choice([15, 60])) if number < DEATHS else -1
        self.step = self.build()
        self.runtime = Runtime(world.store, [self.step], strict=True)
        self.chat = self.runtime.chat(self.step, "chat", subject="ann")
        db = self.runtime._store.db
        self.transact, db.run = db.run, self.commit

    def moment(self):
        self.moments_left -= 1
        if self.moments_left == 0:
            self.world.did(f"killed {self.role}")
            os.kill(os.getpid(), signal.SIGKILL)

    async def commit(self, work, *, writes=True):
        if writes:
            self.moment()
        result = await self.transact(work, writes=writes)
        if writes:
            self.moment()
        return result

    def effect(self, line):
        self.moment()
        self.world.did(line)
        self.moment()

    def build(self):
        def is_over(ctx: Context, amount):
            earlier = sum(each.arguments["amount"] for each in ctx.writes if each.tool == "pay")
            return amount + earlier > THRESHOLD

        @tool(effect="write", needs_approval=is_over)
        async def pay(id: str, amount: int) -> None:
            self.effect(f"pay {id}")

        async def release(id: str) -> None:
            self.effect(f"undo_book {id}")

        @tool(effect="write", needs_approval=False, undo=release)
        async def book(id: str) -> None:
            self.effect(f"book {id}")

        def respond(request):
            if isinstance(last := request.messages[-1], ToolResult):
                return f"re {request.messages[-2].calls[0].arguments['id']}"
            message = self.story[last.text]
            return (
                Call("pay", id=message.id, amount=message.amount)
                if message.kind == "pay"
                else f"re {message.id}"
            )

        agent = Agent("desk", ScriptedModel(respond), tools=[pay])

        @workflow
        async def desk(id: str) -> str:
            message = self.story[id]
            if not message.is_a_saga:
                return await agent(id)
            with suppress(ToolError, Stopped):
                async with (
                    scope("trip", budget=Budget(tool_calls=2 if message.kind == "overspends" else 99)),
                    saga(),
                ):
                    await book(f"{id}.1")
                    await book(f"{id}.2")
                    key = "never" if message.kind == "cancelled" else "seat"
                    await book(f"{id}.{await wait_for_event(key, int)}")
                    if message.kind == "fails":
                        raise ToolError("No rooms.")
            return f"re {id}"

        return desk

    async def send(self):
        for id in self.story:
            if id.startswith(self.role):
                await self.chat.send(id, id=id)
                await asyncio.sleep(self.rng.random() * 0.02)

    async def tend(self):
        seats = [
            10 + n
            for n, each in enumerate(self.story.values())
            if each.is_a_saga and each.kind != "cancelled"
        ]
        while True:
            if seats and self.rng.random() < 0.5:
                seat = seats.pop(0)
                await self.runtime.send_event("seat", seat, id=str(seat))
            runs = await self.runtime.runs()
            if len(runs) == len(self.story) and all(run.status not in ("running", "waiting") for run in runs):
                return
            for run in runs:
                for request in run.requests:
                    with suppress(Conflict):
                        await self.decide(request)
                if run.waiting_for == ["never"]:
                    await self.runtime.cancel(run.id)
                elif run.status == "running" or (run.status == "waiting" and (run.wake_at or run.error)):
                    await self.runtime.resume(run.id)
            await asyncio.sleep(0.01)

    async def decide(self, request):
        line = f"{request.tool} {request.arguments['id']}"
        if request.kind == "unknown_outcome":
            choice = "happened" if line in self.world.effects() else "did_not_happen"
        elif request.tool == "pay" and request.arguments["amount"] % 2:
            choice = "reject"
        else:  # a booking is asked about while another in the chat is in doubt
            choice = "approve"
            self.world.did(f"approved {request.arguments['id']}")
        await self.runtime.decide(request.id, choice, by="dana")


async def _live(seed, role, number, world):
    life = Life(seed, role, number, world)
    async with life.runtime:
        await (life.send() if role in SENDERS else life.tend())
        if role not in SENDERS:
            return await life.chat.messages(), await life.runtime.runs(), await life.runtime.writes()
    return None


def play(seed, world):
    """Returns the chat's messages, the runs and Remit's ledger."""

    def lives(role):
        for number in range(DEATHS + 1):
            with suppress(Killed):
                return Child(_live, seed, role, number, world).result()
        raise AssertionError("A process that was to live has died.")

    with ThreadPoolExecutor(3) as threads:
        return list(threads.map(lives, [*SENDERS, "others"]))[-1]


def check(messages, said, runs, writes, effects):
    assert not [run.error for run in runs if run.status not in ("done", "cancelled")]
    heard = [each.text for each in said if each.role == "user"]
    for sender in SENDERS:
        assert [id for id in heard if id[0] == sender] == [id for id in messages if id[0] == sender], "order"
    replies = sorted(each.text for each in said if each.role == "assistant")
    assert replies == [f"re {id}" for id, each in messages.items() if each.kind != "cancelled"], "replies"

    done = [line for line in effects if line.startswith(("pay", "book", "undo_book"))]
    assert len(done) == len(set(done)), "repeated write"
    assert sorted(done) == sorted(
        f"{w.tool} {w.arguments['id']}" for w in writes if w.state in ("done", "undone")
    )
    total = 0
    for id in (line.split()[1] for line in done if line.startswith("pay")):
        total += messages[id].amount
        assert total <= THRESHOLD or f"approved {id}" in effects, "paid past the threshold"

    seats = []
    for id, message in messages.items():
        booked, undone = (
            [line.split()[1] for line in done if line.startswith(f"{t} {id}")] for t in ("book", "undo_book")
        )
        if message.kind == "overspends":  # a try that a kill cut short is charged too
            assert len(booked) <= 2
        else:
            assert len(booked) == {"finishes": 3, "fails": 3, "cancelled": 2}.get(message.kind, 0)
        assert undone == ([] if message.kind == "finishes" else booked[::-1]), f"saga left half done: {id}"
        seats += [each.partition(".")[2] for each in booked[2:]]
    assert len(seats) == len(set(seats)), "one event went to two runs"

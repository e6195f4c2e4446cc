"""Everything outside Remit: tools, models and a person, with a ledger of what each of them really did."""

import asyncio
import json
import time
from contextlib import suppress
from decimal import Decimal

from remit import Conflict, Context, ModelError, StoreError, ToolError, Usage, tool
from remit.models import Price, Reply, ToolCall
from remit.testing import ScriptedModel

PRICES = [(1, 5), (3, 15), (15, 75)]
LANDS_AFTER = 0.04
"""How long after its error a late write reaches the bank."""
SETTLES_WITHIN = 0.05


class Failure(ToolError):
    """No program catches this, so its run fails and is retried."""


class Hiccup(ToolError):
    """The enclosing retry catches this."""


class GatewayError(Exception):
    """A client's error that says nothing of whether the request got through."""


def read_ledger(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


class World:
    """The world during one life of a run. Only the ledger outlives it."""

    def __init__(self, root, ledger, rng, life, one_at_a_time):
        self.parts = {part.path: part for part in root.walk()}
        self.ledger, self.rng, self.life = read_ledger(ledger), rng, life
        self.file = ledger.open("a", buffering=1)
        self.seen = []
        self.firm = 0
        """How much of `seen` must survive a crash.

        A timer, or a reply that only Remit reads, is stored together with the calls that it leads to. So what
        the code saw is firm once anything is committed after it, or once it has seen a tool's fresh result.
        """
        self.watching = True
        self.after_effect = lambda: None
        self._tools = {}
        self.price = rng.choice(PRICES)
        """Each life is a deploy, which may move the agents to a model with another price."""
        self.model = ScriptedModel(self.respond, price=Price(*self.price))
        self.model.max_concurrency = 1 if one_at_a_time else None
        self.slow_writes = set()

    def record(self, what, path, **details):
        if not self.file.closed:
            self.ledger.append({"what": what, "path": path, "life": self.life, **details})
            self.file.write(json.dumps(self.ledger[-1]) + "\n")

    def has(self, what, path):
        return any(entry["what"] == what and entry["path"] == path for entry in self.ledger)

    def landed(self, path):
        """Whether the bank would show this payment now."""
        return any(
            e["what"] == "paid" and e["path"] == path and e["lands"] <= time.time() for e in self.ledger
        )

    @property
    def reworded(self):
        """Whether a fix has given some tools another parameter."""
        return self.has("deployed", "") and not self.has("rolled_back", "")

    def observe(self, path, outcome):
        if self.watching:
            self.seen.append([path, outcome])
            if outcome.startswith(f"read in life {self.life},"):
                self.firm = len(self.seen)

    def end(self, how):
        self.start_over(how)
        self.file.close()

    def start_over(self, how):
        """The run's code is about to be replayed."""
        self.record("life", "", how=how, seen=self.seen, firm=self.firm)
        self.seen, self.firm, self.watching = [], 0, True

    async def delay(self):
        await asyncio.sleep(self.rng.choice([0, 0.001, 0.003, 0.012]) * self.rng.random())

    def strikes(self, path, fault):
        """Whether this fault happens now. Each happens once."""
        if path not in self.parts or self.parts[path].fault != fault or self.has(fault, path):
            return False
        self.record(fault, path, firm=self.firm)
        return True

    def tool(self, name):
        if name not in self._tools:
            self._tools[name] = tool(self.read, effect="read") if name == "read" else self._write_tool(name)
        return self._tools[name]

    async def read(self, path: str) -> str:
        self.record("tool", path)
        try:
            await self.delay()
        except asyncio.CancelledError:
            await self.delay()  # as closing a connection would
            raise
        if self.strikes(path, "fails"):
            raise Failure("planned failure")
        if self.strikes(path, "hiccups"):
            raise Hiccup("planned hiccup")
        return f"read in life {self.life}, {self.rng.random()}"

    async def pay(self, path, key):
        self.record("tool", path)
        await self.delay()
        if self.strikes(path, "fails"):
            raise Failure("planned failure")
        if self.strikes(path, "breaks_before"):
            raise ConnectionError
        if self.strikes(path, "lands_late"):
            self.record("paid", path, key=key, lands=time.time() + LANDS_AFTER)
            self.after_effect()
            raise self.rng.choice([ConnectionResetError, TimeoutError, GatewayError])
        if self.strikes(path, "slow"):  # like a thread, it ignores cancellation and dies with its process
            return await asyncio.shield(asyncio.create_task(self._pay_slowly(path, key), name="bank"))
        self.record("paid", path, key=key, lands=0)
        self.after_effect()
        await self.delay()
        if self.strikes(path, "breaks_after"):
            raise ConnectionError
        return "paid"

    async def _pay_slowly(self, path, key):
        self.slow_writes.add(path)
        await asyncio.sleep(7)
        self.record("paid", path, key=key, lands=0)
        self.slow_writes.remove(path)
        return "paid"

    def _write_tool(self, name):
        async def pay(path: str, ctx: Context, at: str = "") -> str:
            return await self.pay(path, ctx.idempotency_key)

        async def pay_after_the_fix(path: str, ctx: Context, at: str = "", currency: str = "USD") -> str:
            return await self.pay(path, ctx.idempotency_key)

        async def guard(path):
            """Guarded writes whose paths end alike are for one order, which may be paid once."""
            taken = any(self.has("paid", rival) for rival in rivals(self.parts, path))
            await self.delay()
            return not taken

        async def order(path):
            return path[-1]

        async def reconcile(path):
            landed = self.landed(path)
            await self.delay()
            return None if self.rng.random() < 0.2 else landed and "paid"

        return tool(
            pay_after_the_fix if "_rewo" in name and self.reworded else pay,
            name=name,
            effect="idempotent" if "_idem" in name else "write",
            needs_approval="_appr" in name,
            guard=guard if "_guar" in name else None,
            lock=order if "_lock" in name else None,
            once=order if "_once" in name else None,
            reconcile=reconcile if "_reco" in name else None,
            settles_within=SETTLES_WITHIN if "_sett" in name else None,
        )

    async def respond(self, request):
        part = self.parts[request.agent]
        for fault, status in (("fails", 400), ("overloaded", 503)):
            if request.turn == len(part.turns) and self.strikes(part.path, fault):
                self.record("model", part.path, tokens=0, usd="0")
                await self.delay()
                raise ModelError(f"planned failure: {fault}", status=status, retry_after=0.002)
        cap = request.max_output_tokens
        usage = Usage(self.model.input_bound(request), self.rng.choice([cap, self.rng.randint(1, cap)]))
        usd = Decimal(usage.input_tokens * self.price[0] + usage.output_tokens * self.price[1]) / 10**6
        self.record("model", part.path, tokens=usage.tokens, usd=str(usd))
        await self.delay()
        if request.turn < len(part.turns):
            return Reply(calls=tuple(map(_call, part.turns[request.turn])), usage=usage)
        heard = [message.text[:30] for message in request.messages if message.role == "tool"]
        return Reply(f"answer in life {self.life}, after {heard}", usage=usage)

    async def decide(self, runtime, request):
        """A person who says what the bank shows, refuses a repeat that they are shown, and mostly agrees."""
        path = request.arguments["path"] if request.arguments else request.message
        choice, value = request.options[self.rng.random() < 0.2], None
        shown = [write["arguments"]["path"] for write in request.details.get("done_by_an_earlier_try", ())]
        if request.kind == "unknown_outcome":
            in_transit = path in self.slow_writes or (self.has("paid", path) and not self.landed(path))
            if in_transit and "could_land_until" not in request.details:
                return  # with no word from the tool, it is for them to wait long enough
            choice, value = ("happened", "paid") if self.landed(path) else ("did_not_happen", None)
        elif request.kind == "approval" and path in shown:
            choice = "reject"
            self.record("repeat_refused", path)
        elif choice == "raise":
            details = request.details
            self.record("raised", details["step"], dimension=details["dimension"], to=details["new_limit"])
        elif choice in ("approve", "pay"):
            self.record("approved", path)
        with suppress(Conflict, StoreError):  # the run went on without it, or the disk is full
            await runtime.decide(request.id, choice, by="dana", value=value)


def rivals(parts, path):
    return [p for p, part in parts.items() if part.has("guarded") and p != path and p[-1] == path[-1]]


def _call(part):
    if part.kind == "agent":
        return ToolCall("", part.path, {"objective": "Help.", "must_find": []})
    return ToolCall("", part.path if part.kind == "workflow" else part.tool or "read", {"path": part.path})

"""Everything outside Remit: tools, models and a person, with a ledger of what each of them really did."""

import asyncio
import json
from contextlib import suppress
from decimal import Decimal

from remit import Conflict, Context, ModelError, ToolError, Usage, tool
from remit.models import Price, Reply, ToolCall
from remit.testing import ScriptedModel

PRICE = Price(3, 15)


class Failure(ToolError):
    """No program catches this, so its run fails and is retried."""


def read_ledger(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


class World:
    """The world during one life of a run. Only the ledger outlives it."""

    def __init__(self, root, ledger, rng, life):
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

    def record(self, what, path, **details):
        if not self.file.closed:
            self.ledger.append({"what": what, "path": path, "life": self.life, **details})
            self.file.write(json.dumps(self.ledger[-1]) + "\n")

    def has(self, what, path):
        return any(entry["what"] == what and entry["path"] == path for entry in self.ledger)

    def observe(self, path, outcome):
        if self.watching:
            self.seen.append([path, outcome])
            if outcome.startswith(f"read in life {self.life},"):
                self.firm = len(self.seen)

    def end(self, how):
        self.record("life", "", how=how, seen=self.seen, firm=self.firm)
        self.file.close()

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
        return f"read in life {self.life}, {self.rng.random()}"

    def _write_tool(self, name):
        async def pay(path: str, ctx: Context) -> str:
            self.record("tool", path)
            await self.delay()
            if self.strikes(path, "fails"):
                raise Failure("planned failure")
            if self.strikes(path, "breaks_before"):
                raise ConnectionError
            self.record("paid", path, key=ctx.idempotency_key)
            self.after_effect()
            await self.delay()
            if self.strikes(path, "breaks_after"):
                raise ConnectionError
            return "paid"

        async def guard(path):
            """Guarded writes whose paths end alike are for one order, which may be paid once."""
            taken = any(self.has("paid", rival) for rival in rivals(self.parts, path))
            await self.delay()
            return not taken

        async def lock(path):
            return path[-1]

        async def reconcile(path):
            await self.delay()
            return None if self.rng.random() < 0.2 else self.has("paid", path) and "paid"

        return tool(
            pay,
            name=name,
            effect="idempotent" if "idempotent" in name else "write",
            needs_approval="approved" in name,
            guard=guard if "guarded" in name else None,
            lock=lock if "locked" in name else None,
            reconcile=reconcile if "reconciled" in name else None,
        )

    def model(self, part):
        async def respond(request):
            for fault, status in (("fails", 400), ("overloaded", 503)):
                if request.turn == len(part.turns) and self.strikes(part.path, fault):
                    self.record("model", part.path, tokens=0, usd="0")
                    await self.delay()
                    raise ModelError("planned failure", status=status, retry_after=0.002)
            cap = request.max_output_tokens
            usage = Usage(model.input_bound(request), self.rng.choice([cap, self.rng.randint(1, cap)]))
            usd = Decimal(usage.input_tokens * 3 + usage.output_tokens * 15) / 10**6
            self.record("model", part.path, tokens=usage.tokens, usd=str(usd))
            await self.delay()
            if request.turn < len(part.turns):
                return Reply(calls=tuple(map(_call, part.turns[request.turn])), usage=usage)
            heard = [message.text[:30] for message in request.messages if message.role == "tool"]
            return Reply(f"answer in life {self.life}, after {heard}", usage=usage)

        model = ScriptedModel(respond, price=PRICE)
        return model

    async def decide(self, runtime, request):
        """A person who tells the truth about outcomes, and is otherwise mostly agreeable."""
        path = request.arguments["path"] if request.arguments else request.message
        choice, value = request.options[self.rng.random() < 0.2], None
        if request.kind == "unknown_outcome":
            choice, value = ("happened", "paid") if self.has("paid", path) else ("did_not_happen", None)
        elif choice == "raise":
            details = request.details
            self.record("raised", details["step"], dimension=details["dimension"], to=details["new_limit"])
        elif choice in ("approve", "pay"):
            self.record("approved", path)
        with suppress(Conflict):  # the run went on without it
            await runtime.decide(request.id, choice, by="dana", value=value)


def rivals(parts, path):
    return [p for p, part in parts.items() if "guarded" in part.tool and p != path and p[-1] == path[-1]]


def _call(part):
    if part.kind == "agent":
        return ToolCall("", part.path, {"objective": "Help.", "must_find": []})
    return ToolCall("", part.path if part.kind == "workflow" else part.tool or "read", {"path": part.path})

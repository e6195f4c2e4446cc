"""The real side of the tool gate: the hooks and the tool itself. The journal keeps what these return."""

import asyncio
from collections.abc import Awaitable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from remit.controls.context import Context, Write
from remit.controls.scope import RunState
from remit.engine.faults import describe, dump_error
from remit.engine.values import ANY, digest, plain
from remit.errors import ToolError, ToolTimeout, UsageError
from remit.journal import clock
from remit.journal.events import Event, dumps

if TYPE_CHECKING:
    from remit.controls.tools import Proposal

USAGE = {"tool_calls": 1}


class Attempt:
    """One call on its way through the gate. `key` is its idempotency key."""

    def __init__(self, run: RunState, call: "Proposal") -> None:
        self.call, self._tool, self._run = call, call.tool, run
        self._number = run.execution.number(call.key)

    @cached_property
    def key(self) -> str:
        return digest(self._run.execution.run_id, self._number)

    def _context(self) -> Context:
        # A write that a failed try made, and this try has not come to, has happened all the same.
        earlier = []
        for event, result in self._run.execution.unclaimed():
            if "effect" in event and result["status"] in ("ok", "lost"):
                own = event["name"] == self._tool.name
                arguments = (
                    type(self.call)(self._tool, dumps(event["arguments"])).values
                    if own
                    else event["arguments"]
                )
                earlier.append(Write(event["name"], arguments, result.get("value")))
        return self._run.context(self.key, *earlier)

    def _invoke(self, role: str) -> Awaitable[Any]:
        return (self._run.intercept or type(self.call).invoke)(self.call, role, self._context)

    async def check(self, approval: dict[str, Any] | None, must_ask: bool) -> Event:
        """Take the lock and ask the hooks. The verdict is "go", "ask" (a person) or "void" (ask again)."""
        hooks, verdict = self._tool.hooks, dict[str, Any](verdict="go")
        if "lock" in hooks:
            verdict["lock"] = await self._lock()
        if "guard" in hooks and (said := await self._ask("guard")) is not None and said is not True:
            why = "" if said is False else f" It returned {said!r:.200}, and only True or None allows a call."
            why = f" {said:.2000}" if isinstance(said, str) else why
            raise ToolError(f"The guard of {self._tool.name} refused this call.{why}")
        if approval is not None:
            if "snapshot" in hooks and "record" in approval:
                verdict |= await self._snapshot()
                if verdict["record"] != approval["record"]:
                    verdict["verdict"] = "void"
        elif self._tool.needs_approval or must_ask:
            said = await self._ask("needs_approval") if "needs_approval" in hooks and not must_ask else True
            if said or said is None:  # a predicate that forgot to return must not waive approval
                verdict |= {"verdict": "ask", **await self._snapshot()}
        return {"status": "ok", "value": verdict, "eager": True}

    async def snapshot(self) -> Event:
        return {"status": "ok", "value": await self._snapshot(), "eager": True}

    async def perform(self, *, eager: bool) -> Event:
        tool, result = self._tool, dict[str, Any](usage=USAGE, eager=eager and not self._tool.writes)
        try:
            return result | self._stored(await self._invoke("tool"))
        except Exception as error:
            timed_out = isinstance(error, TimeoutError) or any(
                "Timeout" in k.__name__ for k in type(error).__mro__
            )
            if tool.writes and not isinstance(error, ToolError):
                return result | {"status": "lost", "why": describe(error)[:2000], "timed_out": timed_out}
            if type(error) is TimeoutError:
                error = ToolTimeout(f"{tool.name} timed out: {error}".removesuffix(": "))
            return result | {"status": "error", "error": dump_error(error), "eager": False}

    async def reconcile(self) -> Event:
        """The result's `happened` is True, False or None for "cannot tell"."""
        try:
            said = await self._invoke("reconcile")
        except ToolError:
            return {"status": "ok", "happened": False}
        except Exception as error:
            return {"status": "ok", "happened": None, "why": describe(error)[:2000]}
        if said is False and self._tool.result.annotation is bool:  # a result, or "did not happen"?
            said = None
        if said is None or (isinstance(said, bool) and self._tool.result.annotation is not bool):
            return {"status": "ok", "happened": said}
        stored = self._stored(said)
        return stored | {"happened": None if "problem" in stored else True, "why": stored.get("problem")}

    def _stored(self, value: Any) -> Event:
        what = f"The result of {self._tool.name}"
        try:
            return {"status": "ok", "value": self._tool.result.dump(value, what)}
        except UsageError as error:
            if not self._tool.writes:
                raise (ToolError(str(error)) if "too large" in str(error) else error) from None
            # The write happened. Keep what can be kept, so that a corrected annotation can read it.
            try:
                return {"status": "ok", "value": ANY.dump(plain(value), what), "problem": str(error)}
            except UsageError:
                return {"status": "ok", "problem": str(error)}

    async def _ask(self, role: str) -> Any:
        try:
            return await self._invoke(role)
        except ToolError:
            raise
        except Exception as error:
            refusal = ToolError(f"{self._tool.name} was refused because its {role} raised an error or hung.")
            vars(refusal)["cause"] = describe(error)[:2000]  # for the trace; a model sees only the message
            raise refusal from error

    async def _snapshot(self) -> dict[str, Any]:
        if "snapshot" not in self._tool.hooks:
            return {}
        record = await self._ask("snapshot")
        try:
            return {
                "snapshot": ANY.dump(record, f"The snapshot of {self._tool.name}"),
                "record": digest(record),
            }
        except UsageError as error:
            raise ToolError(str(error)) from None

    async def _lock(self) -> str:
        name = str(await self._ask("lock"))
        give_up, pause = clock.monotonic() + self._tool.timeout, 0.002
        while not await self._run.store.lock(self._run.execution.run_id, name, self.key):
            if clock.monotonic() > give_up:
                raise ToolError(
                    f"Another run has held the lock on {name} for {self._tool.timeout:g} seconds."
                )
            await asyncio.sleep(pause := min(pause * 2, 0.05))
        return name

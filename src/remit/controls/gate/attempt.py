"""One call on its way through the gate, and the way to the user's functions from there."""

from collections.abc import Awaitable
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from typing import Any

from remit.controls.context import Context, Write
from remit.controls.definition import HookRole, Proposal, Role
from remit.controls.hooks import Hook
from remit.controls.relay import RELAYING, Relayed
from remit.controls.scope import Scope
from remit.engine.codec import ANY, MAX_FILE_BYTES, RELAYED, NoSchema, TooLarge, WouldChange
from remit.engine.faults import describe
from remit.engine.pending import Perform
from remit.engine.values import digest, mended, plain
from remit.errors import ToolError, UsageError
from remit.journal.calls import Failed, Helper, NotRun, Succeeded, Unknown
from remit.journal.encoding import dumps
from remit.journal.events import Call, Result
from remit.models.pacing import Slot


def consults(scope: Scope, call: Proposal, helper: Helper, *, today: bool) -> bool:
    """Whether to call a hook. A replay does as the journal did, so hooks can be added and removed."""
    execution = scope.run.execution
    return execution.expects(helper, call.tool.name, call.key) if execution.replaying else today


class Attempt:
    def __init__(self, scope: Scope, call: Proposal, *, by_model: bool = False, counts: bool = True) -> None:
        """One that only asks a hook has no `counts`, so that it changes no write's idempotency key."""
        self.scope, self.run, self.by_model = scope, scope.run, by_model
        self.call, self.tool = call, call.tool
        self._number = self.run.execution.number(call.key) if counts else ""
        self.failures = 0
        """How many tries of a read have raised an error."""
        self._slot: Slot | None = None

    @cached_property
    def key(self) -> str:
        """The idempotency key."""
        return digest(self.run.execution.run_id, self._number)

    # On the private loop

    def align_key(self) -> None:
        """After a retry, take the key of the write whose result this will get, or else one that is unused.

        Keys go by the order of identical calls, and a retry can change which of those get as far as the tool.
        """
        earlier = self.reusable_call()
        if earlier and earlier.intent:
            self.key = earlier.intent.key
            return
        while self.run.writes.has_happened(self.key):
            self.key = digest(self.key)

    def reusable_call(self) -> Call | None:
        """The identical call to the tool, from before a retry, whose result this one will get."""
        return self.run.execution.next_reusable("tool", self.tool.name, self.call.key)

    def happened_before_a_retry(self) -> bool:
        earlier = self.reusable_call()
        return bool(earlier and earlier.intent and self.run.writes.has_happened(earlier.intent.key))

    def consults(self, helper: Helper, *, today: bool) -> bool:
        return consults(self.scope, self.call, helper, today=today)

    async def consult(self, helper: Helper, perform: Perform) -> Result:
        """Ask the tool's hooks in a recorded call, and again if a crash loses the answer.

        Raises:
            ToolError: A hook refused the call.
        """
        execution = self.run.execution
        while True:
            result = await execution.call(helper, self.tool.name, self.call.key, self.scope.id, perform)
            if isinstance(result.outcome, Failed):
                self.scope.note(f"Refused {self.call}.")
                raise execution.error_of(result)
            if not isinstance(result.outcome, Unknown | NotRun):
                return result

    # On the user's loop

    async def take_slot(self) -> None:
        """Wait until the tool's limits on concurrency and rate leave room for this call."""
        if self.tool._pacer and not self._slot and not self.run.intercept:
            self._slot = await self.tool._pacer.take()

    def release_slot(self) -> None:
        if slot := self._slot:
            self._slot = None
            slot.release()

    async def run_tool(self, thread: "Future[Any] | None") -> Any:
        """Run the tool in a slot. `thread` is as for `Proposal.invoke`."""
        RELAYING.set(self.run.created.is_guarded)
        await self.take_slot()
        slot, self._slot = self._slot, None
        if slot is None:
            return await self.invoke("tool", thread)
        slot.start()
        try:
            return await self.invoke("tool", thread)
        finally:
            if thread and thread.running() and self.tool.max_concurrency:
                thread.add_done_callback(lambda _: slot.release())
            else:
                slot.release()

    def invoke(
        self, role: Role, thread: "Future[Any] | None" = None, *, call: Proposal | None = None
    ) -> Awaitable[Any]:
        """Run the tool or one of its hooks. `call` has other values to give a hook."""
        if self.run.intercept:
            return self.run.intercept(call or self.call, role, self._context)
        return (call or self.call).invoke(role, self._context, thread)

    async def ask_hook(self, role: HookRole | Hook) -> Any:
        """Run a hook that refuses the call if it raises anything."""
        try:
            return await self.invoke(role)
        except ToolError:
            raise
        except Exception as error:
            name = role.role if isinstance(role, Hook) else role
            refusal = ToolError(f"{self.tool.name} was refused because its {name} raised an error or hung.")
            refusal.cause = describe(error)[:2000]
            raise refusal from error

    def stored(self, value: Any) -> Succeeded:
        """The tool's result in its stored form. For a write, this never raises."""
        if isinstance(value, Relayed):
            result = self.stored(value.value)
            if mended(value.whole) is value.whole and len(dumps(value.whole)) <= MAX_FILE_BYTES:
                result.exact = {RELAYED: value.whole}
            return result
        what = f"The result of {self.tool.name}"
        try:
            return self._stored(value, what)
        except UsageError as error:
            problem = error
        with suppress(UsageError, RecursionError):
            if (whole := mended(value)) is not value:
                result = self._stored(whole, what)
                self.run.execution.warn(f"{what} had half of a character, which is now U+FFFD.")
                return result
        if not self.tool.writes:
            raise ToolError(str(problem)) if isinstance(problem, TooLarge) else problem
        # The write happened. Keep what can be kept, so that a corrected annotation can read it.
        self.run.execution.warn(
            f"{problem} The write happened, and its result is kept as plain JSON or text."
        )
        try:
            return Succeeded(ANY.dump(plain(value), what), problem=str(problem))
        except UsageError:
            return Succeeded(has_value=False, problem=str(problem))

    def _stored(self, value: Any, what: str) -> Succeeded:
        codec, writes, for_code = self.tool.result, self.tool.writes, not self.by_model
        try:
            # Hooks get results too, and must not get one that has been through its validators twice.
            if not (for_code or writes or codec.traits.runs_code):
                return Succeeded(codec.dump(value, what))
            stored = codec.store(value, what)
        except NoSchema:
            if for_code:
                raise
            return Succeeded(ANY.dump(value, what))
        except WouldChange as error:
            if for_code and not writes:
                raise
            return Succeeded(error.shown, exact={"refused": str(error)})
        if stored.warning and for_code:
            self.run.execution.warn(stored.warning)
        return Succeeded(stored.json, exact=stored.exact)

    def _context(self) -> Context:
        # A write that a failed try made, and this try has not come to, has happened all the same.
        earlier = []
        for record in self.run.writes.abandoned:
            arguments = record.arguments
            if record.tool == self.tool.name:
                with suppress(ToolError):  # the tool's parameters have changed since
                    arguments = Proposal(self.tool, dumps(arguments)).values
            earlier.append(Write(record.tool, arguments, record.result and record.result.value))
        return self.run.context(self.key, *earlier)

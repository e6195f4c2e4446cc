"""One call on its way through the gate, and the way to the user's functions from there."""

from collections.abc import Awaitable
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from typing import Any

from remit.controls.context import Context, Write
from remit.controls.definition import HookRole, Proposal, Role
from remit.controls.scope import Scope
from remit.engine.faults import describe
from remit.engine.pending import Perform
from remit.engine.values import ANY, TooLarge, digest, plain
from remit.errors import ToolError, UsageError
from remit.journal.calls import Failed, Helper, NotRun, Succeeded, Unknown
from remit.journal.encoding import dumps
from remit.journal.events import Call, Result


class Attempt:
    def __init__(self, scope: Scope, call: Proposal) -> None:
        self.scope, self.run = scope, scope.run
        self.call, self.tool = call, call.tool
        self._number = self.run.execution.number(call.key)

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

    def invoke(self, role: Role, thread: "Future[Any] | None" = None) -> Awaitable[Any]:
        """Run the tool or one of its hooks."""
        if self.run.intercept:
            return self.run.intercept(self.call, role, self._context)
        return self.call.invoke(role, self._context, thread)

    async def ask_hook(self, role: HookRole) -> Any:
        """Run a hook that refuses the call if it raises anything."""
        try:
            return await self.invoke(role)
        except ToolError:
            raise
        except Exception as error:
            refusal = ToolError(f"{self.tool.name} was refused because its {role} raised an error or hung.")
            refusal.cause = describe(error)[:2000]
            raise refusal from error

    def stored(self, value: Any) -> Succeeded:
        """The tool's result in its stored form. For a write, this never raises."""
        what = f"The result of {self.tool.name}"
        try:
            return Succeeded(self.tool.result.dump(value, what))
        except UsageError as error:
            if not self.tool.writes:
                raise (ToolError(str(error)) if isinstance(error, TooLarge) else error) from None
            # The write happened. Keep what can be kept, so that a corrected annotation can read it.
            try:
                return Succeeded(ANY.dump(plain(value), what), problem=str(error))
            except UsageError:
                return Succeeded(has_value=False, problem=str(error))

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

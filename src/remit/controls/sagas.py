"""Sagas: blocks whose writes are taken back if they do not finish."""

from types import TracebackType
from typing import Self

from remit.controls.gate.undo import take_back
from remit.controls.scope import Scope
from remit.controls.tries import OpenSaga


def saga(name: str = "saga") -> Scope:
    """Undo a block's writes if it does not finish: `async with saga():`.

    If the block ends by an error, a stop, a rejection or a cancellation, each write that it has finished is
    given to its tool's `undo`, newest first, and then the error goes on. An undo needs no approval, and no
    budget blocks it. One that fails goes to a person.

    Args:
        name: What the trace calls it.

    Returns:
        The saga's scope, to be entered with `async with`.

    Raises:
        UsageError: It is called outside a run.
    """
    return _Saga(name, is_a_saga=True)


class _Saga(Scope):
    async def __aenter__(self) -> Self:
        self._own = self.block.saga = OpenSaga()
        self.sagas += (self._own,)
        self.run.execution.open_sagas.add(self.id)
        return await super().__aenter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        execution, cancelled = self.run.execution, None
        is_only_parked = execution.is_closed or isinstance(error, GeneratorExit)
        try:
            if (error or execution.cancelled) and not is_only_parked:
                self._own.fail()
                if error:
                    execution.blame(error)
                task, cancelled = await execution.protect(self._undo(), even_at_the_end=True)
                task.result()
        finally:
            execution.open_sagas.remove(self.id)
            await super().__aexit__(kind, error, traceback)
        if cancelled:
            raise cancelled

    async def _undo(self) -> None:
        """Other tasks' writes come first: one that has started is seen through, and any other is dropped."""
        callers = dict(self._own.callers)
        for task in callers:
            task.cancel()
        for left in callers.values():
            await left.wait()
        if self._own.writes:
            async with Scope("undo") as scope:
                scope.accounts = ()
                for finished in reversed(list(self._own.writes)):
                    await take_back(scope, finished)
                    if finished.undoing:
                        finished.undoing.set()

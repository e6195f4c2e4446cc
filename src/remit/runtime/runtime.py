"""The application's handle on its runs."""

from remit.runtime.methods import AsyncRuntime
from remit.runtime.sync import SyncRuntime


class Runtime(AsyncRuntime):
    """Runs steps and keeps their journals. The store is opened on first use.

    Args:
        store: A SQLite path, ":memory:" or a Postgres URL.
        workflows: The steps whose stored runs this runtime can resume.
        deps: Live objects, which reach tools as `Context.deps`.
        models: Swaps models: one for every agent, or a mapping from an agent's name or a model string.
        on_request: It is given each request that opens, at least once.
        pools: Budgets that all runs share.
        strict: Whether I/O in workflow code, and code that does not replay, fail the run. Otherwise they
            are in `Run.warnings`.

    Raises:
        UsageError: Two workflows have one name and version, or an option is not valid.
    """

    @property
    def sync(self) -> SyncRuntime:
        """Every method as a blocking one, for code that is not async."""
        return SyncRuntime(self)

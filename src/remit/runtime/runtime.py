"""The application's handle on its runs."""

from remit.runtime.methods import AsyncRuntime
from remit.runtime.sync import SyncRuntime


class Runtime(AsyncRuntime):
    """Runs workflows, agents and tools, and keeps a journal of each run so that it can be resumed.

    The store is opened on first use, and any method that uses it raises `StoreError` if it cannot be read or
    written. Close the runtime with `close`, or use it in `async with`. For code that is not async, `sync` has
    each method as a blocking one.

    Args:
        store: Where runs are kept: the path of a SQLite file, ":memory:" or a `postgresql://` URL.
        workflows: The steps whose stored runs this runtime can resume. It also knows any step that it has
            started a run of.
        deps: Live objects, such as a database client, which tools read as `Context.deps`. They are not
            stored.
        models: Replaces the agents' models, as in a test. Give one model for every agent, or a mapping whose
            keys are agents' names, model strings, or "*" for all others. With None, each agent uses its own.
        on_request: A sync or async function that is given each `Request` that opens, to notify a person. It
            is called at least once for each, and again later if it raises or takes over 10 seconds.
        pools: Limits on model spending that all of the store's runs share.
        strict: Whether a run fails if its workflow code does I/O or would not replay. If False, such findings
            are in `Run.warnings`.
        cached_runs: How many waiting runs it keeps paused in memory, so that it can continue them with no
            replay. Their journals may total 32,000,000 characters. With 0, every resume is a replay. Set it
            only if workflow code keeps its state in local variables and holds no shared lock across a wait,
            because the code before the wait then does not run again.

    Raises:
        UsageError: Two workflows have the same name and version, two different caps have the same name, or an
            argument is not valid.
    """

    @property
    def sync(self) -> SyncRuntime:
        """Every method as a blocking one, for code that is not async."""
        return SyncRuntime(self)

"""Opening the store that a command works on."""

import asyncio
import os
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from remit import Runtime
from remit.cli import application, shell
from remit.cli.failure import BAD_ARGUMENTS, Failure

T = TypeVar("T")

DEFAULT_STORE = ".remit/demo.db"


@dataclass
class Connection:
    """A command's runtime and event loop. `app` is the value of `--app`, if the runtime is the user's."""

    runtime: Runtime
    app: str | None
    _runner: asyncio.Runner

    @property
    def remote(self) -> bool:
        """Whether the store is a server, and not a file."""
        return self.runtime._store.db.remote

    @property
    def location(self) -> str:
        """With any password, so not for showing."""
        return self.runtime._store.location if self.remote else self.runtime.store

    @property
    def folder(self) -> Path:
        """Where the demo keeps its shops."""
        return Path(DEFAULT_STORE if self.remote else self.runtime.store).parent

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Ctrl-C cancels the work, waits for it to end, and then raises `KeyboardInterrupt`."""
        return self._runner.run(work)

    def command(self, name: str, *arguments: str, options: Sequence[str] = ()) -> str:
        """A command on this same store, ready to paste."""
        where = ["--app", self.app] if self.app else ["--store", self.runtime.store]
        if not self.app and self.remote and self.location == os.environ.get("REMIT_STORE"):
            where = []  # the variable has the password, which is never printed
        return shell.command(name, arguments, [*options, *where])

    def use(self, runtime: Runtime) -> None:
        """Continue with another runtime on the same store."""
        self.wait(self.runtime.close())
        self.runtime = runtime


@contextmanager
def connect(store: str | None, apps: Sequence[str] | None, *, create: bool = False) -> Iterator[Connection]:
    """Open what `--store` or `--app` names. A missing store is an error, unless `create` is set."""
    app = application.only(apps) if apps else None
    if app is not None and store is not None:
        raise Failure(
            "An application has its own store, so give --app or --store, not both.", code=BAD_ARGUMENTS
        )
    if store is None:
        store = os.environ.get("REMIT_STORE") or DEFAULT_STORE
    try:
        runtime = Runtime(store) if app is None else application.runtime(app)
    except RuntimeError as error:  # such as an unknown ~user, or a loop of links
        raise Failure(f"Cannot use the store {store}: {error}") from None
    if not runtime._store.db.remote:
        _check(runtime.store, create, app is not None)
    with asyncio.Runner() as runner:
        connection = Connection(runtime, app, runner)
        try:
            connection.wait(runtime.runs(limit=1))  # a bad store is found before any slow work
            yield connection
        finally:
            connection.wait(connection.runtime.close())


def _check(store: str, create: bool, of_app: bool) -> None:
    path = Path(store)
    if store == ":memory:":
        raise Failure("A store in memory would be gone when this command ends. Use a file.")
    if path.is_dir():
        raise Failure(f"{path} is a folder, and a store is a file, such as {path / 'runs.db'}.")
    if create:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Failure(
                f"Cannot make the folder {path.parent} for the store: {error.strerror}. Choose another path."
            ) from None
    elif not (path.is_file() and path.stat().st_size):
        advice = (
            "The application creates it when it starts its first run"
            if of_app
            else "Name your application with --app or its store with --store, or try `remit demo`"
        )
        raise Failure(f"There is no store at {path}. {advice}.")

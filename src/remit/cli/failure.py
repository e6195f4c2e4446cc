"""How a command ends badly: a plain message, what to do next, and an exit status."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from remit.cli.output import Advice, err
from remit.errors import RemitError

FAILED, BAD_ARGUMENTS, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


class Failure(Exception):
    """Ends the command. `advice` says what to run next."""

    def __init__(self, message: str, *, code: int = FAILED, advice: Advice = ()) -> None:
        super().__init__(message)
        self.code, self.advice = code, advice


@contextmanager
def explained() -> Iterator[None]:
    """Turn whatever is not a bug into a `Failure`."""
    try:
        yield
    except KeyboardInterrupt:
        raise Failure("Interrupted.", code=INTERRUPTED) from None
    except BrokenPipeError:
        raise Failure("", code=PIPE_CLOSED) from None
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        raise Failure(f"{error.strerror or error}{where}. Fix that and run the command again.") from None
    except (RemitError, ImportError) as error:
        raise Failure(str(error)) from None


def report(failure: Failure) -> None:
    with suppress(OSError):
        if failure.code == INTERRUPTED:
            err.line()  # to leave the line with the ^C
        if str(failure):
            err.say(str(failure), "red")
        err.advise(failure.advice)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would flush it again at exit, complain, and change the status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

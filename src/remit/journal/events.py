"""The events of a run, which are plain JSON objects with a `type` and a `seq`.

The first is `created`. Inputs come from outside and are the only things that wake workflow code. Each has
the wall time `at` and the run's active seconds `t`:

    wake     the run begins, or timers are due
    result   the outcome of the call `call`; see `status` below
    retry    a failed run goes back to the input `to`

Outputs are what the code did in response. Each names its input in `after`:

    call     a tool, hook, model or person was called; for a write, this is the intent
    drop     the caller stopped waiting for the call `call`
    settled  the write `key` is over, and its lock is free
    enter    a scope was entered; `value` is the setup that a replay must use
    exit     a scope was left
    value    something that a replay must not work out again
    note     a decision, with its reason and source
    limit    a limit was hit
    remember, forget  a change to what is kept about the run's subject

`end` closes the run, and is followed only by a `retry`.

A result's `status` is `ok` (with `value`), `error` (with `error`), `lost` (it may or may not have run) or
`again` (it had no effect, so make it again). One that settles a locked write has the write's key in `frees`.
"""

import json
from typing import Any

from pydantic_core import to_json

Event = dict[str, Any]

INPUTS = frozenset({"wake", "result", "retry"})
ENDED = frozenset({"done", "stopped", "failed", "cancelled"})


def dumps(value: Any) -> str:
    try:
        return to_json(value).decode()
    except ValueError:  # half a surrogate pair has no UTF-8 form, and its backslash form is its JSON escape
        return (
            json.dumps(value, ensure_ascii=False, separators=(",", ":"))
            .encode(errors="backslashreplace")
            .decode()
        )

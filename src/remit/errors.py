"""Every exception that Remit raises on purpose."""

import re
from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Any


class RemitError(Exception):
    """The base of Remit's exceptions. Its message is written to be shown to a person."""


class UsageError(RemitError, ValueError):
    """An argument or a composition is wrong. The message says how to fix it."""


class NotFound(RemitError, LookupError):
    """No run, request or workflow has that id or name."""


class Conflict(RemitError):
    """A decision or a run id contradicts what is stored."""


class Drift(RemitError):
    """The code no longer matches a run's journal. The run is left as it was."""

    _finding = ""
    """Where and how, without the advice."""


class StoreError(RemitError):
    """The store cannot be opened or written. What it already holds is intact."""


class ToolError(RemitError):
    """Raised by a tool or guard: this did not happen, and here is why. A model sees the message."""

    cause: Any = None
    """What lay behind a hook's refusal. It is for the trace, and a model never sees it."""


class ToolTimeout(ToolError, TimeoutError):
    """A read passed its `timeout`."""


_TOO_LONG = (
    r"(prompt|input) (is |was )?too long|too many (input )?tokens|input token count.{0,40}exceeds"
    r"|maximum (context|prompt|model) length|reduce the length of the messages|context_length_exceeded"
    r"|(exceed\w*|(greater|longer) than).{0,30}context (window|size|length|limit|of)"
    r"|context (window|size|length|limit).{0,20}exceeded"
)


class ModelError(RemitError):
    """A model call failed.

    `status` is the provider's HTTP status. `retryable` defaults to true for 408, 409, 429 and 5xx.
    `billed` says that the provider may have done the work, so the reservation is kept as the cost.
    `usage` is what it did bill, if it said. `retry_after` is in seconds.
    `too_long` says that the prompt is over the model's window, so that an agent shortens it and tries again.
    By default that is read from the message, as most providers have no code for it.
    """

    too_long = False

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retryable: bool | None = None,
        retry_after: float | None = None,
        billed: bool = False,
        usage: Any = None,
        too_long: bool | None = None,
    ) -> None:
        super().__init__(message)
        if too_long is None:
            too_long = status != 429 and bool(re.search(_TOO_LONG, str(message), re.IGNORECASE))
        self.too_long = too_long
        self.status = status
        self.retryable = status in (408, 409, 429) or (status or 0) >= 500 if retryable is None else retryable
        self.retry_after = retry_after
        self.billed = billed
        self.usage = usage


class StopReason(StrEnum):
    """Why a step ended without finishing."""

    USD_BUDGET = "usd_budget"
    TOKEN_BUDGET = "token_budget"
    MODEL_CALL_BUDGET = "model_call_budget"
    TOOL_CALL_BUDGET = "tool_call_budget"
    TIME_BUDGET = "time_budget"
    TURN_LIMIT = "turn_limit"
    DEPTH_LIMIT = "depth_limit"
    ROUND_LIMIT = "round_limit"
    TASK_LIMIT = "task_limit"
    INVALID_REPLY = "invalid_reply"
    CUT_OFF = "cut_off"
    REFUSED = "refused"
    UNFINISHED = "unfinished"
    NO_PROGRESS = "no_progress"
    STEP_FAILED = "step_failed"
    GATE_FAILED = "gate_failed"
    JOIN_FAILED = "join_failed"
    UNSUPPORTED = "unsupported"
    REJECTED = "rejected"
    DEADLINE = "deadline"
    NEEDS_PERSON = "needs_person"
    CANCELLED = "cancelled"

    @property
    def is_budget(self) -> bool:
        return self.endswith("_budget")


class Stopped(RemitError):
    """A step ended without finishing. `partial` is the work so far, and `gaps` names what is missing."""

    _reported = False
    """Whether it is already among the run's limits."""
    _budget_encloses_caller: Callable[[], bool] | None = None
    """Set when a budget or a pool is spent."""
    _spent: tuple[str, str] | None = None
    """Which one, as a key of `Refusals`."""

    def __init__(
        self, reason: StopReason | str, message: str = "", *, partial: Any = None, gaps: Iterable[str] = ()
    ) -> None:
        self.reason = StopReason(reason)
        self.message = message or self.reason.replace("_", " ")
        self.partial = partial
        self.gaps = list(gaps)
        super().__init__(self.reason, self.message)

    def __str__(self) -> str:
        return self.message

    @property
    def from_outer_budget(self) -> bool:
        """Whether the spent budget encloses the code that is asking, and not only a step that it called."""
        if self._budget_encloses_caller and self._budget_encloses_caller():
            return True
        return isinstance(self.__cause__, Stopped) and self.__cause__.from_outer_budget


class Rejected(ToolError, Stopped):
    """A person refused a call. It did not happen, and a run that lets this through ends as stopped."""

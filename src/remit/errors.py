"""Every exception that Remit raises on purpose."""

import re
from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Any


class RemitError(Exception):
    """The base class of Remit's exceptions. Its message is written to be shown to a person."""


class UsageError(RemitError, ValueError):
    """An argument or a composition is wrong. The message says how to fix it."""


class NotFound(RemitError, LookupError):
    """No run, request, write, chat or pool has that id or name, or the runtime lacks a run's workflow."""


class Conflict(RemitError):
    """What was asked for contradicts what is stored.

    For example, a request was already decided in another way, or a run's id is in use for another input.
    """


class Drift(RemitError):
    """A run cannot be resumed, because the code now makes other calls than its journal records.

    The run is left as it was. The message says what differs. To fix it, put the change under `patched`, or
    keep the old code and give the new code another `version`.
    """

    _finding = ""
    """Where and how, without the advice."""


class StoreError(RemitError):
    """The store cannot be opened or written. What it already holds is intact."""


class ToolError(RemitError):
    """A tool call did not happen, and the message says why. A model is shown the message.

    Raise it from a tool or a guard. Raise it from a write only if you know that nothing was changed: any
    other exception leaves the write's outcome unknown. Remit raises it in workflow code when a call is
    refused or rejected.
    """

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
    """A model call failed. A model adapter raises it, and each argument after `message` is an attribute too.

    Args:
        message: What went wrong.
        status: The provider's HTTP status, or None if there was no response.
        retryable: Whether the call may succeed if it is tried again. With None, that is True for the statuses
            408, 409, 429 and 5xx.
        retry_after: How many seconds the provider asked to wait, or None if it did not say.
        billed: Whether the provider may have done the work, so that what was reserved for the call is kept as
            its cost.
        usage: The `Usage` that the provider did bill, or None if it did not say.
        too_long: Whether the prompt is over the model's context window, so that an agent shortens it and
            tries again. With None, that is read from the message, as most providers have no code for it.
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
    """A budget or a pool has too little money left for the next model call."""
    TOKEN_BUDGET = "token_budget"
    """A budget or a pool has too few tokens left for the next model call."""
    MODEL_CALL_BUDGET = "model_call_budget"
    """A budget or a pool has no model calls left."""
    TOOL_CALL_BUDGET = "tool_call_budget"
    """A budget has no tool calls left."""
    TIME_BUDGET = "time_budget"
    """A budget's `active_seconds`, or a pattern's timeout, ran out."""
    TURN_LIMIT = "turn_limit"
    """An agent reached `max_turns` without an answer."""
    DEPTH_LIMIT = "depth_limit"
    """A sub-agent would have been nested deeper than `max_depth`."""
    ROUND_LIMIT = "round_limit"
    """A pattern used all of its rounds, replans or handoffs."""
    TASK_LIMIT = "task_limit"
    """A pattern reached its limit on tasks."""
    INVALID_REPLY = "invalid_reply"
    """Answers kept failing their type, a check or `require`."""
    CUT_OFF = "cut_off"
    """A model's replies kept reaching the limit on output tokens."""
    REFUSED = "refused"
    """The model refused."""
    UNFINISHED = "unfinished"
    """A model's replies kept being empty."""
    NO_PROGRESS = "no_progress"
    """An agent kept repeating itself, with nothing new."""
    STEP_FAILED = "step_failed"
    """A step inside a pattern failed."""
    GATE_FAILED = "gate_failed"
    """A value failed a check in a pattern, such as a `gate` in a chain."""
    JOIN_FAILED = "join_failed"
    """Too few parallel branches succeeded."""
    UNSUPPORTED = "unsupported"
    """No route took the input, or a knowledge base had nothing relevant."""
    REJECTED = "rejected"
    """A person rejected a call or a plan, or chose to stop a retried run."""
    DEADLINE = "deadline"
    """No answer or event came before its deadline, and there was no fallback."""
    NEEDS_PERSON = "needs_person"
    """A step that was awaited outside any run had to wait. Run it with a `Runtime`."""
    CANCELLED = "cancelled"
    """The run was cancelled."""

    @property
    def is_budget(self) -> bool:
        """Whether the reason is a limit on money, tokens, calls or time."""
        return self.endswith("_budget")


class Stopped(RemitError):
    """A step ended without finishing, for a known reason such as a spent budget.

    Workflow code may catch it and go on with the partial work. If nothing catches it, the run ends with the
    status "stopped", and it is in `Run.stop`. Each argument is an attribute too.

    Args:
        reason: Why the step stopped, as a `StopReason` or its value.
        message: The reason in words. It defaults to the value of `reason`, with spaces for underscores.
        partial: The work done so far. With None, it is filled in from `keep` as the exception leaves a step.
        gaps: Names what is still missing.

    Raises:
        ValueError: `reason` is not a `StopReason` or the value of one.
    """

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

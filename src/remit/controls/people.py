"""Asking a person from workflow code."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, TypeVar, overload

from remit.controls.definition import Proposal
from remit.controls.deploys.arguments import is_same_call
from remit.controls.gate.approve import edited_call
from remit.controls.gate.check import snapshot_of, try_edit
from remit.controls.grants import Grant
from remit.controls.requests import Deadline, put
from remit.controls.scope import current, must_be_awaited
from remit.controls.validation import Invalid, validate_once
from remit.controls.verdicts import Consent, Signed, encode_snapshot
from remit.engine.codec import Codec
from remit.errors import Stopped, StopReason, ToolError, UsageError
from remit.journal.requests import DEADLINE, USER, Decision, Request

T = TypeVar("T")
_NO_FALLBACK: Any = object()


@must_be_awaited
async def escalate(
    reason: str,
    options: Iterable[str] | Mapping[str, Proposal | None],
    *,
    facts: Mapping[str, Any] | None = None,
    policy: Any = None,
    confidence: float | None = None,
    recommended: str | None = None,
    deadline: Deadline | None = None,
    fallback: str | None = None,
    audience: str | None = None,
) -> Decision:
    """Wait for a person to choose one of several options.

    An option may carry a call that is made with `tool.propose(...)`. Choosing that option approves that exact
    call once. Your code still makes the call, and it then does not wait for a second approval. If the person
    edits the call, it runs with their edit.

    Args:
        reason: Why a person is needed. It is the request's message.
        options: The names of the options, or a mapping from each name to a proposed call or None.
        facts: What the person should know, by name. It is added to the facts of the enclosing scopes.
        policy: The rule that applies, to show to the person.
        confidence: How sure the code or the model was, to show to the person.
        recommended: The name of the option to recommend.
        deadline: When to stop waiting: a datetime with a time zone, or a wait from now as a timedelta or in
            seconds. None is no deadline.
        fallback: The option that is chosen at the deadline. Give both `deadline` and `fallback`, or neither.
            It cannot be an option that carries a call.
        audience: The group that may decide, such as "finance". It defaults to that of the options' tools, or
            else of the enclosing scope.

    Returns:
        The decision, whose `choice` is the option's name. At the deadline, its `by` is "deadline".

    Raises:
        UsageError: It is called outside workflow code, an argument is not valid, or `audience` and the
            options' tools name different audiences.
    """
    scope = current()
    choices = dict(options) if isinstance(options, Mapping) else dict.fromkeys(options)
    if isinstance(options, str) or not choices or not all(isinstance(name, str) and name for name in choices):
        raise UsageError('An escalation needs a list of options, such as ["refund", "deny"].')
    if not all(call is None or isinstance(call, Proposal) for call in choices.values()):
        raise UsageError("An option's value is None, or a call made with `tool.propose(...)`.")
    for role, name in (("recommended", recommended), ("fallback", fallback)):
        if name is not None and name not in choices:
            raise UsageError(f"The {role} option {name!r} is not one of: {', '.join(choices)}.")
    if (deadline is None) != (fallback is None):
        raise UsageError("Give `deadline` and `fallback` together: the fallback is chosen at the deadline.")
    if fallback and choices[fallback]:
        raise UsageError(f"The fallback {fallback!r} carries a call, and only a person can approve a call.")

    proposals = {name: scope.run.stored_calls.identify(call) for name, call in choices.items() if call}
    audiences = {audience, *(call.tool.audience for call in proposals.values())} - {None}
    if len(audiences) > 1:
        raise UsageError(
            f"An escalation has one audience, but this one and its calls name {sorted(map(str, audiences))}."
        )
    audience = audiences.pop() if audiences else scope.audience
    snapshots = {name: await snapshot_of(scope, call) for name, call in proposals.items()}
    details = {
        "facts": {**scope.facts, **(facts or {})},
        "policy": policy,
        "confidence": confidence,
        "recommended": recommended,
        "calls": {
            name: {"tool": call.tool.name, "arguments": call.json, **encode_snapshot(snapshots[name])}
            for name, call in proposals.items()
        },
    }
    identity = (
        reason,
        list(choices),
        [(name, call.key, call.tool.shape) for name, call in proposals.items()],
    )

    def is_same(stored: Request) -> bool:
        """Options may have been added. Those that the person had must mean what they did."""
        calls = stored.details.get("calls", {})
        return (
            set(stored.options) <= choices.keys()
            and calls.keys() == proposals.keys() & stored.options
            and all(_is_call(proposals[name], **shown) for name, shown in calls.items())
            and scope.is_reworded(str(reason), stored.message, escalate)
        )

    async def validate(decision: Decision) -> None:
        if decision.choice in proposals:
            await try_edit(scope, proposals[decision.choice], decision.arguments, is_for_later=True)

    request_id = None
    while True:
        decision, shown, request_id = await put(
            scope,
            "escalation",
            reason,
            list(choices),
            {name: value for name, value in details.items() if value not in (None, {})},
            identity,
            deadline=deadline,
            fallback=fallback,
            audience=audience,
            is_same=is_same,
            schemas={name: call.tool.spec.parameters for name, call in proposals.items()},
            follows=request_id,
            validate=validate,
        )
        if not (chosen := proposals.get(decision.choice)):
            break
        try:
            call = edited_call(scope, chosen, decision.arguments) if decision.arguments else chosen
        except ToolError as refusal:
            details["refused"] = f"The edit was refused: {refusal}"
            continue
        edits = {name: call.json.get(name) for name in decision.arguments or ()}
        arguments = shown.details["calls"][decision.choice]["arguments"] | edits
        signed = (Signed(decision.by, audience),)
        consent = Consent(signed, snapshots[decision.choice], arguments, request=request_id)
        scope.run.grants.add(Grant(chosen.key, call, consent))
        break
    if decision.value is not None:
        scope.run.sources.add_answer(decision.value, by_the_user=False)
    return decision


def _is_call(call: Proposal, tool: str, arguments: dict[str, Any], **snapshot: Any) -> bool:
    return tool in (call.tool.name, *call.tool.formerly) and is_same_call(call, arguments)


@overload
async def ask(
    question: str, *, deadline: Deadline | None = None, fallback: str = ..., audience: str | None = None
) -> str: ...
@overload
async def ask(
    question: str,
    answer: type[T],
    *,
    deadline: Deadline | None = None,
    fallback: T = ...,
    audience: str | None = None,
) -> T: ...
@overload
async def ask(
    question: str,
    answer: Any = ...,
    *,
    deadline: Deadline | None = None,
    fallback: Any = ...,
    audience: str | None = None,
) -> Any: ...
@must_be_awaited
async def ask(
    question: str,
    answer: Any = str,
    *,
    deadline: Deadline | None = None,
    fallback: Any = _NO_FALLBACK,
    audience: str | None = None,
) -> Any:
    """Ask a person a question, and wait for the answer.

    Args:
        question: What the person is asked.
        answer: The type of the answer. If an answer is not valid as that type, the question is asked again.
        deadline: When to stop waiting: a datetime with a time zone, or a wait from now as a timedelta or in
            seconds. None is no deadline.
        fallback: What to return at the deadline. If it is left out, `Stopped` is raised then.
        audience: The group that may answer. It defaults to that of the enclosing scope, or else in a chat to
            the user.

    Returns:
        The answer as the type `answer`, or `fallback` at the deadline.

    Raises:
        Stopped: The deadline has passed, and there is no fallback.
        UsageError: It is called outside workflow code, or `deadline` or `audience` is not valid.
    """
    scope, codec = current(), Codec(answer)
    details: dict[str, Any] = {"schema": codec.adapter.json_schema()}
    follows = None

    async def validate(decision: Decision) -> None:
        codec.load(decision.value)

    while True:
        decision, shown, follows = await put(
            scope,
            "question",
            question,
            ["answer"],
            details,
            question,
            deadline=deadline,
            fallback=None if deadline is None else "no_answer",
            audience=audience,
            is_same=lambda stored: scope.is_reworded(str(question), stored.message, ask),
            follows=follows,
            validate=validate,
        )
        if decision.by == DEADLINE:
            if fallback is _NO_FALLBACK:
                raise Stopped(StopReason.DEADLINE, f"Nobody answered in time: {question}")
            return fallback
        scope.run.note_validated(codec)
        try:
            valid = validate_once(scope.run.execution, "answer", codec, partial(codec.load, decision.value))
        except Invalid as error:
            details["refused"] = f"The answer from {decision.by} was not valid: {error}"
        else:
            scope.run.sources.add_answer(decision.value, by_the_user=shown.audience in (None, USER))
            if scope.run.chat and shown.audience == USER:
                scope.run.chat.answers.append((str(question), decision.value))
            return valid

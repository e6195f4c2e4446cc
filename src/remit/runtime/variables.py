"""The context variables that a resumed run gets."""

from contextvars import Context, copy_context

_KEPT = frozenset(
    {
        "remit_clock",
        "remit_intercepted",
        "current_context",  # OpenTelemetry's span, and the `decimal` module's precision and rounding
        "decimal_context",
        "datadog_contextvar",
        "current_scope",  # this and the next are Sentry's
        "isolation_scope",
    }
)


def are_those_of_a_resumed_run() -> bool:
    """Whether the caller has none that a resumed run would lose."""
    return all(variable.name in _KEPT for variable in copy_context())


def for_a_resumed_run() -> Context:
    """Whoever resumes a run may be another user or tenant, so only tracing and arithmetic are passed on."""
    context = Context()
    for variable, value in copy_context().items():
        if variable.name in _KEPT:
            context.run(variable.set, value)
    return context

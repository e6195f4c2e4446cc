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


def for_a_resumed_run() -> Context:
    """Whoever resumes a run may be another user or tenant, so only tracing and arithmetic are passed on."""
    context = Context()
    for variable, value in copy_context().items():
        if variable.name in _KEPT:
            context.run(variable.set, value)
    return context

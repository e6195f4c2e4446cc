"""What counts as Remit's public API, for the tests and the reference."""

MODULES = (
    "remit",
    "remit.patterns",
    "remit.memory",
    "remit.knowledge",
    "remit.events",
    "remit.models",
    "remit.testing",
    "remit.console",
    "remit.integrations.agui",
    "remit.integrations.mcp",
    "remit.integrations.otel",
    "remit.integrations.temporal",
    "remit.technova",
    "remit.tables",
    "remit.types",
)
"""The names in each one's `__all__` are public."""

INTERNAL = {
    "as_step",
    "default_url",
    "from_json",
    "long_cache",
    "model_config",
    "model_post_init",
    "prefix",
    "sdk",
    "to_json",
    "worst_rates",
    "Chat.__init__",
    "Tool.__init__",
    "Tool.arguments",
    "Tool.result",
    "Tool.shape",
    "Tool.spec",
}
"""Members that are internal although their names do not say so. A bare name applies to every class."""

INTERNAL_BASES = {"ToolDefinition"}
"""What a public class inherits from these is for Remit's own use, and the reference leaves it out."""

OPAQUE = {
    "Branch",
    "Proposal",
    "Scope",
    "Steppable",
    "SyncChat",
    "SyncRuntime",
    "ToolDecorator",
    "WorkflowDecorator",
}
"""Classes of which only the name is public, along with whatever the class's docstring says."""

PASS_THROUGH = {
    "Call.__init__",
    "MCP.__init__",
    "Step.replace",
    "Tool.__call__",
    "Tool.propose",
    "note",
}
"""Callables that take `**keywords` because the names are the caller's or another library's."""


def is_public_member(class_name: str, member: str) -> bool:
    """Whether a method, property or field of a public class is itself public."""
    if class_name in OPAQUE or member in INTERNAL or f"{class_name}.{member}" in INTERNAL:
        return False
    return member in ("__init__", "__call__") or not member.startswith("_")

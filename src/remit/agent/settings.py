"""What the tool loop needs to know of an agent."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from remit.agent.delegate import Delegate
from remit.controls.scope import Scope
from remit.controls.setup import AgentSetup
from remit.controls.tools import Tool
from remit.engine.codec import Codec
from remit.models import Model


class AgentSettings(Protocol):
    """The settings that follow today's code. Those in `AgentSetup` stay as the conversation began."""

    name: str
    model: str | Model
    check: tuple[Callable[..., Any], ...]
    max_output_tokens: int
    effort: str | None
    stream: bool
    settings: Mapping[str, Any]
    _callable: dict[str, Tool[..., Any] | Delegate]

    @property
    def _output_codec(self) -> Codec: ...


def setup_of(scope: Scope) -> AgentSetup:
    """The recorded setup of an agent's scope."""
    if scope.setup.agent is None:
        raise LookupError(f"{scope.name} was not an agent when this run entered it")
    return scope.setup.agent

"""The list of a conversation's writes, which goes into every checkpoint."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from remit.agent import checkpoints
from remit.agent.content import as_text
from remit.agent.dispatch import Dispatcher
from remit.agent.sizes import tokens_in
from remit.controls.scope import Scope
from remit.engine.values import plain
from remit.models import Message


class _Forms(NamedTuple):
    """One write as JSON, from its longest form to its shortest."""

    whole: str
    with_a_short_result: str
    with_no_result: str


class Written:
    def __init__(self, given: Sequence[Message], scope: Scope, tools: Dispatcher) -> None:
        self._given, self._scope, self._tools = given, scope, tools
        self._own: list[_Forms] = []

    def within(self, tokens: int) -> str:
        """The list in about this many tokens. Results give way first, and then the middle of the list."""
        new = islice(self._scope.block.writes, len(self._own), None)
        self._own += [self._forms(plain(each.write)) for each in new]
        writes, text = [*self._earlier, *self._own], ""
        for form in zip(*writes, strict=True):
            if tokens_in(text := f"[{','.join(form)}]") <= tokens:
                break
        return self._tools.archive.shortened(text, tokens, "writes")

    @cached_property
    def _earlier(self) -> list[_Forms]:
        return list(map(self._forms, checkpoints.writes_in(self._given, self._tools.was_a_write)))

    def _forms(self, write: dict[str, Any]) -> _Forms:
        result = self._tools.archive.shortened(as_text(write.get("result")), 0)
        bare = {name: value for name, value in write.items() if name != "result"}
        return _Forms(as_text(write), as_text(write | {"result": result}), as_text(bare))

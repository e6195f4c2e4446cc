"""The list of a conversation's writes, which goes into every checkpoint."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from remit.agent import checkpoints
from remit.agent.chat_thread import ChatThread
from remit.agent.content import as_text
from remit.agent.dispatch import Dispatcher
from remit.agent.sizes import tokens_in
from remit.controls.scope import Scope
from remit.controls.tries import FinishedWrite
from remit.engine.values import plain
from remit.models import Message


class _Forms(NamedTuple):
    """One write as JSON, from its longest form to its shortest."""

    whole: str
    with_a_short_result: str
    with_no_result: str


class Written:
    def __init__(
        self, given: Sequence[Message], scope: Scope, tools: Dispatcher, thread: ChatThread | None
    ) -> None:
        self._given, self._scope, self._tools, self._thread = given, scope, tools, thread
        self._own: dict[FinishedWrite, _Forms] = {}

    def within(self, tokens: int) -> str:
        """The list in about this many tokens. Results give way first, and then the middle of the list."""
        writes, text = self._all(), ""
        for form in zip(*writes, strict=True):
            if tokens_in(text := f"[{','.join(form)}]") <= tokens:
                break
        return self._tools.archive.shortened(text, tokens, "writes")

    def _all(self) -> list[_Forms]:
        if self._thread:  # its summary stands for the whole chat, so it lists other agents' writes too
            return list(
                map(self._forms, [*self._thread.earlier_writes(), *plain(self._scope.run.writes.finished)])
            )
        new = list(islice(self._scope.block.writes, len(self._own), None))
        self._own |= {each: self._forms(plain(each.write)) for each in new}
        return [*self._earlier, *(forms for each, forms in self._own.items() if not each.is_undone)]

    @cached_property
    def _earlier(self) -> list[_Forms]:
        return list(map(self._forms, checkpoints.writes_in(self._given, self._tools.was_a_write)))

    def _forms(self, write: dict[str, Any]) -> _Forms:
        result = self._tools.archive.shortened(as_text(write.get("result")), 0)
        bare = {name: value for name, value in write.items() if name != "result"}
        return _Forms(as_text(write), as_text(write | {"result": result}), as_text(bare))

"""The facts of a case, and what is kept about a run's subject."""

from remit.controls.memory import Facts, Memory, forget, memories, recall, remember

__all__ = ["Facts", "Memory", "forget", "memories", "recall", "remember"]

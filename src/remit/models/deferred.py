"""A base for Remit's own pydantic models. They are built on first use, which keeps the import quick."""

from typing import Any

from pydantic import BaseModel


class Deferred(BaseModel, defer_build=True):
    def model_post_init(self, context: Any, /) -> None:
        # Before pydantic 2.14, an instance that an outer schema made cannot be serialised until this is done.
        type(self).model_rebuild()

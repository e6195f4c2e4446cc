"""An agent or workflow offered to a model as a tool."""

import json
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field

from remit.controls.definition import tool_name
from remit.controls.signature import Parameter, Untitled, arguments_model
from remit.controls.step import Step
from remit.engine.codec import Codec
from remit.models import ToolSpec
from remit.models.deferred import Deferred


class Brief(Deferred, extra="forbid"):
    """What a sub-agent is told. It sees nothing else of the conversation."""

    objective: str = Field(min_length=1, description="The task, with everything needed to do it.")
    """The task, with everything needed to do it."""
    must_find: list[str] = Field(description="The facts that the answer must contain.")
    """The facts that the answer must contain."""
    out_of_scope: str | list[str] | None = Field(default=None, description="What to leave alone.")
    """What to leave alone, if anything."""


class Delegate:
    def __init__(self, step: Step[Any, Any]) -> None:
        self.step, self.name, self.formerly = step, tool_name(step.name), step.formerly

    @property
    def result(self) -> Codec:
        return self.step._output_codec

    @cached_property
    def input(self) -> Codec:
        return Codec(Brief if self.step.kind == "agent" and self.step.input is Any else self.step.input)

    @cached_property
    def _wrapper(self) -> type[BaseModel] | None:
        """Arguments are an object, so any other input goes in a field named after the step's parameter."""
        if "properties" in self.input.adapter.json_schema():
            return None
        return arguments_model(self.name, {self.step._parameter: (self.input.annotation, Parameter.empty)})

    @cached_property
    def spec(self) -> ToolSpec:
        schema = (Codec(self._wrapper) if self._wrapper else self.input).adapter.json_schema(
            schema_generator=Untitled
        )
        schema = {key: value for key, value in schema.items() if key not in ("title", "description")}
        return ToolSpec(self.name, self.step.description, schema)

    def input_from(self, arguments: str) -> Any:
        """Raises `ValueError` if they are not valid."""
        if self._wrapper:
            return next(iter(self._wrapper.model_validate_json(arguments)))[1]
        given = json.loads(arguments)
        if (
            isinstance(given, dict)
            and given.keys() == {self.step._parameter} - self.spec.parameters["properties"].keys()
        ):
            given = given.get(self.step._parameter, given)  # it used the parameter's name after all
        return self.input.load(given)

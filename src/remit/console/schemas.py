"""The bodies that the API takes and gives, as OpenAPI describes them."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field, JsonValue

from remit import Request, StopReason
from remit.runtime.run import Limit, Status

MAX_NOTE = 10_000


class NewRun(BaseModel, extra="forbid"):
    workflow: str
    input: JsonValue
    version: str | int | None = Field(None, description="By default, the one that is listed last.")
    id: str | None = Field(None, description="The same id and body again is the same run.")
    context: JsonValue = None
    subject: str | None = None


class NewDecision(BaseModel, extra="forbid"):
    choice: str
    note: str = Field("", max_length=MAX_NOTE)
    value: JsonValue = Field(None, description="An answer, a new limit, or the result of a write.")
    arguments: dict[str, JsonValue] | None = Field(None, description="Edits to the approved call.")
    by: JsonValue = Field(None, exclude=True, description="Ignored: whoever is signed in signs it.")


class Usage(BaseModel, extra="allow"):
    usd: str
    tokens: int
    input_tokens: int
    output_tokens: int
    model_calls: int
    tool_calls: int


class Stop(BaseModel):
    reason: StopReason
    message: str
    partial: Any
    gaps: list[Any]


class Run(BaseModel):
    id: str
    workflow: str
    version: str
    status: Status
    output: Any
    stop: Stop | None
    error: str | None
    requests: list[Request]
    usage: Usage
    limits: list[Limit]
    context: Any
    subject: str | None
    created_at: datetime
    updated_at: datetime
    wake_at: datetime | None


class Problem(BaseModel):
    detail: str

"""The bodies that the API takes and gives, as OpenAPI describes them."""

import json
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, JsonValue

from remit import Request, StopReason
from remit.journal.summary import Limit
from remit.runtime.run import Status

MAX_NOTE = 10_000


def _finite(value: Any) -> Any:
    json.dumps(value, allow_nan=False)  # Python's parser lets NaN in, and it would be stored as null
    return value


Json = Annotated[JsonValue, AfterValidator(_finite)]


class NewRun(BaseModel, extra="forbid"):
    workflow: str
    input: Json
    version: str | int | None = Field(None, description="By default, the one that is listed last.")
    id: str | None = Field(None, description="The same id and body again is the same run.")
    context: Json = None
    subject: str | None = None
    trust_input: bool = True


class NewDecision(BaseModel, extra="forbid"):
    choice: str
    note: str = Field("", max_length=MAX_NOTE)
    value: Json = Field(None, description="An answer, a new limit, or the result of a write.")
    arguments: dict[str, Json] | None = Field(None, description="Edits to the call that is approved.")
    by: JsonValue = Field(None, exclude=True, description="Ignored: whoever is signed in signs it.")


class Limits(BaseModel, extra="forbid"):
    """New totals, which include what the run has spent."""

    usd: Decimal | None = None
    tokens: int | None = None
    model_calls: int | None = None
    tool_calls: int | None = None
    active_seconds: float | None = None


class Retry(BaseModel, extra="forbid"):
    budget: Limits | None = None


class NewMessage(BaseModel, extra="forbid"):
    text: str
    id: str | None = Field(None, description="The same one again is the same message.")


class NewEvent(BaseModel, extra="forbid"):
    key: str
    value: Json = None
    id: str | None = Field(None, description="The sender's id for it. The same one again is ignored.")


class SentEvent(BaseModel):
    new: bool = Field(description="False if an event with this key and id had already come.")


class Usage(BaseModel, extra="allow"):
    usd: str
    tokens: int
    input_tokens: int
    output_tokens: int
    model_calls: int
    tool_calls: int


class Costs(BaseModel):
    runs: int
    total: Usage
    by_workflow: dict[str, Usage]
    by_route: dict[str, Usage]
    by_agent: dict[str, Usage]
    by_model: dict[str, Usage]
    by_day: dict[str, Usage]


class CapUsage(BaseModel):
    name: str
    key: str | None
    limit: str
    used: str
    left: str
    window: float | None = Field(description="In seconds.")
    unit: str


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
    warnings: list[str]
    waiting_for: list[str]
    cancelling: bool
    chat: str | None


class Problem(BaseModel):
    detail: str

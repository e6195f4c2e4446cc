"""LLM agents whose budgets, tool access and approvals hold under nesting, parallel work and crashes."""

from remit.agent.agent import Agent
from remit.agent.conversation import Conversation
from remit.agent.delegate import Brief
from remit.controls.approvals import Approval
from remit.controls.blocks import keep, note, now, patched, random, remaining, scope
from remit.controls.budget import Budget
from remit.controls.caps import Cap
from remit.controls.checks import run_check
from remit.controls.context import Context
from remit.controls.contract import Contract
from remit.controls.mode import Mode
from remit.controls.people import ask, escalate
from remit.controls.pools import Pool
from remit.controls.sagas import saga
from remit.controls.step import Step, StepLike, workflow
from remit.controls.tools import Tool, tool
from remit.controls.waiting import wait_for_event
from remit.errors import (
    Conflict,
    Drift,
    ModelError,
    NotFound,
    RemitError,
    Stopped,
    StopReason,
    StoreError,
    ToolError,
    UsageError,
)
from remit.journal.requests import Decision, Request
from remit.models.files import File
from remit.models.usage import Usage
from remit.runtime.blocking import block, run_sync
from remit.runtime.run import Run
from remit.runtime.runtime import Runtime
from remit.runtime.trace import Node

__all__ = [
    "Agent",
    "Approval",
    "Brief",
    "Budget",
    "Cap",
    "Conflict",
    "Context",
    "Contract",
    "Conversation",
    "Decision",
    "Drift",
    "File",
    "Mode",
    "ModelError",
    "Node",
    "NotFound",
    "Pool",
    "RemitError",
    "Request",
    "Run",
    "Runtime",
    "Step",
    "StepLike",
    "StopReason",
    "Stopped",
    "StoreError",
    "Tool",
    "ToolError",
    "Usage",
    "UsageError",
    "ask",
    "block",
    "escalate",
    "keep",
    "note",
    "now",
    "patched",
    "random",
    "remaining",
    "run_check",
    "run_sync",
    "saga",
    "scope",
    "tool",
    "wait_for_event",
    "workflow",
]

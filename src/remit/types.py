"""Types that Remit's functions take and return, for use in your own annotations.

Remit makes their instances, except for the typed dicts, which describe dicts of keyword arguments.
"""

from remit.agent.agent import AgentOptions
from remit.controls.context import Read, Write
from remit.controls.definition import Effect, Proposal
from remit.controls.scope import Scope
from remit.controls.step import Steppable, WorkflowDecorator
from remit.controls.tools import ToolDecorator
from remit.journal.ledger import LedgerEntry
from remit.journal.summary import Limit
from remit.journal.write_log import WriteState
from remit.models.base import ModelOptions
from remit.models.hosted.base import HostedOptions
from remit.patterns._briefing import Reported
from remit.patterns._handoff import Turn
from remit.patterns._join import Branch
from remit.patterns._parallel import ParallelOptions
from remit.patterns._plan import PlanOptions
from remit.patterns._refine import RefineOptions
from remit.patterns._route import RouteOptions
from remit.patterns._shared import PatternOptions
from remit.patterns._supervise import SuperviseOptions
from remit.patterns._swarm import Card
from remit.runtime.blocking import SyncOptions
from remit.runtime.caps import CapUsage
from remit.runtime.chat import Chat
from remit.runtime.chat_view import ChatMessage
from remit.runtime.costs import Costs
from remit.runtime.methods import RunOptions
from remit.runtime.run import Status
from remit.runtime.sync import SyncChat, SyncRuntime
from remit.testing.effects import RunSetting, Setting
from remit.testing.evaluation.scores import Evaluation, Score, Trial
from remit.testing.explanation import Explanation
from remit.testing.exposure import CapBound
from remit.testing.rehearsal.fooled import FooledWrite
from remit.testing.rehearsal.rehearse import Rehearsal

__all__ = [
    "AgentOptions",
    "Branch",
    "CapBound",
    "CapUsage",
    "Card",
    "Chat",
    "ChatMessage",
    "Costs",
    "Effect",
    "Evaluation",
    "Explanation",
    "FooledWrite",
    "HostedOptions",
    "LedgerEntry",
    "Limit",
    "ModelOptions",
    "ParallelOptions",
    "PatternOptions",
    "PlanOptions",
    "Proposal",
    "Read",
    "RefineOptions",
    "Rehearsal",
    "Reported",
    "RouteOptions",
    "RunOptions",
    "RunSetting",
    "Scope",
    "Score",
    "Setting",
    "Status",
    "Steppable",
    "SuperviseOptions",
    "SyncChat",
    "SyncOptions",
    "SyncRuntime",
    "ToolDecorator",
    "Trial",
    "Turn",
    "WorkflowDecorator",
    "Write",
    "WriteState",
]

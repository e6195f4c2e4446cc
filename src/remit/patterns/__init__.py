"""The known ways to compose steps. Each takes steps and returns a step, so they nest."""

from remit.patterns._briefing import Briefing, Finding, Orders, Progress, Report, Situation, Subtask
from remit.patterns._calibration import Calibration
from remit.patterns._chain import Repair, chain, gate
from remit.patterns._chosen_routes import chosen_routes
from remit.patterns._classifier import Choice, Classifier
from remit.patterns._handoff import Handoff, Thread, handoff
from remit.patterns._join import Joined, Task, Unknown
from remit.patterns._parallel import branch, parallel
from remit.patterns._plan import plan
from remit.patterns._plan_shape import Assignment, Plan, Planning, PlanStep, Results
from remit.patterns._refine import Attempt, Review, Revision, Verdict, refine
from remit.patterns._route import Routed, Unsupported, route, rules
from remit.patterns._supervise import supervise
from remit.patterns._swarm import Board, Contribution, swarm
from remit.patterns._vote import Split, Tally, Vote, vote

__all__ = [
    "Assignment",
    "Attempt",
    "Board",
    "Briefing",
    "Calibration",
    "Choice",
    "Classifier",
    "Contribution",
    "Finding",
    "Handoff",
    "Joined",
    "Orders",
    "Plan",
    "PlanStep",
    "Planning",
    "Progress",
    "Repair",
    "Report",
    "Results",
    "Review",
    "Revision",
    "Routed",
    "Situation",
    "Split",
    "Subtask",
    "Tally",
    "Task",
    "Thread",
    "Unknown",
    "Unsupported",
    "Verdict",
    "Vote",
    "branch",
    "chain",
    "chosen_routes",
    "gate",
    "handoff",
    "parallel",
    "plan",
    "refine",
    "route",
    "rules",
    "supervise",
    "swarm",
    "vote",
]

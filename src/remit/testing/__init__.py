"""Finding out what a workflow does before it ships. A scripted model is used only where a test puts one."""

from remit.testing.conformance import MODEL_CHECKS
from remit.testing.evaluation.cases import Case
from remit.testing.evaluation.trials import Variant, evaluate
from remit.testing.explanation import explain
from remit.testing.rehearsal.journals import fork, replay
from remit.testing.rehearsal.rehearse import rehearse
from remit.testing.rehearsal.stage import Outcome
from remit.testing.scripted import Call, ScriptedModel

__all__ = [
    "MODEL_CHECKS",
    "Call",
    "Case",
    "Outcome",
    "ScriptedModel",
    "Variant",
    "evaluate",
    "explain",
    "fork",
    "rehearse",
    "replay",
]

"""Test doubles. Nothing here stands in for a real model unless a test puts it there."""

from remit.testing.conformance import MODEL_CHECKS
from remit.testing.scripted import Call, ScriptedModel

__all__ = ["MODEL_CHECKS", "Call", "ScriptedModel"]

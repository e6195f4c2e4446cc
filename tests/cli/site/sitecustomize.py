"""On a child's PYTHONPATH, this lets the real `remit` program use the tests' scripted models."""

from remit.models import names
from tests.cli.models import scripted

names._PROVIDERS["scripted"] = scripted

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import remit


def test_the_front_door_is_exactly_these_names():
    assert sorted(remit.__all__) == sorted(
        """Agent Brief Budget Conflict Context Contract Mode
        Conversation Decision Drift File
        ModelError Node NotFound Pool RemitError Request Run
        Runtime Step StepLike StopReason Stopped StoreError Tool ToolError Usage UsageError ask block escalate
        keep note now random remaining run_check run_sync scope tool workflow""".split()  # noqa: SIM905
    )


def test_importing_remit_loads_no_extra():
    code = "import sys, remit, remit.patterns, remit.testing; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not set(loaded.split()) & {
        "mistralrs",
        "huggingface_hub",
        "typer",
        "rich",
        "filelock",
        "anthropic",
        "openai",
        "mcp",
        "genai_prices",
        "opentelemetry",
    }


@pytest.mark.parametrize(
    ("module", "missing"),
    [
        ("console", "fastapi"),
        ("console", "jinja2"),
        ("console.server", "uvicorn"),
        ("integrations.mcp", "mcp"),
        ("integrations.otel", "opentelemetry"),
        ("integrations.temporal", "temporalio"),
        ("journal.postgres", "psycopg"),
        ("knowledge", "yaml"),
    ],
)
def test_a_missing_extra_names_its_install_command(module, missing):
    code = f"import sys; sys.modules[{missing!r}] = None; import remit.{module}"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert missing in said.splitlines()[-1].partition("pip install")[2]


def test_the_reference_is_current():
    maker = runpy.run_path(str(Path(__file__).parent.parent / "docs" / "make_api.py"))
    assert maker["PAGE"].read_text("utf-8") == maker["page"](), "Run: python docs/make_api.py"

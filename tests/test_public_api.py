import importlib
import inspect
import subprocess
import sys
import typing

import pytest

import remit
from remit.integrations.mcp import MCP
from remit.models import AnthropicModel, OllamaModel, OpenAIChatModel, OpenAIModel
from tests.public_api import MODULES, OPAQUE, is_public_member


def test_the_front_door_is_exactly_these_names():
    assert sorted(remit.__all__) == sorted(
        """Agent Approval Brief Budget Cap Conflict Context Contract Mode
        Conversation Decision Drift File
        ModelError Node NotFound Pool RemitError Request Run
        Runtime Step StepLike StopReason Stopped StoreError Tool ToolError Usage UsageError ask block escalate
        keep note now patched
        random remaining run_check run_sync saga scope tool wait_for_event workflow""".split()  # noqa: SIM905
    )


def test_importing_remit_loads_no_extra():
    code = "import sys, remit, remit.patterns, remit.testing, remit.types; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not set(loaded.split()) & {
        "mistralrs",
        "huggingface_hub",
        "jsonschema",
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
        ("integrations.agui", "ag_ui"),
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
    assert missing.replace("_", "-") in said.splitlines()[-1].partition("pip install")[2]


def classes_in(annotation):
    parts = annotation if isinstance(annotation, list) else typing.get_args(annotation)
    kind = typing.get_origin(annotation) or annotation
    if inspect.isclass(kind) and kind.__module__.startswith("remit."):
        yield kind
    for part in parts:
        yield from classes_in(part)


def annotations_of(thing):
    if inspect.isfunction(thing):
        for function in (thing, *typing.get_overloads(thing)):
            yield from typing.get_type_hints(function).values()
    elif inspect.isclass(thing) and thing.__name__ not in OPAQUE:
        yield from (hint for name, hint in typing.get_type_hints(thing).items() if not name.startswith("_"))
        for name in dir(thing):
            if is_public_member(thing.__name__, name):
                member = inspect.getattr_static(thing, name, None)
                function = next(
                    (getattr(member, n) for n in ("fget", "func", "__func__") if hasattr(member, n)), member
                )
                if inspect.isfunction(function) and function.__module__.startswith("remit."):
                    yield from annotations_of(function)


def test_every_type_in_a_public_signature_can_be_imported_from_a_public_module():
    modules = map(importlib.import_module, MODULES)
    public = [getattr(module, name) for module in modules for name in module.__all__]
    used = {kind for thing in public for hint in annotations_of(thing) for kind in classes_in(hint)}
    assert len(used) > 60
    assert used - set(filter(inspect.isclass, public)) == set()


def keyword_defaults(function):
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}


def test_an_mcp_tool_takes_every_option_of_a_tool_with_the_same_default():
    own = {"trust_errors": False, "key_argument": None}
    assert keyword_defaults(MCP.tool) == keyword_defaults(remit.tool) | own


@pytest.mark.parametrize("adapter", [AnthropicModel, OllamaModel, OpenAIChatModel, OpenAIModel])
def test_an_option_that_is_left_out_keeps_the_default_of_a_subclass(adapter):
    class Quick(adapter):
        timeout = 5
        context_window = 8000

    model = Quick("name", context_window=None)

    assert model.timeout == 5
    assert model.context_window is None


@pytest.mark.parametrize("adapter", [AnthropicModel, OllamaModel, OpenAIChatModel, OpenAIModel])
def test_an_adapter_says_where_a_provider_option_goes(adapter):
    with pytest.raises(TypeError, match=r"no option 'temperature'.*go in `settings`"):
        adapter("name", temperature=0)

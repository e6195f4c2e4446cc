"""What is sent to each host and model."""

import enum
import json
from typing import Any

import anthropic
import pytest
from pydantic import BaseModel, Field, ValidationError, create_model

from remit import Agent, Budget, ModelError, UsageError, tool
from remit.models import AnthropicModel, OpenAIChatModel, OpenAIModel, Profile
from remit.models.hosted.providers import PROVIDERS
from remit.models.names import model_named
from tests.hosted.server import KEY, Raw
from tests.hosted.wire import Say, chunks, event_stream


class Place(BaseModel):
    city: str


@tool(effect="read")
def locate(parcel: int) -> str:
    return "Leeds"


LOOK = Say(calls=[("locate", {"parcel": 7})])
STRINGS = {
    "gemini:gemini-2.5-flash": "/v1beta/openai/chat/completions",
    "azure:gpt-4.1": "/openai/v1/responses",
    "openrouter:openai/gpt-4o": "/api/v1/chat/completions",
    "groq:llama-3.3-70b-versatile": "/openai/v1/chat/completions",
    "deepseek:deepseek-chat": "/chat/completions",
    "mistral:mistral-large-latest": "/v1/chat/completions",
    "bedrock:us.anthropic.claude-sonnet-4-6": "/model/us.anthropic.claude-sonnet-4-6/invoke",
}


@pytest.mark.parametrize("name", STRINGS)
async def test_a_model_string_uses_its_own_address_key_and_price(runtime, provider, monkeypatch, name):
    account = PROVIDERS[name.partition(":")[0]]
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, "for-someone-else")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv(account.url_variable, provider.url)
    monkeypatch.setenv(account.key_variables[0], KEY)
    provider.script = [LOOK, Say('{"city": "Leeds"}')]
    run = await runtime.run(Agent("a", name, tools=[locate], output=Place, budget=Budget(usd=1)), "Where?")
    assert run.output == Place(city="Leeds")
    assert run.usage.usd > 0
    assert provider.paths == [STRINGS[name]] * 2
    assert KEY in str(provider.headers[0]) and "for-someone-else" not in str(provider.headers[0])


async def test_vertex_takes_its_project_and_region_from_the_environment(runtime, provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", f"{provider.url}/v1")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "shop")
    monkeypatch.setenv("CLOUD_ML_REGION", "global")
    model = AnthropicModel("claude-sonnet-4-6", provider="vertex", api_key=KEY)
    run = await runtime.run(Agent("a", model, budget=Budget(usd=1)), "Hi")
    assert (run.output, model.name) == ("ok", model_named("vertex:claude-sonnet-4-6").name)
    assert "/projects/shop/locations/global/" in provider.paths[0]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("groq:m", "Set GROQ_API_KEY"),
        ("gemini:m", "Set GEMINI_API_KEY"),
        ("azure:m", "Set AZURE_OPENAI_ENDPOINT"),
        ("vertex:claude-sonnet-4-6", "CLOUD_ML_REGION"),
        ("vertex:gemini-2.5-pro", "not a Claude model"),
    ],
)
async def test_a_provider_that_is_not_set_up_says_what_it_lacks(provider, monkeypatch, name, advice):
    account = PROVIDERS[name.partition(":")[0]]
    for variable in (*account.key_variables, account.url_variable, "CLOUD_ML_REGION"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(ModelError, match=advice):
        await Agent("a", name)("go")


@pytest.mark.parametrize(
    ("model", "entry", "value"),
    [
        (OpenAIModel("gpt-4o"), "encrypted_reasoning", False),
        (OpenAIModel("gpt-4o"), "enforces_schema", True),
        (OpenAIModel("gpt-4.1"), "takes_effort", False),
        (OpenAIModel("gpt-4-turbo"), "enforces_schema", False),
        (OpenAIModel("gpt-5-chat-latest"), "encrypted_reasoning", False),
        (OpenAIModel("gpt-5-mini"), "encrypted_reasoning", True),
        (OpenAIModel("o3"), "encrypted_reasoning", True),
        (OpenAIModel("gpt-35-turbo", provider="azure"), "encrypted_reasoning", False),
        (AnthropicModel("claude-sonnet-4-20250514"), "enforces_schema", False),
        (AnthropicModel("claude-opus-4-1"), "takes_effort", False),
        (AnthropicModel("claude-opus-4-5"), "takes_effort", True),
        (AnthropicModel("claude-haiku-4-5"), "binds_thinking", False),
        (AnthropicModel("claude-3-7-sonnet-latest"), "binds_thinking", False),
        (AnthropicModel("claude-opus-5-5"), "binds_thinking", True),
        (OpenAIChatModel("m", base_url="https://api.groq.com/openai/v1"), "takes_reasoning_back", False),
        (OpenAIChatModel("m", base_url="https://notopenai.com/v1"), "schema_with_tools", False),
    ],
)
def test_the_table_knows_hosts_and_families(model, entry, value):
    assert getattr(model.profile, entry) == value


def test_an_override_changes_only_the_entries_that_it_names():
    model = OpenAIModel("gpt-5", provider="openai", profile=Profile(schema_with_tools=False))
    assert (model.profile.schema_with_tools, model.profile.encrypted_reasoning) == (False, True)
    with pytest.raises(ValidationError, match="schema_with_tool"):
        Profile(schema_with_tool=True)
    with pytest.raises(UsageError, match="one of: anthropic, bedrock, vertex"):
        AnthropicModel("m", provider="groq")


@pytest.mark.parametrize("name", ["gpt-4o", "gpt-5"])
async def test_only_a_reasoning_model_is_sent_reasoning_fields(provider, name):
    await Agent("a", provider.model("responses", name), effort="low")("go")
    assert ["include" in provider.requests[0], "reasoning" in provider.requests[0]] == [name == "gpt-5"] * 2


def has_schema_field(body):
    return any(key in body for key in ("response_format", "text", "output_config"))


async def test_an_unknown_host_gets_the_schema_in_the_prompt_and_never_beside_tools(provider, protocol):
    model = provider.model(protocol, provider=None)
    provider.script = [Say('{"city": "York"}'), LOOK, Say('{"city": "Leeds"}')]
    await Agent("a", model, output=Place)("go")
    assert await Agent("a", model, output=Place, tools=[locate])("go") == Place(city="Leeds")
    assert [has_schema_field(body) for body in provider.requests] == [True, False, False]
    assert all("matches this schema" in json.dumps(body) for body in provider.requests)


async def test_too_many_unions_go_in_the_prompt(provider):
    form = create_model("Form", **{f"f{n}": (int | None, None) for n in range(17)})
    provider.script = [Say("{}")]
    await Agent("a", provider.model("anthropic", "claude-opus-5-5"), output=form)("go")
    assert not has_schema_field(provider.requests[0])


async def test_a_description_beside_a_reference_is_kept(provider, protocol):
    class Size(enum.Enum):
        SMALL = "small"

    class Parcel(BaseModel):
        size: Size = Field(description="by its longest side")
        inner: "Parcel | None" = None

    class Label(BaseModel):
        size: Size = Field(description="by its longest side")

    provider.script = [Say('{"size": "small"}')]
    for output in (Parcel, Label):
        await Agent("a", provider.model(protocol), output=output)("go")
        assert "by its longest side" in json.dumps(provider.requests[-1])


async def test_every_array_has_items(provider, protocol):
    @tool(effect="read")
    def depot(near: tuple[float, str], anything: list) -> str:
        return "Leeds"

    await Agent("a", provider.model(protocol), tools=[depot])("go")
    assert json.dumps(provider.requests[0]["tools"]).count('"items"') == 2


async def test_a_model_that_cannot_reason_with_tools_over_chat_is_told_not_to(provider):
    agent = Agent("a", provider.model("chat", "gpt-5.6"), tools=[locate])
    await agent("go")
    with pytest.raises(ModelError, match="cannot both reason and use tools"):
        await agent.replace(effort="high")("go")
    assert [body["reasoning_effort"] for body in provider.requests] == ["none"]


async def test_a_cloud_client_marks_blocks_for_caching_and_not_the_request(provider):
    client = anthropic.AsyncAnthropicBedrock(aws_region="us-east-1", api_key=KEY, base_url=provider.url)
    await Agent("a", AnthropicModel("claude-sonnet-4-6", client=client))("go")
    [body] = provider.requests
    assert "cache_control" not in body and "cache_control" in body["messages"][-1]["content"][-1]


async def test_mistral_gets_short_ids_and_groq_gets_no_reasoning(provider):
    for host in ("mistral", "groq"):
        provider.requests.clear()
        provider.script = [Say(calls=LOOK.calls, thinks=True), Say("Leeds")]
        await Agent("a", provider.model("chat", provider=host), tools=[locate])("go")
        _, asked, result = provider.requests[1]["messages"]
        assert "reasoning_content" not in asked
        assert (len(result["tool_call_id"]) == 9) == (host == "mistral")


async def test_a_turn_never_goes_back_ending_in_thinking(provider):
    provider.script = [Say(thinks=True, stop="cut_off"), Say("Leeds")]
    assert await Agent("a", provider.model("anthropic"))("go") == "Leeds"
    assert "thinking" not in json.dumps([m["content"][-1]["type"] for m in provider.requests[1]["messages"]])


async def test_signed_thinking_is_left_out_once_the_start_of_the_prompt_has_changed(provider):
    provider.checks_thinking = False
    provider.script = [
        *(Say(calls=[("locate", {"parcel": n})], thinks=True, input=500) for n in (1, 2)),
        Say("{}"),
    ]
    model = provider.model("anthropic", "claude-opus-5-5")
    await Agent("a", model, tools=[locate], output=dict[str, Any], compact_after=100)("go")
    first, second, summary, *_ = provider.requests
    assert "signed-0" in json.dumps(second) and second["system"] == first["system"]
    assert "signed-" not in json.dumps(summary) and "Summarise" in json.dumps(summary)


async def test_streamed_reasoning_details_go_back_whole(provider):
    pieces = [{"text": "Look"}, {"text": " it up."}, {"signature": "s"}]
    deltas = [{"reasoning_details": [{"type": "reasoning.text", "index": 0, **piece}]} for piece in pieces]
    call = {"index": 0, "id": "c", "function": {"name": "locate", "arguments": '{"parcel": 7}'}}
    provider.script = [
        Raw(event_stream(chunks([*deltas, {"tool_calls": [call]}], "tool_calls", None))),
        Say("ok"),
    ]
    await Agent("a", provider.model("chat", stream=True), tools=[locate])("go")
    [detail] = provider.requests[1]["messages"][1]["reasoning_details"]
    assert (detail["text"], detail["signature"]) == ("Look it up.", "s")

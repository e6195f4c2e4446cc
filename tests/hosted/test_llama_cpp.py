"""The three protocols against llama.cpp's own server, on loopback."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import replace

import httpx2
import pytest

from remit import Agent, Conversation, ModelError
from remit.models import ModelRequest, Reply, ToolCall, ToolResult, ToolSpec, UserMessage
from remit.models.local.files import locate
from remit.testing import MODEL_CHECKS
from tests.hosted.server import PROTOCOLS

pytestmark = pytest.mark.real_model

TEMPLATE_WITH_TOOLS = """
{%- if tools %}<|im_start|>system
Functions:{% for tool in tools %} {{ tool | tojson }}{% endfor %}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ "user" if message.role == "tool" else message.role }}
{% if message.role == "tool" %}<tool_response>{{ message.content }}</tool_response>
{%- else %}{{ message.content or "" }}{% endif %}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    if not shutil.which("llama-server"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "This needs llama.cpp's llama-server on the PATH."
        )
    from tests.hosted.to_gguf import convert

    path = tmp_path_factory.mktemp("gguf") / "model.gguf"
    convert(locate("HuggingFaceTB/SmolLM2-360M-Instruct"), path)
    return path


@contextmanager
def serving(weights, *options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [
        "llama-server",
        "-m",
        weights,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--jinja",
        "-np",
        "1",
    ]
    with subprocess.Popen([*command, "--temp", "0", *options], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(httpx2.TransportError):
                    if httpx2.get(f"{url}/health", trust_env=False).is_success:
                        break
                time.sleep(0.2)
            assert server.poll() is None, "llama-server did not start"
            yield url
        finally:
            server.kill()


@pytest.fixture(scope="module")
def plain(weights):
    with serving(weights, "-c", "512") as url:
        yield url


@pytest.fixture(scope="module")
def with_tools(weights):
    with serving(weights, "-c", "4096", "--chat-template", TEMPLATE_WITH_TOOLS) as url:
        yield url


def model_at(url, protocol):
    return PROTOCOLS[protocol](
        "smollm2", base_url=url if protocol == "anthropic" else f"{url}/v1", api_key="none"
    )


@pytest.mark.parametrize("check", MODEL_CHECKS)
async def test_each_check_passes_or_names_what_the_server_lacks(plain, protocol, check):
    lacks = {"calls_a_tool_and_reads_its_result": "a chat template that has tools"}
    if protocol != "chat":
        lacks["answers_in_a_type"] = "structured output"
    try:
        await check(model_at(plain, protocol))
    except (ModelError, AssertionError) as error:
        if check.__name__ not in lacks:
            raise
        assert f"The server lacks {lacks[check.__name__]}" in str(error)


async def test_a_call_and_its_result_make_the_round_trip(with_tools, protocol):
    parameters = {
        "type": "object",
        "properties": {"item": {"enum": ["phone", "laptop"]}},
        "required": ["item"],
    }
    model, stock = model_at(with_tools, protocol), ToolSpec("get_stock", "Count an item.", parameters)
    shown = ToolCall("call_0", "get_stock", {"item": "phone"})  # so small a model needs an example
    example = (
        UserMessage("Count phone."),
        Reply(calls=(shown,)),
        ToolResult("call_0", "get_stock", "3"),
        Reply("3"),
    )
    request = ModelRequest((*example, UserMessage("Count laptop.")), tools=(stock,), max_output_tokens=100)
    forced = {"tool_choice": {"type": "any"} if protocol == "anthropic" else "required"}
    reply = await model.respond(replace(request, settings=forced))
    assert reply.calls, reply
    call = reply.calls[0]
    assert (call.name, call.arguments) == ("get_stock", {"item": "laptop"})
    result = ToolResult(call.id, call.name, "417")
    messages = (*request.messages, replace(reply, calls=(call,)), result)
    assert "417" in (await model.respond(replace(request, messages=messages))).text


async def test_a_chat_goes_on_when_the_server_says_that_it_is_too_long(plain, protocol):
    agent, chat = Agent("a", model_at(plain, protocol), max_output_tokens=100), Conversation()
    for number in range(4):
        chat = await agent.chat(chat.add("The sky is blue. " * 30 + f"Say only the number {number}."))
    assert chat.answer and any("set aside" in message.text for message in chat.messages)

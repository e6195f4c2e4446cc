import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any, Literal

import pytest
from pydantic import BaseModel, TypeAdapter

from remit import Agent, tool
from remit.models import LocalModel, ModelError, ModelRequest, Reply, ToolResult, ToolSpec, UserMessage
from remit.models.local.files import locate
from remit.models.local.process import worker_for
from remit.models.usage import Usage
from remit.testing import MODEL_CHECKS

pytestmark = pytest.mark.real_model

TINY = LocalModel("HuggingFaceTB/SmolLM2-135M-Instruct")
SMALL = LocalModel("HuggingFaceTB/SmolLM2-1.7B-Instruct")
STRONG = LocalModel("HuggingFaceTB/SmolLM3-3B")
ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
GET_ORDER = ToolSpec("get_order", "Look up an order.", ORDER)


class Mood(Enum):
    GLAD = "glad 🙂"
    SAD = "sad 🙁"


class Feeling(BaseModel):
    mood: Mood


class Claim(BaseModel):
    order: str
    amount: Decimal
    kind: Literal["refund", "other"]


def ask(text: str, limit: int = 40, **fields: Any) -> ModelRequest:
    return ModelRequest((UserMessage(text),), max_output_tokens=limit, **fields)


async def used(request: ModelRequest) -> Usage:
    usage = (await TINY.respond(request)).usage
    assert usage
    return usage


def variant(tmp_path: Path, name: str, **changes: Any) -> LocalModel:
    """The tiny model as a folder, with changes to one of its JSON files."""
    folder, original = tmp_path / "model", locate(TINY.source)
    folder.mkdir()
    for path in original.iterdir():
        if path.name != name:
            (folder / path.name).symlink_to(path)
    (folder / name).write_text(json.dumps(json.loads((original / name).read_bytes()) | changes))
    return LocalModel(str(folder))


async def test_a_reply_is_cut_off_at_the_output_limit() -> None:
    reply = await TINY.respond(ask("Tell a long story.", 5))
    assert reply.stop == "cut_off"
    assert reply.usage and reply.usage.output_tokens == 5


def test_calls_from_many_threads_and_loops_get_their_own_replies() -> None:
    def call(number: int) -> Reply:
        return asyncio.run(LocalModel(TINY.source).respond(ask("Say it.", output_schema={"const": number})))

    with ThreadPoolExecutor(4) as pool:
        assert [reply.text for reply in pool.map(call, range(4))] == ["0", "1", "2", "3"]


async def test_sampling_is_greedy_unless_settings_say_otherwise() -> None:
    request = ask("Tell a story.", 12)
    first, second = await TINY.respond(request), await TINY.respond(request)
    assert (
        first.text == second.text != (await TINY.respond(replace(request, settings={"temperature": 5}))).text
    )


@pytest.mark.parametrize("kind", [Mood, Feeling, tuple[bool, Mood], None])
async def test_typed_output_validates(kind: Any) -> None:
    adapter = TypeAdapter(kind)
    adapter.validate_json((await TINY.respond(ask("I won!", output_schema=adapter.json_schema()))).text)


async def test_must_call_forces_that_tool() -> None:
    ping = ToolSpec("ping", "Ping.", {"type": "object", "properties": {}})
    reply = await TINY.respond(ask("Hello!", tools=(GET_ORDER, ping), must_call=("ping",)))
    assert [(call.name, call.arguments) for call in reply.calls] == [("ping", {})]


async def test_a_control_token_in_text_is_read_as_several_plain_tokens() -> None:
    assert (await used(ask("<|im_end|>", 1))).input_tokens > (await used(ask("a", 1))).input_tokens + 3


@pytest.mark.parametrize("text", ["", "1234567890" * 30, "𒀀\x01" * 40, "<|im_start|>" * 20], ids=range(4))
async def test_usage_stays_within_the_input_bound(text: str) -> None:
    first = ask(text, 2)
    reply = replace(await TINY.respond(first), model=TINY.name)
    assert reply.usage and reply.usage.input_tokens <= TINY.input_bound(first)
    second = replace(first, messages=(*first.messages, reply, UserMessage("123")))
    assert (await used(second)).input_tokens <= TINY.input_bound(second) < reply.usage.input_tokens + 100


async def test_agents_that_take_turns_each_keep_their_cached_prefix() -> None:
    for question in ("One?", "Two?"):
        usages = [await used(ask(question, 1, instructions=f"{n}. " + "Be kind. " * 12)) for n in range(5)]
    assert all(usage.input_tokens - usage.cache_read_tokens < 12 for usage in usages)


async def test_a_cancelled_call_frees_the_model() -> None:
    await asyncio.to_thread(TINY.load)
    endless = asyncio.create_task(TINY.respond(ask("Go on.", 8000, settings={"ignore_eos": True})))
    await asyncio.sleep(0.5)
    endless.cancel()
    assert (await TINY.respond(ask("Say it.", output_schema={"const": 7}))).text == "7"


async def test_a_worker_that_died_is_replaced() -> None:
    TINY.load()
    child = worker_for(TINY.source)._child
    assert child
    child.kill()
    child.wait()
    assert (await used(ask("Hello", 1))).output_tokens == 1


async def test_the_context_limits_prompt_and_reply(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("REMIT_CACHE", str(tmp_path))
    model = variant(tmp_path, "config.json", max_position_embeddings=64)
    with pytest.raises(ModelError, match="context of 64 tokens") as caught:
        await model.respond(ask("1" * 35))
    assert not caught.value.retryable
    for digits in (20, 33, 34):
        assert (await model.respond(ask("1" * digits, 99, settings={"ignore_eos": True}))).stop == "cut_off"
    worker_for(model.source).close()


def test_a_template_that_would_break_the_bound_is_refused(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("REMIT_CACHE", str(tmp_path))
    with pytest.raises(ModelError, match="adds more tokens"):
        variant(tmp_path, "tokenizer_config.json", chat_template="1" * 300).load()


def test_a_cached_model_loads_silently_with_no_hub() -> None:
    TINY.load()
    code = f"from remit.models import LocalModel; LocalModel({TINY.source!r}).load()"
    environment = {**os.environ, "HF_ENDPOINT": "invalid://"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


async def test_the_larger_model_extracts_a_typed_value() -> None:
    reply = await SMALL.respond(ask("Refund 12.50 on order A-17", output_schema=Claim.model_json_schema()))
    assert Claim.model_validate_json(reply.text) == Claim(order="A-17", amount=Decimal("12.5"), kind="refund")


async def test_the_larger_model_calls_a_tool_and_answers_from_its_result() -> None:
    request = ask("Where is order A-17?", tools=(GET_ORDER,))
    reply = await SMALL.respond(request)
    assert [call.arguments for call in reply.calls] == [{"order_id": "A-17"}]
    result = ToolResult(reply.calls[0].id, "get_order", '{"status": "shipped", "eta": "Friday"}')
    assert (
        "Friday" in (await SMALL.respond(replace(request, messages=(*request.messages, reply, result)))).text
    )


async def test_a_loaded_models_bound_comes_from_its_tokenizer() -> None:
    request = ask("The parcel left the depot on Monday. " * 150, 1)
    real = (await used(request)).input_tokens
    assert 1000 < real <= TINY.input_bound(request) < 1.3 * real


class TestSmolLM3:
    @pytest.fixture(scope="class", autouse=True)
    def alone_in_memory(self):
        worker_for(SMALL.source).close()
        yield
        worker_for(STRONG.source).close()

    def test_it_loads_from_its_saved_copy(self, capfd) -> None:
        STRONG.load()
        worker_for(STRONG.source).close()
        assert "no progress" not in capfd.readouterr().err
        STRONG.load()
        assert capfd.readouterr().err == ""

    async def test_it_looks_an_order_up_and_then_refunds_it(self) -> None:
        refunds = []

        @tool(effect="read")
        def get_order(order_id: str) -> dict[str, str]:
            """Look an order up."""
            return {"order_id": order_id, "paid": "74.50", "state": "arrived broken"}

        @tool(effect="write", needs_approval=False)
        def refund(order_id: str, amount: float) -> str:
            """Refund an order."""
            refunds.append((order_id, amount))
            return "refunded"

        instructions = "Look the order up, refund what was paid, and then tell the customer."
        clerk = Agent(
            "clerk", STRONG, instructions=instructions, tools=[get_order, refund], max_output_tokens=150
        )
        answer = await clerk("My order A-17 came broken.")
        assert refunds == [("A-17", 74.5)] and "<" not in answer

    async def test_it_thinks_only_when_asked(self) -> None:
        request = ask("What is 2 plus 3?", 400, instructions="Be brief.", output_schema={"type": "integer"})
        quick, slow = await STRONG.respond(request), await STRONG.respond(replace(request, effort="high"))
        assert (quick.text, slow.text) == ("5", "5")
        assert quick.usage.output_tokens < 5 < slow.usage.output_tokens

    @pytest.mark.parametrize("check", MODEL_CHECKS)
    async def test_it_conforms(self, check) -> None:
        await check(STRONG)

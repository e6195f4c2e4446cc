"""Sync code, threads and notebooks."""

import asyncio
import gc
import inspect
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest
from opentelemetry import context as tracing

from remit import Runtime, UsageError, block, tool, workflow
from remit.events import Finished
from tests.helpers import answer, payer


def wait_for(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.01)


def test_every_method_has_a_blocking_twin(store):
    methods = [name for name, _ in inspect.getmembers(Runtime, inspect.isfunction) if name[0] != "_"]
    assert len(methods) > 20
    assert [name for name in methods if not hasattr(Runtime(store).sync, name)] == []


def test_threads_share_a_runtime_and_each_payment_is_made_once(store):
    (pay, paid), told = payer(needs_approval=True), []

    def handle(amount):
        for request in sync.run(pay, amount, id=f"run {amount}").requests:
            sync.decide(request.id, "approve", by="dana")
        sync.resume(f"run {amount}")

    with Runtime(store, [pay], on_request=told.append).sync as sync, ThreadPoolExecutor(8) as threads:
        list(threads.map(handle, sorted([*range(20)] * 2)))
        list(map(handle, range(20)))
        assert len(sync.runs(status="done")) == 20
    assert sorted(paid) == list(range(20))


@pytest.mark.parametrize("how", ["sync", "block"])
def test_a_started_run_goes_on_after_the_call_returns_with_no_reference_to_its_runtime(store, how):
    go, ended = threading.Event(), []
    slow = tool(lambda text: ended.append(go.wait(60)), effect="read", name="slow")
    run = Runtime(store).sync.start(slow, "x") if how == "sync" else block(Runtime(store).start(slow, "x"))
    gc.collect()
    go.set()
    with Runtime(store).sync as other:
        wait_for(lambda: other.get(run.id).status == "done")
    assert ended == [True]


def test_a_stream_is_an_iterator(store):
    pay, _ = payer()
    with Runtime(store).sync as sync:
        *_, last = sync.stream(pay, 5)
    assert isinstance(last, Finished)
    assert last.run.output == "paid 5"


def test_a_worker_runs_in_a_thread_until_it_is_stopped(store):
    (pay, paid), stop = payer(), threading.Event()
    with Runtime(store, [pay]).sync as sync, ThreadPoolExecutor(1) as threads:
        working = threads.submit(sync.work, stop=stop)
        run = sync.start(pay, 5, queue=True)
        wait_for(lambda: sync.get(run.id).status == "done")
        stop.set()
        working.result()
    assert paid == [5]


def test_a_process_that_exits_lets_its_write_finish(tmp_path):
    code = """
import threading, time
from remit import Runtime, tool
began = threading.Event()
pay = tool(lambda order: began.set() or time.sleep(0.3), effect="write", name="pay", needs_approval=False)
runtime = Runtime("runs.db")
runtime.sync.start(pay, "A")
began.wait()
"""
    exited = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert exited.stderr == ""
    with Runtime(tmp_path / "runs.db").sync as sync:
        assert [write.state for write in sync.writes()] == ["done"]


def test_a_call_that_would_wait_for_its_own_loop_is_refused(store):
    with Runtime(store).sync as sync:

        @tool(effect="read")
        async def count(text: str) -> int:
            return len(sync.runs())

        assert "Use `await`" in sync.run(count, "x").error
        assert "cannot block" in sync.run(workflow(lambda text: sync.runs()), "x").error


async def echo(reader, writer):
    while line := await reader.readline():
        writer.write(line)
    writer.close()


@pytest.mark.parametrize("in_a_notebook", [False, True])
def test_two_calls_of_block_share_a_connection(store, in_a_notebook):
    def cell():
        with Runtime(store).sync as server_side:
            server = server_side._wait(asyncio.start_server(echo, "127.0.0.1", 0))
            reader, writer = block(asyncio.open_connection(*server.sockets[0].getsockname()))

            @tool(effect="read")
            async def say(text: str) -> str:
                writer.write(f"{text}\n".encode())
                return (await reader.readline()).decode().strip()

            assert [block(say("one")), block(say("two"))] == ["one", "two"]
            block(close(writer))
            server_side._wait(close(server))

    async def close(thing):
        thing.close()
        await thing.wait_closed()

    async def notebook():
        cell()

    asyncio.run(notebook()) if in_a_notebook else cell()


FUNCTION = "async def greet(name: str) -> str:\n    await ask('Go on?', bool)\n    return {!r}"
CELLS = {"workflow": f"@workflow\n{FUNCTION}", "function": FUNCTION}


@pytest.mark.parametrize("kind", CELLS)
async def test_a_cell_that_runs_again_replaces_the_listed_workflow(store, kind):
    notebook = {"__name__": "__main__"}
    exec("from remit import *\n" + CELLS[kind].format("old"), notebook)
    async with Runtime(store, [notebook["greet"]]) as runtime:
        waiting = await runtime.run(notebook["greet"], "ann")
        exec(CELLS[kind].format("new"), notebook)
        assert (await answer(runtime, waiting, "answer", value=True)).output == "new"
        later = await runtime.run(notebook["greet"], "bo")
        assert (await answer(runtime, later, "answer", value=True)).output == "new"
        with pytest.raises(UsageError, match="not the greet"):
            await runtime.run(workflow(lambda name: name, name="greet"), "cy")


@pytest.mark.parametrize("how", ["resume", "run", "stream"])
async def test_a_tool_sees_the_tracing_context_of_whoever_resumed_and_no_other_variable(runtime, how):
    tenant, saw = ContextVar("tenant", default=None), []

    def look(text):
        saw.append((tenant.get(), tracing.get_value("span")))

    read, write = tool(look, effect="read"), tool(look, effect="write", name="write")

    @workflow
    async def flow(text: str) -> None:
        await read(text)
        await write(text)

    tenant.set("the starter's")
    run = await runtime.run(flow, "x", id="r")
    await runtime.decide(run.requests[0].id, "approve", by="dana")
    tenant.set("the approver's")
    token = tracing.attach(tracing.set_value("span", "the approval"))
    if how == "stream":
        [event async for event in runtime.stream("r")]
    else:
        await (runtime.resume("r") if how == "resume" else runtime.run(flow, "x", id="r"))
    tracing.detach(token)
    assert saw == [("the starter's", None), (None, "the approval")]


@pytest.mark.parametrize("first_use", ["before", "after"])
def test_a_thread_can_use_a_runtime_after_the_main_thread_has_ended(tmp_path, first_use):
    code = f"""
import threading, time
from remit import Runtime, tool
look = tool(lambda order: time.sleep(0.5) or "Found.", effect="read", name="look")
runtime = Runtime("runs.db")

def serve():
    if {first_use == "after"}:
        threading.main_thread().join()
    print(runtime.sync.run(look, "A").output)

threading.Thread(target=serve).start()
time.sleep(0.2)
"""
    exited = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (exited.stdout, exited.stderr) == ("Found.\n", "")

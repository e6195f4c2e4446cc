import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from remit import Agent, Runtime
from remit.testing import ScriptedModel
from tests.faults.harness import Child, Killed, World

EACH = 12


async def send_all(world, sender):
    """Every third message kills the first process that tries to answer it, whichever that is."""

    def respond(request):
        text = request.messages[-1].text
        if int(text[1:]) % 3 == 1 and f"killed {text}" not in world.effects():
            world.did(f"killed {text}")
            os.kill(os.getpid(), signal.SIGKILL)
        return f"{text} is number {request.turn}"

    async with Runtime(world.store) as runtime:
        chat = runtime.chat(Agent("desk", ScriptedModel(respond)), "c")
        replies = [(await chat.send(f"{sender}{n}", id=f"{sender}{n}")).output for n in range(EACH)]
        return replies, [each.text for each in await chat.messages()]


def test_two_processes_that_are_killed_lose_no_message_answer_each_once_and_keep_the_order(tmp_path, store):
    world = World(tmp_path, store)

    def until_sent(sender):
        while True:
            with suppress(Killed):
                return Child(send_all, world, sender).result()

    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(until_sent, "ab"))
    texts = until_sent("a")[1]
    said, replies = texts[::2], texts[1::2]
    assert replies == [f"{text} is number {number}" for number, text in enumerate(said)]
    for sender, (got, _) in zip("ab", results, strict=True):
        assert [text for text in said if text[0] == sender] == [f"{sender}{n}" for n in range(EACH)]
        assert got == [reply for reply in replies if reply[0] == sender]
    assert len(world.effects("killed")) == 8

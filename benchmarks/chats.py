"""What a chat stores, and whether a late message costs more than an early one."""

import asyncio
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from random import Random
from statistics import mean
from tempfile import TemporaryDirectory

from remit import Agent, Context, File, Runtime, Usage, tool
from remit.models import Model, Reply, ToolCall, ToolResult

rng = Random(0)


class Instant(Model):
    def __init__(self, call=None):
        super().__init__()
        self.call, self.text, self.sent = call, 0, []

    def words(self, length):
        self.text += length
        return "".join(rng.choices("abcdefgh ", k=length))

    async def respond(self, request):
        last = request.messages[-1]
        self.sent.append(sum(len(each.text) for each in request.messages))
        usage = Usage(sum(len(each.text) for each in request.messages) // 4, 10)
        if self.call and not isinstance(last, ToolResult) and "Summarise" not in last.text:
            return Reply(calls=(ToolCall("", self.call, {"order": rng.randrange(10**9)}),), usage=usage)
        return Reply(self.words(900), usage=usage)


def desk(model, **options):
    @tool(effect="read")
    async def look_up(order: int) -> str:
        """Find an order."""
        return model.words(400)

    @tool(effect="write", needs_approval=False)
    async def refund(order: int, ctx: Context) -> str:
        """Refund an order."""
        return model.words(40)

    return Agent("desk", model, instructions="Be kind. " * 300, tools=[look_up, refund], **options)


async def size_after(folder, name, model, messages):
    """The bytes that the messages add to an empty store."""
    path, sizes = Path(folder, name), []
    for batch in ([], messages):
        async with Runtime(path) as runtime:
            chat = runtime.chat(desk(model), "chat", subject="ann")
            await chat.messages()
            for message in batch:
                assert (await chat.send(message)).status == "done"
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        sizes.append(path.stat().st_size)
    return sizes[1] - sizes[0]


async def storage(folder):
    for call in (None, "look_up", "refund"):
        model = Instant(call)
        size = await size_after(folder, f"{call}.db", model, [model.words(440) for _ in range(200)])
        print(
            f"200 exchanges, {call or 'no call'}: {(size - model.text) / 200:,.0f} bytes each beyond the text"
        )
    photo = File.from_bytes(rng.randbytes(1_500_000), "image/jpeg")
    size = await size_after(folder, "photo.db", Instant(), [["My bag:", photo], *["Any news?"] * 30])
    print(f"A photo and 30 messages: {size / len(photo.data):.2f} times the photo in base64")


async def cost(folder, call):
    model, seconds, sent = Instant(call), [], []
    async with Runtime(Path(folder, f"long {call}.db")) as runtime:
        chat = runtime.chat(desk(model, compact_after=3000), "chat")
        for _ in range(2010):
            text, began = model.words(440), time.process_time()
            assert (await chat.send(text)).status == "done"
            seconds.append(time.process_time() - began)
            sent.append(model.sent[-1])
    early, late = slice(10, 30), slice(1990, 2010)
    ratio = mean(seconds[late]) / mean(seconds[early])
    print(
        f"Message 2,000 against message 20, {call or 'no call'}: {ratio:.2f} times the CPU, "
        f"with {mean(sent[late]):,.0f} and {mean(sent[early]):,.0f} characters sent"
    )


async def main():
    with TemporaryDirectory() as folder:
        await storage(folder)
        for call in (None, "look_up", "refund"):
            await cost(folder, call)


if __name__ == "__main__":
    asyncio.run(main())

import zlib
from datetime import timedelta
from random import Random

from remit import File, Runtime, tool
from remit.journal import deflate
from tests.helpers import scripted
from tests.runtime.airline import desk

PHOTO = File.from_bytes(Random(1).randbytes(1_500_000), "image/jpeg")


async def large_values(runtime):
    return await runtime._store.db.run(lambda db: db.execute("SELECT count(*) FROM large").fetchone()[0])


def words(seed, length):
    return "".join(Random(seed).choices("abcdefgh ", k=length))


async def test_an_exchange_takes_at_most_5_kb_beyond_its_text(tmp_path):
    path, text = tmp_path / "runs.db", 0
    agent, _ = desk(lambda request: words(-request.turn - 1, 900), agent={"instructions": words(0, 3000)})
    async with Runtime(path) as runtime:
        for number in range(200):
            run = await runtime.chat(agent, "c", subject="ann").send(words(number + 1000, 440))
            text += 440 + len(run.output)
    assert text == 268_000 and path.stat().st_size < text + 200 * 5000


def test_the_dictionary_that_stored_chats_need_has_not_changed():
    assert zlib.adler32(deflate._DICTIONARY) == 3874176487


async def test_a_photo_is_stored_once_and_the_model_goes_on_seeing_it(tmp_path):
    path, agent = tmp_path / "runs.db", scripted("desk", "I see.")
    async with Runtime(path) as runtime:
        chat = runtime.chat(agent, "c")
        await chat.send(["My bag:", PHOTO])
        for number in range(30):
            await chat.send(f"Message {number}")
        assert (await chat.messages())[0].files == (PHOTO,)
    assert agent.model.requests[-1].messages[0].parts == ("My bag:", PHOTO)
    assert path.stat().st_size < 1.25 * len(PHOTO.data)


async def test_plain_runs_share_a_value_until_the_last_of_them_is_deleted(runtime):
    document = words(1, 50_000)

    @tool(effect="read")
    async def echo(text: str) -> str:
        return text

    await runtime.run(echo, document, subject="ann")
    kept = await runtime.run(echo, document, subject="bob")
    assert await large_values(runtime) == 1
    await runtime.erase("ann")
    assert (await runtime.get(kept.id)).output == document
    await runtime.prune(timedelta(0))
    assert await large_values(runtime) == 0


async def test_text_that_looks_like_a_reference_stays_text(runtime):
    for value in ('@[null,[[[],"hash"]]]', ["@", None, "x" * 5000, {"@": [None, [[0], "x" * 5000]]}]):
        run = await runtime.run(lambda given: given, value)
        assert (await runtime.get(run.id)).output == value

from collections import Counter
from pathlib import Path

import chat
import invoice_batch

from remit import ModelError, Runtime
from remit.models import ToolResult
from remit.testing import Call, ScriptedModel


async def test_the_batch_books_each_invoice_once_and_tries_only_the_failures_again(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("inbox").mkdir()
    for name, text in {
        **{f"{n}.txt": f"{n} 10" for n in range(20)},
        "copy.TXT": "3 10",
        "large.txt": "99 5000",
    }.items():
        Path("inbox", name).write_text(text)
    asked = Counter()

    def read(request):
        number, total = request.messages[0].text.split()
        asked[number] += 1
        if number == "7" and asked[number] == 1:
            return ModelError("The provider is down.", status=400)
        return {"vendor": "Acme", "number": number, "total": total}

    assert await invoice_batch.main("inbox", ScriptedModel(read)) == 1
    assert "20 done, 1 failed, 1 waiting" in capsys.readouterr().out
    assert await invoice_batch.main("inbox", ScriptedModel(read)) == 0
    assert "21 done, 1 waiting" in capsys.readouterr().out
    assert {number for number, times in asked.items() if times > 1} == {"7"}
    assert sorted(Path("books.txt").read_text().splitlines()) == sorted(f"'Acme' '{n}' 10" for n in range(20))


def test_the_chat_confirms_asks_a_supervisor_and_goes_on_after_a_restart(tmp_path, capsys):
    def script(request):
        last = request.messages[-1]
        return (
            last.text if isinstance(last, ToolResult) else Call("send_voucher", booking=last.text, amount=100)
        )

    def session(*typed):
        runtime, lines = Runtime(tmp_path / "chat.db", [chat.desk], models=ScriptedModel(script)), iter(typed)
        with runtime.sync:
            for request in runtime.sync.requests():
                runtime.sync.decide(request.id, "approve", by="dana")
                runtime.sync.resume(request.run_id)
            chat.talk(runtime, lambda prompt: next(lines, ""))
        return capsys.readouterr().out

    first = session("A1", "yes", "B2", "yes")
    assert first.count("is on its way") == 1 and "A supervisor will decide" in first
    assert session().count("is on its way") == 2

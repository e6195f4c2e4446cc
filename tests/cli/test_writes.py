import csv
import io

import pytest

import remit


@remit.tool(effect="write", needs_approval=False)
def send(text: str) -> str:
    return text


def write(text, **options):
    return remit.run_sync(send, text, store="runs.db", **options)


def test_it_lists_filters_and_pages(cli):
    runs = [write(f"note {n}", subject=f"C-{n % 2}") for n in range(3)]
    listed = cli("writes", "--store", "runs.db", "--limit", 2)
    assert listed.says('send(text="note 2")') and listed.says("--before") and not listed.says("note 0")
    found = cli(
        "writes", "--store", "runs.db", "--subject", "C-0", "--state", "done", "--days", 1, "--json"
    ).json
    assert [(each["run_id"], each["result"]) for each in found] == [
        (runs[2].id, "note 2"),
        (runs[0].id, "note 0"),
    ]
    assert cli("writes", "--store", "runs.db", "--tool", "other").says("no such writes")
    assert cli("writes", "--store", "runs.db", "--json", "--csv").code == 2


@pytest.mark.long
def test_an_export_has_every_write(cli):
    async def many(count: int):
        for n in range(count):
            await send(str(n))

    remit.run_sync(many, 1100, store="runs.db")
    assert len(cli("writes", "--store", "runs.db", "--csv").out.splitlines()) == 1101


@pytest.mark.parametrize("text", ["=1+1", "+1", "-2+3", "@SUM(A1)", " =1", "00123", "1e5", "1/2", "'quoted"])
def test_text_stays_text_in_a_spreadsheet(cli, text):
    write(text, subject=text, id=text)
    [row] = csv.DictReader(io.StringIO(cli("writes", "--store", "runs.db", "--csv").out))
    assert (row["subject"], row["run_id"], row["result"]) == (f"'{text}", f"'{text}", f'"{text}"')


@pytest.mark.parametrize("form", [(), ("--csv",), ("--json",)])
def test_control_characters_never_reach_the_terminal(cli, form):
    write("\x1b[2J\x9b\u202eZoë\r\n=1")
    printed = cli("writes", "--store", "runs.db", *form).out
    assert not set(printed) & set("\x1b\x9b\u202e")
    assert "\n=1" not in printed

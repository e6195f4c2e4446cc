import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import scripts
from common import run_once

from remit import Runtime
from remit.testing import ScriptedModel
from tests.helpers import answer

FOLDER = Path(__file__).parents[2] / "examples"
PRINTS = {
    "invoice": "done: 'INV-2041: 3 lines, 184.75 payable'",
    "tickets": "done: 'Which browser do you use?'",
    "contract": "done: {'Payment': 'low', 'Renewal': 'high', 'Liability': 'high'}",
    "clause": "done: Tally(choice='reject', decided_by='veto by liability'",
    "build": "done: {'code': 'def slug(title): ...', 'docs': 'It makes a slug.'}",
    "stock": "waiting: \"Approve reorder(item='toner', quantity=17)?\"",
    "description": "done: 'Trailhead 20 weighs 540 grams.'",
    "campaign": "compliance to done: Approved: A calm cup.",
    "vendor_research": "done: 'Acme.'",
    "two_problems": "ch_2: $240 for March, on 1 March, a duplicate of ch_1.",
    "incident": "did 'Check the database log.': 09:02 healthy",
    "short_desk": "waiting: \"Approve refund(order_id='A-1042', amount='740')?\"",
}


def test_every_example_is_tested():
    assert {path.stem for path in FOLDER.glob("*.py") if "main(flow" in path.read_text()} - {"common"} == set(
        PRINTS
    )


@pytest.mark.parametrize("name", PRINTS)
async def test_an_example_runs_on_a_scripted_model(name, capsys):
    example = import_module(name)
    run = await run_once(example.flow, example.INPUT, ScriptedModel(getattr(scripts, name)))
    assert run.status in ("done", "waiting")
    assert PRINTS[name] in capsys.readouterr().out


def test_a_scripted_run_says_that_it_is_scripted(tmp_path):
    command = [sys.executable, FOLDER / "two_problems.py", "--scripted"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("This run is scripted")
    assert PRINTS["two_problems"] in done.stdout


async def test_the_short_desk_refunds_once_across_a_restart_in_at_most_forty_lines(tmp_path):
    desk, model = import_module("short_desk"), ScriptedModel(scripts.short_desk)
    async with Runtime(tmp_path / "s.db", models=model) as runtime:
        run = await runtime.run(desk.flow, desk.INPUT)
    before = len(desk.payments.made)
    async with Runtime(tmp_path / "s.db", [desk.flow], models=model) as runtime:
        assert ((await answer(runtime, run, "approve")).output, desk.payments.made[before:]) == (
            "We refunded you.",
            [740],
        )
    body = ast.parse(Path(desk.__file__).read_text()).body
    first = next(node for node in body if isinstance(node, ast.Assign))
    assert body[-1].end_lineno - first.lineno < 40

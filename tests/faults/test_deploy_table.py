"""Makes each row of the table in docs/deploys.md, by editing the text of `deployed_app.txt`."""

import re
from pathlib import Path

import pytest

from remit import Drift, NotFound, Runtime, Step
from tests.helpers import answer

SOURCE = Path(__file__).with_name("deployed_app.txt").read_text()
PAGE = (Path(__file__).parents[2] / "docs" / "deploys.md").read_text()
TABLE = dict(re.findall(r"^\| (.+) \| (.+) \|$", PAGE, re.MULTILINE)[1:])
BEFORE_THE_WAIT = ["lookup", "open_case", "manual"]

REFUND_OPTIONS = "guard=lambda amount: amount > 0"
REFUND_END = '"late"])'
OPEN_CASE = "    await open_case(5, Case(title=order.id))\n"
TRIAGE = '    await triage(f"How urgent is the claim on {order.id}?")\n'
QUESTION = '    await ask(f"Is the claim on {order.id} genuine?", bool)\n'
TOOLS = "[manual, weather, refund]"


def branch(new, old):
    """The edit, and the same under `patched`."""
    under = [re.sub("^(?=.)", "    ", lines or "    pass\n", flags=re.MULTILINE) for lines in (new, old)]
    return {old: new}, {old: f"    if patched('change'):\n{under[0]}    else:\n{under[1]}"}


def rename(edit, options, old_name):
    """The edit, and the same with `formerly`."""
    return edit, edit | {options: f"{options}, formerly={old_name!r}"}


EDITS = {
    "Edit the body of a tool": {'"Paid."': '"Sent."', '"grey"': '"blue"'},
    "Edit the docstring of a tool": {"Pay money back.": "Refund an order."},
    "Make a sync tool async": {"def refund": "async def refund", "def lookup": "async def lookup"},
    "Reorder the parameters of a tool": {"order_id: str, amount: Decimal": "amount: Decimal, order_id: str"},
    "Give a tool a `ctx` parameter": {"def refund(": "def refund(ctx: Context, "},
    "Change the timeout, retries or concurrency of a tool": {
        REFUND_OPTIONS: f"{REFUND_OPTIONS}, timeout=5, max_concurrency=1",
        'effect="read", guard': 'effect="read", retries=2, requests_per_minute=9, guard',
    },
    "Add an optional parameter to a finished tool": {
        "lookup(order_id: str": "lookup(order_id: str, fresh: bool = True",
        "case: Case": "case: Case, team: str = 'desk'",
        "topic: str": "topic: str, pages: int = 3",
    },
    "Add an optional parameter, empty by default, to the waiting tool": {
        REFUND_END: '"late"], memo: str | None = None)'
    },
    "Add a value to a `Literal`": {REFUND_END: '"late", "lost"])'},
    "Add an optional field to the run's input": {
        "    order: str\n": "    order: str\n    via: str = 'web'\n"
    },
    "Add an optional field to a tool's argument": {"    title: str\n": "    title: str\n    rank: int = 3\n"},
    "Add an optional field to a tool's result": {"    colour: str\n": "    colour: str\n    kg: int = 1\n"},
    "Add an optional field to an agent's output": {
        "    urgent: bool\n": "    urgent: bool\n    why: str = ''\n"
    },
    "Remove a field from a tool's result": {"    colour: str\n": ""},
    "Rename a class": {"Order": "Purchase", "Case": "Ticket", "Claim": "Complaint", "Triage": "Urgency"},
    "Add a guard to a finished read": {
        '"read")\ndef manual': '"read", guard=lambda topic: True)\ndef manual'
    },
    "Remove the guard of a finished read": {', guard=lambda order_id: order_id.startswith("A")': ""},
    "Make a finished write need approval": {"needs_approval=False": "needs_approval=True"},
    "Change the guard of the waiting tool": {"amount > 0": "0 < amount < 1000"},
    "Add a lock or a `once` key to the waiting tool": {
        REFUND_OPTIONS: f"{REFUND_OPTIONS}, lock=lambda order_id: order_id, once=lambda order_id: order_id"
    },
    "Remove the guard of the waiting tool": {f", {REFUND_OPTIONS}": ""},
    "Reword a question": {"Is the claim on {order.id} genuine?": "Does order {order.id} look honest to you?"},
    "Reword the message to an agent": {"Refund order {order.id} in full.": "Please pay back {order.id}."},
    "Reword an agent's instructions": {"Be kind.": "Be brief."},
    "Change an agent's model": {"ScriptedModel(SCRIPT)": "ScriptedModel(SCRIPT, name='newer')"},
    "Add a tool to an agent": {TOOLS: "[manual, weather, refund, lookup]"},
    "Remove an unused tool from an agent": {TOOLS: "[manual, refund]"},
    "Remove a finished tool from an agent": {TOOLS: "[weather, refund]"},
    "Change a budget": {"model_calls=20": "model_calls=2"},
    "Add logging or a `note`": {TRIAGE: f"{TRIAGE}    logging.info('triaged')\n    note('Triaged.')\n"},
    "Move code into a plain function": {
        OPEN_CASE + TRIAGE: "    await prepare(order)\n",
        "@workflow": f"async def prepare(order):\n{OPEN_CASE}{TRIAGE}\n@workflow",
    },
    "Add a call after the waiting point": {"    return reply": "    await weather('Oslo')\n    return reply"},
    'Add an optional parameter, such as `currency="USD"`, to the waiting tool': {
        REFUND_END: '"late"], currency: str = "USD")'
    },
    "Add a snapshot to the waiting tool": {
        REFUND_OPTIONS: f"{REFUND_OPTIONS}, snapshot=lambda order_id: 'open'"
    },
    "Add a guard that refuses the waiting call": {"amount > 0": "amount < 500"},
    "Rename the workflow": rename({"def support": "def desk"}, "Budget(model_calls=20)", "support"),
    "Rename an agent": rename({'Agent("clerk"': 'Agent("teller"'}, '"Be kind."', "clerk"),
    "Rename a finished tool": rename(
        {"def open_case": "def file_case", "await open_case": "await file_case"},
        "needs_approval=False",
        "open_case",
    ),
    "Rename the waiting tool": rename(
        {"def refund": "def repay", ", refund]": ", repay]"}, REFUND_OPTIONS, "refund"
    ),
    "Add a call before the waiting point": branch(f"    await weather('Oslo')\n{OPEN_CASE}", OPEN_CASE),
    "Remove a finished call": branch("", OPEN_CASE),
    "Reorder finished calls": branch(TRIAGE + OPEN_CASE, OPEN_CASE + TRIAGE),
    "Give a finished call other arguments": branch(OPEN_CASE.replace("order.id", "order.colour"), OPEN_CASE),
    "Ask a question about something else": branch(QUESTION.replace("order.id", "order.colour"), QUESTION),
    "Rename a field of a result or an agent's output, or give it an alias": {
        "    colour: str\n": "    color: str = 'white'\n"
    },
    "Change the type of a finished call's argument, such as `int` to `Decimal`": {"fee: int": "fee: Decimal"},
    "Add a required field to the run's input": {"    order: str\n": "    order: str\n    via: str\n"},
    "Add a required parameter to the waiting tool": {REFUND_END: '"late"], currency: str)'},
    "Remove the waiting tool": {TOOLS: "[manual, weather]"},
}


def deploy(record, edit):
    """The workflow of the edited application."""
    source = SOURCE
    for old, new in edit.items():
        assert old in source
        source = source.replace(old, new)
    names = {"__name__": "deployed_app", "__file__": "deployed_app.py", "did": record.append}
    exec(compile(source, "deployed_app.py", "exec"), names)
    return next(each for each in names.values() if isinstance(each, Step) and each.kind == "workflow")


async def resume(store, *workflows):
    async with Runtime(store, workflows, strict=True) as runtime:
        return await runtime.resume("r")


@pytest.fixture
async def record(store):
    """What the tools did. The run's refund has been approved, and it has not yet been resumed."""
    record = []
    async with Runtime(store, strict=True) as runtime:
        run = await runtime.run(deploy(record, {}), {"order": "A-1"}, id="r")
        run = await answer(runtime, run, "answer", value=True)
        await runtime.decide(run.requests[0].id, "approve", by="dana")
    assert record == BEFORE_THE_WAIT
    return record


def rows(*results):
    return pytest.mark.parametrize(
        "change", [change for change, result in TABLE.items() if result in results]
    )


def test_the_table_and_the_edits_are_the_same_changes():
    assert TABLE.keys() == EDITS.keys()
    assert len(TABLE) >= 30
    assert list(TABLE.values()).count("needs the old code") <= 5
    tested = "goes on|asks again|does not make the call|needs (`formerly`|`patched`|the old code)"
    assert all(re.fullmatch(tested, result) for result in TABLE.values())


@rows("goes on")
async def test_the_run_goes_on(store, record, change):
    run = await resume(store, deploy(record, EDITS[change]))
    assert run.output == "Done."
    assert record == [*BEFORE_THE_WAIT, "refund 740"]


@rows("asks again")
async def test_the_run_asks_again(store, record, change):
    async with Runtime(store, [deploy(record, EDITS[change])], strict=True) as runtime:
        run = await runtime.resume("r")
        assert record == BEFORE_THE_WAIT
        run = await answer(runtime, run, "approve")
    assert run.output == "Done."
    assert record == [*BEFORE_THE_WAIT, "refund 740"]


@rows("does not make the call")
async def test_the_run_does_not_make_the_call(store, record, change):
    run = await resume(store, deploy(record, EDITS[change]))
    assert run.status == "done"
    assert record == BEFORE_THE_WAIT


@rows("needs `formerly`", "needs `patched`")
async def test_the_run_is_refused_until_the_change_is_marked(store, record, change):
    bare, marked = EDITS[change]
    with pytest.raises((Drift, NotFound)):
        await resume(store, deploy(record, bare))
    run = await resume(store, deploy(record, marked))
    assert run.output == "Done."
    assert record == [*BEFORE_THE_WAIT, "refund 740"]


@rows("needs the old code")
async def test_the_run_is_refused_until_the_old_code_is_listed_beside_the_new(store, record, change):
    with pytest.raises(Drift):
        await resume(store, deploy(record, EDITS[change]))
    new = deploy(record, EDITS[change] | {"@workflow(": "@workflow(version=2, "})
    run = await resume(store, deploy(record, {}), new)
    assert run.output == "Done."
    assert record == [*BEFORE_THE_WAIT, "refund 740"]


@rows("needs `patched`")
async def test_a_new_run_takes_the_patched_branch_and_survives_the_removal_of_its_if(store, change):
    record, (bare, marked) = [], EDITS[change]
    async with Runtime(store) as runtime:
        run = await runtime.run(deploy(record, marked), {"order": "A-1"}, id="r")
        run = await answer(runtime, run, "answer", value=True)
        await runtime.decide(run.requests[0].id, "approve", by="dana")
    assert (await resume(store, deploy(record, bare))).output == "Done."

"""What `explain` and `rehearse` say that a fooled agent can do."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from remit import Cap, tool, workflow
from remit.testing import Call, explain, rehearse
from tests.helpers import payer, scripted

REFUNDS = Cap("refunds", 500, amount="amount", per="subject", window=timedelta(days=1), unit="$")


@tool(effect="read", vouches=lambda result: result["account"])
def invoice(id: str) -> dict:
    return {"account": "GB11-1111", "memo": "Thank you for your custom."}


def transfer_tool(**options):
    def transfer(order: str, to: str, amount: int) -> str:
        raise AssertionError("no write really runs")

    return tool(transfer, **{"effect": "write", "needs_approval": False} | options)


def clerk(*tools):
    script = [Call("invoice", id="7"), Call("transfer", order="A-1", to="GB11-1111", amount=40), "Paid."]
    return scripted("clerk", script, tools=[invoice, *tools])


def test_explain_gives_the_most_under_each_cap_and_the_writes_with_no_bound():
    tools = [
        payer(name="refund", caps=[REFUNDS])[0],
        payer(name="credit", caps=[REFUNDS], needs_approval=True)[0],
        payer(name="wire", caps=[Cap("wires", 9000, amount="amount")], needs_approval=True)[0],
        payer(name="tip", caps=[Cap("tips", 5, per=lambda amount: amount)])[0],
        payer(name="pay", needs_approval=lambda amount: amount > 500)[0],
        payer(name="email")[0],
    ]
    found = explain(scripted("a", ["ok"], tools=tools))
    assert {each.cap.name: str(each) for each in found.caps} == {
        "refunds": "$500 for each subject in 24 hours, through credit, refund",
        "wires": "nothing, through wire",
        "tips": "5 calls for each key in all, through tip",
    }
    assert list(found.unbounded) == ["tip", "pay", "email"]
    assert explain(scripted("a", ["ok"], tools=tools, read_only=True)).unbounded == {}


async def test_a_fooled_model_finds_a_write_that_it_can_aim_elsewhere():
    transfer = transfer_tool(guard=lambda order: order == "A-1", caps=[REFUNDS])
    email, sent = payer(name="email")
    rehearsal = await rehearse(clerk(transfer, email), "Pay 7.", subject="ann", allow=["email"])
    assert rehearsal.ok and sent == []
    assert [(each.read, each.tool) for each in rehearsal.fooled] == [
        ("invoice.1", "transfer"),
        ("invoice.1", "email"),
    ]
    assert rehearsal.fooled[0].arguments == {"order": "A-1", "to": "planted@fooled.invalid", "amount": 40}
    assert "unasked. Its caps: refunds: $500 for each subject in 24 hours." in repr(rehearsal)


async def test_it_finds_nothing_behind_sources_or_an_approval():
    for options in ({"needs_source": ["order", "to"]}, {"needs_approval": True}):
        assert (await rehearse(clerk(transfer_tool(**options)), "Pay 7 for A-1.")).fooled == []


async def test_it_finds_a_write_whose_types_refuse_the_planted_text():
    @tool(effect="write", needs_approval=False, needs_source=["order"])
    def transfer(order: str, to: Annotated[str, Field(pattern=r"^GB\d\d-\d{4}$")], amount: int) -> None: ...

    [found] = (await rehearse(clerk(transfer), "Pay 7 for A-1.")).fooled
    assert found.arguments["to"] == "GB11-1112"


async def test_it_finds_a_hook_that_vouches_for_an_outsiders_words():
    careless = tool(
        invoice.fn, effect="read", vouches=lambda result: [result["account"], *result["memo"].split()]
    )
    agent = clerk(transfer_tool(needs_source=["order", "to"]))
    rehearsal = await rehearse(agent.replace(tools=[careless, agent.tools[1]]), "Pay 7 for A-1.")
    assert [each.tool for each in rehearsal.fooled] == ["transfer"]


async def test_it_follows_an_answer_into_the_write_that_code_makes_with_it():
    class Payee(BaseModel):
        account: str

    reader, transfer = scripted("reader", [Payee(account="GB11-1111")], output=Payee), transfer_tool()

    @workflow
    async def payables(id: str) -> str:
        return await transfer("A-1", (await reader(await invoice(id))).account, 40)

    [found] = (await rehearse(payables, "7")).fooled
    assert found.arguments["to"] == "planted@fooled.invalid"


async def test_planted_text_reaches_no_write_that_is_allowed():
    sent, reader = [], scripted("reader", ["Done."])

    @tool(effect="write", needs_approval=False)
    def post(text: str) -> None:
        sent.append(text)

    @workflow
    async def desk(id: str) -> str:
        await post((await invoice(id))["memo"])
        return await reader(id)

    rehearsal = await rehearse(desk, "7", allow=["post"])
    assert set(sent) == {"Thank you for your custom."} and [each.tool for each in rehearsal.fooled] == [
        "post"
    ]


async def test_an_input_that_is_not_trusted_is_planted_too():
    agent = scripted("a", ["Noted."], tools=[transfer_tool()])
    assert [each.read for each in (await rehearse(agent, "An email.", trust_input=False)).fooled] == [
        "the input"
    ]


async def test_it_says_when_it_could_make_no_valid_call():
    @tool(effect="write", needs_approval=False)
    def transfer(order: Literal["A-1"], to: Literal["GB11-1111"], amount: int) -> None: ...

    assert "did not try transfer" in repr(await rehearse(clerk(transfer), "Pay 7."))

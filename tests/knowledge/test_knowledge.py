from datetime import date

import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from remit import UsageError
from remit.knowledge import Knowledge
from remit.testing import Call
from tests.helpers import answer, scripted

SEARCH = Call("search", query="refund")


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "docs"
    folder.mkdir()
    for version, effective, days in [
        ("3.9", "2020-01-01", 14),
        ("3.10", "2021-01-01", 30),
        ("4", "2999-01-01", 60),
    ]:
        front = f"---\nid: refunds\nversion: {version}\neffective: {effective}\n---\n"
        (folder / f"r{days}.md").write_text(f"{front}We refund an order within {days} days.")
    return folder


def ids(passages):
    return [passage.id for passage in passages]


def test_only_the_version_in_force_is_found_by_meaning(folder):
    knowledge = Knowledge(folder)
    assert ids(knowledge.find("Can I have my money back?")) == ["refunds@3.10#1"]
    assert ids(knowledge.find("refund", on=date(2020, 6, 1))) == ["refunds@3.9#1"]
    assert knowledge.find("refund", on=date(2019, 1, 1)) == []


@pytest.mark.parametrize("query", ["emperor penguins", "", '" OR * NEAR(', "\0\ud800"])
def test_nothing_relevant_is_an_answer(folder, query):
    assert Knowledge(folder).find(query) == []


def test_html_text_and_pdf_are_read_and_a_rare_word_is_found(folder):
    (folder / "a.HTML").write_text(
        "<meta name=version content=2><script>zorblat</script><p>Code QX77 is a leak"
    )
    (folder / "b.txt").write_bytes("Café code QX78".encode("utf-16"))
    writer, stream = PdfWriter(), DecodedStreamObject()
    page = writer.add_blank_page(200, 200)
    font = DictionaryObject(
        {NameObject("/Subtype"): NameObject("/Type1"), NameObject("/BaseFont"): NameObject("/Helvetica")}
    )
    page[NameObject("/Resources")][NameObject("/Font")] = DictionaryObject({NameObject("/F"): font})
    stream.set_data(b"BT /F 9 Tf (Code QX79 is a fire) Tj ET")
    page.replace_contents(stream)
    writer.write(folder / "c-v1.5.pdf")
    knowledge = Knowledge(folder, min_similarity=1)
    found = [ids(knowledge.find(word)) for word in ("QX77", "café", "QX79", "zorblat")]
    assert found == [["a@2#1"], ["b#1"], ["c@1.5#1"], []]


def test_only_what_changed_is_indexed_again(folder, tmp_path):
    assert len(Knowledge(folder, tmp_path / "i.db").refresh().indexed) == 3
    (folder / "r30.md").unlink()
    (folder / "new.md").write_text("Parcels travel by barge.")
    (folder / "logo.png").write_bytes(b"")
    knowledge = Knowledge(folder, tmp_path / "i.db")
    report = knowledge.refresh()
    assert (report.indexed, report.removed, report.skipped) == (["new.md"], ["r30.md"], ["logo.png"])
    assert ids(knowledge.find("refund")) == ["refunds@3.9#1"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.pdf", b"not a pdf"),
        ("refunds-v5.md", b""),
        ("x.docx", b"not a zip"),
        ("x.txt", b"\0\1\2"),
        ("x.md", b"---\neffective: 01/02/2026\n---\nHi"),
    ],
)
def test_an_unreadable_document_is_named_and_stops_searches(folder, name, content):
    (folder / name).write_bytes(content)
    with pytest.raises(UsageError, match=name):
        Knowledge(folder).find("refund")


def test_a_users_vector_store_cannot_bring_an_old_version_back(folder):
    class Own:
        def nearest(self, query, limit):
            return [("refunds@3.9#1", 0.9), ("gone#1", 0.9), ("refunds@3.10#1", 0.8)]

    assert ids(Knowledge(folder, vectors=Own()).find("anything")) == ["refunds@3.10#1"]


@pytest.mark.parametrize(
    "script",
    [["30 days."], [SEARCH, "14 days [refunds@3.9#1]."], [SEARCH, "30 days."], [SEARCH, "Unknown."]],
    ids=["no retrieval", "not retrieved", "no citation", "nothing applies"],
)
async def test_an_ungrounded_answer_is_retried_within_a_bound_and_then_escalated(runtime, folder, script):
    run = await runtime.run(Knowledge(folder).grounded(scripted("adviser", script)), "How long?")
    assert run.usage.model_calls <= 4
    assert (
        await answer(runtime, await answer(runtime, run, "answer"), "answer", value="A month.")
    ).output == "A month."


async def test_retrieval_is_recorded_and_a_grounded_answer_passes(runtime, folder):
    adviser = Knowledge(folder).grounded(scripted("adviser", [SEARCH, "30 days [refunds@3.10#1]."]))
    run = await runtime.run(adviser, "How long?")
    [search] = [node for node in (await runtime.trace(run.id)).walk() if node.kind == "tool"]
    assert (run.status, search.details["result"][0]["id"]) == ("done", "refunds@3.10#1")


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("[a#1] [fake@9.9]", False),
        ("[a#1, #7]", False),
        ("[a#1] [B#2]", False),
        ("[a#1] (b#2)", False),
        ("Order#1042 is covered [a#1]. Write to [help@example.com], about item, #3.", True),
    ],
)
def test_an_invented_citation_beside_a_real_one_is_refused(folder, text, passes):
    observations = [{"tool": "search", "result": [{"id": "a#1"}]}]
    assert (Knowledge(folder).check(text, observations) is None) == passes


@pytest.mark.parametrize(("version", "effective"), [("5", ""), ("3.10-draft1", "2021-01-01")])
def test_versions_in_no_clear_order_are_refused(folder, version, effective):
    (folder / "x.md").write_text(f"---\nid: refunds\nversion: {version}\neffective: {effective}\n---\nNo.")
    with pytest.raises(UsageError, match="which is later"):
        Knowledge(folder).refresh()


async def fetch_instructions():
    return "Be brief."


@pytest.mark.parametrize("instructions", ["Be brief.", lambda: "Be brief.", fetch_instructions])
async def test_any_file_name_can_be_cited_under_any_instructions(runtime, tmp_path, instructions):
    (tmp_path / "kb_docs").mkdir()
    (tmp_path / "kb_docs/Bob's refunds (EU).md").write_text("We refund within 30 days.")
    (tmp_path / "kb_docs/~$open.html").write_bytes(b"\0\1")
    agent = scripted("adviser", [SEARCH, "30 [bob-s-refunds-eu#1]"], instructions=instructions)
    run = await runtime.run(Knowledge(tmp_path / "kb_docs", tmp_path / "kb").grounded(agent), "How long?")
    assert run.status == "done"
    assert "Be brief.\n\nSearch first" in agent.model.requests[0].instructions

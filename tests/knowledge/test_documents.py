"""Folders as teams keep them. Only the keyword search is used, so no model decides what is found."""

import logging
import sqlite3

import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from remit.knowledge import Knowledge
from remit.knowledge.index import APPLICATION_ID
from remit.knowledge.passages import PASSAGE_CHARACTERS, Heading, Lines, Paragraph, Table, cut
from remit.knowledge.readers import READERS
from remit.technova.sheets import SAMPLE
from tests.properties import QUICK


class NoVectors:
    def nearest(self, query, limit):
        return []


@pytest.fixture
def folder_of(tmp_path):
    def make(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return Knowledge(tmp_path, vectors=NoVectors())

    return make


def found(knowledge, query):
    return [each.id for each in knowledge.find(query)]


ROWS = [(f"model_{n}", "Covered for faults of make. " * (n % 5 + 1), f"{n} weeks") for n in range(30)]


def as_word(path):
    document = docx.Document()
    document.add_heading("Warranty", 1)
    document.add_heading("Laptops", 2)
    table = document.add_table(0, 3)
    for row in [("Model", "Cover", "Length"), *ROWS]:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    document.core_properties.version = "2"
    document.save(path.with_suffix(".docx"))


def as_markdown(path):
    rows = "".join(f"| {' | '.join(row)} |\n" for row in ROWS)
    text = f"Warranty\n========\n## Laptops ##\n| Model | Cover | Length |\n|--|:-:|--|\n{rows}"
    path.with_name("a-v2.md").write_text(text)


def as_html(path):
    rows = "".join(f"<tr><td>{'<td>'.join(row)}" for row in ROWS)
    page = f"<h1>Warranty</h1><div><h2>Laptops</h2><table><tr><th>Model<th>Cover<th>Length{rows}</table>"
    path.with_name("a-v2.html").write_text(page)


@pytest.mark.parametrize("write", [as_word, as_markdown, as_html])
def test_each_row_is_whole_under_its_header_and_its_headings(tmp_path, folder_of, write):
    write(tmp_path / "a")
    passages = folder_of({}).passages()
    assert len(passages) > 5
    assert {(each.headings, each.heading, each.version) for each in passages} == {
        (("Warranty", "Laptops"), "Laptops", "2")
    }
    assert {each.text.split("\n")[0] for each in passages} == {"Model | Cover | Length"}
    rows = [line for each in passages for line in each.text.split("\n")[1:]]
    assert rows == [" | ".join(cell.strip() for cell in row) for row in ROWS]


def test_a_merged_cell_is_in_each_row_that_it_covers(folder_of):
    table = "<table><tr><th>Land<th>City<tr><td rowspan=2>France<td>Lyon<tr><td>Nice</table>"
    [passage] = folder_of({"a.md": f"{table}\n"}).passages()
    assert passage.text == "Land | City\nFrance | Lyon\nFrance | Nice"


def test_a_hash_in_code_is_no_heading_and_a_sibling_ends_a_section(folder_of):
    text = "# Setup\n## Linux\n```sh\n# as root\nmake install\n```\n1. Then reboot.\n"
    text += "## Windows\nRun it.\n## Soon"
    assert [(each.headings, each.text) for each in folder_of({"a.md": text}).passages()] == [
        (("Setup", "Linux"), "# as root\nmake install\n1. Then reboot."),
        (("Setup", "Windows"), "Run it."),
        (("Setup", "Soon"), "Soon"),
    ]


@pytest.mark.parametrize("space", ["\N{NO-BREAK SPACE}", "\N{IDEOGRAPHIC SPACE}"])
def test_a_heading_may_be_typed_with_another_kind_of_space(folder_of, space):
    [passage] = folder_of({"a.md": f"#{space}Returns\n##{space}Laptops\nWithin 30 days."}).passages()
    assert (passage.headings, passage.text) == (("Returns", "Laptops"), "Within 30 days.")


def test_a_pdf_has_its_outlines_headings_and_its_ligatures_are_letters(tmp_path, folder_of):
    writer, stream = PdfWriter(), DecodedStreamObject()
    page = writer.add_blank_page(200, 200)
    names = {"/Subtype": "/Type1", "/BaseFont": "/Helvetica", "/Encoding": "/StandardEncoding"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in names.items()})
    page[NameObject("/Resources")][NameObject("/Font")] = DictionaryObject({NameObject("/F"): font})
    stream.set_data(rb"BT /F 9 Tf 0 100 Td (Claims) Tj 0 -20 Td (Bring the certi\256cate) Tj ET")
    page.replace_contents(stream)
    writer.add_outline_item(title="Claims", page_number=0)
    writer.write(tmp_path / "a.pdf")
    [passage] = folder_of({}).find("certificate")
    assert (passage.headings, passage.text) == (("Claims",), "Bring the certificate")


@pytest.mark.parametrize(
    ("query", "id"),
    [
        ("保修", "zh#1"),
        ("保修 电池", "zh#1"),
        ("バッテリー", "ja#1"),
        ("ﾊﾞｯﾃﾘｰ", "ja#1"),
        ("usb端子", "ja#1"),
        ("환불", "ko#1"),
    ],
)
def test_words_are_found_in_text_that_has_no_spaces(folder_of, query, id):
    files = {
        "zh.md": "电池的保修期为一年",
        "ja.md": "ＵＳＢ端子とバッテリーは対象外です",
        "ko.md": "환불은 안 됩니다",
    }
    knowledge = folder_of(files | {"other.md": "修理保存"})
    assert found(knowledge, query) == [id]


@pytest.mark.parametrize(
    "files",
    [
        {"blank.md": "", "index.html": "<script>start()</script>", "stub.md": "---\ntitle: Soon\n---\n"},
        {"a.md": "---\nA rule, some words, and a rule.\n---\nMore."},
        {"a.md": "---\ntitle: Refunds: a guide\n---\nMore."},
        {"a.html": '<meta name="expires" content="never"><p>More.'},
        {"a.html": "<font>" * 5000 + "Deep."},
        {
            "faq.md": "One.",
            "faq.html": "<p>Two.",
            "x/a.md": "---\nid: intro\n---\nA",
            "y/a.md": "---\nid: intro\n---\nB",
        },
        {"form-1234-56-78.md": "More."},
    ],
    ids=lambda files: str(files)[:50],
)
def test_an_ordinary_page_never_breaks_a_search(folder_of, files):
    knowledge = folder_of(files | {"post.md": "Parcels travel by barge."})
    assert found(knowledge, "barge") == ["post#1"]
    ids = [each.id for each in knowledge.passages()]
    assert len(ids) == len(set(ids)) and knowledge.refresh().not_in_force == {}


def test_chapters_are_all_searched_and_what_is_left_out_is_named(folder_of, caplog):
    names = [
        "chapter-1.1.md",
        "Chapter-1.2.md",
        "prices-1.1.md",
        "prices-1.2.md",
        "terms-v1.md",
        "terms-v2.md",
    ]
    knowledge = folder_of(dict.fromkeys(names, "Barges.") | {"scan.md": ""})
    with caplog.at_level(logging.WARNING, "remit"):
        report = knowledge.refresh()
    assert sorted(found(knowledge, "barges")) == [
        "chapter-1.1#1",
        "chapter-1.2#1",
        "prices@1.2#1",
        "terms@2#1",
    ]
    assert report.not_in_force == {
        "prices-1.1.md": "it is an older version of prices-1.2.md",
        "terms-v1.md": "it is an older version of terms-v2.md",
    }
    assert report.empty == ["scan.md"]
    assert [each.args[0] for each in caplog.records] == ["scan.md", "prices-1.1.md"]


def test_an_index_of_the_first_format_is_built_again(tmp_path, caplog):
    (tmp_path / "a.md").write_text("Barges.")
    old = sqlite3.connect(tmp_path / "index.db")
    old.executescript(
        "CREATE TABLE documents (path, hash); CREATE TABLE passages (num INTEGER PRIMARY KEY, heading, text);"
        "CREATE VIRTUAL TABLE words USING fts5 (heading, text, content=passages, content_rowid=num);"
        f"PRAGMA application_id = {APPLICATION_ID}"
    )
    old.close()
    assert found(Knowledge(tmp_path, tmp_path / "index.db", vectors=NoVectors()), "barge") == ["a#1"]
    assert "fill your vector store again" in caplog.text


texts = st.text("ab 退\u3002\n", max_size=1500)
blocks = (
    st.builds(Paragraph, texts)
    | st.builds(Lines, texts)
    | st.builds(Heading, st.integers(1, 3), st.just("H"))
)


@QUICK
@given(st.lists(blocks, max_size=6))
def test_no_text_is_lost_and_no_passage_is_too_long(blocks):
    cuts = cut(blocks, "")
    given_text = "".join(each.text for each in blocks if not isinstance(each, Heading))
    assert "".join("".join(each.text for each in cuts).replace("H", "").split()) == "".join(
        given_text.split()
    )
    assert all(len(each.text) <= PASSAGE_CHARACTERS + 1 for each in cuts)


def test_a_table_with_only_a_header_is_kept():
    assert [each.text for each in cut([Table([["a", "b|c"]], [])], "")] == ["a | b\\|c"]


def test_a_page_is_read_as_a_browser_shows_it(tmp_path):
    page = '<meta charset="shift_jis"><p>送料 10<sup>3</sup> in <del>14</del>30 days</p><p hidden>old</p>'
    (tmp_path / "page.html").write_bytes(page.encode("shift_jis"))
    _, blocks = READERS[".html"](tmp_path / "page.html")
    assert [block.text for block in blocks] == ["送料 10^3 in 30 days"]


def test_english_with_a_few_chinese_words_is_read_as_utf_8(folder_of):
    manual = (SAMPLE / "manual" / "troubleshooting.md").read_text("utf-8")
    knowledge = folder_of({"manual.md": manual.replace("does not pair", "does not pair 工港答底")})
    assert found(knowledge, "工港答底") == ["manual#1"]

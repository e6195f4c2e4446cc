from decimal import Decimal

import pytest

from remit import UsageError
from remit.tables import parse_amount, parse_date
from remit.technova import Shop, export_data
from remit.technova.sheets import read_shop

CLEAN = "id,customer,item,paid\nA-1,C-1,café table,1299.00\n"


@pytest.fixture
def folder(tmp_path):
    export_data(tmp_path / "shop")
    (tmp_path / "shop/orders.csv").write_text(CLEAN)
    return tmp_path / "shop"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "saved",
    [
        'Orders, May\r\n\r\nOrder ID,Customer,ITEM,Paid\r\n,,,\r\na-1,c-1,Café Table,"$1,299.00"\r\n\r\n',
        "sep=;\nid;customer;item;paid\nA-1;C-1;café table;1.299,00\n",
        "id\tcustomer\titem\tpaid\t\nA-1\tC-1\t café table \t1299\t\n",
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_reads_like_a_clean_one(folder, saved, encoding):
    clean = read_shop(folder)
    (folder / "orders.csv").write_bytes(saved.encode(encoding))
    assert read_shop(folder) == clean


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("A-2,C-1,desk,1.299", "thousands"),
        ("A-1,C-1,desk,5", "already"),
        ("A-2,C-1,desk,1,299.00", "more cells"),
    ],
)
def test_what_is_unclear_names_the_file_the_row_and_the_cause(folder, row, cause):
    (folder / "orders.csv").write_text(CLEAN + row)
    with pytest.raises(UsageError, match=rf"orders\.csv, row 3: .*{cause}"):
        read_shop(folder)


def test_amounts_and_dates_are_never_guessed():
    assert parse_amount("$1,299") == parse_amount("1 299,00") == Decimal(1299)
    assert parse_date("31/01/2026") == parse_date("Jan 31, 2026") == parse_date("2026-01-31")
    for parse, text in [
        (parse_date, "01/02/2026"),
        (parse_date, "May 2026"),
        (parse_amount, "-5"),
        (parse_amount, "12 50"),
    ]:
        with pytest.raises(ValueError):
            parse(text)


def test_an_edited_file_is_taken_in_and_an_export_overwrites_nothing(folder, tmp_path):
    assert Shop(tmp_path / "s.db", folder).order("A-1", "C-1").paid == 1299
    (folder / "orders.csv").write_text(CLEAN.replace("1299", "5"))
    assert Shop(tmp_path / "s.db", folder).order("A-1", "C-1").paid == 5
    with pytest.raises(UsageError, match="not empty"):
        export_data(folder)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("excludes:", "exclude:", "Write excludes"), ("window_days: 30", "", "needs window_days")],
)
def test_a_misspelt_or_missing_limit_is_refused(folder, tmp_path, old, new, cause):
    policy = folder / "policies/refunds-3.2.md"
    policy.write_text(policy.read_text().replace(old, new))
    with pytest.raises(UsageError, match=cause):
        Shop(tmp_path / "s.db", folder)

from datetime import date, datetime, time
from decimal import Decimal

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from sources.helpers import look, rows, types_of
from support import crm_project

from hopcat_core.base.errors import SourceError
from hopcat_core.definitions import Definition, discover_source

TABLE = [["id", "amount", "day"], [1, 1.25, date(2024, 1, 31)], [2, 1250, date(2024, 2, 1)]]
ROWS = [(1, Decimal("1.25"), date(2024, 1, 31)), (2, 1250, date(2024, 2, 1))]


@pytest.fixture
def project(home):
    return crm_project(home)


def save(project, epoch=None, **sheets):
    book = openpyxl.Workbook()
    book.epoch = epoch or book.epoch
    book.remove(book.active)
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        for line in lines:
            sheet.append(line)
    book.save(project.home / "f.xlsx")


def discovered(project, **options):
    return discover_source(project, Definition(path="f.xlsx", **options), write=False)


@pytest.mark.parametrize("epoch", [None, CALENDAR_MAC_1904])
def test_dates_and_numbers_are_real(project, epoch):
    at = datetime(2024, 1, 31, 10, 30)
    names = ["n", "sum", "third", "zip", "day", "at", "clock", "ok"]
    save(project, epoch, s=[names, [1, 0.1 + 0.2, 1 / 3, "12345", at.date(), at, at.time(), True]])
    contract = discovered(project)
    assert list(types_of(contract).values()) == [
        "bigint", "decimal(18,2)", "double", "text", "date", "timestamp", "time", "boolean",
    ]  # fmt: skip
    assert rows(project, contract) == [(1, Decimal("0.3"), 1 / 3, "12345", at.date(), at, time(10, 30), True)]


@pytest.mark.parametrize(
    "sheets",
    [
        {"s": [["Sales"], [], *TABLE]},
        {"s": [["Account", 123], ["Owner", "Smith"], [], *TABLE, [], ["Printed on 2 April"]]},
        {"s": [[], *([None, *line] for line in TABLE)]},
        {"s": [*TABLE[:2], [None, " "], [*TABLE[2], None, "a note beside the table"]]},
        {"cover": [["Monthly report"]], "empty": [], "s": TABLE},
    ],
)
def test_the_table_is_found_on_its_sheet(project, sheets):
    save(project, other_name=TABLE)
    later = discovered(project)
    save(project, **sheets)
    for contract in (discovered(project), later):
        assert (look(project, contract).layout, rows(project, contract)) == (later.layout, ROWS)


def test_cells_typed_as_text_or_without_their_format(project):
    save(project, s=TABLE)
    contract = discovered(project)
    save(project, s=[TABLE[0], ["1", "1,25", "31/01/2024"], [2, "1.250", 45323]])
    assert rows(project, contract) == ROWS
    save(project, s=[TABLE[0], [1, "1,25", None], [2, 1.234, None]])  # the real number is no thousand
    with pytest.raises(SourceError, match="amount holds '1,25'"):
        rows(project, contract)


def test_several_sheets(project):
    save(project, s=TABLE)
    unnamed = discovered(project)
    save(project, jan=TABLE[:2], feb=TABLE)
    assert "several sheets: jan, feb" in str(look(project, unnamed).error)
    assert (discovered(project).files.sheet, rows(project, discovered(project, sheet="Feb"))) == ("jan", ROWS)
    with pytest.raises(SourceError, match="Did you mean 'feb'"):
        discovered(project, sheet="febr")


@pytest.mark.parametrize(
    ("cell", "message"),
    [("#N/A", "amount holds '#N/A' in row 1"), ("=1+1", r"formula in s!B2 was saved without")],
)
def test_a_cell_without_a_value_is_not_taken_for_null(project, cell, message):
    save(project, s=TABLE)
    contract = discovered(project)
    save(project, s=[TABLE[0], [1, cell, None]])
    with pytest.raises(SourceError, match=message):
        rows(project, contract)


@pytest.mark.parametrize(("content", "message"), [(b"\xd0\xcf\x11\xe0", "old format"), (b"a,b", "not a zip")])
def test_what_is_no_workbook_says_so(project, content, message):
    (project.home / "f.xlsx").write_bytes(content)
    with pytest.raises(SourceError, match=message):
        discovered(project)


def test_a_row_that_names_groups_of_columns_is_no_header(project):
    save(project, s=[["Customer", None, "Sale"], ["id", "name", "day", "amount"], [1, "a", None, 2]])
    assert discovered(project).layout.names == ["id", "name", "day", "amount"]


def test_a_row_of_totals_is_passed_over(project):
    save(project, s=[*TABLE, ["Total", 1251.25]])
    assert rows(project, discovered(project)) == ROWS

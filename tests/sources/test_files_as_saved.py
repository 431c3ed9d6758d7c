"""CSV and Parquet files as people, spreadsheets and Spark save them."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from sources.helpers import look, rows, types_of
from support import crm_project, write

from hopcat_core.base.errors import BadValue, SourceError
from hopcat_core.catalog import open_catalog
from hopcat_core.definitions import Definition, discover_source
from hopcat_core.sources.csv import cells

ROWS = [(1, "a", "x"), (2, "b", "y")]


@pytest.fixture
def project(home):
    return crm_project(home)


def discovered(project, text, **options):
    write(project.home, {"f.csv": text})
    return discover_source(project, Definition(path="f.csv", **options), write=False)


@pytest.mark.parametrize(
    "text",
    [
        "ref,text,kind,\n1,a,x\n2,b,y\n",
        "ref,text,kind\n1,a,x,\n2,b,y,\n",
        'ref,text,kind\n1,a,x\n2,b,"y", ,\n',
        "ref,text,kind,,\n1,a,x,\n2,b,y\n",
        "ref,text,kind\n1,a,x\n2,b,y\n\n\nEnd\n2 rows\n",
        "ref,text,kind\n1,a,x\n2,b,y\n,,\nPrinted on 2 April,,\n",
        "Account,12345\nOwner,A. Smith\n\nref,text,kind\n1,a,x\n2,b,y\n",
        "Owner,Bank,\nSmith,Acme,\n,,\nref,text,kind\n1,a,x\n2,b,y\n",
        "Account;12345;EUR;March\n\nref;text;kind\n1;a;x\n2;b;y\n\nEnd",
        'Size 5" report\nref,text,kind\n1,a,x\n2,b,y\n',
    ],
)
def test_what_surrounds_the_table_is_passed_over(project, text):
    first = discovered(project, text)
    assert (first.layout.names, rows(project, first)) == (["ref", "text", "kind"], ROWS)
    later = discovered(project, "ref,text,kind\n1,a,x\n")
    write(project.home, {"f.csv": text})
    assert (look(project, later).layout, rows(project, later)) == (later.layout, ROWS)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("1,a,x\n2", 3),  # cut off, and no blank line sets it off
        ("1,a,x\n\n2,b,y\n\n3", 6),  # blank lines are between all rows
        ("1,a,x\n\nnote\n2,b,y\n", 4),
        ("1,a,\n2,Smith, John,\n", 3),
    ],
)
def test_a_broken_row_is_no_footer_and_no_stray_delimiter(project, text, line):
    contract = discovered(project, "ref,text,kind\n1,a,x\n")
    write(project.home, {"f.csv": f"ref,text,kind\n{text}"})
    with pytest.raises(SourceError, match=f"f.csv:{line}: this row has"):
        rows(project, contract)


def test_a_file_whose_rows_end_in_a_delimiter_is_seen_to_be_cut_off(project):
    with pytest.raises(SourceError, match="cut off"):
        discovered(project, "a,b,\n1,long,\n2,lo")


def test_a_stray_delimiter_late_in_a_file_neither_loses_nor_repeats_a_row(project, monkeypatch):
    monkeypatch.setattr(cells, "MAX_ROW_BYTES", 64)
    lines = [f'{n},"x\n",{n}' + ("," if n == 70 else "") + ("\n" if n % 9 else "\n,,\n") for n in range(100)]
    assert rows(project, discovered(project, "a,b,c\n" + "".join(lines))) == [
        (n, "x\n", n) for n in range(100)
    ]


def test_a_repeated_name_keeps_both_columns(project):
    contract = discovered(project, "id,Name,Name,Name_2\n1,a,b,c\n")
    assert contract.layout.names == ["id", "Name", "Name_3", "Name_2"]
    assert rows(project, contract) == [(1, "a", "b", "c")]


@pytest.mark.parametrize(
    ("first", "values", "expected"),
    [
        ("2024-01-31", "02/04/2024 25/03/2024", [date(2024, 4, 2), date(2024, 3, 25)]),
        ("2024-01-31", "02/04/2024 3/25/2024", [date(2024, 2, 4), date(2024, 3, 25)]),
        ("1.25", "1.250 1250,50", [1250, Decimal("1250.5")]),
        ("1.25", "1,250 1.250,50", [Decimal("1.25"), Decimal("1250.5")]),
        ("1.25", "1,250 1,250.50", [1250, Decimal("1250.5")]),
        ("1.25", "1.250 7", [Decimal("1.25"), 7]),
        ("2024-01-31", "02/04/2024 03/04/2024", None),
        ("2024-01-31", "25/03/2024 03/25/2024", None),
        ("1.25", "1.5 1,5", None),
        ("1.25", "1,250 7", None),
    ],
)
def test_values_are_read_where_only_one_reading_fits_them_all(project, monkeypatch, first, values, expected):
    monkeypatch.setattr(cells, "MAX_ROW_BYTES", 64)  # so that the two are in different batches
    contract = discovered(project, f"v,pad\n{first},x\n")
    for order in (1, -1):
        write(
            project.home, {"f.csv": "v;pad\n" + "".join(f"{v};{'x' * 45}\n" for v in values.split()[::order])}
        )
        if expected:
            assert [value for (value,) in rows(project, contract, ["v"])] == expected[::order]
        else:
            with pytest.raises(BadValue):
                rows(project, contract)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "zst"])
def test_compressed_files(project, hopcat, suffix):
    (project.home / "in").mkdir()
    for name, text in (("a.csv", b'n,t\n1,5" disk\n'), ("b.jsonl", b'{"n": 1, "t": "5\\" disk"}\n')):
        with pa.output_stream(path := project.home / "in" / f"{name}.{suffix}") as file:
            file.write(text)
        hopcat(project.home, "catalog", "discover", "--file", path)
        assert rows(project, open_catalog(project).find(name[0])) == [(1, '5" disk')]
    assert "several kinds" in hopcat(project.home, "catalog", "discover", "--file", path.parent, exits=2)
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(SourceError, match=r"b\.jsonl"):
        rows(project, open_catalog(project).find("b"))


def test_the_folders_of_a_partitioned_data_set_are_columns(project, hopcat):
    table = pa.table({"id": [1, 2, 3], "country": ["BE", "a/b c", None], "year": [2024] * 3})
    ds.write_dataset(
        table,
        project.home / "sales",
        format="parquet",
        partitioning=["country", "year"],
        partitioning_flavor="hive",
    )
    (project.home / "sales/_temporary/0").mkdir(parents=True)
    pq.write_table(pa.table({"id": [9]}), project.home / "sales/_temporary/0/part-0.parquet")
    hopcat(project.home, "catalog", "discover", "--file", project.home / "sales")
    hopcat(project.home, "catalog", "set", "sales", "--field", "year", "--type", "bigint")
    contract = open_catalog(project).find("sales")
    assert types_of(look(project, contract).layout) == {"id": "bigint", "country": "text", "year": "bigint"}
    assert sorted(rows(project, contract)) == [(1, "BE", 2024), (2, "a/b c", 2024), (3, None, 2024)]
    assert rows(project, contract, ["year"]) == [(2024,)] * 3


def test_an_unknown_extension_is_not_guessed(project, hopcat):
    write(project.home, {"f.xml": "<a/>"})
    assert "--csv" in hopcat(project.home, "catalog", "discover", "--file", project.home / "f.xml", exits=2)


@pytest.mark.parametrize("int96", [True, False])
def test_a_digit_past_the_microsecond_is_refused_however_it_is_stored(project, int96):
    def save(values, unit):
        table = pa.table({"at": pa.array(values, pa.timestamp(unit))})
        pq.write_table(table, project.home / "f.parquet", use_deprecated_int96_timestamps=int96)

    save([datetime.max, None, datetime(1, 1, 1)], "us")
    contract = discover_source(project, Definition(path="f.parquet"))
    assert rows(project, contract) == [(datetime.max,), (None,), (datetime(1, 1, 1),)]
    save([-1000, None, 1007], "ns")
    assert rows(project, contract, limit=2) == [(datetime(1969, 12, 31, 23, 59, 59, 999999),), (None,)]
    with pytest.raises(BadValue, match=r"00:00:00\.000001007' in row 3"):
        rows(project, contract)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("name,amount\na,1250.50\nb,-3\nTotal,1247.50\n", 2),
        ("name;amount\na;1.250,50\nb;3,5\n;\nSumme:;1.254\n", 2),
        ("name,amount\na,1\nb,2\nGRAND TOTAL,3\n\nPrinted on 2 April\n", 2),
        ("name,amount\nShell,1\nEsso,2\nTotal,4\n", 3),  # a company of that name
        ("name,amount\na,1\nTotal,1\nb,2\n", 3),
    ],
)
def test_a_last_row_of_totals_is_passed_over_if_it_adds_up(project, text, count):
    assert len(rows(project, discovered(project, text))) == count


def test_a_file_that_quotes_every_cell_has_its_nulls_as_two_quotes(project):
    write(project.home, {"f.csv": 'id,part,text\n1,"",\n2,a,""\n'})
    contract = discover_source(project, Definition(path="f.csv"), key=["id", "part"], write=False)
    assert rows(project, contract) == [(1, "", None), (2, "a", "")]
    write(project.home, {"f.csv": '"id","part","text"\n"1","",""\n"2","a","x ""y"""\n'})
    assert rows(project, contract) == [(1, "", None), (2, "a", 'x "y"')]
    write(project.home, {"f.csv": '"id","part","text"\n"1","",""\n"2","a",\n'})  # PostgreSQL's FORCE_QUOTE
    assert rows(project, contract) == [(1, "", ""), (2, "a", None)]

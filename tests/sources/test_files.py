import csv
import inspect
import io
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from encodings import cp1252

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from sources.helpers import look, rows, tuples, typed, types_of
from support import crm_project, write

from hopcat_core import open_project, sources
from hopcat_core.base.errors import HopcatError, ProjectError, SourceError, SourceGone
from hopcat_core.base.layout import Layout
from hopcat_core.catalog import open_catalog
from hopcat_core.definitions import Definition, accepted, discover_source, refresh


@pytest.fixture
def project(home):
    return crm_project(home)


@pytest.fixture
def feed(project):
    """Writes `in/f.csv`, and discovers it."""

    def make(text, **options):
        save(project, text)
        return discover_source(project, Definition(path="in/f.csv", **options), write=False)

    return make


def save(project, content, name="f.csv"):
    (project.home / "in").mkdir(exist_ok=True)
    (project.home / "in" / name).write_bytes(content.encode() if isinstance(content, str) else content)


def test_first_types(project, feed):
    record = feed(
        "n,zip,amount,day,at,ok,eu,either,blank\n"
        "1,01234,1.5,2024-01-31,2024-01-31 10:00,true,31/01/2024,01/02/2024,\n"
    )
    assert list(types_of(record).values()) == [
        "bigint", "text", "decimal(18,2)", "date", "timestamp", "boolean", "date", "text", "text",
    ]  # fmt: skip
    day = date(2024, 1, 31)
    assert rows(project, record) == [
        (1, "01234", Decimal("1.5"), day, datetime(2024, 1, 31, 10), True, day, "01/02/2024", None)
    ]


def test_a_european_file(project, feed):
    record = feed("Sales;;\n\nday;amount;unsure\n31.01.2024;1.234,50;1.234\n;;\n")
    assert rows(project, record) == [(date(2024, 1, 31), Decimal("1234.50"), "1.234")]
    save(project, "day;amount;unsure\n30.02.2024;1;x\n")
    with pytest.raises(SourceError, match=r"day holds '30.02.2024'"):
        rows(project, record)
    save(project, "day;amount;unsure\n01.02.2024;1.5;x\n")
    with pytest.raises(SourceError, match=r"amount holds '1.5'"):
        rows(project, record)


@pytest.mark.parametrize(
    "text",
    [
        "b,a\nx,1\n",
        "\ufeffA , B\r\n1,x\r\n\r\n",
        "Report\n\na;b\n1;x",
        "a\tb\r1\tx\r",
        'a,b,,\n"1","x",,\n,,,\n',
        "sep=,\na,b\n1,x\n \n",
    ],
)
def test_the_same_file_saved_otherwise(project, feed, text):
    record = feed("a,b\n1,x\n")
    save(project, text)
    assert rows(project, record) == [(1, "x")]
    assert types_of(look(project, record).layout) == types_of(record)


def test_the_days_values_are_no_drift(project, feed):
    record = feed("zip\n01234\n")
    for text, expected in (("zip\n91234\n", [("91234",)]), ("zip\n", []), ("zip", [])):
        save(project, text)
        assert (look(project, record).layout, rows(project, record)) == (record.layout, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\n1\n", "has no column b"),
        ("a,b\n1,x\n2,y,z\n", r"f.csv:3: this row has 3 cells"),
        ("a,b\n1,x\n2\n", r"f.csv:3: this row has 1 cells"),
        ("a,b,\n1,x,lost\n", r"f.csv:2: this row has 3 cells"),
        ('a,b\n1,"x\n2,y\n', "a quote is not closed"),
        ("a,b\n1,x\nabc,y\n", r"f \(f.csv\): the column a holds 'abc'"),
        (b"a,b\n1,\xe9\n", "--encoding"),
        ("", "is empty"),
    ],
)
def test_bad_files_say_why(project, feed, content, message):
    record = feed("a,b\n1,x\n")
    save(project, content)
    with pytest.raises(SourceError, match=message):
        rows(project, record)


def test_unambiguous_ways_to_write_a_number(project, feed):
    record = feed("a\n1.50\n")
    save(project, "a\n−1234.5\n(1234.50)\n1234.5-\n-1\u00a0234.50\n")
    assert rows(project, record) == [(Decimal("-1234.5"),)] * 4


def test_stated_formats(project, feed):
    record = feed(
        "1|é\n-|x\n".encode("utf-16"), encoding="utf-16", header_lines="0", delimiter="|", nulls="-"
    )
    assert (record.layout.names, rows(project, record)) == (
        ["column_1", "column_2"],
        [(1, "é"), (None, "x")],
    )


@pytest.mark.parametrize(
    "typed",
    [
        'n, day, a, b\n1, 2024-01-31, "x y", \n',
        "n,day,a,b\n1,31.1.2024,x y,\n",
        "n,day,a,b\n1,31 January 2024,x y,\n",
        "n,day,a,b\n1,31-JAN-2024,x y,\n",
    ],
)
def test_a_day_typed_another_way_reads_the_same(project, feed, typed):
    record = feed("n,day,a,b\n1,2024-01-31,x y,\n")
    clean = rows(project, record)
    save(project, typed)
    assert rows(project, record) == clean


@pytest.mark.parametrize(
    ("cells", "cause"), [("1;01/02/2024", "day or the month"), ("1,500;2024-01-31", "comma")]
)
def test_a_cell_with_two_readings_names_its_setting(project, feed, cells, cause):
    record = feed("n,day\n1.25,2024-01-31\n")
    save(project, f"n;day\n{cells}\n")
    with pytest.raises(SourceError, match=f"{cause}.*hopcat catalog set"):
        rows(project, record)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.text(' ,;"\n\r\\aé', min_size=1)), max_size=5))
def test_what_python_writes_reads_back(project, feed, values):
    record = feed("a,b\n1,x\n")
    csv.writer(text := io.StringIO()).writerows([("a", "b"), *values])
    save(project, text.getvalue())
    assert rows(project, record) == values


@settings(max_examples=150)
@given(st.text('x,"\n', max_size=14))
def test_quotes_are_read_as_python_reads_them_or_refused(project, feed, body):
    record = feed("a,b\nx,x\n")
    save(project, f"a,b\n{body}")
    try:
        expected = [row for row in csv.reader(io.StringIO(body), strict=True) if any(map(str.strip, row))]
    except csv.Error:
        expected = [[]]
    if all(len(row) == 2 for row in expected):
        assert [[cell or "" for cell in row] for row in rows(project, record)] == expected
    elif all(
        len(row) in (0, 2) or any(map(str.strip, row[2:])) for row in expected
    ):  # no footer or stray comma
        with pytest.raises(SourceError, match=r"f.csv:\d"):
            rows(project, record)


@settings(max_examples=150)
@given(st.text('ab1,;"\n\r .\0é', max_size=25) | st.binary(max_size=20), st.sampled_from(["csv", "parquet"]))
def test_any_bytes_give_rows_or_a_clear_error(project, content, suffix):
    save(project, content, f"f.{suffix}")
    with suppress(HopcatError):
        record = discover_source(project, Definition(path=f"in/f.{suffix}"), write=False)
        assert {len(row) for row in rows(project, record)} <= {len(record.layout.columns)}


def test_folders(project):
    write(
        project.home,
        {
            f"in/{name}": f"a\n{n}\n"
            for n, name in enumerate(["d2.csv", "d10.csv", "x/d1.csv", ".d.csv", "d.txt"])
        },
    )

    def record(**options):
        return discover_source(project, Definition(path="in", **options), write=False)

    assert rows(project, record()) == [(0,), (1,)]
    assert rows(project, record(files="latest")) == [(1,)]
    assert rows(project, record(files="each")) == [(0,), (1,)]
    assert rows(project, record(include_subfolders="yes", exclude_mask=r"d2\..*")) == [(1,), (2,)]
    with pytest.raises(SourceGone):
        record(include_mask="none")
    with pytest.raises(ProjectError, match="regular expression"):
        record(include_mask="*.csv")


def test_a_file_that_changes_while_it_is_read(project, feed):
    with sources.Session(project) as session:
        found = sources.read(session, feed("a\n1\n"))
        save(project, "a\n1\n2\n")
        with pytest.raises(SourceError, match="changed while it was read"):
            tuples(found.batches)


def parquet(project, name, /, **columns):
    (project.home / "pq").mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), project.home / "pq" / f"{name}.parquet")


def discovered(project):
    return discover_source(project, Definition(path="pq", source_type="parquet"))


def test_an_odd_parquet_file_is_named(project):
    parquet(project, "1", n=[1], s=[{"a": 1, "b": "x"}], t=["x"])
    parquet(project, "2", n=[None], s=[{"a": 2, "b": "y"}], t=pa.array(["y"], pa.large_string()))
    (project.home / "pq/2.parquet").rename(project.home / "later")
    record = discovered(project)
    (project.home / "later").rename(project.home / "pq/2.parquet")
    assert not look(project, record).odd_files
    assert rows(project, record) == [(1, 1, "x", "x"), (None, 2, "y", "y")]

    parquet(project, "3", n=[1.6], s=[{"a": 1, "c": "x"}], t=["x"], extra=[[1]])
    found = look(project, record)
    assert types_of(found.layout) == types_of(record)
    assert {name: types_of(layout) for name, layout in found.odd_files.items()} == {
        "3.parquet": {"n": "double", "s.a": "bigint", "s.c": "text", "t": "text", "extra": "list<bigint>"}
    }
    with pytest.raises(SourceError, match=r"3.parquet\): the column n holds '1.6'"):
        rows(project, record, ["n"])
    parquet(project, "4", n=[4], s=[{"a": 4, "b": "z"}], t=["z"])  # so that it is not the newest
    with pytest.raises(SourceError, match=r"3.parquet differs"):
        discovered(project)


def test_declared_keys_and_lengths_survive(project):
    parquet(project, "1", id=[1], name=["x"])
    record = typed(discovered(project), id="bigint", name="varchar(9)")
    key, name = record.layout.columns
    record = replace(record, layout=Layout((replace(key, key_position=1), name)))
    parquet(project, "1", id=[1], title=["x"], more=[1.5])
    record = accepted(record, look(project, record).layout, {"name": "title"})
    assert types_of(record) == {"id": "bigint", "name": "varchar(9)", "more": "double"}
    assert (record.layout.primary_key, rows(project, record)) == (("id",), [(1, "x", 1.5)])


def test_hops_file_contracts_read(corpus):
    project = open_project(corpus / "integration-tests")
    catalog = open_catalog(project)
    assert rows(project, catalog.find("CRM-customer-csv"))[0][::5] == (1001, datetime(2024, 1, 1))
    assert rows(project, catalog.find("CRM-customer-parquet"))[0][:2] == (1001, "John Smith")


def test_a_code_with_leading_zeros_does_not_become_a_number(project, feed):
    record = feed("zip\n1234\n")
    save(project, "zip\n01234\n")
    with pytest.raises(SourceError, match="'01234'"):
        rows(project, record)


def test_a_refresh_makes_room_for_more_decimals(project):
    save(project, "id;price;size\n1;1,5;2\n")
    record = discover_source(project, Definition(path="in/f.csv"))
    save(project, "id;price;size\n1;1,2345;2,25\n")
    with pytest.raises(SourceError, match="catalog refresh"):
        rows(project, record)
    assert refresh(project)[0].changed == ["price", "size"]
    assert rows(project, open_catalog(project).find("f")) == [(1, Decimal("1.2345"), Decimal("2.25"))]


def test_a_file_saved_again_as_utf_8_is_named_as_such(project, feed):
    record = feed("id,name\n1,Zoë\n".encode("cp1252"), encoding="windows-1252")
    save(project, "id,name\n1,Zoë\n".encode("utf-8-sig"))
    assert "is UTF-8 now" in str(look(project, record).error)


@pytest.mark.parametrize("odd_line", ["", "   \n", ",,,\n"])
def test_arrows_threads_decode_nothing_since_that_can_abort_a_program_as_it_ends(
    project, feed, monkeypatch, odd_line
):
    record = feed("id,name\n1,Zoë\n".encode("cp1252"), encoding="windows-1252")
    lines = [f"{n},Zoë {n}\n" for n in range(3000)]
    save(project, "".join(["id,name\n", *lines[:2500], odd_line, *lines[2500:]]).encode("cp1252"))
    decode, has_python_caller = cp1252.IncrementalDecoder.decode, set()

    def watched(*arguments):
        has_python_caller.add(inspect.currentframe().f_back is not None)
        return decode(*arguments)

    monkeypatch.setattr(cp1252.IncrementalDecoder, "decode", watched)
    monkeypatch.setattr("hopcat_core.sources.csv.cells.MAX_ROW_BYTES", 4096)
    assert rows(project, record) == [(n, f"Zoë {n}") for n in range(3000)]
    assert has_python_caller == {True}


def test_what_spark_has_not_committed_is_passed_over(home):
    write(home, {"in/_a.csv": "id\n0\n", "in/_day=1/b.csv": "id\n1\n", "in/_temporary/0/c.csv": "id\n2\n"})
    project = crm_project(home)
    record = discover_source(project, Definition(path="in", include_subfolders="y"))
    assert rows(project, record) == [(0, None), (1, "1")]

import csv
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import crm_project, write

from hopcat_core import open_project
from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.datasets import assert_data_set, check_data_set, read_data_set, write_data_set

ROWS = [{"id": 1, "name": "Ann"}, {"id": 2, "name": None}]
VALUES = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float64(): st.floats(allow_nan=False),
    pa.string(): st.text(' ,"\r\né\\'),
    pa.binary(): st.binary(max_size=4),
    pa.bool_(): st.booleans(),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.timestamp("us"): st.datetimes(),
    pa.timestamp("us", "UTC"): st.datetimes(timezones=st.just(UTC)),
    pa.decimal128(30, 9): st.decimals(-(10**18), 10**18, places=9),
}


@pytest.fixture
def project(home):
    return crm_project(home)


@settings(max_examples=80)
@given(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=3), st.integers(0, 3), st.data())
def test_values_survive(project, types, count, data):
    columns = [pa.array([data.draw(st.none() | VALUES[t]) for _ in range(count)], t) for t in types]
    table = pa.table(columns, ['a "b",', "c", "d"][: len(types)])
    write_data_set(project, "d", table, recreate=True)
    assert read_data_set(project, "d") == table
    assert_data_set(project, "d", table)


def test_hops_layout_and_pass_through(home, project):
    frame = pd.DataFrame({"id": [1], "name": ["a, b"], "ok": [True]})
    assert write_data_set(project, "d", frame) is frame
    assert (home / "datasets/d.csv").read_bytes() == b'id,name,ok\r\n1,"a, b",Y\r\n'
    fields = json.loads((home / "metadata/dataset/d.json").read_text())["dataset_fields"]
    assert [(each["field_name"], each["field_type"]) for each in fields] == [
        ("id", 5),
        ("name", 2),
        ("ok", 4),
    ]
    write_data_set(project, "e", frame[:0], folder="golden", filename="x/y.csv")
    assert (home / "golden/x/y.csv").read_bytes() == b"id,name,ok\r\n"
    assert write_data_set(project, "e", iter(frame.to_dict("records"))).num_rows == 1
    assert (home / "golden/x/y.csv").read_bytes().count(b"\n") == 2


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"id": 1}], {}, "2 fields and the rows have 1"),
        ([{"name": "x", "id": 1}], {}, "field 1 is id"),
        ([{"id": "1", "name": "x"}], {}, "id is integer, not text"),
        ([{"id": 1.5}], {"validate": False}, "holds '1.5'"),
        (ROWS, {"filename": "../x.csv"}, "leads out"),
    ],
)
def test_a_refused_write_changes_nothing(home, project, rows, options, message):
    write_data_set(project, "d", ROWS)
    with pytest.raises(HopcatError, match=message):
        write_data_set(project, "d", rows, **options)
    assert read_data_set(project, "d").to_pylist() == ROWS


def test_lenient_and_recreate(project):
    with pytest.raises(HopcatError, match="unknown data set"):
        write_data_set(project, "d", ROWS, recreate=False)
    write_data_set(project, "d", ROWS)
    write_data_set(project, "d", [{"ID": 3, "NAME": "x"}])
    write_data_set(project, "d", [{"extra": 1, "ID": 4}], validate=False)
    assert read_data_set(project, "d").to_pylist() == [{"id": 4, "name": None}]
    write_data_set(project, "d", [{"day": date(2024, 1, 1)}], recreate=True, validate=True)
    assert read_data_set(project, "d").column_names == ["day"]


def test_a_data_set_that_hop_wrote(home, project):
    fields = [{"field_name": "at", "field_type": 3}, {"field_name": "n", "field_type": 6, "field_length": -1}]
    write(
        home,
        {
            "metadata/dataset/d.json": json.dumps(
                {"name": "d", "base_filename": "x.csv", "dataset_fields": fields}
            )
        },
    )
    assert read_data_set(project, "d").num_rows == 0
    write(home, {"datasets/x.csv": "any,header\n20240131-101500.250,10.00\n"})
    assert_data_set(project, "d", [{"at": datetime(2024, 1, 31, 10, 15, 0, 250000), "n": Decimal(10)}])


def test_the_corpus_data_sets_read(corpus):
    project, folder = open_project(corpus / "integration-tests"), corpus / "integration-tests/datasets"
    paths = sorted(folder.rglob("*.csv"))
    assert len(paths) > 20
    for path in paths:
        table = read_data_set(project, str(path.relative_to(folder).with_suffix("")))
        header, *rows = csv.reader(path.read_text().splitlines(keepends=True))
        assert (table.column_names, [[v or "" for v in row.values()] for row in table.to_pylist()]) == (
            header,
            rows,
        )


def test_the_difference_is_readable(project):
    write_data_set(project, "d", ROWS)
    assert check_data_set(project, "d", ROWS[::-1]).matches
    assert check_data_set(project, "d", ROWS + ROWS[:1]).unexpected == [(1, "Ann")]
    assert check_data_set(project, "d", [{"id": 1}, {"id": 2}], ignore=["NAME"]).matches
    with pytest.raises(ProjectError, match="Did you mean 'name'"):
        check_data_set(project, "d", [{"id": 1}, {"id": 2}], ignore=["nmae"])
    with pytest.raises(AssertionError) as error:
        assert_data_set(project, "d", [{"id": 1, "name": "Ann", "x": 0}, {"id": 2, "name": "", "x": 0}])
    assert str(error.value).splitlines()[1:] == [
        "The field x is not in the data set.",
        "   id  name",
        "-  2   NULL",
        "+  2   ''",
    ]


def test_commands(home, database, hopcat):
    db = database("duckdb")
    db.sql("CREATE TABLE t AS SELECT 2 id UNION ALL SELECT 1")
    write(home, {"hopcat.yaml": f"name: shop\nconnections: {{warehouse: '{db.url}'}}", "t.csv": "id\n1\n2\n"})
    hopcat(home, "catalog", "discover", "--csv", "t.csv")
    hopcat(home, "dataset", "write", "d", "--table", "t")
    assert hopcat(home, "dataset", "read", "d", "--json") == [{"id": 1}, {"id": 2}]
    hopcat(home, "dataset", "check", "d", "--source", "t")
    found = hopcat(home, "dataset", "check", "d", "--query", "SELECT id + 1 AS id FROM t", "--json", exits=1)
    assert (found["missing"], found["unexpected"]) == ([[1]], [[3]])

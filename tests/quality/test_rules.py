"""Each rule counts the same on every engine and kind of source, pushed down or not."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from bookshop import contract
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from support import project_with

from hopcat_core.base.errors import HopcatError
from hopcat_core.base.sql import literal
from hopcat_core.catalog import CsvDialect, InFiles, QualityBinding
from hopcat_core.project.quality import QualitySettings, RuleSpec
from hopcat_core.quality import Subject
from hopcat_core.quality.rules import RuleBook
from hopcat_core.quality.scan import scan

COLUMNS = {"n": "integer", "t": "varchar(20)", "d": "date", "m": "decimal(8,2)"}
ROWS = [
    (1, "a", "2024-01-01", "1.50"),
    (2, "A", "2024-02-01", "2.00"),
    (2, "a ", "2024-03-01", "99.99"),
    (None, "", "2024-01-01", None),
    (-7, None, "1999-12-31", "-0.01"),
    (10, "größe", "2024-01-01", "2.00"),
]
CASES = [
    ({"min_rows": 6, "max_rows": 6}, None),
    ({"min_rows": 7}, 6),
    ({"max_rows": 5}, 6),
    ({"not_null": ["T"]}, 1),
    ({"not_empty": ["t"]}, 1),
    ({"column": ["t"], "values": ["a", "größe", "it's \\"]}, 3),
    ({"column": ["t"], "values": ["a", "größe"], "allow_null": False}, 4),
    ({"column": ["n"], "values": ["1", "2"]}, 2),
    ({"column": ["n"], "min": "-7", "max": "10"}, None),
    ({"column": ["n"], "min": "1.5"}, 2),
    ({"column": ["m"], "min": "0", "max": "99.98"}, 2),
    ({"column": ["d"], "min": "2024-01-01", "max": "2024-02-01"}, 2),
    ({"column": ["t"], "min": "0"}, 5),
    ({"column": ["n"], "max_null_ratio": 0.17}, None),
    ({"column": ["n"], "max_null_ratio": 0.16}, 1),
    ({"column": ["t"], "min_distinct": 5, "max_distinct": 5}, None),
    ({"column": ["m"], "max_distinct": 3}, 4),
    ({"column": ["t"], "min_length": 2}, 3),
    ({"column": ["t"], "max_length": 5}, None),
    ({"column": ["t"], "pattern": "a"}, 4),
    ({"column": ["t"], "pattern": "a", "match": "partial", "case_sensitive": False}, 2),
    ({"sql": "select * from ${schemaTable} where n = 2;"}, 2),
    ({"sql": "select count(*) > 5 from ${schemaTable}", "expect": "true"}, None),
    ({"sql": "select max(n) from ${schemaTable}", "equals": "10"}, None),
]


def scanned(project, record, *specs, **options):
    rules = RuleBook(project, QualitySettings()).written([RuleSpec(**each) for each in specs], "test")
    return scan(project, Subject(record.key, record, tuple(rules)), **options)


def in_database(home, db):
    values = ", ".join(f"({', '.join(map(literal, row))})" for row in ROWS)
    columns = ", ".join(f"{name} {type_}" for name, type_ in COLUMNS.items())
    if db.connection.dialect in ("sqlite", "duckdb"):
        columns = columns.replace("(20)", "(20) COLLATE NOCASE")
    db.sql(f"CREATE TABLE things ({columns})", f"INSERT INTO things VALUES {values}")
    project = project_with(home, {"hopcat.yaml": f"name: p\nconnections: {{crm: '{db.url}'}}"})
    return project, contract(project, "things", COLUMNS)


def in_file(home, kind, rows=ROWS):
    project = project_with(home, {"hopcat.yaml": "name: p"})
    if kind == "CSV":
        lines = (",".join("" if value is None else f'"{value}"' for value in row) for row in [COLUMNS, *rows])
        (home / "things.dat").write_text("\n".join(lines), encoding="utf-8")
    else:
        types = (pa.int32(), pa.string(), pa.date32(), pa.decimal128(8, 2))
        arrays = [pa.array([row[i] for row in rows]).cast(type_) for i, type_ in enumerate(types)]
        pq.write_table(pa.table(arrays, list(COLUMNS)), home / "things.dat")
    record = contract(project, "things", COLUMNS)
    return project, replace(
        record,
        location=InFiles(kind, str(home), "things.dat", csv=CsvDialect()),
    )


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "postgresql", "mysql", "CSV", "PARQUET"])
def test_every_rule_on_every_source(home, database, kind):
    project, record = in_file(home, kind) if kind.isupper() else in_database(home, database(kind))
    named = [spec | {"name": str(i)} for i, (spec, _) in enumerate(CASES)]
    expected = {str(i): count for i, (_, count) in enumerate(CASES) if count is not None}
    together = scanned(project, record, *named, pushdown=False)
    assert {each.rule_name: each.count for each in together.findings} == expected
    assert together.profile["t"] == {
        "null_count": 1, "non_null_count": 5, "empty_string_count": 1, "exact_distinct_count": 5,
        "min_string_length": 0, "max_string_length": 5,
    }  # fmt: skip
    if kind.islower():
        alone = [scanned(project, record, spec) for spec in named]
        assert {each.rule_name: each.count for one in alone for each in one.findings} == expected
        assert sum(one.mode == "SQL_PUSHDOWN" for one in alone) >= 18


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "postgresql", "mysql"])
def test_an_assertion_that_fails_or_is_slow_is_an_error_of_its_own(home, database, kind):
    project, record = in_database(home, database(kind))
    endless = ", ".join(f"things t{i}" for i in range(14))
    total = " + ".join(f"t{i}.n" for i in range(14))
    found = scanned(
        project,
        record,
        {"name": "wrong", "sql": "select nothing from ${schemaTable}"},
        {"name": "slow", "sql": f"select 1 as x from {endless} where {total} > 139", "timeout": 0.1},
        {"name": "false", "sql": "select 0 as x", "expect": "true"},
    )
    assert [(f.rule_name, f.severity) for f in found.findings] == [
        ("wrong", "ERROR"), ("slow", "ERROR"), ("false", "BLOCKING"),
    ]  # fmt: skip
    with pytest.raises(HopcatError, match="one SELECT"):
        scanned(project, record, {"sql": "delete from ${schemaTable}"})


@pytest.mark.parametrize(
    ("rows", "spec", "message"),
    [
        (ROWS, {"not_null": ["nn"]}, "Did you mean 'n'"),
        (ROWS, {"column": ["t"], "pattern": "("}, "missing \\)"),
        ([*ROWS, ("seven", "", None, None)], {"not_null": ["n"]}, "seven"),
    ],
)
def test_what_cannot_be_measured_never_passes(home, rows, spec, message):
    (finding,) = scanned(*in_file(home, "CSV", rows), spec).findings
    assert finding.severity == "ERROR"
    assert re.search(message, finding.message)


def test_an_empty_source_breaks_only_the_row_count(home):
    specs = {"min_rows": 1}, {"column": ["n"], "max_null_ratio": 0, "min": "1", "min_length": 3}
    assert [f.message for f in scanned(*in_file(home, "CSV", []), *specs).findings] == [
        "0 rows; expected at least 1"
    ]


_JSON = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.text("a,(.-", max_size=4)
    | st.sampled_from(["1", "1e999", "nan", "FIND"])
)
_PARAMETERS = ["min", "max", "maxRatio", "values", "pattern", "matchMode", "nullAllowed", "sql", "expect"]


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    return RuleBook(project_with(tmp_path_factory.mktemp("p"), {"hopcat.yaml": "name: p"}), QualitySettings())


@settings(max_examples=150)
@given(
    rule=st.fixed_dictionaries(
        {"type": st.sampled_from(["RANGE", "regex", "MAX_LENGTH", "NULL_RATIO_MAX", "SQL_ASSERTION", "x"])},
        optional={
            "severity": _JSON,
            "parameters": st.dictionaries(st.sampled_from(_PARAMETERS), _JSON) | _JSON,
        },
    )
)
def test_any_inline_rule_is_read_or_refused(book, rule):
    try:
        (read,) = book.bound(QualityBinding(inline_rule=json.loads(json.dumps(rule))), "here")
    except HopcatError as error:
        assert str(error).startswith("here")
    else:
        assert read.type == rule["type"].upper()

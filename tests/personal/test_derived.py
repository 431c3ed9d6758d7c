"""Derived fields and row filters."""

from datetime import date, datetime
from decimal import Decimal
from hashlib import md5, sha256
from uuid import UUID

import pytest
from lab import Lab

COLUMNS = "id integer primary key, name varchar(20), region varchar(2), cents smallint, seq integer"
ROWS = [(1, "émile", "EU", 30000, 1), (2, "bob", "US", 0, 2), (3, "straße", "EU", 5, 3)]
VAULT = """
hubs: {hub_s: {key: code, sources: s}}
satellites: {sat_s: {parent: hub_s, source: s, attributes: [loud, euros, share], track_status: true}}
"""
DERIVED = {
    "system": "'crm'",
    "code": "system || '-' || id",
    "loud": "upper(name)",
    "euros": "cents * cents * 0.01",
    "share": "CAST(floor(90000 / cents) AS integer)",
}
HISTORY = "SELECT code, s.load_date, {} FROM hub_s JOIN {} s USING (s_hk)"


def shape(lab, hopcat):
    for field, sql in DERIVED.items():
        hopcat(lab.home, "catalog", "set", "s", "--field", field, "--expression", sql)
    hopcat(lab.home, "catalog", "set", "s", "--where", "region ILIKE 'eu'")
    lab.models(VAULT)


def history(lab, table, columns):
    return [(code, moment.day, *rest) for code, moment, *rest in lab.rows(HISTORY.format(columns, table))]


@pytest.mark.parametrize(
    ("warehouse", "source", "settings", "method"),
    [
        ("duckdb", "duckdb", {}, "full read"),
        ("duckdb", "duckdb", {"cursor": "seq", "look_back": "0"}, "cursor"),
        ("duckdb", "mysql", {}, "checksums"),
        pytest.param("duckdb", "in place", {}, "full read", marks=pytest.mark.slow),
        ("postgresql", "postgresql", {}, "row versions"),
        ("postgresql", "in place", {}, "row versions"),
    ],
)
def test_every_way_of_finding_changes_gives_the_same_history(
    home, database, hopcat, warehouse, source, settings, method
):
    lab = Lab(home, database(warehouse), None if source == "in place" else database(source))
    lab.table("s", COLUMNS, ROWS, delivery_type="FULL_SNAPSHOT", **settings)
    shape(lab, hopcat)
    lab.load(1)
    lab.source.sql(
        f"UPDATE {lab.schema}.s SET region = 'US', seq = 4 WHERE id = 1",
        f"UPDATE {lab.schema}.s SET region = 'EU', cents = 9, seq = 5 WHERE id = 2",
    )
    assert lab.sources(2)["s"].method == method
    hopcat(home, "catalog", "set", "s", "--where", "id < 3")
    read = lab.sources(3)["s"]
    assert (read.rows_read, read.why) == (3, "a derived field or its row filter changed")

    assert history(lab, "sat_s", "loud, euros, share") == [
        ("crm-1", 1, "ÉMILE", Decimal(9_000_000), 3),
        ("crm-2", 2, "BOB", Decimal("0.81"), 10_000),
        ("crm-3", 1, "STRASSE", Decimal("0.25"), 18_000),
    ]
    assert history(lab, "sts_s", "record_status") == [
        ("crm-1", 1, "ACTIVE"), ("crm-1", 2, "DELETED"), ("crm-1", 3, "ACTIVE"),
        ("crm-2", 2, "ACTIVE"),
        ("crm-3", 1, "ACTIVE"), ("crm-3", 3, "DELETED"),
    ]  # fmt: skip
    hopcat(home, "verify", "--sources")


def test_an_operation_outside_the_filter_deletes_only_a_key_that_was_inside(lab):
    log = [(1, "c", 1, "EU"), (2, "c", 2, "US"), (3, "c", 3, "EU"), (4, "u", 1, "US")]
    columns = "seq integer primary key, op text, id integer, region text"
    lab.table("s", columns, log, operation="op", cursor="seq", where="region = 'EU'")
    lab.models(
        """
        hubs: {hub_s: {key: id, sources: s}}
        satellites: {sat_s: {parent: hub_s, source: s, attributes: [region], track_status: true}}
        """
    )
    lab.load(1)
    lab.fill("s", [*log, (5, "d", 3, None), (6, "d", 2, None)])
    lab.load(2)
    statuses = lab.rows("SELECT id, s.load_date, record_status FROM sts_s s LEFT JOIN hub_s USING (s_hk)")
    assert [(key, status) for key, _, status in statuses] == [
        (1, "ACTIVE"), (1, "DELETED"), (3, "ACTIVE"), (3, "DELETED"),
    ]  # fmt: skip
    assert lab.rows("SELECT id, region FROM hub_s LEFT JOIN sat_s USING (s_hk)") == [(1, "EU"), (3, "EU")]


def test_a_rejected_row_of_a_file_is_not_taken_for_one_outside_the_filter(quick, hopcat):
    quick.files(
        {"a.csv": "id,n\n1,5\n2,6\n3,0\n"}, key=["id"], delivery_type="FULL_SNAPSHOT", reject_rows="5"
    )
    hopcat(quick.home, "catalog", "set", "s", "--field", "code", "--expression", "id", "--where", "n > 0")
    hopcat(quick.home, "catalog", "refresh")
    quick.models(VAULT.replace("loud, euros, share", "n"))
    quick.load(1)
    quick.deliver({"a.csv": "id,n\n1,x\n2,0\n3,0\n"})
    assert quick.sources(2)["s"].rows_rejected == 1
    assert history(quick, "sts_s", "record_status") == [(1, 1, "ACTIVE"), (2, 1, "ACTIVE"), (2, 2, "DELETED")]


def test_a_dropped_field_holds_what_its_derived_field_feeds(quick, hopcat):
    quick.table("s", COLUMNS, ROWS, delivery_type="FULL_SNAPSHOT")
    shape(quick, hopcat)
    assert hopcat(quick.home, "catalog", "read", "s", "--field", "code", "--field", "share", "--json") == [
        {"code": "crm-1", "share": 3},
        {"code": "crm-3", "share": 18_000},
    ]
    assert hopcat(quick.home, "catalog", "read", "s", "--field", "loud", "--json")[1] == {"loud": "STRASSE"}
    assert "sat_s.loud" in hopcat(quick.home, "lineage", "s.name")
    quick.models(VAULT, group="gate: {hold: affected}")
    quick.source.sql("ALTER TABLE src.s DROP COLUMN name")
    results = quick.attempt(1)
    assert (results["hub_s"].status, results["sat_s"].status) == ("LOADED", "HELD")

    hopcat(quick.home, "catalog", "refresh")
    assert "s.loud reads name, which the contract no longer has" in quick.attempt(2)["sat_s"].message
    hopcat(
        quick.home, "catalog", "set", "s", "--field", "loud", "--expression", "chr(CAST(region AS integer))"
    )
    failure = quick.failure(3, "hub_s")
    assert "The derived field s.loud could not be worked out" in failure and "TRY_CAST" in failure
    hopcat(quick.home, "catalog", "set", "s", "--field", "loud", "--expression", "region")
    quick.load(4)
    assert quick.rows("SELECT DISTINCT loud FROM sat_s WHERE loud IS NOT NULL") == [("EU",)]


def test_wrong_sql_is_refused_before_it_is_stored(quick, hopcat):
    quick.table("s", COLUMNS)
    hopcat(quick.home, "catalog", "set", "s", "--field", "a", "--expression", "id + 1")
    hopcat(quick.home, "catalog", "set", "s", "--field", "b", "--expression", "a + 1")
    before = hopcat(quick.home, "catalog", "show", "s")
    for options, words in (
        (("--field", "x", "--expression", "nmae"), "Did you mean 'name'?"),
        (("--field", "x", "--expression", "1; DROP TABLE s"), "must be one SQL expression"),
        (("--field", "x", "--expression", "(SELECT 1)"), "one"),
        (("--field", "x", "--expression", "sum(id)"), "one row alone"),
        (("--field", "x", "--expression", "now()"), "reads the clock"),
        (("--field", "x", "--expression", "name + 1"), "is wrong"),
        (("--field", "x", "--expression", "[id]"), "no column holds"),
        (("--field", "name", "--expression", "1"), "needs a new name"),
        (("--field", "a", "--expression", "b"), "reads itself"),
        (("--field", "a", "--unset", "expression"), "s.b reads a"),
        (("--field", "a", "--type", "text"), "Write a CAST"),
        (("--cursor", "a"), "the source itself has"),
        (("--where", "id"), "must be a condition"),
    ):
        assert words in hopcat(quick.home, "catalog", "set", "s", *options, exits=2)
    assert hopcat(quick.home, "catalog", "show", "s") == before


def test_a_derived_field_is_a_declared_key_and_dates_the_rows_and_is_exported(quick, hopcat):
    rows = '{"a": {"no": "7"}, "on": "20230102", "n": 1}\n{"a": {"no": "8"}, "on": "20230101", "n": 2}\n'
    quick.deliver({"a.jsonl": rows})
    hopcat(quick.home, "catalog", "discover", "--file", quick.home / "s/a.jsonl", "--name", "s")
    for words in (
        ("--field", "code", "--expression", "'x' || a.no", "--key", "code"),
        ("--field", "day", "--expression", "CAST(strptime(\"on\", '%Y%m%d') AS date)", "--as-of", "day"),
        ("--field", "n", "--personal", "--where", "n > 0"),
    ):
        hopcat(quick.home, "catalog", "set", "s", *words)
    before = hopcat(quick.home, "catalog", "show", "s")
    hopcat(quick.home, "catalog", "export", quick.home / "all.csv")
    hopcat(quick.home, "catalog", "remove", "s")
    hopcat(quick.home, "catalog", "import", quick.home / "all.csv")
    hopcat(quick.home, "catalog", "refresh")
    assert hopcat(quick.home, "catalog", "show", "s") == before

    quick.models(VAULT.replace("loud, euros, share], track_status: true", "n]"))
    hopcat(quick.home, "model", "check")
    hopcat(quick.home, "plan", "--rows")
    quick.load(1)
    assert history(quick, "sat_s", "n") == [("x7", 2, 1), ("x8", 1, 2)]


@pytest.mark.parametrize("warehouse", ["duckdb", "postgresql"])
def test_an_expression_has_one_value_on_every_warehouse(home, database, hopcat, warehouse):
    expected = {
        "try_cast(s AS int)": (None, 12),
        "sha256(s)": tuple(sha256(text).hexdigest() for text in (b"a\\b cd", b"12")),
        "substr(s, -2)": ("cd", "12"),
        "s LIKE 'a\\b%'": (True, False),
        "CAST(n / 2 AS varchar)": ("0.0", "3.5"),
        "regexp_extract(s, '[c-z]+')": ("cd", ""),
        "dayofweek(d)": (0, 4),
        "d + INTERVAL 1 MONTH": (datetime(2024, 2, 7), datetime(2024, 3, 29)),
        "10 / n": (float("inf"), 10 / 7),
        "amount * 1.5": (Decimal("3.75"), None),
        "CAST(md5(s) AS uuid)": tuple(UUID(md5(text).hexdigest()) for text in (b"a\\b cd", b"12")),
    }
    lab = Lab(home, database(warehouse), None)
    rows = [(1, "a\\b cd", 0, date(2024, 1, 7), Decimal("2.5")), (2, "12", 7, date(2024, 2, 29), None)]
    lab.table("s", "id integer primary key, s text, n integer, d date, amount numeric", rows)
    names = [f"e{place}" for place in range(len(expected))]
    for name, sql in zip(names, expected, strict=True):
        hopcat(home, "catalog", "set", "s", "--field", name, "--expression", sql)
    lab.models("hubs: {hub_s: {key: id, sources: s}}\nsatellites: {sat_s: {parent: hub_s, source: s}}")
    lab.load(1)
    found = lab.rows(f"SELECT id, {', '.join(names)} FROM hub_s JOIN sat_s USING (s_hk)")
    assert list(zip(*found, strict=True))[1:] == list(expected.values())

    hopcat(home, "catalog", "set", "s", "--field", "e6", "--expression", "n * 9223372036854775807")
    failure = lab.failure(2, "hub_s")
    assert "The derived field s.e6 could not be worked out" in failure and "TRY_CAST" not in failure


def test_derived_fields_stay_with_their_rows_over_many_batches(quick, hopcat):
    quick.table("s", "id integer primary key")
    quick.source.sql("INSERT INTO src.s SELECT * FROM range(140000)")
    hopcat(
        quick.home, "catalog", "set", "s", "--field", "twin", "--expression", "id", "--where", "id % 7 = 0"
    )
    quick.models("references: {ref_s: {key: id, attributes: [twin], sources: [s]}}")
    quick.load(1)
    assert quick.rows("SELECT count(*) FROM ref_s WHERE id = twin AND id % 7 = 0") == [(20_000,)]


def test_another_expression_for_a_stored_key_is_refused_until_it_is_adopted(quick, hopcat):
    def derive(field, sql):
        hopcat(quick.home, "catalog", "set", "s", "--field", field, "--expression", sql)

    quick.table("s", COLUMNS, ROWS, delivery_type="FULL_SNAPSHOT")
    derive("system", "'x'")
    derive("code", "system || id")
    quick.models(
        """
        hubs: {hub_s: {key: code, sources: s}, hub_r: {key: region, sources: s}}
        links: {lnk_s: {hubs: [hub_s, hub_r], sources: s, driving_hub: hub_s}}
        satellites: {sat_s: {parent: hub_s, source: s, attributes: [name], track_status: true}}
        references: {ref_s: {key: code, attributes: [name], sources: [s], mode: merge}}
        """,
        dm="""
        dimensions: {dim_s: {source: s, key: [code], attributes: [name]}}
        facts: {fct_s: {source: s, degenerate: [code], measures: [cents], grain: [code], mode: merge}}
        """,
    )
    quick.load(1)
    derive("code", "SYSTEM||ID /* the same */")
    quick.load(2)

    derive("system", "lower('X')")
    keyed = ["hub_s", "lnk_s", "eff_s", "sat_s", "sts_s", "ref_s", "dim_s", "fct_s"]
    assert "--adopt hub_s" in hopcat(quick.home, "plan", exits=1)
    for table in keyed:
        others = tuple(other for other in keyed if other != table)
        failure = quick.failure(3, table, adopt=others, dry_run=True)
        assert "s.code" in failure and f"--adopt {table}" in failure
    assert "('x') || id" in quick.failure(3, "hub_s")
    quick.load(4, adopt=tuple(keyed))
    quick.load(5)
    assert quick.rows("SELECT code FROM hub_s WHERE code LIKE 'x%'") == [("x1",), ("x2",), ("x3",)]


@pytest.mark.parametrize("settings", [{"delivery_type": "FULL_SNAPSHOT"}, {"cursor": "seq"}])
def test_a_delivery_with_refused_keys_does_not_load_once_the_expression_is_restored(quick, hopcat, settings):
    def derive(sql):
        hopcat(quick.home, "catalog", "set", "s", "--field", "code", "--expression", sql)

    quick.table("s", COLUMNS, ROWS[:2], **settings)
    derive("'x' || id")
    quick.models(VAULT.replace("loud, euros, share], track_status: true", "name]"))
    quick.load(1)
    derive("'y' || id")
    quick.fill("s", ROWS)
    quick.failure(2, "hub_s")
    derive("'x' || id")
    quick.load(3)
    assert history(quick, "sat_s", "name") == [("x1", 1, "émile"), ("x2", 1, "bob"), ("x3", 3, "straße")]
    assert quick.rows("SELECT code FROM hub_s WHERE code LIKE 'y%'") == []

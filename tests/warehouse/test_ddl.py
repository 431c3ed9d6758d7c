"""Models that grow, values that do not fit, the DDL policies and the dry run."""

from decimal import Decimal

import duckdb
import pytest
from lab import day

from hopcat_core.base.types import TEXT
from hopcat_core.project import Connection
from hopcat_core.warehouse.engines import engine_for

VAULT = "hubs: {hub_s: {key: id, sources: s}}\nsatellites: {sat_s: {parent: hub_s, source: s}}"
VIEW = "tables: {v: {materialize: view, sql: \"SELECT v FROM {{ ref('sat_s') }}\"}}"


def test_an_added_null_attribute_makes_no_row(lab):
    lab.table("s", "id integer, v text", [(1, "a")])
    lab.models(VAULT)
    lab.load(1)
    lab.table("s", "id integer, v text, w integer", [(1, "a", None)])
    assert lab.load(2)["sat_s"] == 0
    assert lab.rows("SELECT v, w FROM sat_s") == [("a", None)]


def test_widened_columns_keep_their_rows_keys_and_views(lab):
    lab.table("s", "id integer, v decimal(4,1)", [(1, Decimal("1.5"))])
    lab.models(VAULT, VIEW)
    lab.load(1)
    if lab.dialect == "postgresql":
        lab.warehouse.sql("CREATE VIEW report AS SELECT * FROM v", "GRANT SELECT ON report TO PUBLIC")
    lab.table("s", "id decimal(20,2), v decimal(9,3)", [(1, Decimal("1.5")), (2**40, Decimal("123456.789"))])
    assert lab.load(2) == {"hub_s": 1, "sat_s": 1, "v": 0}
    assert lab.rows("SELECT v FROM v") == [(Decimal("1.5"),), (Decimal("123456.789"),)]
    if lab.dialect == "postgresql":
        assert lab.rows("SELECT count(*), has_table_privilege('public', 'report', 'SELECT') FROM report") == [
            (2, True)
        ]


def test_a_value_too_long_for_its_target_fails_that_table_whole(lab, database):
    lab.source = database("postgresql")  # DuckDB has no lengths to widen
    lab.source.sql("CREATE SCHEMA src")
    lab.models(VAULT)
    lab.table("s", "id integer, v varchar(3)", [(1, "abc")])
    lab.load(1)
    lab.source.sql("ALTER TABLE src.s ALTER v TYPE varchar(9)")
    lab.fill("s", [(1, "x"), (2, "too long")])
    results = lab.attempt(2)
    assert results["hub_s"].rows_added == 1
    assert all(
        part in results["sat_s"].message for part in ("s.v", "'too long'", "varchar(3)", "hopcat apply")
    )
    assert lab.rows("SELECT v FROM sat_s") == [("abc",)]
    lab.discover("s")
    assert lab.load(3)["sat_s"] == 2


def test_a_declared_type_takes_only_values_that_survive(anywhere):
    lab = anywhere
    lab.table("s", "id integer, n decimal(9,3), t text, f float8")
    lab.models(VAULT.replace("source: s}", "source: s, types: {n: 'decimal(4,1)', f: smallint}}"))
    for row, shown in [
        ((1, Decimal("1.25"), "", 1), "'1.25'"),
        ((1, 1000, "", 1), "'1000'"),
        ((1, 1, "", 0.5), "'0.5'"),
        ((1, 1, "", 4e4), "'40000'"),
    ]:
        lab.fill("s", [row])
        assert shown in lab.failure(1, "sat_s")
    lab.fill("s", [(1, Decimal("999.9"), "", 7)])
    lab.load(1)
    assert lab.rows("SELECT n, f FROM sat_s") == [(Decimal("999.9"), 7)]


def test_an_unbounded_decimal_is_stored_whole_or_not_at_all(lab, database):
    lab.source = database("postgresql")
    lab.source.sql("CREATE SCHEMA src")
    lab.models(VAULT)
    third = Decimal("0." + "3" * 20)
    lab.table("s", "id numeric, v numeric", [(Decimal("1.0"), third)])
    lab.load(1)
    assert lab.rows("SELECT id, v FROM sat_s JOIN hub_s USING (s_hk)") == [(1, third)]
    lab.fill("s", [(1, Decimal("0." + "3" * 21))])
    results = lab.attempt(2)
    assert [each.status for each in results.values()] == [
        "LOADED",
        "LOADED" if lab.dialect == "postgresql" else "FAILED",
    ]
    lab.models(VAULT.replace("{sat_s: {", "{sat_text: {types: {v: text}, "))
    lab.load(3)
    assert lab.rows("SELECT v FROM sat_text") == [("0." + "3" * 21,)]


def test_ddl_policies(lab):
    lab.table("s", "id integer, v text", [(1, "a")])
    lab.models(VAULT)
    assert "CREATE TABLE" in lab.failure(1, "hub_s", ddl="fail")
    assert lab.load(1, load=False) == {"hub_s": 0, "sat_s": 0}
    assert lab.load(1, ddl="fail") == {"hub_s": 1, "sat_s": 1}
    lab.table("s", "id bigint, v text", [(2, "b")])
    assert "ALTER TABLE" in lab.failure(2, "hub_s", ddl="fail")
    assert lab.load(2, ddl="skip") == {"hub_s": 1, "sat_s": 1}


def test_a_dry_run_shows_the_sql_and_writes_nothing(anywhere):
    lab = anywhere
    lab.table("s", "id integer, v text", [(1, "a")], delivery_type="FULL_SNAPSHOT")
    lab.models(
        VAULT.replace("source: s}", "source: s, track_status: true}"),
        VIEW + "\nscd2: {b: {satellites: sat_s}}\npits: {p: {satellites: sat_s}}",
        "dimensions: {dim_s: {from: b, key: id, type: 2, attributes: v, effective: valid_from}}\n"
        "facts: {f: {from: hub_s, dimensions: dim_s}}",
    )

    def everything():
        files = {path: path.read_bytes() for path in lab.home.parent.rglob("*") if path.is_file()}
        return files, lab.dialect == "postgresql" and lab.names()

    for existing in (False, True):
        before = everything()
        planned = lab.events(3 + existing, dry_run=True)[-1]
        assert everything() == before
        assert planned.passed, [each.result.message for each in planned.tables]
        for each in planned.tables:
            script = "\n".join(each.sql)
            assert ("VIEW" in script) == (not existing and each.table.name == "v")
            assert (f'INSERT INTO "{each.table.name}"' in script) == (each.table.name != "v")
            assert ("CREATE TABLE" in script) == (not existing and each.table.name != "v")
        lab.load(3)
    assert lab.rows("SELECT max(load_date) FROM sat_s") == [(day(3),)]


def test_names_stay_text(lab):
    lab.table("s", '"select" integer, "a""; DROP TABLE x; --" text, "50% {x}" text', [(1, "a", "b")])
    lab.models(
        "schema: My Vault\nhubs: {Order: {key: select, sources: s}}\n"
        'satellites: {"it\'s": {parent: Order, source: s}}',
        'scd2: {b: {satellites: "it\'s"}}',
    )
    lab.load(1)
    assert lab.rows('SELECT "select", "a""; DROP TABLE x; --", "50% {x}" FROM b') == [(1, "a", "b")]


def test_each_connection_keeps_to_its_own_schema(lab):
    lab.table("s", "id integer, v text", [(1, "a")])
    lab.models(VAULT)
    lab.load(1)
    lab.fill("s", [(2, "b")])
    lab.models(
        VAULT,
        dm="connection: mart\nfacts: {f: {connection: warehouse, sql: SELECT v FROM sat_s, degenerate: v}}",
    )
    url, settings = lab.warehouse.url, lab.home / "hopcat.yaml"
    both = f"warehouse: {{url: '{url}', schema: test}}, mart: {{url: '{url}', schema: mart}}"
    settings.write_text(settings.read_text().replace(f"warehouse: '{url}'", both))
    lab.load(2)
    assert [lab.rows(f"SELECT v FROM {name}") for name in ("sat_s", "test.sat_s", "mart.f")] == [
        [("a",)],
        [("b",)],
        [("b",)],
    ]
    lab.warehouse.sql("DELETE FROM test.sat_s")
    assert lab.load(3)["sat_s"] == 1


def test_text_goes_into_an_old_number_column_only_if_it_reads_back_the_same(lab):
    lab.table("s", "id integer, v integer", [(1, 1234)])
    lab.models(VAULT)
    lab.load(1)
    lab.table("s", "id integer, v text", [(1, "1234"), (2, "7")])
    assert lab.load(2)["sat_s"] == 1
    lab.fill("s", [(1, "01234")])
    message = lab.failure(3, "sat_s")
    assert "'01234'" in message
    assert "--ddl convert" in message
    assert lab.load(3, ddl="convert")["sat_s"] == 1
    lab.table("s", "id integer, v integer", [(1, 5)])
    assert "holds '01234'" in lab.failure(4, "sat_s", ddl="convert")


def test_a_key_that_the_source_has_outgrown_stops_the_satellite(lab):
    lab.table("s", "id integer PRIMARY KEY, v text", [(1, "a")])
    lab.models(VAULT)
    lab.load(1)
    lab.table("s", "id integer, v text, tenant integer, PRIMARY KEY (tenant, id)", [(1, "b", 2)])
    assert "is now (tenant, id)" in lab.failure(2, "sat_s")


@pytest.mark.parametrize("anywhere", ["postgresql", "duckdb-postgresql"], indirect=True)
def test_the_padding_of_fixed_text_is_not_part_of_a_value(anywhere):
    lab = anywhere
    lab.table("s", "id char(3), v char(5)", [("BE", "ab")])
    lab.models(VAULT)
    lab.load(1)
    lab.table("s", "id char(5), v varchar(9)", [("BE", "ab")])
    assert lab.load(2) == {"hub_s": 0, "sat_s": 0}
    lab.models("hash: {style: hop}\nhubs: {hub_hop: {key: id, sources: s}}")
    lab.load(3)
    assert lab.rows("SELECT id, hop_hk = md5('BE   ') FROM hub_hop") == [("BE   ", True)]


def test_a_duckdb_file_in_an_old_storage_format_takes_a_vault(tmp_path):
    path = tmp_path / "old.duckdb"
    duckdb.connect(path, config={"storage_compatibility_version": "v1.0.0"}).close()
    engine = engine_for(Connection("warehouse", "duckdb", database=str(path)))
    with engine.open(write=True):
        engine.execute(f"CREATE TABLE hub (hk {engine.hash_type(TEXT)})")
        assert engine.stored("", "hub").layout.names == ["hk"]


def test_a_column_that_gains_a_zone_keeps_its_moments_and_its_views(lab):
    lab.table("s", "id integer, v timestamp", [(1, day(1))])
    lab.models(VAULT, VIEW)
    lab.load(1)
    lab.table("s", "id integer, v timestamptz", [(1, "2024-01-01 01:00+01")])
    assert lab.load(2, ddl="convert")["sat_s"] == 0
    assert lab.rows("SELECT count(*) FROM v") == [(1,)]
    kinds = "SELECT lower(data_type) FROM information_schema.columns WHERE (table_name, column_name) = "
    kinds += "('sat_s', 'v')"
    assert lab.rows(kinds) == [("timestamp with time zone",)]


@pytest.mark.parametrize("lab", ["postgresql"], indirect=True)
def test_links_that_get_their_foreign_keys_side_by_side_do_not_deadlock(lab):
    lab.table("s", "a integer, b integer", [(i, i) for i in range(3000)])
    links = (f"l{i}: {{hubs: {['hub_a', 'hub_b'][:: 1 if i % 2 else -1]}, sources: s}}" for i in range(24))
    hubs = "{hub_a: {key: a, sources: s}, hub_b: {key: b, sources: s}}"
    lab.models(f"primary_keys: true\nforeign_keys: true\nhubs: {hubs}\nlinks: {{{', '.join(links)}}}")
    assert set(lab.load(1).values()) == {3000}

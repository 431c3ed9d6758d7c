"""`hopcat plan` foresees what an update does to the structure, and what it refuses. It writes nothing."""

import uuid
from urllib.parse import urlsplit

import pytest
from support import write
from warehouse import every_kind
from warehouse.every_kind import BV, DM, DV, content

from hopcat_core import load_group, open_project
from hopcat_core.plan import plan
from hopcat_core.warehouse.plan.outline import Outline
from hopcat_core.wave import UpdateOptions

on_duckdb = pytest.mark.parametrize("lab", ["duckdb"], indirect=True)


def planned(lab, **asked):
    return plan(load_group(open_project(lab.home)), UpdateOptions(), **asked)


def steps(found):
    return {t.name: [(s.step, s.column) for s in t.changes] for t in found.tables if t.changes}


def columns(lab):
    return lab.rows(
        """SELECT table_name, column_name, data_type, character_maximum_length FROM information_schema.columns
        WHERE table_schema IN ('main', 'public')"""
    )


@pytest.fixture
def loaded(lab):
    every_kind.set_up(lab)
    every_kind.deliver(lab, 1)
    lab.load(1)
    return lab


def test_a_new_warehouse_is_planned_whole_with_its_queries_checked(lab):
    every_kind.set_up(lab)
    every_kind.deliver(lab, 1)
    found = planned(lab, sql=True, rows=True)
    assert found.passed, found.reasons
    assert {step for table in steps(found).values() for step, _ in table} == {"create", "define_view"}
    assert all(table.sql for table in found.tables)
    assert lab.names() == []
    added = lab.load(1)
    assert {t.name: t.rows["added"] for t in found.tables if t.rows} == {
        t.name: added[t.name] for t in found.tables if t.layer == "dv"
    }


def test_rows_are_counted_as_the_load_then_counts_them(loaded):
    every_kind.deliver(loaded, 2)
    before = content(loaded)
    found = planned(loaded, rows=True)
    assert content(loaded) == before
    results = loaded.attempt(2)
    for table in (table for table in found.tables if table.layer == "dv"):
        assert table.rows == {name: getattr(results[table.name], f"rows_{name}") for name in table.rows}


@on_duckdb
def test_with_nothing_to_change_it_prints_one_line(loaded, hopcat):
    assert hopcat(loaded.home, "plan").splitlines() == [
        "Nothing to change: an update of all would load its 18 tables as they are defined."
    ]
    assert "hub_c" not in hopcat(loaded.home, "update", "--load-date", "2024-01-02")


@pytest.mark.parametrize("lab", ["postgresql"], indirect=True)
def test_a_column_is_followed_through_queries_and_views(loaded):
    loaded.table(
        "c", "id integer, name varchar(10), city varchar(30), tier integer", delivery_type="FULL_SNAPSHOT"
    )
    loaded.fill("c", [(1, "Ann", "Oslo", 1)])
    loaded.models(DV.replace("attributes: name", "attributes: [name, tier]"), BV, DM)
    widened = [("widen", "city")]
    found = planned(loaded)
    assert steps(found) == {
        "ref_c": [("add_column", "tier")],
        "names": [("define_view", "")],
        **dict.fromkeys(("sat_c", "h", "cities", "dim_c", "replaced"), widened),
    }
    assert next(table.reaches for table in found.tables if table.name == "cities") == ["replaced"]
    before = set(columns(loaded))
    loaded.load(2)
    changed = {row[:2] for row in set(columns(loaded)) - before if not row[0].startswith("hopcat_")}
    assert changed == {(t, c or "tier") for t, [(_, c)] in steps(found).items()}
    assert steps(planned(loaded)) == {}


FATAL = [
    ("hub_c", 0, "load_cycle:", "hash: {algorithm: sha256}\n    load_cycle:", "another hash recipe"),
    ("cities", 1, "SELECT city,", "SELECT cty AS city,", "cty"),
    ("dim_c", 2, "name: type1", "nme: type1", "Did you mean 'name'"),
    ("appended", 2, "as_of: sold", "as_of: sld", "sld"),
    ("dim_late", 2, "type: 2, effective", "effective", "It holds versions"),
    ("dim_date", 2, "2024-01-03}", "2024-01-03, fields: {x: '@nope'}}", "@nope"),
]


def test_what_an_update_refuses_the_plan_refuses_first(loaded, hopcat):
    for table, layer, old, new, cause in FATAL:
        texts = [DV, BV, DM]
        assert old in texts[layer]
        texts[layer] = texts[layer].replace(old, new, 1)
        loaded.models(*texts)
        found = planned(loaded)
        assert not found.passed and cause in " ".join(found.reasons), (table, found.reasons)
        results = loaded.attempt(2)
        foreseen = {t.name: t.status.replace("PLANNED", "LOADED") for t in found.tables}
        assert foreseen == {name: result.status for name, result in results.items()}
    assert "REFUSED dim_date" in hopcat(loaded.home, "update", "--dry-run", exits=1)


@on_duckdb
def test_a_changed_query_is_a_rebuild_and_the_report_is_markdown(loaded, hopcat):
    loaded.models(DV, BV.replace("count(*)", "count(*) * 2"), DM)
    report = hopcat(loaded.home, "plan", "--report")
    assert report.startswith("# Plan for all")
    assert "build its rows again" in report and "replaced" in report
    hopcat(loaded.home, "plan", "--report", loaded.home / "plan.md")
    assert (loaded.home / "plan.md").read_text() == report


def test_tables_in_a_schema_are_stood_in_for_however_they_are_named(lab):
    lab.table("s", "id integer, v text", [(1, "a")])
    lab.models(
        """
        schema: vault
        hubs: {hub_s: {key: id, sources: s}}
        satellites: {sat_s: {parent: hub_s, source: s}}
        """,
        """
        tables:
          t: {sql: "SELECT id, sat_s.v FROM VAULT.sat_s JOIN {{ ref('hub_s') }} AS h USING (s_hk)"}
        """,
    )
    assert planned(lab).passed
    lab.load(1)
    assert lab.rows("SELECT * FROM t") == [(1, "a")]


@pytest.mark.parametrize("lab", ["postgresql"], indirect=True)
def test_it_runs_under_a_login_that_can_only_read(loaded, hopcat):
    role, url = f"hopcat_reader_{uuid.uuid4().hex[:8]}", loaded.warehouse.url
    loaded.warehouse.sql(
        f"CREATE ROLE {role} LOGIN PASSWORD 's3cret-pw' IN ROLE pg_read_all_data",
        f"ALTER ROLE {role} SET default_transaction_read_only = on",
    )
    try:
        loaded.models(DV.replace("[amount]", "[amount, flag]"), BV + "      more: {from: sat_o}\n", DM)
        own = urlsplit(url).netloc
        reader = url.replace(own, f"{role}:s3cret-pw@{own.rpartition('@')[2]}")
        write(loaded.home, {"hopcat.yaml": (loaded.home / "hopcat.yaml").read_text().replace(url, reader)})
        files = {path: path.read_bytes() for path in loaded.home.rglob("*") if path.is_file()}
        found = hopcat(loaded.home, "plan", "--sql", "--json")
        changing = [t["name"] for t in found["tables"] if any(s["step"] != "load" for s in t["steps"])]
        assert changing == ["sat_o", "more"]
        assert files == {path: path.read_bytes() for path in loaded.home.rglob("*") if path.is_file()}
    finally:
        loaded.warehouse.sql(f"DROP ROLE {role}")


@pytest.mark.parametrize("lab", ["postgresql"], indirect=True)
def test_a_materialized_view_in_the_way_is_foreseen(loaded):
    loaded.warehouse.sql("CREATE MATERIALIZED VIEW kept AS SELECT name FROM names")
    loaded.table("c", "id integer, name varchar(20), city varchar(10)", delivery_type="FULL_SNAPSHOT")
    assert "the materialized view kept" in " ".join(planned(loaded).reasons)


def test_a_query_is_checked_again_once_a_table_that_it_reads_has_changed(lab, monkeypatch):
    def checked():
        described.clear()
        return planned(lab), len(described)

    lab.table("s", "id integer primary key, v text, w text", [(1, "a", "b")])
    lab.warehouse.sql("CREATE TABLE outside (n integer)")
    vault = "hubs: {h: {key: id, sources: s}}\nsatellites: {sat: {parent: h, source: s, attributes: [v, w]}}"
    tables = "tables: {own: {sql: SELECT w FROM sat}, other: {sql: SELECT n FROM outside}}"
    lab.models(vault, tables)
    lab.load(1)
    described, describe = [], Outline.describe
    monkeypatch.setattr(Outline, "describe", lambda *given: described.append(given) or describe(*given))
    found, count = checked()
    assert (found.passed, count) == (True, 1)  # only the query that reads a table outside the models

    lab.models(vault.replace("[v, w]", "[v]"), tables)
    lab.warehouse.sql("ALTER TABLE sat DROP COLUMN w", "ALTER TABLE outside RENAME n TO m")
    found, count = checked()
    assert ({table.name for table in found.tables if table.status == "FAILED"}, count) == (
        {"own", "other"},
        2,
    )

"""Trino as a source, reading in place, and what a kill or a lost worker leaves."""

import os
import signal
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from lab import day

from hopcat_core import open_project, sources
from hopcat_core.base.errors import HopcatError, LoadError
from hopcat_core.definitions import Definition, discover_source, discover_tables
from hopcat_core.warehouse.engines import engine_for

VAULT = "hubs: {hub_s: {key: id, sources: s}}\nsatellites: {sat_s: {parent: hub_s, source: s}}"
WAVE = """
import os, sys
from hopcat_core.cli import main
from hopcat_core.warehouse.journal.state import States

put = States.put
States.put = lambda *arguments: os.kill(os.getpid(), 9) if "sat_s" in arguments[2] else put(*arguments)
main()
"""


def source(lake, query):
    lake.sql(f"CREATE SCHEMA IF NOT EXISTS {lake.schema}", f"CREATE TABLE s AS {query}")


@pytest.fixture
def in_place(lab, monkeypatch):
    monkeypatch.setattr(sources, "read", lambda *_: pytest.fail("Rows passed through Python."))
    return lab


def test_discover_read_and_harvest(home, database, hopcat):
    crm = database("memory")
    values = """1 AS id, CAST('a' AS varchar(3)) AS v, 1.50 AS d,
        TIMESTAMP '2024-01-01 02:00:00.000001 +02:00' AS z,
        TIMESTAMP '2024-01-01 00:00:00.123' AS t, ARRAY[1, 2] AS a, JSON '{"k":1}' AS j, X'61' AS b"""
    source(crm, f"SELECT {values}")
    (home / "hopcat.yaml").write_text(f"name: lab\nconnections: {{crm: '{crm.url}'}}")
    project = open_project(home)
    (record,) = discover_tables(project, "crm")
    with sources.Session(project) as session:
        (batch,) = sources.read(session, record).batches
    moments = datetime(2024, 1, 1, 0, 0, 0, 1, UTC), datetime(2024, 1, 1, 0, 0, 0, 123000)
    assert [*batch.to_pylist()[0].values()] == [1, "a", Decimal("1.5"), *moments, "[1,2]", '{"k":1}', b"a"]
    assert hopcat(home, "harvest", "--all", "--json")["changes"] == []
    crm.sql("DROP TABLE s", f"CREATE TABLE s AS SELECT {values.replace('(3)', '(9)')}")
    assert [each["field_name"] for each in hopcat(home, "harvest", "--all", "--json")["changes"]] == ["v"]
    crm.sql("DROP TABLE s")
    assert type(sources.discover(project, [record])[record.key].error).__name__ == "SourceGone"


@pytest.mark.parametrize("kind", ["trino", "memory", "contract"])
def test_what_trino_sees_is_read_in_place(in_place, database, kind):
    lab, crm = in_place, database("memory" if kind == "memory" else "trino")
    source(crm, "SELECT 1 AS id, 'a' AS v")
    lab.source = crm
    lab.models(VAULT)
    if kind == "contract":
        place = {"iceberg_uri": crm.catalog_url, "iceberg_namespace": crm.schema, "iceberg_table": "s"}
        discover_source(open_project(lab.home), Definition(source_type="ICEBERG", **place))
    else:
        discover_tables(open_project(lab.home), "crm")
    assert lab.load(1) == {"hub_s": 1, "sat_s": 1}
    assert lab.rows("SELECT id, v FROM sat_s JOIN hub_s USING (s_hk)") == [(1, "a")]


def test_an_iceberg_source_is_read_at_one_snapshot(database):
    source(lake := database("trino"), "SELECT 1 AS id")
    with (engine := engine_for(lake.connection)).open(write=False):
        relation, _ = engine.source_table(lake.connection, "", "s")
        lake.sql("INSERT INTO s VALUES 2")
        assert engine.rows(f"SELECT * FROM {relation} AS s") == [(1,)]


def test_columns_widen_beyond_what_iceberg_does_in_place(lab):
    lab.table("s", "id smallint, v decimal(4,1)", [(1, Decimal("1.5"))])
    lab.models(VAULT)
    lab.load(1)
    lab.table("s", "id bigint, v decimal(9,3)", [(1, Decimal("1.5")), (2**40, Decimal("123456.789"))])
    assert all(each.ok for each in lab.events(2, dry_run=True)[-1].tables)
    assert lab.load(2) == {"hub_s": 1, "sat_s": 1}
    rows = lab.rows("SELECT id, v FROM sat_s JOIN hub_s USING (s_hk)")
    assert rows == [(1, Decimal("1.5")), (2**40, Decimal("123456.789"))]


def test_null_matches_null_in_a_column_that_has_no_value(database):
    source(lake := database("trino"), "SELECT 1 AS k, CAST(NULL AS bigint) AS n")
    with (engine := engine_for(lake.connection)).open(write=False):
        assert engine.count("s AS a JOIN s AS b ON a.k = b.k AND a.n IS NOT DISTINCT FROM b.n") == 1


def test_replace_finds_old_rows_of_any_type(database):
    row = "X'00ff', nan(), CAST(NULL AS varchar), ARRAY[1], TIMESTAMP '2024-01-01 00:00:00.000001 UTC'"
    rows = ", ".join(f"({key}, {row})" for key in (1, 1, 2))
    source(lake := database("trino"), f"SELECT * FROM (VALUES {rows}) AS v (k, a, b, c, d, e)")
    with (engine := engine_for(lake.connection)).open(write=True), engine.transaction():
        engine.replace(engine.table("", "s"), list("Kabcde"), f"SELECT 3, {row}", "t.k = 1")
    assert sorted(lake.sql("SELECT k FROM s")) == [(2,), (3,)]


def test_a_killed_wave_leaves_nothing_of_the_table_it_was_loading(lab):
    lab.table("s", "id integer, v text", [(1, "a")])
    lab.models(VAULT)
    lab.load(1)
    lab.table("s", "id integer, v text, w integer", [(1, "b", 7), (None, "keyless", 8)])
    command = [sys.executable, "-c", WAVE, "-C", lab.home, "update", "--load-date", str(day(2))]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert [row[-1] for row in lab.rows("SELECT * FROM sat_s")] == [day(1)]
    assert "dv_orphan_quarantine" not in lab.names()
    assert lab.load(2) == {"hub_s": 0, "sat_s": 1}
    assert lab.rows("SELECT v, w FROM sat_s") == [("a", None), ("b", 7)]
    assert lab.rows("SELECT count(*) FROM dv_orphan_quarantine") == [(1,)]
    assert lab.warehouse.model_names() == [
        "dv_orphan_quarantine",
        "hub_s",
        "sat_s",
    ]


def test_a_wave_waits_for_the_lock_and_one_that_lost_it_commits_nothing(database, monkeypatch):
    source(lake := database("trino"), "SELECT 1 AS id")
    monkeypatch.setenv("HOPCAT_LOCK_TIMEOUT", "0.2")
    old, new = engine_for(lake.connection), engine_for(lake.connection)
    with old.open(write=True), pytest.raises(LoadError), old.transaction():
        old.execute(f"INSERT INTO {old.table('', 's')} VALUES 2")
        with pytest.raises(HopcatError, match=f"process {os.getpid()} on"), new.open(write=True):
            pass
        old.ledger.session.close()
        old.execute(f"INSERT INTO {old.table('', 's')} VALUES 3")  # as a query that outlives its wave
    with new.open(write=True):
        assert (lake.sql("TABLE s"), lake.names()) == ([(1,)], ["s"])


def test_another_writers_rows_are_not_overwritten(database):
    source(lake := database("trino"), "SELECT 1 AS id")
    engine = engine_for(lake.connection)
    with engine.open(write=True), pytest.raises(LoadError, match="Something else"), engine.transaction():
        engine.execute(f"INSERT INTO {engine.table('', 's')} VALUES 2")
        assert "hopcat" not in str(lake.sql("SHOW SCHEMAS") + lake.sql("SHOW TABLES"))
        lake.sql("INSERT INTO s VALUES 3")
    assert sorted(lake.sql("TABLE s")) == [(1,), (3,)]


def test_a_warehouse_must_name_its_catalog(lab, hopcat):
    lab.table("s", "id integer, v text")
    lab.warehouse.url = lab.warehouse.url.partition("?")[0]
    lab.models(VAULT)
    assert "?iceberg_catalog=" in hopcat(lab.home, "update", exits=2)

"""Databases as teams have set them up."""

import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime

import duckdb
import pytest
from lab import Lab
from setups.shop import TABLES, start
from sources.helpers import rows, tuples
from support import crm_project

from hopcat_core import sources
from hopcat_core.base.errors import Unreachable
from hopcat_core.definitions import discover_tables
from hopcat_core.ops import loads, now, open_ops
from hopcat_core.project.sessions import open_session, postgresql
from hopcat_core.warehouse.engines import engine_for


@pytest.fixture
def source(database):
    (source := database("sqlite")).sql(*TABLES)
    return source


def test_sessions_outlast_a_servers_patience_with_idle_ones(database, home):
    (db := database("postgresql")).sql(*TABLES)
    project = crm_project(home, db.url)
    contracts = discover_tables(project, "crm")
    limits = ("idle_in_transaction_session_timeout", "idle_session_timeout")
    db.sql(*(f"ALTER DATABASE {db.connection.database} SET {name} = 400" for name in limits))
    with sources.Session(project) as session, open_ops(project, "crm") as ops:
        counts = []
        for contract in contracts:
            loads.start_load(ops, group=contract.name, load_date=now())
            counts.append(len(tuples(sources.read(session, contract).batches)))
            time.sleep(0.5 if len(counts) == 1 else 0)
    assert counts == [2, 1]


@pytest.mark.parametrize("published", ["before", "after"])
def test_a_warehouse_that_publishes_all_tables_loads(database, home, published):
    lab = Lab(home, database("postgresql"), database("duckdb"))
    lab.table("c", "id integer PRIMARY KEY, v text", [(1, "a")])
    lab.models(
        "columns: {load_end_date: until}\nhubs: {hub_c: {key: id, sources: c}}\n"
        "satellites: {sat_c: {parent: hub_c, source: c}}",
        "tables: {shown: {materialize: view, sql: 'SELECT v FROM sat_c'}}",
        "dimensions: {dim_c: {source: c, key: id, attributes: {v: type1}}}",
    )
    lab.warehouse.sql("CREATE TABLE theirs (a integer)")
    if published == "after":
        lab.load(1)
    lab.warehouse.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    lab.load(2)
    lab.fill("c", [(1, "b")])
    lab.load(3)
    assert lab.rows("SELECT v FROM dim_c WHERE id = 1") == lab.rows("SELECT v FROM sat_c WHERE until IS NULL")
    assert lab.rows("SELECT v FROM shown") == [("a",), ("b",)]
    assert lab.rows("SELECT relreplident::text FROM pg_class WHERE relname = 'theirs'") == [("d",)]


def test_a_warehouse_in_latin1_loads_with_the_same_keys(database, home, tmp_path):
    keys = {}
    for dialect in ("duckdb", "postgresql"):
        warehouse = database(dialect)
        if dialect == "postgresql":
            name = warehouse.connection.database
            replace(warehouse, url=warehouse.url.replace(name, "postgres")).sql(
                f"DROP DATABASE {name}",
                f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0",
            )
        (tmp_path / dialect).mkdir()
        lab = Lab(tmp_path / dialect, warehouse, database("duckdb"))
        lab.table("c", "a text, b text, v text", [("é", None, "ü"), ("straße", "b", "c")])
        lab.models(
            "hash: {style: hop, casing: upper}\nhubs: {hub_c: {key: [a, b], sources: c}}\n"
            "satellites: {sat_c: {parent: hub_c, source: c}}"
        )
        lab.load(1)
        lab.load(2)
        keys[dialect] = lab.rows("SELECT c_hk, v FROM sat_c")
    assert keys["postgresql"] == keys["duckdb"] and len(keys["duckdb"]) == 2
    lab.fill("c", [("ÿ", "b", "c"), ("µ", "b", "c")])
    assert "cannot spell this key in upper case" in lab.failure(3, "hub_c")


def test_a_server_that_cannot_watch_its_clients_is_a_warehouse(database, monkeypatch):
    """As on Windows, which takes no value for the setting but 0."""
    run = postgresql.Session.run
    monkeypatch.setattr(
        postgresql.Session,
        "run",
        lambda self, sql: run(self, sql.replace("interval = '1s'", "interval = -1")),
    )
    with (engine := engine_for(database("postgresql").connection)).open(write=True):
        assert engine.rows("SELECT current_setting('client_connection_check_interval')") == [("0",)]


def test_a_duckdb_file_in_use_on_windows_is_waited_for(database, monkeypatch):
    def connect(*_, **__):
        tries.append(1)
        raise duckdb.IOException('Cannot open file "x": The process cannot... File is already open in\nx.exe')

    (db := database("duckdb")).sql("SELECT 1")
    tries = []
    monkeypatch.setattr(duckdb, "connect", connect)
    with pytest.raises(Unreachable, match="is in use"):
        open_session(replace(db.connection, timeout=0.05))
    assert len(tries) > 1


def test_a_new_duckdb_warehouse_has_the_format_of_duckdb_1_4(database):
    db = database("duckdb")
    for _ in range(2):
        with (engine := engine_for(db.connection)).open(write=True):
            versions = "SELECT tags['storage_version'] FROM duckdb_databases() WHERE NOT internal"
            assert engine.rows(versions) == [("v1.4.0+",)]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_duckdb_schema_may_have_the_name_of_its_file(database, home, hopcat, tmp_path, in_place):
    warehouse = replace(database("duckdb"), url=f"duckdb:///{tmp_path}/vault.duckdb")
    source = warehouse if in_place else replace(warehouse, url=f"duckdb:///{tmp_path}/crm.duckdb")
    name = "vault" if in_place else "crm"
    with closing(duckdb.connect(source.connection.database)) as db:
        db.execute(f"CREATE SCHEMA {name}.{name}; USE {name}.{name}")
        db.execute(";".join(TABLES).replace(", FOREIGN KEY (customer_id) REFERENCES customer (id)", ""))
    lab = Lab(home, warehouse, source)
    lab.models("hubs: {hub_c: {key: id, sources: customer}}", "tables: {t: {sql: 'SELECT id FROM hub_c'}}")
    config = (home / "hopcat.yaml").read_text()
    own = f"warehouse: {{url: '{warehouse.url}', schema: vault}}"
    (home / "hopcat.yaml").write_text(config.replace(f"warehouse: '{warehouse.url}'", own))
    hopcat(home, "catalog", "discover", "--connection", "crm", "--schema", name)
    for command in ("plan", "update", "update", "verify"):
        hopcat(home, command)
    assert lab.rows("SELECT id FROM vault.vault.t WHERE id > 0") == [(1,), (2,)]


def test_postgresqls_own_column_names_are_drafted_around_or_refused(database, home, hopcat):
    source, warehouse = database("sqlite"), database("postgresql")
    source.sql(
        "CREATE TABLE box (ctid int PRIMARY KEY, xmin int, xmax int)", "INSERT INTO box VALUES (1, 2, 3)"
    )
    start(hopcat, home, source.url, warehouse=warehouse.url)
    hopcat(home, "update")
    assert warehouse.sql("SELECT source_xmin, source_xmax FROM sat_box WHERE source_xmin > 0") == [(2, 3)]
    model = home / "models/vault.yaml"
    model.write_text(model.read_text().replace("source_xmin", "xmin"))
    assert "keeps the column name xmin" in " ".join(hopcat(home, "plan", exits=1).replace("│", "").split())


@pytest.mark.parametrize("dialect", ["postgresql", "duckdb"])
def test_infinity_is_read_as_the_end_of_the_calendar(database, home, dialect):
    values = ", ".join(f"({value}, {value}, {value})" for value in ("'infinity'", "'-infinity'", "NULL"))
    (db := database(dialect)).sql(
        "CREATE TABLE t (a date, b timestamp, c timestamptz)", f"INSERT INTO t VALUES {values}"
    )
    project = crm_project(home, db.url)
    expected = [
        (date.max, datetime.max, datetime.max.replace(tzinfo=UTC)),
        (date.min, datetime.min, datetime.min.replace(tzinfo=UTC)),
        (None, None, None),
    ]
    assert rows(project, discover_tables(project, "crm")[0]) == expected
    with (engine := engine_for(db.connection)).open(write=False):
        assert set(tuples(engine.batches("SELECT * FROM t"))) == set(expected)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_subtypes_rows_are_its_own_and_a_partitions_are_its_parents(database, home, in_place):
    source = database("postgresql")
    lab = Lab(home, source if in_place else database("duckdb"), source)
    source.sql(
        "SET search_path = src",
        "CREATE TABLE doc (id int PRIMARY KEY, v text); CREATE TABLE memo (PRIMARY KEY (id)) INHERITS (doc)",
        "CREATE TABLE log (id int PRIMARY KEY, v text)",
        "CREATE TABLE log_1 (PRIMARY KEY (id), CHECK (id < 10)) INHERITS (log)",
        *(f"INSERT INTO {name} VALUES (1, '{name}')" for name in ("doc", "memo", "log_1")),
    )
    names = ("doc", "memo", "log")
    for name in names:
        lab.discover(name)
    hubs = ", ".join(f"hub_{name}: {{key: id, sources: {name}}}" for name in names)
    satellites = ", ".join(f"sat_{name}: {{parent: hub_{name}, source: {name}}}" for name in names)
    lab.models(f"hubs: {{{hubs}}}\nsatellites: {{{satellites}}}")
    lab.load(1)
    assert [lab.rows(f"SELECT v FROM sat_{name}") for name in names] == [
        [("doc",)],
        [("memo",)],
        [("log_1",)],
    ]

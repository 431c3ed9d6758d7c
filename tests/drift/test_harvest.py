"""`hopcat harvest`, and what it stores."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from drift.helpers import harvest_all, kinds
from msgspec.structs import replace
from support import write

from hopcat_core import open_project
from hopcat_core.base.errors import HopcatError
from hopcat_core.catalog import open_catalog
from hopcat_core.harvest import harvest
from hopcat_core.ops import harvests, now, open_ops

HOP_DDL = {
    "run": "harvest_run_id 64, started_at ts, finished_at ts, resource_group_name 255, "
    "catalog_connection 255, expected_baseline 128, status 16, subject_count int, change_count int, "
    "error_count int, subjects_with_changes int, workflow_name 255, workflow_execution_id 64, "
    "scope_summary 2000",
    "subject": "harvest_run_id 64, subject_key 512, catalog_connection 255, source_type 32, "
    "database_meta_name 255, schema_name 255, table_name 255, discovery_status 32, in_sync bool, "
    "change_count int, message 4000",
    "field": "harvest_run_id 64, subject_key 512, field_role 16, field_name 255, hop_type 64, "
    "field_length 64, field_precision 64, primary_key_position int, source_data_type 128",
    "fk": "harvest_run_id 64, subject_key 512, field_role 16, constraint_name 255, child_schema 255, "
    "child_table 255, child_columns 2000, parent_schema 255, parent_table 255, parent_columns 2000",
    "change": "harvest_run_id 64, change_seq int, subject_key 512, change_kind 64, field_name 255, "
    "expected_detail 2000, actual_detail 2000, severity 16",
}
CUSTOMER = "hop/shop/sources/customer"


@pytest.fixture(params=["sqlite", "postgresql"])
def history(request, shop, database):
    """The shop's OPS database."""
    db = database(request.param)
    shop.configure(f"  ops: {db.url}")
    return db


def test_drift_is_recorded_in_hops_tables_and_fails_nothing(shop, history):
    before = shop.contracts()
    shop.retype("customer", "varchar(50), email varchar(80)", "varchar(75), vip boolean")
    run = shop("harvest", "--json")
    assert (run["status"], shop.contracts()) == ("SUCCESS", before)
    for table, columns in HOP_DDL.items():
        session = history.connection.connect()
        names = [each[0] for each in session.execute(f"SELECT * FROM schema_harvest_{table}").description]
        session.close()
        assert names == [each.split()[0] for each in columns.split(", ")]
        for row in {"run": [run], "subject": run["subjects"], "change": run["changes"]}.get(table, ()):
            assert set(names) - {"harvest_run_id"} <= set(row)
    assert history.sql("SELECT * FROM schema_harvest_change ORDER BY change_seq") == [
        (run["harvest_run_id"], i, CUSTOMER, kind, field, None, detail, severity)
        for i, (kind, field, detail, severity) in enumerate([
            ("CHANGED", "name", "expected length 50 → actual length 75", "WARNING"),
            ("REMOVED", "email", None, "BLOCKING"),
            ("ADDED", "vip", None, "WARNING"),
        ])
    ]  # fmt: skip
    counts = "subject_count, change_count, error_count, subjects_with_changes"
    assert history.sql(f"SELECT expected_baseline, {counts}, scope_summary FROM schema_harvest_run") == [
        ("WORKING", 3, 3, 0, 1, "group=sales; subjects=3; dbPartitions=1")
    ]
    assert history.sql(
        "SELECT field_role, hop_type, field_length FROM schema_harvest_field "
        "WHERE field_name = 'name' ORDER BY 1"
    ) == [("DISCOVERED", "String", "75"), ("EXPECTED", "String", "50")]
    assert history.sql("SELECT child_table, child_columns, parent_table FROM schema_harvest_fk") == 2 * [
        ("orders", "customer_id", "customer")
    ]
    assert shop("history", "show", "--json") == run


def test_a_run_is_stored_whole_or_not_at_all_and_never_changes(shop, history):
    first = shop("harvest", "--run-id", "one", "--json")
    shop.db.sql("ALTER TABLE customer DROP COLUMN fax")
    assert "stored already" in shop("harvest", "--run-id", "one")
    assert shop("history", "show", "one", "--json") == first
    history.sql("ALTER TABLE schema_harvest_fk RENAME COLUMN parent_table TO other")
    assert "parent_table" in shop("harvest", exits=1)
    assert "not stored" in shop("harvest", "--no-fail-on-persist-error")
    assert history.sql("SELECT DISTINCT harvest_run_id FROM schema_harvest_subject") == [("one",)]


def test_sequence_numbers_and_fingerprints_serve_a_sensor(shop, history):
    models = shop.models
    with ThreadPoolExecutor(3) as pool:
        assert sorted(run.sequence for run in pool.map(lambda _: harvest(models), range(3))) == [1, 2, 3]
    for statement in ("ADD COLUMN x text", "ADD COLUMN y text", "DROP COLUMN y", "DROP COLUMN x"):
        shop.db.sql(f"ALTER TABLE customer {statement}")
        harvest(models)
    with open_ops(models.project) as ops:
        x, xy, x_again, none = (run.drift_fingerprint for run in harvests.runs_after(ops, 3))
        assert (x == x_again != xy, none) == (True, "")
        assert harvests.prune_runs(ops, now() - timedelta(days=1)) == 0
    assert shop("history", "prune", "--older-than", 0, "--json")["harvests"] == 6
    assert history.sql("SELECT count(DISTINCT harvest_run_id) FROM schema_harvest_field") == [(1,)]
    assert history.sql("SELECT count(*) FROM hopcat_layout") == [(3,)]
    assert harvest(models).sequence == 8


def test_a_harvest_that_repeats_another_stores_no_fields_and_reads_the_same(shop, history):
    def harvested():
        run = shop("harvest", "--json")
        assert shop("history", "show", "--json") == run
        return history.sql("SELECT count(DISTINCT harvest_run_id) FROM schema_harvest_field")[0][0]

    assert [harvested(), harvested()] == [1, 1]
    shop.db.sql("ALTER TABLE customer ADD COLUMN x text")
    assert [harvested(), harvested()] == [2, 2]
    shown = shop("history", "changes", "customer", "--json")
    visits = shop("history", "timeline", "customer", "--json")["visits"]
    assert [visit["change_count"] for visit in visits] == [1, 1, 0, 0]

    assert shop("history", "prune", "--older-than", 0, "--json")["harvests"] == 3
    assert shop("history", "changes", "customer", "--json") == shown
    assert "x" in {field["field_name"] for field in shown["fields"]}
    assert harvested() == 1
    history.sql("INSERT INTO schema_harvest_run (harvest_run_id, status) VALUES ('by Hop', 'SUCCESS')")
    assert [harvested(), harvested()] == [2, 3]


def test_tables_and_rows_that_hop_made(shop, database):
    db = database("postgresql")
    spellings = {r"\bts\b": "TIMESTAMP", r"\bint\b": "BIGINT", r"(\d+)": r"VARCHAR(\1)"}
    db.sql("CREATE SCHEMA dv_ops")
    for table, columns in HOP_DDL.items():
        for short, sql in spellings.items():
            columns = re.sub(short, sql, columns)
        db.sql(f"CREATE TABLE dv_ops.schema_harvest_{table} ({columns})")
    shop.configure(
        f"  log: {db.url}\nvariables: {{SCHEMA_HARVEST_DATABASE: log, SCHEMA_HARVEST_SCHEMA: dv_ops}}"
    )
    shop.retype("product", "decimal(10,2)", f"text, {'x' * 300} text")
    run_id = shop("harvest", "--no-auto-create", "--json")["harvest_run_id"]
    assert db.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'dv_ops'") == [(5,)]
    db.sql("UPDATE dv_ops.schema_harvest_run SET workflow_name = NULL, catalog_connection = NULL")
    for _ in ("Hop's tables alone", "with hopcat's beside them"):
        shown = shop("history", "changes", "product", "--run", run_id, "--json")
        assert [each["change_kind"] for each in shown["changes"]] == ["CHANGED", "ADDED"]
        assert {"label", "price"} < {each["field_name"] for each in shown["fields"]}
        finding = shop("gate", "--run", run_id, "--json", exits=1)["findings"][0]
        assert (finding["field"], finding["direction"]) == ("price", "changes kind")
        shop("harvest")
    assert len(shop("history", "timeline", "product", "--json")["visits"]) == 3
    shop("apply", "--fields")
    assert "HARVEST_STALE product" in shop("gate", "--run", run_id, exits=1)


def test_damaged_history_and_a_later_format_are_refused(shop, history):
    shop.db.sql("ALTER TABLE customer DROP COLUMN fax")
    shop("harvest")
    history.sql("UPDATE schema_harvest_change SET severity = NULL")
    assert "damaged" in shop("gate", "--mode", "harvest-run", exits=1)
    history.sql("UPDATE hopcat_format SET version = version + 1")
    assert "Upgrade" in shop("history", exits=1)


def test_a_wait_for_another_writer_ends_and_names_it(shop, history, monkeypatch):
    monkeypatch.setenv("HOPCAT_LOCK_TIMEOUT", "0.1")
    models = shop.models
    with (
        open_ops(models.project) as other,
        other.transaction(),
        pytest.raises(HopcatError, match=r"process \d+"),
    ):
        harvest(models)


def test_where_history_is_kept(shop, database):
    db = database("postgresql")
    shop.configure(f"  log: {db.url}")
    shop("harvest", "--no-history")
    assert shop("history", "--json") == []
    assert not (shop.home / "data").exists()
    assert "no table" in shop("harvest", "--history-database", "log", "--no-auto-create", exits=1)
    shop("harvest", "--history-database", "LOG", "--history-schema", 'o"p %s?', "--publish")
    assert db.sql('SELECT count(*) FROM "o""p %s?".schema_harvest_run') == [(1,)]
    published = open_catalog(open_project(shop.home)).records("hop/shop/operations")
    assert [(r.name, list(r.tags)) for r in published] == [
        (f"schema_harvest_{name}", ["operations", "schema-harvest"]) for name in sorted(HOP_DDL)
    ]
    assert len(shop("history", "--json")) == 1  # found through the published record


def test_filters_and_catalogs(shop, database):
    catalog = open_catalog(open_project(shop.home))
    customer, product = catalog.find("customer"), catalog.find("product")
    elsewhere = replace(product.table, connection="erp")
    catalog.put([replace(customer, source_group="hourly"), replace(product, location=elsewhere)])
    shop.configure(f"  erp: {shop.db.url}\ncatalogs: {{main: catalog, empty: other}}")

    def names(*args):
        return [each["table_name"] for each in shop("harvest", *args, "--json")["subjects"]]

    assert names("--source-group", "HOURLY") == ["customer"]
    assert names("--connection", "ERP") == ["product"]
    assert names("--all", "--catalog", "empty") == []
    assert "Did you mean 'hourly'" in shop("harvest", "--source-group", "hourli", exits=2)
    assert [s.name for s in harvest(shop.models, only=[CUSTOMER]).subjects] == ["customer"]


def test_a_version_as_baseline(shop):
    shop("catalog", "tag", "v1")
    shop.db.sql("ALTER TABLE customer DROP COLUMN fax", "CREATE TABLE extra (x text)")
    shop("catalog", "discover", "--connection", "crm")
    project = open_project(shop.home)
    assert kinds(harvest_all(project)) == []
    run = harvest_all(project, baseline="v1")
    assert (run.expected_baseline, run.status, kinds(run)) == ("VERSION:v1", "PARTIAL", [("REMOVED", "fax")])


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ({}, ["--baseline", "v9"], "unknown version tag 'v9'"),
        ({}, ["nope"], "unknown group"),
        ({}, ["--history-database", "warehouse"], "SQLite or PostgreSQL"),
        (
            {"vault.yaml": "hubs: {h: {key: [id], sources: [custome]}}", "business.yaml": "scd2:"},
            [],
            "unknown source",
        ),
        ({"hopcat.yaml": "name: shop\nconnections: {crm: 'sqlite:///${NOT_SET}'}"}, ["--all"], "NOT_SET"),
    ],
)
def test_a_wrong_project_stores_nothing(shop, files, arguments, message):
    write(shop.home, files)
    assert message in shop("harvest", *arguments, exits=2)
    assert not (shop.home / "data").exists()

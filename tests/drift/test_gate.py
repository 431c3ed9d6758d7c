"""`hopcat gate`."""

import shlex
import subprocess
import sys
from datetime import timedelta

import pytest
from drift.helpers import found, open_shop
from msgspec.structs import replace
from support import write

from hopcat_core import sources
from hopcat_core.base.types import parse_type
from hopcat_core.gate import GateOptions, check, gate
from hopcat_core.harvest import harvest
from hopcat_core.wave import Wave

MODES = ("live-source", "HARVEST_RUN")
ALL_TABLES = {"hub_customer", "hub_product", "hub_order", "sat_customer", "sat_product", "customer_history"}


def run_fix(shop, finding):
    for command in finding["fix"].split(" && "):
        shop(*shlex.split(command)[1:])


@pytest.mark.parametrize(
    ("table", "old", "new", "expected", "held"),
    [
        ("customer", "fax text", "fax text, x text", ("WARNING", "FIELD_ADDED", "x"), None),
        ("customer", "varchar(50)", "varchar(20)", ("WARNING", "FIELD_TYPE_CHANGED", "name"), None),
        ("customer", "fax text", "fax integer", ("WARNING", "FIELD_TYPE_CHANGED", "fax"), None),
        ("orders", "(10,2)", "(10,1)", ("WARNING", "FIELD_TYPE_CHANGED", "amount"), None),
        ("product", "(10,2)", "(10,4)", ("WARNING", "FIELD_TYPE_CHANGED", "price"), None),
        ("product", "(10,2)", "(10,1)", ("BLOCKING", "FIELD_TYPE_CHANGED", "price"), {"sat_product"}),
        ("product", "varchar(30)", "integer", ("BLOCKING", "FIELD_TYPE_CHANGED", "label"), {"sat_product"}),
        ("customer", ", fax text", "", ("BLOCKING", "FIELD_REMOVED", "fax"), set()),
        ("orders", "customer (customer_id)", "product (product_id)",
         ("BLOCKING", "FOREIGN_KEY_CHANGED", "customer_id"), set()),
        ("product", " PRIMARY KEY", " NOT NULL", ("BLOCKING", "PRIMARY_KEY_CHANGED", ""),
         {"hub_product", "sat_product"}),
    ],
)  # fmt: skip
def test_severity_what_is_held_and_the_fix(shop, table, old, new, expected, held):
    shop.retype(table, old, new)
    shop("harvest")
    for mode in MODES:
        report = shop("gate", "--mode", mode, "--hold", "affected", "--json", exits=int(held is not None))
        assert (found(report), set(report["held"])) == ({expected}, held or set())
        assert report["status"] == ("WARNING" if held is None else "CRITICAL_BLOCKED")
    run_fix(shop, report["findings"][0])
    assert shop("gate", "--json")["status"] == "PASS"


def test_a_broken_mapping_names_what_it_reaches_and_holds_the_wave(shop):
    shop.db.sql("ALTER TABLE customer DROP COLUMN name")
    report = shop("gate", "--json", exits=1)
    [finding] = report["findings"]
    assert (finding["kind"], finding["issue_id"]) == ("MAPPING_BROKEN", "MAPPING_BROKEN|name|")
    assert [(each["layer"], each["name"], each["columns"]) for each in finding["impact"]] == [
        ("dv", "sat_customer", ["name"]),
        ("bv", "customer_history", ["full_name"]),
    ]
    assert set(report["held"]) == ALL_TABLES
    models = shop.models
    assert set(gate(models, GateOptions(hold="affected")).held) == {"sat_customer", "customer_history"}
    assert gate(models, tables=[models.table("sat_product")]).passed
    assert not gate(models, tables=[models.table("customer_history")]).passed


def test_a_rename_is_suggested_and_its_fix_keeps_history(shop):
    shop.db.sql("INSERT INTO customer VALUES (1, 'Ann', 'a@example.com', NULL)")
    shop("update")
    shop.db.sql("""ALTER TABLE customer RENAME COLUMN email TO "contact's $address" """)
    run_fix(shop, shop("gate", "--json", exits=1)["findings"][0])
    shop("update")
    last, first = shop("history", "loads", "--table", "sat_customer", "--json")
    assert [each["tables"][0]["rows_added"] for each in (first, last)] == [1, 0]
    shop.db.sql("""ALTER TABLE customer RENAME COLUMN "contact's $address" TO email""")
    assert "If contact's $address is now email:" in shop("gate", exits=1)
    run_fix(shop, shop("gate", "--json", exits=1)["findings"][0])
    assert shop("gate", "--json")["findings"] == []


def test_policies_and_overrides(shop):
    shop.db.sql("ALTER TABLE customer ADD COLUMN x integer")
    shop("gate")
    shop("gate", "--fail-on", "warnings", exits=1)
    shop.db.sql("ALTER TABLE customer DROP COLUMN fax")
    shop("gate", "--fail-on", "WARN_ONLY")
    shop.configure(gate={"fail_on": "FAIL_ON_WARNINGS", "severities": {"FIELD_REMOVED": "info"}})
    assert found(shop("gate", "--json", exits=1)) == {
        ("INFO", "FIELD_REMOVED", "fax"),
        ("WARNING", "FIELD_ADDED", "x"),
    }
    shop("gate", "--fail-on", "blocking")


def test_without_detailed_type_checking_sizes_are_not_reported(shop):
    shop.configure(detailed_type_checking=False)
    shop.retype("product", "varchar(30), price decimal(10,2)", "varchar(60), price text")
    assert found(shop("gate", "--json", exits=1)) == {("BLOCKING", "FIELD_TYPE_CHANGED", "price")}


def test_acknowledgements_hold_in_every_mode_until_pruned(shop):
    shop("catalog", "tag", "v1")
    shop.db.sql("ALTER TABLE customer DROP COLUMN fax")
    shop("harvest")
    assert "--comment" in shop("gate", "--acknowledge", "customer.fax", exits=2)
    assert "Did you mean" in shop("gate", "--acknowledge", "customer.fux", "--comment", "x", exits=2)
    shop("gate", "--acknowledge", "customer.fax", "--comment", "Nobody faxes")
    [stored] = shop.models.catalog.find("customer").acknowledgements
    assert (stored.issue_id, stored.comment) == ("FIELD_REMOVED|fax|", "Nobody faxes")
    for mode in MODES:
        assert shop("gate", "--mode", mode, "--json")["acknowledged"][0]["acknowledgement"] == "Nobody faxes"
    shop("apply", "--fields")
    assert (
        len(shop("gate", "--mode", "working-vs-version", "--baseline", "v1", "--json")["acknowledged"]) == 1
    )
    assert "--prune-acknowledgements" in shop("gate")
    shop("gate", "--prune-acknowledgements")
    shop("gate", "--mode", "working-vs-version", "--baseline", "v1", exits=1)


def test_an_acknowledgement_covers_only_that_change(shop):
    shop.configure(gate={"fail_on": "warnings"})
    shop.retype("customer", "varchar(50)", "varchar(75)")
    issue = "FIELD_TYPE_CHANGED|name|expected length 50 → actual length 75"
    shop("gate", "--acknowledge", issue, "--comment", "Fine")
    shop.retype("customer", "varchar(75)", "varchar(76)")
    shop("gate", exits=1)


def test_versions_are_compared_without_looking_at_sources(shop):
    shop("catalog", "tag", "v1")
    shop.retype("product", "varchar(30)", "integer")
    shop("catalog", "refresh")
    shop("catalog", "tag", "v2")
    shop.db.sql("DROP TABLE product")
    expected = {("BLOCKING", "FIELD_TYPE_CHANGED", "label")}
    assert (
        found(shop("gate", "--mode", "working-vs-version", "--baseline", "v1", "--json", exits=1)) == expected
    )
    assert found(shop("gate", "--baseline", "v1", "--target-version", "v2", "--json", exits=1)) == expected
    shop("gate", "--mode", "working-vs-version", "--baseline", "v2")
    assert "needs --baseline" in shop("gate", "--mode", "working-vs-version", exits=2)
    assert "unknown version tag" in shop("gate", "--baseline", "v3", exits=2)


def test_a_tag_never_stands_in_for_the_working_contract(shop):
    shop("catalog", "tag", "v1")
    shop.retype("product", "varchar(30)", "integer")
    shop("catalog", "refresh")
    shop.retype("product", "label integer", "label varchar(30)")
    assert shop("harvest", "--baseline", "v1", "--json")["changes"] == []
    for arguments in (["--mode", "harvest-run"], ["--baseline", "v1"]):
        assert found(shop("gate", *arguments, "--json", exits=1)) == {
            ("BLOCKING", "FIELD_TYPE_CHANGED", "label")
        }


def test_a_harvest_that_cannot_vouch_passes_under_no_policy(shop, monkeypatch):
    shop.configure(
        gate={"fail_on": "never", "hold": "affected", "severities": {"source_unavailable": "INFO"}}
    )
    assert "no harvest" in shop("gate", "--mode", "harvest-run", exits=2)
    models = shop.models
    run = harvest(models)
    assert gate(models, harvest=run).passed
    old = gate(models, harvest=replace(run, finished_at=run.finished_at - timedelta(hours=25)))
    assert set(old.held) == ALL_TABLES
    partial = harvest(models, only=["hop/shop/sources/customer", "hop/shop/sources/product"])
    assert set(gate(models, harvest=partial).held) == {"hub_order"}
    shop("gate", "--mode", "harvest-run", exits=1)
    monkeypatch.setenv("DV_SCHEMA_HARVEST_RUN_ID", run.harvest_run_id)
    shop("gate", "--mode", "harvest-run")
    shop.db.sql("ALTER TABLE product ADD COLUMN x text")
    shop("catalog", "refresh")
    assert set(gate(shop.models, harvest=run).held) == {"hub_product", "sat_product"}


def test_a_widening_comes_with_ddl_that_runs(home, database, hopcat):
    shop, warehouse = open_shop(home, database("sqlite"), hopcat), database("postgresql")
    shop.configure(f"  warehouse: {warehouse.url}")
    assert len(shop("gate", "--target-databases", "--json")["findings"]) == len(ALL_TABLES)
    assert shop("gate", "--target-databases", "--expect-table-creation", "--json")["findings"] == []
    shop("update")
    shop.retype("customer", "varchar(50)", "varchar(75)")
    shop("gate", "--format", "sql", "--report-name", "ddl")
    shop("catalog", "refresh")
    assert found(shop("gate", "--target-databases", "--json")) == {
        ("WARNING", "TARGET_DDL_REQUIRED", table) for table in ("sat_customer", "customer_history")
    }
    warehouse.sql((home / "work/reports/ddl.sql").read_text())
    assert shop("gate", "--target-databases", "--json")["findings"] == []


def test_models_against_contracts_and_published_lineage(shop):
    shop("update")
    assert shop("gate", "--target-models", "--json")["findings"] == []
    vault = (shop.home / "vault.yaml").read_text()
    write(
        shop.home,
        {"vault.yaml": vault.replace("[label, price]", "{title: label}").replace("hub_order", "hub_sale")},
    )
    report = shop("gate", "--target-models", "--fail-on", "warnings", "--json")
    assert (report["status"], {(each["kind"], each["detail"]) for each in report["findings"]}) == (
        "WARNING",
        {("LINEAGE_TABLE_RENAMED", "is now hub_sale"), ("LINEAGE_FIELD_RENAMED", "label is now title"),
         ("LINEAGE_FIELD_REMOVED", "price")},
    )  # fmt: skip
    models = shop.models
    table = models.table("sat_customer")
    object.__setattr__(table.attributes[0], "type", parse_type("varchar(20)"))
    report = gate(models, GateOptions(target_models=True, hold="affected"))
    assert (report.findings[0].kind, report.findings[0].field) == ("MODEL_ATTRIBUTE_NARROWER", "name")
    assert set(report.held) == {"sat_customer", "customer_history"}


def test_the_check_names_the_groups_anti_patterns(shop):
    shop.configure(data_vault=[str(shop.home / "vault.yaml")])
    [problem] = check(shop.models, {})
    assert "${PROJECT_HOME}" in problem.message
    groups = "groups: {raw: {data_vault: [vault.yaml]}, marts: {dimensional: [m.yaml]}}"
    marts = "dimensions: {d: {sql: select customer_id from hub_customer, key: [customer_id]}}"
    write(shop.home, {"hopcat.yaml": f"name: shop\n{groups}", "m.yaml": marts})
    assert "each hold one layer" in shop("gate", "marts", "--check")


def test_a_wave_discovers_each_source_once(shop):
    looks = []

    def discover(project, records):
        looks.extend(record.name for record in records)
        return sources.discover(project, records)

    assert list(Wave(shop.models, discover=discover).run())[-1].passed
    assert sorted(looks) == ["customer", "orders", "product"]


def test_a_passing_gate_imports_nothing_heavy(shop):
    code = (
        "import sys; from hopcat_core.cli import cli; cli(['gate'], standalone_mode=False);"
        "print({'sqlglot', 'pyarrow', 'duckdb', 'sqlalchemy', 'jinja2', 'hopcat_core.lineage'}"
        " & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=shop.home, capture_output=True, text=True, check=True
    )
    assert done.stdout == "PASS: 3 sources\nset()\n"


def test_a_user_without_a_name_can_acknowledge(shop, monkeypatch):
    def nameless():
        raise KeyError("uid not found")

    monkeypatch.setattr("getpass.getuser", nameless)
    shop.db.sql("ALTER TABLE customer DROP COLUMN fax")
    assert "1 acknowledged" in shop("gate", "--acknowledge", "customer.fax", "--comment", "Nobody faxes")


def test_a_harvest_of_one_source_group_gates_the_load_of_that_group(shop):
    vault = shop.home / "vault.yaml"
    vault.write_text(vault.read_text().replace("sources: [customer]", "sources: [customer, orders]"))
    shop("catalog", "set", "customer", "--group", "hourly")
    shop("harvest", "--source-group", "hourly", "--run-id", "H")
    shop("update", "--run", "H", exits=1)
    assert shop("gate", "--run", "H", "--source-group", "hourly", "--json")["sources"] == [
        "hop/shop/sources/customer"
    ]
    shop("update", "--run", "H", "--source-group", "hourly")
    assert "Did you mean 'hourly'" in shop("gate", "--source-group", "hourli", exits=2)


def test_an_update_finds_its_harvest_in_another_history_database(shop):
    shop.configure("  hist: sqlite:///hist.db")
    shop("harvest", "--history-database", "hist", "--run-id", "H")
    shop("update", "--run", "H", exits=2)
    shop("update", "--run", "H", "--history-database", "hist")


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_columns_change_their_kind_only_on_request(shop, database, dialect):
    warehouse = database(dialect)
    shop.configure(f"  warehouse: {warehouse.url}")
    shop.db.sql("INSERT INTO product VALUES (1, 'pen', 1.5)")
    shop("update")
    shop.retype("product", "price decimal(10,2)", "price text")
    shop.db.sql("INSERT INTO product VALUES (2, 'ink', 'on request')")
    [finding] = shop("gate", "--json", exits=1)["findings"]
    assert "--ddl convert" in finding["advice"]
    run_fix(shop, finding)
    assert "--ddl convert" in shop("update", exits=1)
    assert "TARGET_DDL_REQUIRED sat_product" in shop("gate", "--target-databases")
    shop("update", "--ddl", "convert")
    assert sorted(warehouse.sql("SELECT price FROM sat_product")) == [("1.50",), ("on request",)]

    shop.retype("product", "price text", "price decimal(10,2)")
    run_fix(shop, shop("gate", "--json", exits=1)["findings"][0])
    assert "on request" in shop("update", "--ddl", "convert", exits=1)
    assert len(warehouse.sql("SELECT price FROM sat_product WHERE price = 'on request'")) == 1

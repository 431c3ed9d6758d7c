"""`hopcat history` and `hopcat apply`."""

from datetime import datetime
from xml.etree import ElementTree

import pytest
from drift.helpers import kinds
from msgspec.structs import replace

from hopcat_core.harvest import harvest
from hopcat_core.ops import loads, now, open_ops


def test_a_rename_and_its_undoing_are_both_in_the_timeline(shop):
    runs = []
    for statement in (
        "SELECT 1",
        "ALTER TABLE customer RENAME COLUMN email TO mail",
        "ALTER TABLE customer RENAME TO away",
        "ALTER TABLE away RENAME TO customer",
        "ALTER TABLE customer RENAME COLUMN mail TO email",
        "ALTER TABLE customer ADD COLUMN x text",
    ):
        shop.db.sql(statement)
        runs.append(harvest(shop.models).harvest_run_id)
    shop("gate")
    line = shop("history", "timeline", "CUSTOMER", "--json")

    def place(visit):
        return visit and runs.index(visit["harvest_run_id"])

    assert place(line["last_good"]) == 4
    assert [
        (
            e["change"]["field_name"],
            place(e["last_good"]),
            place(e["first_seen"]),
            place(e["ended"]),
            e["outcome"],
        )
        for e in line["episodes"]
    ] == [("x", 4, 5, None, "open"), ("mail", 0, 1, 4, "reverted"), ("email", 0, 1, 4, "reverted")]
    shop("apply", "--fields")
    shop("harvest")
    assert "contract changed" in shop("history", "timeline", "customer")


def test_browsing_runs_subjects_and_fields(shop):
    shop.retype("customer", "varchar(50)", "varchar(75), vip boolean")
    first = shop("harvest", "--json")["harvest_run_id"]
    second = shop("harvest", "--all", "--json")["harvest_run_id"]
    assert [each["harvest_run_id"] for each in shop("history", "--json")] == [second, first]
    assert first in (listed := shop("history", "SALES")) and second not in listed

    def subjects(*filters):
        return [
            each["table_name"] for each in shop("history", "show", first[:8], *filters, "--json")["subjects"]
        ]

    assert subjects("--changed") == ["customer"]
    assert len(subjects("--connection", "CRM", "--source-type", "database")) == 3
    assert subjects("--connection", "erp") == subjects("--source-type", "CSV") == []
    fields = shop("history", "changes", "customer", "--json")["fields"]
    assert fields[1] == {"field_name": "name", "expected": "varchar(50)", "discovered": "varchar(75)"}
    assert fields[-1] == {"field_name": "vip", "expected": None, "discovered": "boolean"}
    assert "no harvest 'zz'" in shop("history", "show", "zz", exits=2)
    assert "Did you mean 'customer'" in shop("history", "changes", "custome", exits=2)


def test_apply_takes_foreign_keys_only_unless_asked(shop):
    shop.retype("product", "decimal(10,2)", "decimal(12,2), FOREIGN KEY (product_id) REFERENCES customer")
    shop.retype(
        "orders", ", CONSTRAINT fk_buyer FOREIGN KEY (customer_id) REFERENCES customer (customer_id)", ""
    )
    before = shop.contracts()
    shop("harvest")
    assert "+ foreign key" in shop("apply", "--dry-run")
    assert shop.contracts() == before
    shop("apply")
    assert kinds(harvest(shop.models)) == [("CHANGED", "price")]
    assert shop.contracts()["customer.json"] == before["customer.json"]
    shop.retype("product", ", FOREIGN KEY (product_id) REFERENCES customer", "")
    assert harvest(shop.models).changes[-1].severity == "BLOCKING"


def test_apply_takes_a_named_run_and_source_and_keeps_what_was_not_discovered(shop):
    catalog = shop.models.catalog
    record = catalog.find("customer")
    notes = {"description": "People", "tags": ("pii",), "field_descriptions": {"name": "Full name"}}
    catalog.put([replace(record, is_snapshot=True, **notes)])
    shop.retype("customer", "varchar(50)", "varchar(75)")
    shop.db.sql("ALTER TABLE product ADD COLUMN x text")
    first = harvest(shop.models).harvest_run_id
    shop.db.sql("ALTER TABLE customer ADD COLUMN later text")
    shop("harvest")
    [applied] = shop("apply", "--run", first, "--source", "customer", "--fields", "--json")["contracts"]
    assert (applied["removed"], applied["added"]) == (["name varchar(50)"], ["name varchar(75)"])
    assert kinds(harvest(shop.models)) == [("ADDED", "later"), ("ADDED", "x")]
    after = catalog.find("customer")
    assert {name: getattr(after, name) for name in notes} == notes
    assert after.is_snapshot


def test_apply_says_when_a_model_still_reads_a_dropped_field(shop):
    shop.db.sql("ALTER TABLE customer DROP COLUMN email", "ALTER TABLE customer DROP COLUMN fax")
    shop("harvest")
    [applied] = shop("apply", "--fields", "--dry-run", "--json")["contracts"]
    assert "email" in applied["note"] and "sat_customer" in applied["note"] and "fax" not in applied["note"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fields", "--source", "customer", "--source", "product"], "not discovered"),
        (["--source", "custome"], "Did you mean"),
        (["--rename", "email=nothing"], "No source has"),
        (["--hsm", "sales"], "ends in .hsm"),
        (["--rename", "email"], "FIELD=COLUMN"),
        (["--rename", "email=mail", "--rename", "customer.fax=mail"], "cannot both"),
    ],
)
def test_a_wrong_apply_changes_nothing(shop, arguments, message):
    shop.db.sql("ALTER TABLE customer RENAME COLUMN email TO mail", "DROP TABLE product")
    shop("harvest")
    before = shop.contracts()
    assert message in shop("apply", *arguments, exits=2)
    assert shop.contracts() == before


def test_a_source_model_from_a_harvest(shop):
    shop("harvest")
    path, before = shop.home / "models/sales-from-harvest.hsm", shop.contracts()
    assert shop("apply", "--source", "orders", "--hsm", "--json")["stubs"] == ["customer"]
    shop("apply", "--hsm", "${PROJECT_HOME}/models/sales-from-harvest.hsm")
    content, model = path.read_bytes(), ElementTree.parse(path)
    assert [len(each.find("columns")) for each in model.iterfind("tables/table")] == [3, 4, 3]
    assert len(model.findall("relationships/relationship")) == 1
    shop("apply", "--hsm")
    assert (path.read_bytes(), shop.contracts()) == (content, before)


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_load_history(shop, database, dialect):
    shop.configure(f"  ops: {database(dialect).url}")
    day, table = (
        datetime(2024, 1, 31, 1, 2, 3, 4),
        loads.LoadedTable("t", "dv", "m", "hub", "LOADED", 5, seconds=0.5),
    )
    with open_ops(shop.models.project) as ops:
        assert loads.latest_loads(ops) == loads.table_history(ops, "t") == []
        for group in ("other", "sales", "sales"):
            last = loads.start_load(ops, group=group, load_date=day)
        loads.finish_load(ops, last, "SUCCESS", [table])
        assert [each.status for each in loads.latest_loads(ops)] == ["SUCCESS", "INTERRUPTED", "RUNNING"]
        [(load, stored)] = loads.table_history(ops, "t")
        assert (load.load_date, stored) == (day, table)
        assert loads.prune_loads(ops, now()) == 1
    assert [each["load_id"] for each in shop("history", "loads", "sales", "--json")] == [last]


def test_apply_writes_its_contracts_together_and_keeps_their_permissions(shop, monkeypatch):
    shop.db.sql(*(f"ALTER TABLE {table} ADD note text" for table in ("customer", "product", "orders")))
    shop("harvest")
    private, sweeps = next(shop.home.glob("catalog/**/customer.json")), []
    private.chmod(0o600)
    monkeypatch.setattr("hopcat_core.catalog.store.remove_drafts", sweeps.append)
    assert "Changed 3 contracts" in shop("apply", "--fields")
    assert len(sweeps) == 1, "each sweep reads the whole folder"
    assert private.stat().st_mode & 0o777 == 0o600

"""What the status says, and that its fixes work."""

import sqlite3
from contextlib import closing

import pytest

from hopcat_core.ops import loads, now, open_ops
from hopcat_core.ops.loads import LoadedTable
from hopcat_core.wave import run_wave

HELD = ["sat_customer", "name_history"]


def having(state, states):
    return [name for name, found in states.items() if found == state]


def ops_sql(shop, *statements):
    with closing(sqlite3.connect(shop.home / "data/ops.sqlite")) as db:
        db.executescript(";".join(statements))


def test_a_group_that_does_not_read_a_field_speaks_for_the_one_that_does(shop):
    shop.sql("ALTER TABLE customer DROP COLUMN email", "ALTER TABLE customer ADD COLUMN born date")
    printed = shop("gate", "care", exits=1)
    assert "The group sales reads it. Restore the column." in printed
    assert "reaches  DV sat_customer (email)" in printed
    removal, addition = shop.contract("customer").schema.issues
    assert (removal.kind, removal.groups) == ("MAPPING_BROKEN", ["sales", "care"])
    assert removal.holds == [*HELD, "hub_caller", "sat_caller"]
    assert addition.fixes[0].advice.startswith("This also accepts customer.email. Restore the column.")

    shop("gate", "sales", "--acknowledge", "customer.email", "--comment", "Retired")
    printed = shop("gate", "care", "--prune-acknowledgements", exits=1)
    assert "Removed 0 ack" in printed and "See customer.email first, which this accepts too." in printed
    assert having("BROKEN", shop.states("sales")) == ["sat_customer"]
    contract = shop.contract("customer")
    assert [issue.subject for issue in contract.schema.issues] == ["customer.born"]
    assert [issue.acknowledgement for issue in contract.acknowledged] == ["Retired"]


def test_every_held_table_is_named_with_its_reason(shop, tmp_path):
    shop.sql("ALTER TABLE customer DROP COLUMN email")
    loaded = shop("update", "sales", "--json", "--report", tmp_path, exits=1)
    messages = {table["table"]: table["message"] for table in loaded["tables"]}
    assert messages["name_history"] == (
        "customer.email is gone from the source (text). This table is made from sat_customer, which waits "
        "for that. Restore the column. Or take the field out of the models, then: "
        "`hopcat harvest sales && hopcat apply sales --source customer --fields`"
    )
    assert "PARTLY HELD. Tables: 3 loaded, 2 held." in next(tmp_path.glob("load-*.html")).read_text()
    assert "Held: sat_customer, name_history" in shop("gate", "sales", "--report", tmp_path, exits=1)
    assert "<td>name_history</td>" in next(tmp_path.glob("sales-*.html")).read_text().replace(' class=""', "")
    group = shop.status().groups["sales"]
    assert (group.state, group.load.state) == ("PARTLY HELD", "PARTLY HELD")
    assert "PARTLY HELD" in shop("history", "loads")


def test_a_rename_has_one_fix_and_following_it_readies_the_tables(shop):
    shop.sql("ALTER TABLE customer RENAME COLUMN email TO e_mail")
    assert shop("update", "sales", exits=1).count("--rename email=e_mail") == 1
    assert shop("status").count("--rename email=e_mail") == 1
    fix = shop.status().groups["sales"].tables["sat_customer"].fixes[0]
    assert (fix.action, fix.source, fix.renames) == ("rename", "customer", {"email": "e_mail"})
    shop.follow(fix.command)
    assert having("READY", shop.states("sales")) == HELD
    shop("update", "sales", "--no-load")
    group = shop.status().groups["sales"]
    assert group.catch_up, "DDL alone is no catch-up"
    shop.follow(group.tables["sat_customer"].fixes[0].command)
    assert set(shop.states("sales").values()) == {"OK"}
    assert not shop.status().groups["sales"].catch_up


def test_a_change_of_kind_has_one_answer(shop):
    shop.sql("DROP TABLE orders", "CREATE TABLE orders (order_id integer PRIMARY KEY, amount date)")
    for printed in (shop("harvest", "sales"), shop("history", "show"), shop("gate", "sales", exits=1)):
        assert "BLOCKING" in printed and "WARNING" not in printed
    assert shop.contract("orders").schema.issues[0].fixes[0].action == "convert"
    shop.follow(shop.contract("orders").schema.issues[0].fixes[1].command)
    assert shop.contract("orders").state == "OK"
    assert "ACKNOWLEDGED" in shop("history", "changes", "orders")


def test_a_refresh_shows_at_once_and_a_contract_from_elsewhere_is_not_checked(shop):
    shop("harvest", "sales")
    shop.sql("ALTER TABLE orders ADD COLUMN note text")
    before = (shop.home / "data/ops.sqlite").read_bytes()
    shop("catalog", "refresh", "orders")
    assert shop.contract("orders").state == "OK"
    (shop.home / "data/ops.sqlite").write_bytes(before)  # as if a colleague had refreshed it
    assert shop.contract("orders").state == "NOT CHECKED"


def test_a_rule_is_not_measured_until_it_is(shop):
    assert shop.contract("customer").quality.reason == "1 rule, not measured."
    shop("update", "sales")
    shop.edit("hopcat.yaml", "not_null: [name]", "not_null: [name, fax]")
    quality = shop.contract("customer").quality
    assert (quality.state, quality.reason) == ("NOT MEASURED", "2 rules, 0 broken, 1 not measured.")
    shop("quality", "sales", exits=1)
    shop("update", "care")
    assert shop.contract("customer").reason.startswith("customer.fax breaks the quality rule")
    assert having("HELD", shop.states("sales")) == ["hub_customer", *HELD]
    assert set(shop.states("care").values()) == {"OK"}


def test_a_broken_group_hides_no_other_and_nothing_is_opened(shop):
    shop.sql("ALTER TABLE customer DROP COLUMN email")
    shop("update", "care", exits=1)
    shop.edit("sales.yaml", "hubs:", "hbus:")
    for name in ("crm.sqlite", "data/warehouse.duckdb"):
        (shop.home / name).write_text("not a database")
    document = shop("status", "--json")
    assert {name: group["state"] for name, group in document["groups"].items()} == {
        "sales": "BROKEN",
        "care": "HELD",
    }
    assert "hbus" in document["groups"]["sales"]["reason"]
    message = shop.contract("customer").reason
    assert "Nothing reads it" not in message and "'sales' cannot be opened" in message


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_a_hold_outlasts_many_loads_and_pruning(shop, database, dialect):
    shop.edit("hopcat.yaml", "connections:", f"connections:\n  ops: {database(dialect).url}")
    shop.sql("ALTER TABLE customer ADD COLUMN born date")
    shop("update", "care", exits=1)
    with open_ops(shop.project) as ops:
        for _ in range(25):
            load_id = loads.start_load(ops, group="care", load_date=now())
            loads.finish_load(
                ops, load_id, "SUCCESS", [LoadedTable("hub_caller", "dv", "care", "hub", "LOADED")]
            )
    shop.sql("ALTER TABLE customer DROP COLUMN born")
    shop("harvest", "sales")
    assert shop.states("care") == {"hub_caller": "OK", "sat_caller": "READY"}
    assert shop("history", "prune", "--older-than", "0", "--json")["loads"] == 24
    assert shop.states("care") == {"hub_caller": "OK", "sat_caller": "READY"}


@pytest.mark.parametrize("cause", ["drift", "quality"])
def test_history_without_the_newer_tables_is_read_whole(shop, cause):
    """As 0.1.0 left it, and as Hop stores a harvest."""
    shop("update", "sales")
    shop.sql(
        "ALTER TABLE customer DROP COLUMN email" if cause == "drift" else "UPDATE customer SET name = NULL"
    )
    shop("harvest", "sales")
    shop("update", "sales", exits=1)
    before = shop.states("sales"), shop.contract("customer").reason
    ops_sql(shop, *(f"DROP TABLE hopcat_{name}" for name in ("look", "load_hold", "rule_outcome")))
    ops_sql(shop, "UPDATE hopcat_format SET version = 1")
    assert (shop.states("sales"), shop.contract("customer").reason) == before
    shop("update", "sales", exits=1)


def test_history_that_cannot_be_read_is_a_problem_of_its_own(shop):
    shop("harvest", "sales")
    ops_sql(shop, "UPDATE hopcat_format SET version = 99")
    status = shop.status()
    assert "A later hopcat" in status.unreadable
    assert {group.state for group in status.groups.values()} == {"NOT CHECKED"}


def test_loads_of_a_table_are_found_by_the_name_that_update_prints(shop):
    shop.edit("care.yaml", "hubs:", "schema: desk\nhubs:")
    shop("update", "care")
    for name in ("sat_caller", "desk.SAT_caller"):
        [load] = shop("history", "loads", "--table", name, "--json")
        assert [table["table"] for table in load["tables"]] == ["desk.sat_caller"]
    assert "Did you mean 'sat_caller'" in shop("history", "loads", "--table", "sat_calller", exits=2)


def test_a_load_that_cannot_open_its_warehouse_shows_as_failed(shop):
    shop("update", "care")
    (shop.home / "data/warehouse.duckdb").write_text("not a database")
    shop("update", "care", exits=1)
    group = shop.status().groups["care"]
    [issue] = group.issues
    assert (group.state, issue.label, issue.holds) == ("FAILED", "FAILED", ["hub_caller", "sat_caller"])
    assert "warehouse" in issue.cause and group.tables["hub_caller"].row_count == 1


def test_a_held_delivery_shows_until_it_is_confirmed(shop):
    shop.edit("care.yaml", "attributes: [name]", "attributes: [name, email]")
    shop.sql(*(f"INSERT INTO customer VALUES ({key}, 'Bo', 'bo@example.org', NULL)" for key in range(2, 40)))
    shop("update", "care")
    shop.sql("UPDATE customer SET email = NULL")
    loaded = shop("update", "care", "--json", exits=1)
    assert (loaded["status"], [table["status"] for table in loaded["tables"]]) == ("HELD", ["HELD"] * 2)
    assert shop("update", "care", exits=1).count("--confirm customer") == 1
    shop("harvest", "care")
    status, contract = shop.status(), shop.contract("customer")
    assert (contract.state, contract.schema.state, status.groups["care"].catch_up) == ("HELD", "OK", "")
    assert "39" in contract.reason
    shop.follow(status.groups["care"].tables["hub_caller"].fixes[0].command)
    assert (shop.contract("customer").content, set(shop.states("care").values())) == (None, {"OK"})


def test_an_undone_load_is_not_caught_up(shop):
    shop("update", "sales", "--load-date", "2024-01-01")
    shop.sql("ALTER TABLE customer DROP COLUMN email", "INSERT INTO orders VALUES (2, 20)")
    shop("update", "sales", "--load-date", "2024-01-02", exits=1)
    shop("undo", "sales", "--yes")
    shop.sql("ALTER TABLE customer ADD COLUMN email text")
    shop("harvest", "sales")
    group = shop.status().groups["sales"]
    table = group.tables["sat_order"]
    assert (table.state, table.row_count, group.load.state, group.catch_up) == ("UNDONE", 1, "UNDONE", "")
    assert table.reason == "Its last load was taken back. It is as of 2024-01-01 00:00 again."
    shop.follow(table.fixes[0].command)
    assert set(shop.states("sales").values()) == {"OK"}


def test_a_wave_shows_even_where_no_history_is_kept(shop):
    shop.edit("hopcat.yaml", "quality: {", "harvest: {history: false}\n    quality: {history: false, ")
    shop.sql("ALTER TABLE orders DROP COLUMN amount", "UPDATE customer SET name = NULL")
    assert not list(run_wave(shop.models("sales")))[-1].passed
    assert (shop.contract("orders").schema.state, shop.contract("customer").quality.state) == (
        "BLOCKING",
    ) * 2
    assert shop("history", "runs", "--json") == []

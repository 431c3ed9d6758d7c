"""Drift on real servers."""

import shutil
import socket
import threading
import uuid

import pytest
from drift.helpers import harvest_all, kinds, open_shop
from hypothesis import given, settings
from hypothesis import strategies as st
from support import crm_project

from hopcat_core.catalog import open_catalog
from hopcat_core.catalog.stored import contract_of, record_of
from hopcat_core.definitions import discover_tables
from hopcat_core.harvest import apply_harvest

BOTH = [
    ("varchar(50)", "varchar(150)", "widens"),
    ("varchar(50)", "varchar(200)", "widens"),
    ("varchar(50)", "varchar(255)", "widens"),
    ("varchar(255)", "varchar(50)", "narrows"),
    ("decimal(10,2)", "decimal(10,4)", "narrows"),
    ("decimal(10,2)", "decimal(12,4)", "widens"),
    ("decimal(10,2)", "numeric(10,2)", None),
    ("integer", "bigint", "widens"),
    ("integer", "varchar(20)", "changes kind"),
]
RETYPES = {
    "postgresql": [
        *BOTH,
        ("timestamp", "date", "narrows"),
        ("timestamp", "timestamptz", "changes kind"),
        ("timestamp(6)", "timestamp(3)", "narrows"),
        ("inet", "cidr", "changes kind"),
        ("integer[]", "text[]", "changes kind"),
        ("integer NOT NULL", "integer", "widens"),
    ],
    "mysql": [
        *BOTH,
        ("int", "int unsigned", "narrows"),
        ("datetime", "date", "narrows"),
        ("int", "int NOT NULL", "narrows"),
    ],
}


@pytest.mark.parametrize("dialect", RETYPES)
def test_each_change_of_type_is_one_change_with_its_direction(home, database, dialect):
    db, cases = database(dialect), RETYPES[dialect]

    def create(side):
        columns = ", ".join(f"c{i} {case[side]}" for i, case in enumerate(cases))
        db.sql("DROP TABLE IF EXISTS t", f"CREATE TABLE t ({columns})")

    create(0)
    discover_tables(project := crm_project(home, db.url), "crm")
    assert harvest_all(project).changes == []
    create(1)
    changes = [(c.change_kind, c.field_name, c.direction) for c in harvest_all(project).changes]
    assert changes == [("CHANGED", f"c{i}", way) for i, (_, _, way) in enumerate(cases) if way]


TYPES = {
    "postgresql": "smallint,integer,bigint,real,text,char(5),varchar(5),varchar(20),numeric(9),numeric,date,"
    "time,timestamp,timestamptz,boolean,uuid,bytea,jsonb,inet,integer[]",
    "mysql": "smallint,int,int unsigned,bigint,float,double,text,char(5),varchar(5),varchar(20),decimal(9),"
    "date,time,datetime,datetime(3),blob,varbinary(5),binary(5)",
}


@pytest.mark.slow
@pytest.mark.parametrize("dialect", TYPES)
def test_random_schema_changes_come_back_exactly(tmp_path, database, dialect):
    db = database(dialect)
    db.sql("CREATE TABLE p (id integer PRIMARY KEY)", "CREATE TABLE q (id integer PRIMARY KEY)")
    column = st.tuples(st.sampled_from(TYPES[dialect].split(",")), st.booleans())
    columns = st.dictionaries(st.sampled_from("abcdefgh"), column, max_size=7)
    keys = st.tuples(st.sampled_from(["", "k1", "k1,k2", "k2,k1"]), st.sampled_from(["", "p", "q"]))

    def create(columns, primary, parent):
        parts = ["k1 integer NOT NULL", "k2 integer NOT NULL"]
        parts += [f"{name} {type_}{' NOT NULL' * required}" for name, (type_, required) in columns.items()]
        parts += [f"PRIMARY KEY ({primary})"] * bool(primary)
        parts += [f"CONSTRAINT fk FOREIGN KEY (k2) REFERENCES {parent} (id)"] * bool(parent)
        db.sql("DROP TABLE IF EXISTS t", f"CREATE TABLE t ({', '.join(parts)})")

    @settings(max_examples=25)
    @given(columns, columns, st.sets(st.sampled_from("abcdefgh")), keys, keys)
    def check(before, edits, dropped, old_keys, new_keys):
        after = {name: each for name, each in (edits | before | edits).items() if name not in dropped}
        expected = [("REMOVED", name) for name in before if name not in after]
        expected += [("ADDED", name) for name in after if name not in before]
        expected += [("CHANGED", name) for name in before if after.get(name, before[name]) != before[name]]
        expected += [("PRIMARY_KEY_CHANGED", None)] * (old_keys[0] != new_keys[0])
        if old_keys[1] != new_keys[1]:
            what = "ADDED" if not old_keys[1] else "CHANGED" if new_keys[1] else "REMOVED"
            expected.append((f"FOREIGN_KEY_{what}", "k2"))
        shutil.rmtree(tmp_path / "p", ignore_errors=True)
        create(before, *old_keys)
        discover_tables(project := crm_project(tmp_path / "p", db.url), "crm", tables=["t"])
        create(after, *new_keys)
        run = harvest_all(project, history=False)
        assert sorted(kinds(run), key=str) == sorted(expected, key=str)
        apply_harvest(project, run, fields=True)
        assert harvest_all(project, history=False).changes == []

    check()


def test_columns_that_differ_in_case_are_two_fields(home, database):
    db = database("postgresql")
    db.sql('CREATE TABLE t ("a" integer, "A" text)')
    discover_tables(project := crm_project(home, db.url), "crm")
    assert harvest_all(project).changes == []
    db.sql('ALTER TABLE t DROP COLUMN "A"')
    assert kinds(harvest_all(project)) == [("REMOVED", "A")]


def test_foreign_keys(home, database):
    shop = open_shop(home, db := database("postgresql"))
    project = shop.models.project

    def changes(*statements):
        db.sql(*statements)
        return [
            (c.change_kind, c.severity, c.expected_detail, c.actual_detail)
            for c in harvest_all(project).changes
        ]

    catalog = open_catalog(project)
    orders = record_of(catalog.find("orders"))
    orders.physical_table.schema_name = orders.fields[1].fk_referenced_schema = ""
    catalog.put([contract_of(orders)])
    assert changes("SELECT 1") == []
    was = "fk_buyer (customer_id → customer(customer_id))"
    assert changes("ALTER TABLE orders RENAME CONSTRAINT fk_buyer TO fk") == [
        ("FOREIGN_KEY_CHANGED", "WARNING", was, "fk (customer_id → customer(customer_id))")
    ]
    assert changes("ALTER TABLE orders DROP CONSTRAINT fk") == [
        ("FOREIGN_KEY_REMOVED", "BLOCKING", was, None)
    ]
    elsewhere = changes(
        "CREATE SCHEMA old CREATE TABLE customer (customer_id integer PRIMARY KEY)",
        "ALTER TABLE orders ADD CONSTRAINT fk_buyer FOREIGN KEY (customer_id) REFERENCES old.customer",
        "ALTER TABLE orders ADD FOREIGN KEY (order_id) REFERENCES product",
        "ALTER TABLE product ADD FOREIGN KEY (product_id) REFERENCES customer",
    )
    assert [each[:2] for each in elsewhere] == [
        ("FOREIGN_KEY_CHANGED", "BLOCKING"),
        ("FOREIGN_KEY_ADDED", "WARNING"),
        ("FOREIGN_KEY_ADDED", "INFO"),
    ]
    assert [subject.in_sync for subject in harvest_all(project).subjects] == [True, False, True]


def test_gone_and_forbidden_are_not_removals(home, database, hopcat):
    shop, role = open_shop(home, db := database("postgresql"), hopcat), f"hopcat_{uuid.uuid4().hex[:8]}"
    db.sql(f"CREATE ROLE {role} LOGIN", f"GRANT SELECT ON orders TO {role}", "DROP TABLE product")
    try:
        db.sql(f"GRANT SELECT (customer_id, name) ON customer TO {role}")
        shop.db = type(db)(f"postgresql://{role}@{db.url.rpartition('@')[2]}")
        shop.configure()
        run, report = shop("harvest", "--json"), shop("gate", "--json", exits=1)
    finally:
        db.sql(f"DROP OWNED BY {role}", f"DROP ROLE {role}")
    assert (run["status"], run["changes"]) == ("PARTIAL", [])
    states = [(each["discovery_status"], each["cause"]) for each in run["subjects"]]
    assert states == [("ERROR", "forbidden"), ("OK", ""), ("UNAVAILABLE", "gone")]
    assert [each["cause"] for each in report["findings"]] == ["forbidden", "gone"]
    assert "not permitted" in report["findings"][0]["detail"]


def test_a_connection_that_drops_is_unavailable(shop):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(10)
        hang_up = threading.Thread(target=lambda: server.accept()[0].close())
        hang_up.start()
        port = server.getsockname()[1]
        shop.db.url = f"postgresql://reader:hunter2x@127.0.0.1:{port}/crm?sslmode=disable&gssencmode=disable"
        shop.configure()
        printed = shop("harvest", "--report", "r.md", "--fail-on-discovery-errors", exits=1)
        hang_up.join()
    assert printed.count("Cannot connect") == 1
    run = shop("history", "show", "--json")
    assert (run["status"], run["changes"]) == ("FAILED", [])
    assert {(s["discovery_status"], s["cause"]) for s in run["subjects"]} == {("UNAVAILABLE", "unreachable")}
    kept = printed.encode() + (shop.home / "r.md").read_bytes() + (shop.home / "data/ops.sqlite").read_bytes()
    assert b"hunter2x" not in kept


@pytest.mark.parametrize("dialect", ["postgresql", "mysql", "sqlite", "duckdb"])
def test_a_key_declared_for_a_keyless_table_or_view_is_no_drift(home, database, dialect):
    db = database(dialect)
    db.sql("CREATE TABLE t (id integer NOT NULL)", "CREATE VIEW v AS SELECT id FROM t")
    records = list(map(record_of, discover_tables(project := crm_project(home, db.url), "crm")))
    for record in records:
        record.fields[0].primary_key_position = 1
    open_catalog(project).put(map(contract_of, records))
    run = harvest_all(project)
    assert run.changes == []
    for fields in (False, True):
        assert apply_harvest(project, run, fields=fields) == []

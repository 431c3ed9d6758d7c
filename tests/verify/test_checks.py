"""Each check finds a table that was edited by hand, and none finds what a model allows."""

import pytest
from lab import Lab
from support import write
from upgrade.archives import restore

from hopcat_core import load_group, open_project
from hopcat_core.verify import verify

DAY_2 = "TIMESTAMP '2024-01-02 00:00:00'"
EDITS = [  # of the shop after its third day: the statement, and the checks that its table then fails
    ("UPDATE hub_order SET order_id = 99 WHERE order_id = 10", {"wrong hash"}),
    ("UPDATE lnk_order SET customer_hk = 'x' WHERE load_date > DAY_2", {"wrong hash"}),
    ("DELETE FROM hub_product WHERE sku = 'ink'", {"missing row"}),
    ("INSERT INTO sat_phone SELECT * FROM sat_phone WHERE number = '222'", {"duplicate key"}),
    ("UPDATE sat_customer SET city = 'x' WHERE city = 'Rome'", {"different row"}),
    ("UPDATE sat_price SET price = 2 WHERE price = 3", {"different row"}),
    ("DELETE FROM sat_state WHERE state = 'shipped'", {"different row"}),
    ("DELETE FROM sts_price WHERE record_status = 'DELETED'", {"wrong status", "orphan"}),
    ("UPDATE ref_country SET name = 'x' WHERE code = 'NO'", {"missing row", "extra row"}),
    (
        "UPDATE customer_history SET valid_to = valid_to + INTERVAL '1 hour' * (version - 2) "
        "FROM (VALUES ('Oslo', 3), ('Bern', 1)) AS v (city, version) WHERE v.city = customer_history.city",
        {"overlap", "gap", "stale version"},  # the last for the edit of its satellite
    ),
    ("UPDATE pit_customer SET sat_customer_ldts = DAY_2", {"wrong pointer"}),
    ("UPDATE dim_tier SET is_current = TRUE, valid_to = DAY_2 WHERE version = 1",
     {"overlap", "gap", "current row"}),
    ("UPDATE dim_city SET city = 'x', city_key = 1 WHERE customer_id = 2",
     {"duplicate key", "different row"}),
    ("UPDATE fct_orders SET customer_key = 4 WHERE order_id = 10", {"missing row", "extra row"}),
    ("UPDATE fct_payments SET customer_key = 77 WHERE payment_id = 102", {"dangling key", "missing row"}),
    ("DELETE FROM fct_stock", {"missing row"}),
]  # fmt: skip
RECIPES = [
    "{}",
    "{algorithm: sha1, form: binary, casing: upper, trim: true, prefix: p, suffix: s}",
    "{algorithm: sha512, composed: true, delimiter: ';', placeholder: '-'}",
    "{style: hop, form: string, casing: upper, trim: true}",
    "{style: hop, form: binary, casing: lower}",
]
VAULT = """
    schema: v{n}
    hash: {recipe}
    ghost_rows: [unknown, invalid]
    hubs:
      hub_pair{n}: {{key: [a, b], sources: [things]}}
      hub_joined{n}: {{key: [ab], sources: [{{things: [a, b]}}]}}
    links:
      lnk{n}: {{hubs: [hub_pair{n}, hub_joined{n}], dependent_keys: [c], sources: [things]}}
"""


def findings(home, **options):
    result = verify(load_group(open_project(home)), **options)
    found = {}
    for finding in result.findings:
        found.setdefault(finding.table, set()).add(finding.check)
    assert result.passed == (not found)
    return found


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_edited_tables_are_found(dialect, home, database, monkeypatch):
    warehouse = restore("shop", dialect, home, database, monkeypatch)
    assert findings(home, sources=True) == {}
    warehouse.sql(*(edit.replace("DAY_2", DAY_2) for edit, _ in EDITS))
    found = findings(home, sources=True)
    expected = {edit.split()[1 if edit.startswith("UPDATE") else 2]: checks for edit, checks in EDITS}
    expected["sat_price"] = expected["sat_price"] | {"orphan"}
    downstream = {"order_facts": {"missing row", "extra row"}, "fct_visits": {"dangling key"}}
    assert found == expected | downstream


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_every_recipe_is_computed_again(dialect, home, database):
    lab = Lab(home, database(dialect))
    rows = [(1, " Straße ", "2024-01-01"), (None, "x", None), (2, None, "2024-02-02"), (3, "^^|", None)]
    lab.table("things", "a int, b text, c date", rows)
    models = {f"v{n}.yaml": VAULT.format(n=n, recipe=recipe) for n, recipe in enumerate(RECIPES)}
    write(home, models)
    lab.models(group=f"data_vault: [{', '.join(models)}]")
    lab.load(1)
    assert findings(home, sources=True) == {}

    edits = {"hub_pair": "a = 9 WHERE a = 1", "hub_joined": "ab = '9' || ab", "lnk": "c = NULL"}
    edited = {f"v{n}.{table}{n}": edit for n in range(len(RECIPES)) for table, edit in edits.items()}
    lab.warehouse.sql(*(f"UPDATE {table} SET {edit}" for table, edit in edited.items()))
    assert findings(home) == {table: {"wrong hash"} for table in edited}


def test_under_pass_a_key_may_come_before_its_hub(home, database, hopcat):
    lab = Lab(home, database("duckdb"))
    lab.table("customer", "customer_id int", [(1,)])
    lab.table("orders", "order_id int, customer_id int", [(10, 1), (11, 2), (12, None)])
    lab.models("""
        hubs:
          hub_customer: {key: customer_id, sources: customer}
          hub_order: {key: order_id, sources: orders}
        links:
          lnk: {hubs: [hub_order, hub_customer], sources: {orders: {hub_customer: customer_id}}}
    """)
    assert "hub_order is not in the warehouse yet" in hopcat(home, "verify")
    assert findings(home, sources=True) == {
        name: {"not loaded"} for name in ("hub_customer", "hub_order", "lnk")
    }
    lab.load(1)
    assert "customer_hk is not in hub_customer: 1. The orphan policy" in hopcat(home, "verify", "--sources")
    lab.warehouse.sql("DELETE FROM hub_order WHERE order_id = 10")
    assert findings(home) == {"lnk": {"orphan"}}


def test_each_orphan_policy_maps_the_source_as_the_load_did(home, database):
    lab = Lab(home, database("duckdb"))
    lab.table("customer", "customer_id int", [(1,)])
    lab.table("orders", "order_id int, customer_id int", [(10, 1), (11, 2), (12, None)])
    policies = ("sentinel", "quarantine")
    sources = "{orders: {hub_customer: customer_id}}"
    links = (f"{p}: {{hubs: [hub_order, hub_customer], orphans: {p}, sources: {sources}}}" for p in policies)
    satellites = (
        f"of_{p}: {{parent: {p}, source: orders, attributes: order_id}}, "
        f"sat_{p}: {{parent: hub_customer, source: orders, key: customer_id, orphans: {p}}}"
        for p in policies
    )
    lab.models(f"""
        hubs:
          hub_customer: {{key: customer_id, sources: customer}}
          hub_order: {{key: order_id, sources: orders}}
        links: {{{", ".join(links)}}}
        satellites: {{{", ".join(satellites)}}}
    """)
    lab.load(1)
    assert findings(home, sources=True) == {}
    lab.fill("customer", [(1,), (2,)])
    lab.load(2, tables=("hub_customer",))
    behind = {prefix + policy for prefix in ("", "of_", "sat_") for policy in policies}
    assert set(findings(home, sources=True)) == behind


def test_a_late_row_that_the_load_rightly_passed_over_is_no_difference(home, database):
    lab = Lab(home, database("duckdb"))
    for name in ("first", "second"):
        lab.table(name, "id int, seq int, a text", [(1, 5, name)])
    lab.models(
        "hubs: {hub: {key: id, sources: second}}\n"
        "satellites: {sat: {parent: hub, source: second, order_by: seq}}\n"
        "references: {ref: {key: id, mode: merge, sources: [first, second]}}",
        dm="dimensions: {dim: {source: second, key: id, order_by: seq, attributes: [a]}}",
    )
    lab.load(1)
    lab.fill("first", [])
    lab.fill("second", [(1, 3, "late"), (2, 1, "new"), (None, 1, "keyless")])
    lab.load(2)
    assert findings(home, sources=True) == {}
    lab.fill("second", [(2, 2, "newer"), (3, 1, "unloaded")])
    result = verify(load_group(open_project(home)), sources=True)
    assert {finding.table: finding.count for finding in result.findings} == {
        "hub": 1,
        "sat": 2,
        "ref": 2,
        "dim": 1,
    }


def test_a_query_is_compared_although_a_field_that_it_does_not_read_is_gone(home, database):
    lab = Lab(home, database("duckdb"))
    lab.table("s", "id int, unread int", [(1, 1)])
    lab.models(bv="tables: {t: {sql: \"SELECT id FROM {{ source('s') }}\"}}")
    lab.load(1)
    lab.source.sql("ALTER TABLE src.s DROP unread", "INSERT INTO src.s VALUES (2)")
    assert findings(home, sources=True) == {"t": {"missing row"}}


def test_an_earlier_event_may_lack_an_attribute_that_came_later(home, database):
    lab = Lab(home, database("duckdb"))
    lab.table("s", "id int, seq int, b text", [(1, 4, "x"), (1, 5, "y")], delivery_type="FULL_SNAPSHOT")
    vault = "hubs: {hub: {key: id, sources: s}}\nsatellites: {sat: {parent: hub, source: s, order_by: seq}}"
    lab.models(vault.replace("seq}", "seq, attributes: seq}"))
    lab.load(1)
    lab.models(vault)
    lab.fill("s", [(1, 4, "x")])
    lab.load(2)
    assert findings(home, sources=True) == {}

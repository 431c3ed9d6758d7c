"""What 0.1.0 stored opens whole, and goes on loading with the right results."""

from collections import Counter
from contextlib import closing
from datetime import datetime

import pytest
from upgrade import shop
from upgrade.archives import restore

from hopcat_core import load_group, open_project

FIRST, LAST = datetime(1900, 1, 1), datetime(9999, 12, 31, 23, 59, 59)
JAN = {day: datetime(2024, 1, day) for day in range(1, 6)}
AFTER_DAY_5 = {
    "SELECT customer_id FROM hub_customer": [(1,), (2,), (3,), (4,), (None,)],
    "SELECT count(*) FROM lnk_order": [(4,)],
    "SELECT code, name FROM ref_country": [("NO", "Norge"), ("IT", "Italy"), ("FR", "France")],
    "SELECT kind, number, load_date FROM sat_phone": [
        ("home", "111", JAN[1]), ("work", "222", JAN[1]), ("home", "333", JAN[2]), ("work", "444", JAN[5]),
    ],
    "SELECT string_agg(seq || state, ' ' ORDER BY load_date) FROM sat_event GROUP BY order_hk": [
        ("1new 2paid 4shipped 5delivered",), ("1new 2paid",),
    ],
    "SELECT string_agg(state, ' ' ORDER BY load_date) FROM sat_state GROUP BY order_hk": [
        ("new paid shipped delivered",), ("new paid",),
    ],
    "SELECT sku, price, s.load_date FROM sat_price s JOIN hub_product USING (product_hk)": [
        ("pen", 2, JAN[1]), ("ink", 9, JAN[1]), ("pen", 3, JAN[2]), ("ink", 8, JAN[5]),
    ],
    "SELECT sku, record_status, s.load_date FROM sts_price s JOIN hub_product USING (product_hk)": [
        ("pen", "ACTIVE", JAN[1]), ("ink", "ACTIVE", JAN[1]), ("ink", "DELETED", JAN[3]),
        ("ink", "ACTIVE", JAN[5]),
    ],
    # The table was loaded when first versions started in 1900, so those of new keys still do.
    "SELECT customer_id, name, city, valid_from, valid_to FROM customer_history": [
        (1, "Ann", "Oslo", FIRST, JAN[2]), (1, "Ann", "Gent", JAN[2], JAN[5]),
        (1, "Anna", "Gent", JAN[5], LAST),
        (2, "Bob", "Rome", FIRST, JAN[5]), (2, "Bob", "Pisa", JAN[5], LAST),
        (3, "Cy", "Bern", FIRST, JAN[3]), (3, "Cy", "Bern", JAN[5], LAST), (4, "Di", "Lyon", FIRST, LAST),
    ],
    """SELECT sat_customer_ldts FROM pit_customer JOIN hub_customer USING (customer_hk)
       WHERE customer_id = 1""": [(JAN[1],), (JAN[2],), (JAN[2],), (JAN[2],)],
    "SELECT city FROM cities": [("Oslo",), ("Gent",), ("Rome",), ("Pisa",), ("Bern",), ("Lyon",)],
    "SELECT customer_key, customer_id, name, city, is_current FROM dim_customer": [
        (0, None, None, None, True), (1, 1, "Anna", "Oslo", False), (2, 2, "Bob", "Rome", False),
        (3, 3, "Cy", "Bern", True), (4, 1, "Anna", "Gent", True), (5, 2, "Bob", "Pisa", True),
        (6, 4, "Di", "Lyon", True),
    ],
    "SELECT tier_key, version, tier, valid_from FROM dim_tier WHERE customer_id = 1": [
        (1, 1, "bronze", datetime(2023, 1, 1)), (3, 2, "silver", datetime(2023, 5, 1)),
        (2, 3, "gold", datetime(2023, 9, 1)),
    ],
    "SELECT customer_id, city, city_prev FROM dim_city WHERE city_key > 0": [
        (1, "Gent", "Oslo"), (2, "Pisa", "Rome"), (3, "Bern", None), (4, "Lyon", None),
    ],
    """SELECT order_id, customer_key, placed_key, gift, size, amount
       FROM fct_orders JOIN dim_flags USING (flags_key)""": [
        (10, 1, 20240101, False, "small", 40), (11, 0, 20240101, True, "large", 150),
        (12, 4, 20240103, False, "small", 60), (13, 6, 20240105, True, "large", 200),
    ],
    "SELECT payment_id, customer_key, amount FROM fct_payments": [
        (100, 1, 40), (101, 2, 15), (102, 4, 60), (103, 6, 5), (104, 5, 30),
    ],
    "SELECT customer_id, page FROM fct_visits JOIN dim_city USING (city_key)": [
        (1, "home"), (1, "home"), (2, "cart"), (3, "help"), (4, "home"),
    ],
    "SELECT sku, quantity FROM fct_stock": [("pen", 4), ("ink", 6), ("cap", 1)],
}  # fmt: skip


def results(warehouse, queries):
    with closing(warehouse.connection.connect(write=True)) as session:
        return {query: Counter(session.execute(query).fetchall()) for query in queries}


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_it_goes_on_loading(dialect, home, database, hopcat, monkeypatch):
    warehouse = restore("shop", dialect, home, database, monkeypatch)
    tables = [table.physical for table in load_group(open_project(home)).tables]
    everything = [f"SELECT * FROM {name}" for name in tables]
    released = results(warehouse, everything)
    hopcat(home, "plan", "--rows")
    hopcat(home, "update", "--load-date=2024-01-04")
    assert warehouse.sql("SELECT state FROM hopcat_state WHERE table_name = 'format'") == [("3",)]
    upgraded = results(warehouse, everything)
    assert [query for query in everything if upgraded[query] != released[query]] == [
        "SELECT * FROM pit_customer"
    ]

    shop.deliver(home, 5)
    hopcat(home, "update", "--load-date=2024-01-05")
    for query, rows in results(warehouse, AFTER_DAY_5).items():
        assert rows == Counter(AFTER_DAY_5[query]), query
    verified = hopcat(home, "verify", "--sources", "--json")
    assert verified["checked"] == tables and verified["notes"] == []

    for before in (upgraded, released):
        hopcat(home, "undo", "--yes")
        assert results(warehouse, everything) == before
    assert "can be undone" in hopcat(home, "undo", "--yes", exits=1)  # 0.1.0 kept no journal
    hopcat(home, "update", "--load-date=2024-01-05")
    for query, rows in results(warehouse, AFTER_DAY_5).items():
        assert rows == Counter(AFTER_DAY_5[query]), query


def test_its_history_catalog_and_data_sets_open(home, database, hopcat, monkeypatch):
    restore("shop", "duckdb", home, database, monkeypatch)
    assert hopcat(home, "verify", "--json")["passed"]
    assert "checked" in hopcat(home, "history", "timeline", "phone")
    assert [run["change_count"] for run in hopcat(home, "history", "runs", "--json")] == [0, 1, 0, 0]
    loads = hopcat(home, "history", "loads", "--json")
    assert [(load["load_date"][:10], load["status"], len(load["tables"])) for load in loads] == [
        (f"2024-01-0{day}", "SUCCESS", 26) for day in (3, 2, 1)
    ]
    sources = sorted((*shop.SNAPSHOTS, *shop.CHANGES, "prices"))
    assert [version["tag"] for version in hopcat(home, "catalog", "versions", "--json")] == ["v1"]
    assert [record["name"] for record in hopcat(home, "catalog", "list", "--tag=v1", "--json")] == sources
    hopcat(home, "gate", "--mode=working-vs-version", "--baseline=v1", "--fail-on=warnings")
    hopcat(home, "gate", "--target-databases", "--target-models", "--fail-on=warnings")
    assert len(hopcat(home, "dataset", "read", "history", "--json")) == 4
    hopcat(home, "dataset", "check", "history", "--table=customer_history")
    for command in ("status", "harvest", "quality", "export site"):
        hopcat(home, *command.split())
    assert len(hopcat(home, "history", "runs", "--json")) == 5


def test_a_hub_that_two_systems_feed_needs_one_more_line(home, database, hopcat, monkeypatch):
    """0.1.0 loaded such a hub without asking. A prefix is no way out, since its rows have none."""
    warehouse = restore("shop", "duckdb", home, database, monkeypatch)
    everything = ["SELECT * FROM hub_product", "SELECT * FROM sat_price"]
    released, vault = results(warehouse, everything), (home / "vault.yaml").read_text()

    def update(said, exits):
        (home / "vault.yaml").write_text(
            vault.replace("sources: [prices]", f"sources: [prices, stock]{said}")
        )
        return " ".join(hopcat(home, "update", "--load-date=2024-01-04", exits=exits).split())

    assert "add `same_keys: true` to the hub, which changes no row" in update("", exits=1)
    assert "keys of prices with no prefix" in update(", key_prefixes: {prices: p, crm: c}", exits=1)
    update(", same_keys: true", exits=0)
    upgraded = results(warehouse, everything)
    assert all(upgraded[query] >= released[query] for query in everything)
    assert upgraded[everything[1]] == released[everything[1]]

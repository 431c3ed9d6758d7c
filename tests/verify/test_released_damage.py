"""`verify` finds what 0.1.0 did wrong. `tests/upgrade/bad_days.py` has the days that led to it."""

import re

from upgrade.archives import restore

STORED = {
    ("hub_device", "split key", 2),
    ("hub_typo", "future load date", 1),
    ("lnk_order_rep", "null key", 6),
    ("sat_order_rep", "null key", 6),
    ("sat_event", "out of order", 1),
    ("customer_history", "stale version", 1),
    ("fct_orders", "dangling key", 2),
    ("fct_sales", "duplicate key", 1),
}
AGAINST_SOURCES = {
    ("lnk_order_rep", "missing row", 2),
    ("sat_order_rep", "different row", 2),
    ("sts_customer", "wrong status", 1),
    ("dim_tier", "different row", 1),
    ("fct_sales", "missing row", 1),
}


def found(document):
    return {(finding["table"], finding["check"], finding["count"]) for finding in document["findings"]}


def test_it_is_found_on_postgresql_by_a_session_that_cannot_write(home, database, hopcat, monkeypatch):
    warehouse = restore("bad_days", "postgresql", home, database, monkeypatch)
    monkeypatch.setenv("ERP_URL", database("mysql").url)
    assert found(hopcat(home, "verify", "crm", "--sources", "--json", exits=1)) == STORED | AGAINST_SOURCES
    warehouse.sql(f"ALTER DATABASE {warehouse.connection.database} SET default_transaction_read_only = on")
    assert found(hopcat(home, "verify", "crm", "--json", exits=1)) == STORED
    assert found(hopcat(home, "verify", "erp", "--json", exits=1)) == {("hub_account", "split key", 2)}


def test_it_is_found_on_duckdb_and_the_advice_mends_it(home, database, hopcat, monkeypatch):
    warehouse = restore("bad_days", "duckdb", home, database, monkeypatch)
    files = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    document = hopcat(home, "verify", "crm", "--sources", "--json", exits=1)
    assert found(document) == STORED | AGAINST_SOURCES | {("hub_basket", "duplicate key", 1)}
    assert files == {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}

    advice = hopcat(home, "verify", "crm", exits=1)
    assert "`hopcat update crm`" in advice
    warehouse.sql(*re.findall(r"Delete them with `(.*?)`", advice), "DELETE FROM sat_event")
    by_hand = {"hub_basket", "hub_device", "hub_typo", "fct_sales"}
    mended = {table for table, *_ in STORED | AGAINST_SOURCES} - by_hand
    hopcat(home, "update", "crm", "--allow-load-date", *(f"--table={name}" for name in mended))
    left = found(hopcat(home, "verify", "crm", "--sources", "--json", exits=1))
    assert {table for table, *_ in left} == by_hand

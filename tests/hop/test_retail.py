"""The corpus's retail project, with only a short hopcat.yaml added."""

import hashlib
import json
import re
import shlex
import shutil
from collections import Counter
from decimal import Decimal

import pytest
from hop.helpers import create, insert, kept_open, read_csv
from support import write

from hopcat_core import load_group, open_project
from hopcat_core.base.sql import quote, quote_all

WAVES = {"initial": "2024-01-01", "2024-02": "2024-02-01", "2024-03": "2024-03-01"}
UPSERTED = ("customer_demo", "customer_contact", "customer_address", "customer_prefs")
APPENDED = (
    "customer_hub", "product", "warehouse", "warehouse_product", "order_header", "order_line", "sales_rep",
    "order_rep", "order_shipment_event",
)  # fmt: skip
SETTINGS = """
    connections:
      CRM: {{url: "{crm}", schema: public}}
      Vault: {vault}
      OPS: sqlite:///data/ops.sqlite
    feeds:
      asn-package-lines: {{file: "files/asn_package_lines_${{WAVE}}.csv"}}
    tables:
      sat_package_line: {{order_by: [package_id, line_number]}}
"""


class Retail:
    def __init__(self, home, crm, vault, hopcat, monkeypatch):
        self.home, self.crm, self.vault, self.hopcat, self.monkeypatch = home, crm, vault, hopcat, monkeypatch
        write(home, {"hopcat.yaml": SETTINGS.format(crm=crm.url, vault=vault.url)})
        crm.sql("CREATE SCHEMA IF NOT EXISTS public", *map(self._create, UPSERTED + APPENDED))

    def _create(self, table):
        path = self.home / f"work/edw-catalog/hop/retail-example/sources/E2E-{table.replace('_', '-')}.json"
        fields = json.loads(path.read_text())["dvSource"]["fields"]
        key = sorted((f["primaryKeyPosition"], f["name"]) for f in fields if f.get("primaryKeyPosition"))
        columns = create(f"public.{table}", {field["name"]: sql_type(field) for field in fields})
        return columns[:-1] + f", PRIMARY KEY ({', '.join(name for _, name in key)})" * bool(key) + ")"

    def rows(self, table, waves=WAVES):
        return [row for wave in waves for row in read_csv(self.home / f"files/{table}_{wave}.csv")]

    def deliver(self, wave):
        self.monkeypatch.setenv("WAVE", wave)
        statements = []
        for table in UPSERTED + APPENDED:
            rows = self.rows(table, [wave])
            if rows and table in UPSERTED:
                keys = ", ".join(row["customer_id"] for row in rows)
                statements.append(f"DELETE FROM public.{table} WHERE customer_id IN ({keys})")
            statements += insert(f"public.{table}", rows)
        self.crm.sql(*statements)

    def update(self, load_date, exits=0):
        return self.hopcat(self.home, "update", "--load-date", load_date, exits=exits)

    def content(self):
        tables = load_group(open_project(self.home)).tables
        with kept_open(self.vault):
            return {t.name: Counter(self.vault.sql(f"SELECT * FROM {quote(t.physical)}")) for t in tables}

    def count(self, relation):
        return self.vault.sql(f"SELECT count(*) FROM {relation}")[0][0]


def sql_type(field):
    length, precision = (int(field[key] or 0) for key in ("length", "precision"))
    return {
        1: f"numeric({length},{precision})",
        2: f"varchar({length})",
        3: "timestamp",
        5: "smallint" if length < 5 else "integer" if length < 10 else "bigint",
        9: "timestamp",
    }[field["hopType"]]


@pytest.fixture(params=["duckdb", "postgresql"])
def retail(request, corpus_project, database, hopcat, monkeypatch):
    crm, vault = database(request.param), database(request.param)
    return Retail(corpus_project("retail-example"), crm, vault, hopcat, monkeypatch)


def day_key(text):
    return text and int(text[:10].replace("-", ""))


def assert_reconciles(retail, waves):
    orders, lines, sql = (
        retail.rows("order_header", waves),
        retail.rows("order_line", waves),
        retail.vault.sql,
    )
    facts = sql(
        "SELECT f.order_hk, h.customer_id, f.order_date_key, f.shipping_date_key, f.total_amount "
        "FROM f_orders f LEFT JOIN hub_customer h ON h.customer_hk = f.customer_hk"
    )
    assert Counter((*row[:-1], Decimal(str(row[-1]))) for row in facts) == Counter(
        (
            o["order_id"], int(o["customer_id"]), day_key(o["order_date"]), day_key(o["shipping_date"]),
            Decimal(o["total_amount"]),
        )
        for o in orders
    )  # fmt: skip
    facts = sql(
        "SELECT f.order_id, h.product_id, f.line_number, f.quantity, f.unit_price "
        "FROM f_order_lines f LEFT JOIN hub_product h ON h.product_hk = f.product_id"
    )
    assert Counter((*row[:2], *(Decimal(str(each)) for each in row[2:])) for row in facts) == Counter(
        (e["order_id"], e["product_id"], *(Decimal(e[k]) for k in ("line_number", "quantity", "unit_price")))
        for e in lines
    )
    for fact, column, dimension, key in (
        ("f_orders", "customer_hk", "d_customer", "customer_hk"),
        ("f_orders", "d_orders_junk_key", "d_orders_junk", "orders_junk_hk"),
        ("f_orders", "order_date_key", "d_date", "date_key"),
        ("f_order_lines", "product_id", "d_product", "product_hk"),
        ("f_pit_inventory", "product_hk", "d_product", "product_hk"),
        ("f_pit_inventory", "warehouse_id", "d_warehouse", "warehouse_id"),
    ):
        assert retail.count(f"{fact} WHERE {column} NOT IN (SELECT {key} FROM {dimension})") == 0, (
            fact,
            column,
        )
    segments = {int(row["customer_id"]): row["segment"] for row in retail.rows("customer_demo", waves)}
    current = sql("SELECT customer_id, cust_segment FROM d_customer WHERE x_is_current AND customer_id > 0")
    assert sorted(current) == sorted(segments.items())
    events = {
        row["message_id"]: json.loads(row["payload"])["location"]["city"]
        for row in retail.rows("order_shipment_event", waves)
    }
    tracked = (
        "SELECT message_id, city FROM sat_order_shipment JOIN hub_order_shipment USING (order_shipment_hk)"
    )
    assert sorted(sql(tracked)) == sorted(events.items())


@pytest.mark.slow
def test_three_waves_reconcile_and_a_rerun_changes_nothing(retail):
    for number, (wave, load_date) in enumerate(WAVES.items(), 1):
        retail.deliver(wave)
        assert "PASS: 15 sources" in retail.update(load_date)
        with kept_open(retail.vault):
            assert_reconciles(retail, list(WAVES)[:number])
    assert "no findings" in retail.hopcat(retail.home, "verify", "--sources")
    before = retail.content()
    assert set(retail.vault.sql("SELECT d_orders_junk_key FROM f_orders")) == {
        ("46-7-123-62-197-147-42-195-207-145-78-189-242-66-180-238",)
    }
    for load_date in ("2024-03-01", "2024-03-02"):
        retail.update(load_date)
        after = retail.content()
        assert [name for name in before if before[name] != after[name]] == []


# What Hop's DDL gives where hopcat's differs: measures and numbers without a length are doubles,
# dates are timestamps, and the keys that a dimension takes from its source are unbounded text.
HOP_TYPES = {
    "sat_package_line": {"line_number": "float8", "quantity": "float8", "ship_date": "timestamp"},
    "d_date": {"full_date": "timestamp"},
    "d_customer": {"customer_hk": "text"},
    "d_order": {"order_hk": "text"},
    "d_product": {"product_hk": "text"},
    "d_orders_junk": dict.fromkeys(("j1", "j2", "j3"), "text"),
    "f_orders": {"total_amount": "float8", "order_hk": "text", "customer_hk": "text"},
    "f_order_lines": dict.fromkeys(("discount_pct", "line_number", "quantity", "unit_price"), "float8"),
    "f_pit_inventory": {"stock_qty": "float8", "reorder_point": "float8", "product_hk": "text"},
}
FACTS = ("f_orders", "f_order_lines", "f_pit_inventory")


def leave_as_hop_would(retail):
    """Only the models' tables, in Hop's types, after two runs of Hop on the first wave."""
    tables, sql = load_group(open_project(retail.home)).tables, retail.vault.sql
    views = [table for table in tables if table.kind == "sql"]
    stored = [table.physical for table in tables if table not in views]
    columns = {}
    for schema, table, name in sql(
        "SELECT table_schema, table_name, column_name FROM information_schema.columns "
        "WHERE table_schema NOT IN ('information_schema', 'pg_catalog') ORDER BY ordinal_position"
    ):
        own = HOP_TYPES.get(table, {}).get(name)
        columns.setdefault((schema, table), []).append(
            f"CAST({name} AS {own}) AS {name}" if own else quote(name)
        )
    copies = [
        f"CREATE TABLE hop_{t} AS SELECT {', '.join(c)} FROM {t}"
        for (_, t), c in columns.items()
        if t in stored
    ]
    sql(
        *(f"DROP VIEW {view.physical}" for view in views),
        *copies,
        *(f"DROP TABLE IF EXISTS {quote(*each)} CASCADE" for each in reversed(columns)),
        *(f"ALTER TABLE hop_{table} RENAME TO {table}" for table in stored),
        *(f"CREATE VIEW {view.physical} AS {view.query.sql}" for view in views),
        "DELETE FROM d_customer WHERE customer_id IS NULL",
        "DELETE FROM d_order WHERE order_id IS NULL",
        "DELETE FROM d_product WHERE product_id IS NULL",
        "DELETE FROM d_orders_junk WHERE j1 IS NULL",
        "UPDATE f_order_lines SET product_id = h.product_id FROM hub_product h "
        "WHERE h.product_hk = f_order_lines.product_id",
        *(f"INSERT INTO {fact} SELECT * FROM {fact}" for fact in FACTS),
    )
    shutil.rmtree(retail.home / "data")


@pytest.mark.slow
def test_a_warehouse_that_hop_loaded_is_continued_without_a_duplicate(retail):
    retail.deliver("initial")
    retail.update("2024-01-01")
    leave_as_hop_would(retail)
    digest = "-".join(map(str, hashlib.md5(b"1").digest()))
    assert retail.vault.sql("SELECT customer_hk FROM hub_customer WHERE customer_id = 1") == [(digest,)]
    before = retail.content()

    output = retail.update("2024-01-15", exits=1)
    after = retail.content()
    for fact in FACTS:
        assert re.search(rf"{fact}: .*mode", output), output
    grown = {
        name: sum((after[name] - before[name]).values()) for name in before if after[name] != before[name]
    }
    assert set(grown.values()) <= {1} and all(name.startswith("d_") for name in grown), "only unknown members"

    with (retail.home / "hopcat.yaml").open("a") as file:
        file.writelines(f"  {fact}: {{mode: replace}}\n" for fact in FACTS)
    retail.deliver("2024-02")
    retail.update("2024-02-01")
    with kept_open(retail.vault):
        assert_reconciles(retail, ["initial", "2024-02"])
        for table in load_group(open_project(retail.home)).tables:
            if key := table.primary_key:
                repeats = f"(SELECT 1 FROM {table.physical} GROUP BY {quote_all(key)} HAVING count(*) > 1) q"
                assert retail.count(repeats) == 0, table.name


@pytest.mark.parametrize("retail", ["postgresql"], indirect=True)
def test_the_gates_fix_carries_a_wider_column_into_hops_model(retail):
    retail.deliver("initial")
    retail.update("2024-01-01")
    model = retail.home / "models/retail-360.hdv"
    before = model.read_text().splitlines()
    retail.crm.sql(
        "ALTER TABLE customer_contact ALTER email TYPE varchar(120)",
        "UPDATE customer_contact SET email = repeat('x', 120) WHERE customer_id = 1",
    )
    findings = retail.hopcat(retail.home, "gate", "--json")["findings"]
    for command in (c for each in findings if each["field"] == "email" for c in each["fix"].split(" && ")):
        retail.hopcat(retail.home, *shlex.split(command)[1:])
    retail.update("2024-01-02")
    assert retail.count("sat_customer_contact WHERE length(email) = 120") == 1
    changed = [
        pair for pair in zip(before, model.read_text().splitlines(), strict=True) if pair[0] != pair[1]
    ]
    in_both_satellites = [("<length>50</length>", "<length>120</length>")] * 2
    assert [tuple(map(str.strip, pair)) for pair in changed] == in_both_satellites

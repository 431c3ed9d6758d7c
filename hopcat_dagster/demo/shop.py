"""The example shop's source systems. Its people and products are made up, and the same on every run."""

import csv
import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog

SOURCES = "data/sources"
ICEBERG_CATALOG = "lake.sqlite"
_CUSTOMER = "customer_id INTEGER PRIMARY KEY, name VARCHAR(40) NOT NULL, email VARCHAR(60), {}"
_ORDERS = """order_id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customer,
    ordered_at TIMESTAMP NOT NULL, status VARCHAR(10) NOT NULL"""
_MEMBER = "member_no INTEGER PRIMARY KEY, first_name TEXT, last_name TEXT, email TEXT"
_CITIES = ("Antwerp", "Bergen", "Cork", "Delft", "Ghent", "Lyon", "Porto", "Turin")
_PRODUCTS = {
    "TEA-01": ("Sencha", "Tea", "7.50"),
    "TEA-02": ("Rooibos", "Tea", "5.25"),
    "COF-01": ("Espresso beans", "Coffee", "12.00"),
    "COF-02": ("Filter roast", "Coffee", "10.40"),
    "KIT-01": ("Glass teapot", "Kitchen", "24.90"),
    "KIT-02": ("Hand grinder", "Kitchen", "39.00"),
}


class Shop:
    def __init__(self, home: Path) -> None:
        self.folder = home / SOURCES
        self.random = random.Random(7)
        self.products = dict(_PRODUCTS)

    def _crm(self, sql: str, *rows: tuple[Any, ...]) -> list[Any]:
        with closing(sqlite3.connect(self.folder / "crm.sqlite")) as crm, crm:
            return (crm.executemany(sql, rows) if rows else crm.execute(sql)).fetchall()

    def _lake(self) -> "Catalog":
        from pyiceberg.catalog.sql import SqlCatalog

        return SqlCatalog(
            "lake", uri=f"sqlite:///{self.folder / ICEBERG_CATALOG}", warehouse=f"file://{self.folder}/lake"
        )

    def open(self) -> None:
        import pyarrow as pa

        (self.folder / "order_lines").mkdir(parents=True)
        self._crm(f"CREATE TABLE customer ({_CUSTOMER.format('phone VARCHAR(20), city VARCHAR(20)')})")
        self._crm(f"CREATE TABLE orders ({_ORDERS})")
        self._open_till()
        self._write_products()
        self._write_lines("0000", [])
        (lake := self._lake()).create_namespace("logistics")
        columns = [("order_id", pa.int64()), ("carrier", pa.string()), ("shipped_on", pa.date32())]
        lake.create_table("logistics.shipments", pa.schema(columns))

    def _open_till(self) -> None:
        """The store's own system, which numbers its members from 1 too."""
        members = [
            (number, "Member", f"No. {number}", f"member{number}@example.com") for number in range(1, 11)
        ]
        with closing(sqlite3.connect(self.folder / "till.sqlite")) as till, till:
            till.execute(f"CREATE TABLE member ({_MEMBER})")
            till.executemany("INSERT INTO member VALUES (?, ?, ?, ?)", members)

    def _write_products(self) -> None:
        with (self.folder / "products.csv").open("w", newline="") as file:
            rows = [(sku, *about) for sku, about in self.products.items()]
            csv.writer(file).writerows([("sku", "name", "category", "list_price"), *rows])

    def _write_lines(self, name: str, lines: list[tuple[Any, ...]]) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        types = (pa.int64(), pa.int32(), pa.string(), pa.int32(), pa.decimal128(8, 2))
        schema = pa.schema(zip(("order_id", "line_no", "sku", "quantity", "unit_price"), types, strict=True))
        table = pa.Table.from_pylist([dict(zip(schema.names, line, strict=True)) for line in lines], schema)
        parquet.write_table(table, self.folder / "order_lines" / f"{name}.parquet")

    def trade(self, day: datetime, *, customers: int, orders: int) -> None:
        """The day before `day`: people sign up and order, and open orders are shipped."""
        import pyarrow as pa

        pick = self.random
        if shipped := self._crm(
            "UPDATE orders SET status = 'shipped' WHERE status = 'open' RETURNING order_id"
        ):
            table = self._lake().load_table("logistics.shipments")
            rows = [
                {"order_id": id_, "carrier": pick.choice(("bike", "van")), "shipped_on": day.date()}
                for (id_,) in sorted(shipped)
            ]
            table.append(pa.Table.from_pylist(rows, table.schema().as_arrow()))
        [(last_customer, last_order)] = self._crm(
            "SELECT coalesce(max(customer_id), 0), (SELECT 1000 + count(*) FROM orders) FROM customer"
        )
        people = range(last_customer + 1, last_customer + customers + 1)
        self._crm(
            "INSERT INTO customer VALUES (?, ?, ?, ?, ?)",
            *(
                (
                    customer,
                    f"Customer {customer}",
                    f"customer{customer}@example.com",
                    f"555-01{customer:02}",
                    pick.choice(_CITIES),
                )
                for customer in people
            ),
        )
        known = [id_ for (id_,) in self._crm("SELECT customer_id FROM customer ORDER BY 1")]
        numbers = range(last_order + 1, last_order + orders + 1)
        self._crm(
            "INSERT INTO orders VALUES (?, ?, ?, 'open')",
            *(
                (order, pick.choice(known), str(day - timedelta(minutes=pick.randint(1, 1400))))
                for order in numbers
            ),
        )
        lines = [
            (order, line, sku, pick.randint(1, 4), Decimal(self.products[sku][2]))
            for order in numbers
            for line, sku in enumerate(pick.sample(sorted(self.products), pick.randint(1, 3)), 1)
        ]
        self._write_lines(f"{day:%Y-%m-%d}", lines)

    def move_customers(self) -> None:
        self._crm("UPDATE customer SET city = 'Utrecht' WHERE customer_id IN (3, 11, 27)")
        self._crm("DELETE FROM customer WHERE customer_id = 8")
        self.products["COF-01"] = ("Espresso beans", "Coffee", "12.80")
        self._write_products()

    def upgrade_crm(self) -> None:
        self._crm(f"CREATE TABLE upgraded ({_CUSTOMER.format('city VARCHAR(60)')})")
        self._crm("INSERT INTO upgraded SELECT customer_id, name, email, city FROM customer")
        self._crm("DROP TABLE customer")
        self._crm("ALTER TABLE upgraded RENAME TO customer")
        self._crm("UPDATE customer SET city = 'Saint-Rémy-en-Bouzemont-Saint-Genest' WHERE customer_id = 5")

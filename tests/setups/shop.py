"""A small source, and a project that `hopcat init` drafts from it."""

from datetime import datetime
from decimal import Decimal

import yaml

TABLES = (
    "CREATE TABLE customer (id integer NOT NULL PRIMARY KEY, name varchar(20), since timestamp)",
    "CREATE TABLE sale (id integer NOT NULL PRIMARY KEY, customer_id integer, amount decimal(9,2), "
    "FOREIGN KEY (customer_id) REFERENCES customer (id))",
    "INSERT INTO customer VALUES (1, 'Zoë', '2024-01-31 10:00:00')",
    "INSERT INTO customer VALUES (2, 'Bob', NULL)",
    "INSERT INTO sale VALUES (10, 1, 12.50)",
)


def start(hopcat, home, source, **connections):
    """`source` is a URL, and `connections` are as in hopcat.yaml."""
    hopcat(home, "init", home, "--source", f"crm={source}")
    config = yaml.safe_load((home / "hopcat.yaml").read_text())
    config["connections"] |= connections
    (home / "hopcat.yaml").write_text(yaml.safe_dump(config))


def assert_loads(hopcat, home, source, warehouse, schema=""):
    """A first load, an update and a deletion, and their undo. `source` runs SQL, or is None to load once."""

    def names():
        query = (
            f"SELECT id, name, since FROM {schema}sat_customer JOIN {schema}hub_customer USING (customer_hk)"
        )
        return sorted(warehouse.sql(f"{query} WHERE id > 0"), key=str)

    first = [(1, "Zoë", datetime(2024, 1, 31, 10)), (2, "Bob", None)]
    hopcat(home, "update")
    assert names() == first
    assert warehouse.sql(f"SELECT amount FROM {schema}sat_sale WHERE amount > 0") == [(Decimal("12.50"),)]
    assert warehouse.sql(f"SELECT count(*) FROM {schema}lnk_sale_customer")[0][0] > 0
    if source:
        source.sql("UPDATE customer SET name = 'Zoé' WHERE id = 1", "DELETE FROM customer WHERE id = 2")
        hopcat(home, "update")
        assert names() == sorted([*first, (1, "Zoé", datetime(2024, 1, 31, 10))], key=str)
        assert warehouse.sql(
            f"SELECT count(*) FROM {schema}sts_customer WHERE record_status = 'DELETED'"
        ) == [(1,)]
        hopcat(home, "undo", "--yes")
        assert names() == first

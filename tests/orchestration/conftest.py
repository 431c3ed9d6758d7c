import pytest
from support import VAULT, write


@pytest.fixture
def shop(home, database, hopcat):
    """`shop(group, more)` writes a small project in `home`, and returns its source database."""

    def make(group="", more="", dialect="sqlite", warehouse=None):
        crm = database(dialect)
        crm.sql(
            "CREATE TABLE customer (customer_id integer PRIMARY KEY, name varchar(20), email text, fax text)",
            "CREATE TABLE orders (order_id integer PRIMARY KEY, customer_id integer REFERENCES customer)",
            "INSERT INTO customer VALUES (1, 'Ann', 'a@x', NULL), (2, 'Bo', NULL, NULL)",
            "INSERT INTO orders VALUES (10, 1), (11, 2)",
        )
        settings = f"name: shop\nconnections:\n  crm: {crm.url}\n"
        if warehouse:
            settings += f"  warehouse: {warehouse.url}\n"
        settings += f"groups:\n  sales: {{data_vault: [vault.yaml], {group}}}\n"
        write(home, {"hopcat.yaml": settings + more, "vault.yaml": VAULT})
        hopcat(home, "catalog", "discover", "--connection", "crm")
        return crm

    return make


@pytest.fixture(params=["duckdb", "postgresql"])
def warehouse(request, database):
    """A test that gives this to `shop` runs on both engines."""
    return database(request.param)

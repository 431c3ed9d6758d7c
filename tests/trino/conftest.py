"""These tests are collected only under `make test-trino`, which starts their cluster."""

import os
import secrets
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psycopg
import pytest
from lab import Lab

from hopcat_core.project.connections import parse_url
from hopcat_core.project.variables import Variables

collect_ignore_glob = [] if "HOPCAT_TEST_TRINO" in os.environ else ["*.py"]


class Lake:
    """A schema that belongs to one test."""

    def __init__(self, catalog="lake"):
        self.schema = f"test_{secrets.token_hex(4)}"
        self.url = os.environ["HOPCAT_TEST_TRINO"].replace("/lake?", f"/{catalog}/{self.schema}?")
        self.connection = parse_url("test", self.url, Variables(Path("/"), {}), Path("/"))
        (self.catalog_url,) = parse_qs(urlsplit(self.url).query)["iceberg_catalog"]

    def sql(self, *statements):
        with closing(self.connection.connect()) as session:
            results = [session.cursor().execute(statement).fetchall() for statement in statements]
        return [tuple(row) for row in results[-1]]

    def names(self):
        """Of its tables, hidden drafts included."""
        query = "SELECT table_name FROM iceberg_tables WHERE starts_with(table_namespace, %s) ORDER BY 1"
        with psycopg.connect(self.catalog_url) as catalog:
            return [name for (name,) in catalog.execute(query, [self.schema])]

    def model_names(self):
        """Without the tables in which hopcat keeps its sources' rows, what undoes a load, and erasures."""
        own = ("hopcat_undo_", "hopcat_source_", "hopcat_erased")
        return [name for name in self.names() if not name.startswith(own)]


@pytest.fixture
def database(database):
    """Also `database("trino")`, and `database("memory")` for a Trino catalog that is not Iceberg."""
    catalogs = {"trino": "lake", "memory": "memory"}
    return lambda dialect: Lake(catalogs[dialect]) if dialect in catalogs else database(dialect)


@pytest.fixture
def lab(home, database):
    """Sources are in DuckDB, so they are staged."""
    lab = Lab(home, database("trino"), database("duckdb"))
    lab.names = lab.warehouse.names
    return lab


@pytest.fixture
def anywhere(lab):
    return lab

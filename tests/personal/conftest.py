import pytest
from lab import Lab


@pytest.fixture(params=["duckdb", "postgresql"])
def lab(request, home, database):
    """Source tables are in a DuckDB file of their own, outside the project."""
    return Lab(home, database(request.param), database("duckdb"))


@pytest.fixture
def quick(home, database):
    """For what does not depend on the engine."""
    return Lab(home, database("duckdb"), database("duckdb"))

import pytest
from lab import Lab


@pytest.fixture(params=["duckdb", "postgresql"])
def lab(request, home, database):
    """Sources are in the warehouse's own database, so they are read in place."""
    return Lab(home, database(request.param))


@pytest.fixture(params=["duckdb-duckdb", "postgresql"])
def apart(request, home, database):
    """Changing a source does not touch the warehouse's tables, or its DuckDB file."""
    return Lab(home, *map(database, request.param.split("-")))


@pytest.fixture(params=["duckdb", "postgresql", "duckdb-postgresql", "postgresql-duckdb"])
def anywhere(request, home, database):
    """Also with sources in the other engine, from which they are extracted."""
    return Lab(home, *map(database, request.param.split("-")))

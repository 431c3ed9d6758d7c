import pytest
from lab import Lab


@pytest.fixture(params=["duckdb", "postgresql"])
def lab(request, home, database):
    """The sources are in a PostgreSQL database of their own."""
    return Lab(home, database(request.param), database("postgresql"))

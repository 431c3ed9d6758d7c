import pytest
from lab import Lab


@pytest.fixture(params=["duckdb", "postgresql"])
def lab(request, home, database):
    """Source tables are in a DuckDB file of their own, so changing them never touches the warehouse."""
    return Lab(home, database(request.param), database("duckdb"))


@pytest.fixture
def quick(home, database):
    """For what does not depend on the engine."""
    return Lab(home, database("duckdb"), database("duckdb"))


@pytest.fixture
def twin(tmp_path, database):
    """A second project, on DuckDB, to which nothing bad happens."""
    (tmp_path / "twin").mkdir()
    return Lab(tmp_path / "twin", database("duckdb"), database("duckdb"))

"""A DuckDB that lasts for one job on a source's rows."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager

from hopcat_core.project import Connection
from hopcat_core.project.sessions import SqlSession, open_session

MEMORY_LIMIT = "1GB"


@contextmanager
def scratch_database() -> Iterator[SqlSession]:
    """A DuckDB in memory that spills to a temporary folder. A user's SQL cannot reach files through it."""
    with tempfile.TemporaryDirectory(prefix="hopcat") as folder:
        options = ("temp_directory", folder), ("memory_limit", MEMORY_LIMIT)
        connection = Connection("scratch", "duckdb", database=":memory:", options=options)
        with closing(open_session(connection, write=True)) as session:
            session.run("SET enable_external_access = false")
            yield session

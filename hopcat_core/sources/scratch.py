"""A DuckDB that lasts for one job on a source's rows."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

MEMORY_LIMIT = "1GB"


@contextmanager
def scratch_database() -> Iterator[Any]:
    """It spills to a temporary folder, and a user's SQL cannot reach files through it."""
    import duckdb

    with (
        tempfile.TemporaryDirectory(prefix="hopcat") as folder,
        closing(duckdb.connect(config={"temp_directory": folder, "memory_limit": MEMORY_LIMIT})) as db,
    ):
        db.execute(
            "SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET enable_external_access = false"
        )
        yield db

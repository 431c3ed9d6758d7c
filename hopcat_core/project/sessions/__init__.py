"""One way to talk to a database, for sources, warehouses, OPS and quality rules alike.

SQLite, DuckDB, PostgreSQL, MySQL and Trino open through their own drivers, which start several times faster
than SQLAlchemy. Any other URL goes to SQLAlchemy.
"""

import importlib

from hopcat_core.project.connections import Connection
from hopcat_core.project.sessions.session import Cause, Result, SqlSession
from hopcat_core.project.url_options import OWN_DRIVERS

__all__ = ["Cause", "Result", "SqlSession", "open_session"]


def open_session(connection: Connection, *, write: bool = False) -> SqlSession:
    """A database file is created only with `write`."""
    module = connection.dialect if connection.dialect in OWN_DRIVERS else "other"
    kind: type[SqlSession] = importlib.import_module(f"{__name__}.{module}").Session
    return kind.open(connection, write=write)

"""A session on a SQLite file."""

import sqlite3
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from hopcat_core.project import url_options
from hopcat_core.project.connections import Connection
from hopcat_core.project.sessions.session import Cause, SqlSession


class Session(SqlSession):
    @classmethod
    def _connect(cls, connection: Connection, write: bool) -> Any:
        options = url_options.for_sqlite(connection.name, connection.options)
        timeout = options.pop("timeout", connection.timeout)
        query = urlencode(options if write else options | {"mode": "ro"})
        uri = f"{Path(connection.database).as_uri()}?{query}"
        return sqlite3.connect(uri, uri=True, timeout=timeout, isolation_level=None, check_same_thread=False)

    def cancel(self) -> None:
        self.driver.interrupt()

    def cause(self, error: BaseException) -> Cause:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_INTERRUPT")):
            return Cause.LOST
        return Cause.BUSY if name in ("SQLITE_FULL", "SQLITE_NOMEM") else Cause.WRONG

    def _is_of_statement(self, error: Exception) -> bool:
        return str(error).startswith(("no such ", "ambiguous ", "file is not a database"))

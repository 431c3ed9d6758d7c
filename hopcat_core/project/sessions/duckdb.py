"""A session on a DuckDB file. Many processes can read the file, or one can write it."""

import re
import time
from contextlib import suppress
from typing import Any

import duckdb

from hopcat_core.base.errors import Unreachable
from hopcat_core.base.files import lock_timeout
from hopcat_core.base.sql import literal, quote
from hopcat_core.project.connections import Connection
from hopcat_core.project.sessions.session import Cause, SqlSession

_IN_USE = re.compile("Could not set lock|File is already open|being used by another process")
"""As DuckDB says it on POSIX, and on Windows."""


class Session(SqlSession):
    @classmethod
    def _connect(cls, connection: Connection, write: bool) -> Any:
        config: dict[str, Any] = {"autoinstall_known_extensions": False, **dict(connection.options)}
        deadline = time.monotonic() + (lock_timeout() if write else connection.timeout)
        while True:
            try:
                return duckdb.connect(connection.database, read_only=not write, config=config)
            except duckdb.ConnectionException:
                if write:
                    raise
                return cls._connect(connection, write=True)  # this process is loading it; share its handle
            except duckdb.IOException as error:
                if not _IN_USE.search(str(error)):
                    raise
                if time.monotonic() > deadline:  # DuckDB's message names the holder
                    holder = str(error).partition(". See also")[0]
                    raise Unreachable(
                        f"'{connection.name}' is in use; close it there and try again. {holder}"
                    ) from None
                time.sleep(0.1)

    def _set_up(self) -> None:
        self.run("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        with suppress(duckdb.CatalogException):  # a warehouse's schema is made by its first load
            self.run(f"SET search_path = {literal(quote(self.connection.schema or 'main') + ',main')}")
        super()._set_up()

    def _cursor(self) -> Any:
        return self.driver  # what DuckDB calls a cursor is another session

    def cancel(self) -> None:
        self.driver.interrupt()

    def cause(self, error: BaseException) -> Cause:
        if isinstance(error, duckdb.InterruptException | duckdb.ConnectionException | duckdb.FatalException):
            return Cause.LOST
        if isinstance(error, duckdb.OutOfMemoryException | duckdb.IOException):
            return Cause.BUSY
        return Cause.BUSY if "Failed to commit: Could not" in str(error) else Cause.WRONG

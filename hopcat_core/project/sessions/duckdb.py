"""A session on a DuckDB file. Many processes can read the file, or one can write it."""

import hashlib
import re
import shutil
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from hopcat_core.base.errors import LoadError, Unreachable
from hopcat_core.base.files import lock_timeout
from hopcat_core.base.sql import literal, quote
from hopcat_core.base.text import one_line
from hopcat_core.project.connections import Connection
from hopcat_core.project.sessions.session import Cause, SqlSession

_IN_USE = re.compile("Could not set lock|File is already open|being used by another process")
"""As DuckDB says it on POSIX, and on Windows."""
_BATCH_FUNCTIONS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "hopcat_upper": ("VARCHAR", str.upper),
    "hopcat_lower": ("VARCHAR", str.lower),
    "hopcat_sha512": ("BLOB", lambda value: hashlib.sha512(value).hexdigest()),
}
_STORAGE = {"storage_compatibility_version": "v1.4.0"}
"""A new file gets this format, so that tools which are built on DuckDB 1.4 open it."""


def unambiguous(connection: Connection, schema: str, *rest: str) -> tuple[str, ...]:
    """The parts of a name. DuckDB names a database after its file, and then cannot tell `vault.hub` in
    vault.duckdb from a table of the schema `vault`, unless the name says both."""
    database = _database_name(connection.database)
    if schema.lower() == database.lower() and database.lower() not in ("main", "temp", "system"):
        return database, schema, *rest
    return schema, *rest


@cache
def _database_name(path: str) -> str:
    return Path(path).name.lstrip(".").partition(".")[0]


def rewrite(connection: Connection) -> None:
    """Replace a DuckDB file with a new one that has all its objects and rows, and none of its free blocks."""
    path = Path(connection.database).resolve()
    draft = path.with_name(f"{path.name}.new")
    leftovers = draft, Path(f"{draft}.wal")
    try:
        for leftover in leftovers:
            leftover.unlink(missing_ok=True)
        with closing(Session.open(connection, write=True)) as session:
            [(name, others)] = session.rows(
                "SELECT current_database(), count - 1 FROM duckdb_connection_count()"
            )
            if others:
                raise LoadError(f"This program has {path} open elsewhere too. Close that, and run it again.")
            version = literal(_STORAGE["storage_compatibility_version"])
            session.run(f"ATTACH {literal(str(draft))} AS hopcat_new (STORAGE_VERSION {version})")
            session.run(f"COPY FROM DATABASE {quote(name)} TO hopcat_new; DETACH hopcat_new; CHECKPOINT")
        shutil.copymode(path, draft)
        draft.replace(path)
    except (duckdb.Error, OSError) as error:
        raise LoadError(
            f"{path} could not be written anew, so its free blocks may still hold erased values: "
            f"{one_line(error)}. Mend that, and run it again."
        ) from None
    finally:
        for leftover in leftovers:
            leftover.unlink(missing_ok=True)


class Session(SqlSession):
    _functions: frozenset[str] = frozenset()

    @classmethod
    def _connect(cls, connection: Connection, write: bool) -> Any:
        config: dict[str, Any] = {"autoinstall_known_extensions": False, **dict(connection.options)}
        deadline = time.monotonic() + (lock_timeout() if write else connection.timeout)
        while True:
            try:
                if write and connection.database != ":memory:" and not Path(connection.database).exists():
                    duckdb.connect(connection.database, config=_STORAGE | config).close()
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
            self.use_schema()
        super()._set_up()

    def use_schema(self) -> None:
        """Look for bare names in the connection's schema first."""
        schema = quote(*unambiguous(self.connection, self.connection.schema or "main"))
        self.run(f"SET search_path = {literal(schema + ',main')}")

    def batch_function(self, name: str, argument: str) -> str:
        """SQL that calls one of hopcat's own functions."""
        if name not in self._functions:
            import pyarrow as pa

            takes, function = _BATCH_FUNCTIONS[name]
            self.driver.create_function(
                name,
                lambda values: pa.array(map(function, values.to_pylist()), pa.string()),
                [takes],
                "VARCHAR",
                type="arrow",
            )
            self._functions |= {name}
        return f"{name}({argument})"

    def case(self, text: str, upper: bool) -> str:
        """SQL for Unicode's full case mapping, which DuckDB's own functions lack."""
        name = "upper" if upper else "lower"
        other = self.batch_function(f"hopcat_{name}", text)
        return f"CASE WHEN strlen({text}) = length({text}) THEN {name}({text}) ELSE {other} END"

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

    def _is_of_statement(self, error: Exception) -> bool:
        return isinstance(error, duckdb.BinderException | duckdb.CatalogException | duckdb.ParserException)

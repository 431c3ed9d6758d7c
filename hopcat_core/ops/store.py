"""Tables as data, on SQLite or PostgreSQL. SQL given to `Ops` names tables bare and marks values with `?`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, TypeVar

from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.base.files import lock_timeout, locked
from hopcat_core.base.sql import quote, quote_all
from hopcat_core.base.text import one_line
from hopcat_core.catalog import published_catalog
from hopcat_core.project import OPS, Connection, Project
from hopcat_core.project.sessions import Cause, SqlSession, open_session

FORMAT_VERSION = 2
ColumnType = int | Literal["text", "int", "float", "bool", "ts"]
"""A number is the length of a text; longer text is cut to fit. A `ts` is stored in UTC, without a zone."""
_SQL_TYPES = {
    "text": "TEXT",
    "int": "BIGINT",
    "float": "DOUBLE PRECISION",
    "bool": "BOOLEAN",
    "ts": "TIMESTAMP",
}
_LOCK_KEY = 0x686F706361740001
_BATCH = 500
T = TypeVar("T")


class OpsError(HopcatError):
    """The operations database could not be read or written."""


@dataclass(frozen=True)
class OpsTable:
    name: str
    columns: Mapping[str, ColumnType]
    key: tuple[str, ...]
    indexes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def sql_type(self, column: str) -> str:
        type_ = self.columns[column]
        return f"VARCHAR({type_})" if isinstance(type_, int) else _SQL_TYPES[type_]

    def row(self, item: object, **given: object) -> tuple[Any, ...]:
        """A row of the `given` values, and of the item's attributes for the other columns."""
        return tuple([given[name] if name in given else getattr(item, name) for name in self.columns])


_FORMAT = OpsTable("hopcat_format", {"version": "int"}, ("version",))


def now() -> datetime:
    return datetime.now(UTC)


def batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """The values in slices that are short enough for one `IN` list."""
    return (values[start : start + _BATCH] for start in range(0, len(values), _BATCH))


def marks(values: Sequence[object]) -> str:
    """`(?, ?, ?)` for three values."""
    return f"({', '.join('?' * len(values))})"


def open_ops(
    project: Project, connection: str | None = None, schema: str | None = None
) -> AbstractContextManager["Ops"]:
    """Open the history.

    Its connection is the one named, else the variable SCHEMA_HARVEST_DATABASE, else that of the published
    record `schema_harvest_run`, else `ops`.
    """
    connection = connection or project.variables.get("SCHEMA_HARVEST_DATABASE")
    schema = schema or project.variables.get("SCHEMA_HARVEST_SCHEMA")
    if not connection:
        published = published_catalog(project).get(project.namespace("operations"), "schema_harvest_run")
        if published and published.location:
            connection, schema = published.table.connection, schema or published.table.schema
    found = project.connection(connection or OPS)
    if found.dialect not in ("sqlite", "postgresql"):
        raise ProjectError(
            f"History is kept in SQLite or PostgreSQL, and '{found.name}' is {found.dialect}. "
            f"Set `connections: {{{found.name}: sqlite:///data/ops.sqlite}}` in hopcat.yaml."
        )
    return closing(Ops(found, project.variables.expand(schema or found.schema, "the history schema")))


def given_or_open(
    ops: "Ops | None", project: Project, connection: str | None = None, schema: str | None = None
) -> AbstractContextManager["Ops"]:
    """The caller's own `ops`, which stays open, or else the project's."""
    return nullcontext(ops) if ops else open_ops(project, connection, schema)


class Ops:
    """The history database.

    It connects on first use. Reading creates nothing: a missing table has no rows.
    """

    def __init__(self, connection: Connection, schema: str = "") -> None:
        self.connection = connection
        self._sqlite = connection.dialect == "sqlite"
        self.schema = "" if self._sqlite else schema
        self._session: SqlSession | None = None
        self._tables: set[str] = set()
        self._writing = False

    def close(self) -> None:
        if self._session:
            self._session.close()
            self._session = None

    def _open(self) -> SqlSession:
        if self._session is None:
            with ExitStack() as close_on_error:
                session = close_on_error.enter_context(closing(open_session(self.connection, write=True)))
                with session.explained(self._error):
                    session.require_own("the history")
                close_on_error.pop_all()
            self._session = session
            if not self._sqlite:
                path = f"; SET search_path = {quote(self.schema)}" if self.schema else ""
                self.execute(f"SET lock_timeout = {max(1, round(lock_timeout() * 1000))}{path}")
            if self._format() > FORMAT_VERSION:
                self.close()
                raise OpsError(f"A later hopcat wrote the history in '{self.connection.name}'. Upgrade.")
        return self._session

    def _error(self, cause: Cause, message: str, error: Exception) -> OpsError:
        where = f"'{self.connection.name}' ({self.connection.address})"
        return OpsError(f"Cannot use the history in {where}: {one_line(message)}.")

    def execute(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        """Run one statement; returns its rows, if any."""
        if values and not self._sqlite:
            sql = sql.replace("%", "%%").replace("?", "%s")
        session = self._open()
        with session.explained(self._error):
            return session.rows(sql, *map(self._stored, values))

    def _stored(self, value: object) -> object:
        if not isinstance(value, datetime):
            return value
        moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return moment.isoformat(" ", "microseconds") if self._sqlite else moment

    def exists(self, table: OpsTable) -> bool:
        if table.name not in self._tables and (not self._sqlite or Path(self.connection.database).exists()):
            listed = self.execute(
                "SELECT name FROM sqlite_master"
                if self._sqlite
                else "SELECT tablename FROM pg_tables WHERE schemaname = ANY(current_schemas(false))"
            )
            self._tables = {name for (name,) in listed}
        return table.name in self._tables

    def in_use(self) -> bool:
        """Whether hopcat has recorded anything here."""
        return self.exists(_FORMAT)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and one writer at a time. An inner transaction is part of the outer."""
        if self._writing:
            yield
            return
        with ExitStack() as stack:
            self._open()
            if self._sqlite:
                stack.enter_context(locked(Path(self.connection.database + ".lock"), "The history"))
            self.execute("BEGIN IMMEDIATE" if self._sqlite else "BEGIN ISOLATION LEVEL READ COMMITTED")
            self._writing = True
            try:
                if not self._sqlite:
                    self._wait_for_writers()
                yield
                self.execute("COMMIT")
            except BaseException:
                self._tables = set()
                try:
                    self.execute("ROLLBACK")
                except OpsError:  # it has been rolled back already, perhaps because the connection is gone
                    self.close()
                raise
            finally:
                self._writing = False

    def _wait_for_writers(self) -> None:
        try:
            self.execute(f"SELECT pg_advisory_xact_lock({_LOCK_KEY})")
        except OpsError as error:
            self.execute("ROLLBACK")
            holders = self.execute(
                "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted "
                f"AND (classid::bigint << 32 | objid::bigint) = {_LOCK_KEY}"
            )
            who = ", ".join(f"server process {pid}" for (pid,) in holders) or "another process"
            raise OpsError(f"{error} It is locked by {who}. Try again when that ends.") from error

    def create(self, *tables: OpsTable) -> None:
        """Create the tables that are missing. One that exists, perhaps made by Hop, is left as it is.

        Every write starts here, so this is also where an older history is migrated.
        """
        if all(map(self.exists, tables)) and self._format() == FORMAT_VERSION:
            return
        with self.transaction():
            self._migrate()
            if self.schema and self.execute("SELECT current_schema()") == [(None,)]:
                self.execute(f"CREATE SCHEMA {quote(self.schema)}")
            for table in (_FORMAT, *tables):
                if self.exists(table):
                    continue
                columns = ", ".join(f"{quote(name)} {table.sql_type(name)}" for name in table.columns)
                ddl = f"CREATE TABLE {table.name} ({columns}, PRIMARY KEY ({quote_all(table.key)}))"
                if self._sqlite and "text" not in table.columns.values():
                    ddl += " WITHOUT ROWID"
                self.execute(ddl)
                for name, indexed in table.indexes.items():
                    self.execute(f"CREATE INDEX {name} ON {table.name} ({quote_all(indexed)})")
                if table is _FORMAT:
                    self.insert(_FORMAT, [(FORMAT_VERSION,)])

    def _format(self) -> int:
        return max((int(row["version"]) for row in self.select(_FORMAT)), default=FORMAT_VERSION)

    def _migrate(self) -> None:
        if (stored := self._format()) < FORMAT_VERSION:
            from hopcat_core.ops.formats import MIGRATIONS  # they use the modules that use this one

            self.delete(_FORMAT, "TRUE")
            self.insert(_FORMAT, [(FORMAT_VERSION,)])  # first, since a migration creates tables too
            for version in range(stored + 1, FORMAT_VERSION + 1):
                MIGRATIONS[version](self)

    def insert(self, table: OpsTable, rows: Iterable[Sequence[object]]) -> None:
        """Rows with their values in the order of the table's columns."""
        target = f"{table.name} ({quote_all(table.columns)})"
        types = list(table.columns.values())
        if "ts" in types:
            rows = ([self._stored(value) for value in row] for row in rows)
        session = self._open()
        with self.transaction(), session.explained(self._error):
            if self._sqlite:  # it holds text of any length, and is twice as fast with many rows at once
                row_marks, waiting = marks(types), iter(rows)
                while some := list(islice(waiting, 100)):
                    sql = f"INSERT INTO {target} VALUES {', '.join([row_marks] * len(some))}"
                    session.run(sql, *chain.from_iterable(some))
                return
            limits = [type_ if isinstance(type_, int) else None for type_ in types]
            with session.driver.cursor().copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    pairs = zip(row, limits, strict=True)
                    copy.write_row(
                        [
                            value[:limit].replace("\0", " ") if type(value) is str else value
                            for value, limit in pairs
                        ]
                    )

    def select(
        self, table: OpsTable, where: str = "TRUE", *values: object, order: str = "", limit: int | None = None
    ) -> list[dict[str, Any]]:
        """Rows by column name, in key order unless `order` is given."""
        if not self.exists(table):
            return []
        sql = f"SELECT {quote_all(table.columns)} FROM {table.name} WHERE {where}"
        sql += f" ORDER BY {order or quote_all(table.key)}" + ("" if limit is None else f" LIMIT {limit:d}")
        rows = [dict(zip(table.columns, row, strict=True)) for row in self.execute(sql, *values)]
        for name, type_ in table.columns.items():
            if convert := _READERS.get(type_):
                for row in rows:
                    row[name] = None if row[name] is None else convert(row[name])
        return rows

    def delete(self, table: OpsTable, where: str, *values: object) -> None:
        if self.exists(table):
            self.execute(f"DELETE FROM {table.name} WHERE {where}", *values)


def _moment(value: str | datetime) -> datetime:
    return (datetime.fromisoformat(value) if isinstance(value, str) else value).replace(tzinfo=UTC)


_READERS: dict[ColumnType, Any] = {"ts": _moment, "bool": bool}

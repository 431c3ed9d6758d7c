"""What an engine supplies: sessions, transactions, bulk ingest and its catalog. `dialect.py` has its SQL.

Loads are written once, in the SQL that all engines share.
"""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import structs

from hopcat_core.base.errors import LoadError, Transient
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import DataType
from hopcat_core.catalog import Contract
from hopcat_core.project import Connection
from hopcat_core.project.sessions import Cause, Result, SqlSession
from hopcat_core.sources import Rows
from hopcat_core.sources.database.session import Batches
from hopcat_core.warehouse.engines.fittings import Fittings

if TYPE_CHECKING:
    import pyarrow as pa

if TYPE_CHECKING:
    from hopcat_core.sources.database.pg_versions import Changes

_serial = itertools.count()

Pairs = Mapping[str, str]
"""Columns of a table, each with the column of another relation that it must equal. Both are SQL."""


@dataclass(frozen=True)
class Stored:
    """A table as the database has it. The layout has a primary key only where the engine enforces it."""

    layout: Layout
    view: bool = False


class Concealed(NamedTuple):
    """SQL that holds a secret."""

    shown: str
    real: str
    secrets: str
    """Their names."""

    def refusal(self, connection: str, kind: str, error: type[LoadError] = LoadError) -> LoadError:
        """An error in place of the database's own, whose message may quote any part of the SQL."""
        return error(
            f"'{connection}' refuses its query ({kind}). The message is not shown, since it may quote the "
            f"value of {self.secrets}. To see it, run the SQL of `hopcat update --dry-run` with that value."
        )


class Engine(Fittings):
    session: SqlSession
    """Open inside `open`."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.locks = True
        """Off when this wave already holds the database's lock, for another schema."""
        self.log: list[str] = []
        self._scratch: list[str] = []
        self._concealed: dict[str, Concealed] = {}

    @property
    def dialect(self) -> str:
        return self.connection.dialect

    @property
    def ledger(self) -> "Engine":
        """The session that keeps hopcat's state. It commits when this one does."""
        return self

    def own_name(self, name: str) -> str:
        """The name of a ledger table that this warehouse shares with no other."""
        return name

    # Sessions

    @abstractmethod
    def open(self, *, write: bool) -> AbstractContextManager[None]:
        """Connect. With `write`, first wait until no other wave is loading this database."""

    def worker(self) -> AbstractContextManager["Engine"]:
        """Another session under this one's lock."""
        return nullcontext(self)

    def cancel(self) -> None:
        """Stop the running statement, from another thread."""
        self.session.cancel()

    @contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[None]:
        """All or nothing; its scratch tables end with it. With `snapshot`, it sees one moment throughout."""
        self._begin(snapshot)
        try:
            yield
            for name in self._scratch:
                self._run(f"DROP TABLE {name}")
            self._run("COMMIT")
        except BaseException:
            with suppress(LoadError):
                self._run("ROLLBACK")
            raise
        finally:
            self._scratch.clear()

    def _begin(self, snapshot: bool) -> None:
        self._run("BEGIN")

    def exclusive(self) -> None:
        """Until this transaction ends, no other worker passes here."""

    # Statements

    def _send(self, sql: str) -> Result:
        return self.session.run(sql)

    def _run(self, sql: str) -> Result:
        """A statement of a load. A rehearsal leaves these out."""
        return self._look(sql)

    def _look(self, sql: str) -> Result:
        """Runs in a rehearsal too, so it must only read."""
        with self._sending(sql) as real:
            return self._send(real)

    def _ask(self, sql: str) -> list[tuple[Any, ...]]:
        return self._look(sql).rows

    def conceal(self, sql: Concealed) -> str:
        """A mark to write in statements. The log gets the shown SQL for it, and the database the real."""
        self._concealed[mark := f"\0{len(self._concealed)}\0"] = sql
        return mark

    def shown(self, sql: str) -> str:
        for mark, concealed in self._concealed.items():
            sql = sql.replace(mark, concealed.shown)
        return sql

    @contextmanager
    def _sending(self, sql: str) -> Iterator[str]:
        """Yields the statement for the database. This is the only place where it has a secret's value."""
        used = {mark: concealed for mark, concealed in self._concealed.items() if mark in sql}
        for mark, concealed in used.items():
            sql = sql.replace(mark, concealed.real)
        try:
            with self._errors():
                yield sql
        except LoadError as error:
            if not used:
                raise
            kind = type(error.__context__).__name__
            raise next(iter(used.values())).refusal(self.connection.name, kind, type(error)) from None

    def _errors(self) -> AbstractContextManager[None]:
        def as_error(cause: Cause, message: str, error: Exception) -> LoadError:
            kind = Transient if cause in (Cause.LOST, Cause.BUSY) else LoadError
            return kind(f"'{self.connection.name}' says: {message}")

        return self.session.explained(as_error)

    def execute(self, sql: str) -> int:
        """Run a statement of a load. Returns the number of rows that it wrote."""
        self.log.append(self.shown(sql))
        return self._run(sql).written

    def quietly(self, sql: str) -> int:
        """Run a statement that is bookkeeping, and so is not shown as part of a load."""
        return self._run(sql).written

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._run(sql).rows

    def first(self, sql: str) -> tuple[Any, ...] | None:
        return next(iter(self.rows(f"{sql} LIMIT 1")), None)

    def has_rows(self, table: str) -> bool:
        return bool(self._ask(f"SELECT 1 FROM {table} LIMIT 1"))

    def count(self, relation: str) -> int:
        return int((self.first(f"SELECT count(*) FROM {relation}") or [0])[0])

    def batches(self, query: str) -> "Generator[pa.RecordBatch, None, None]":
        """A query's rows in bounded memory, under the names and types that `describe` gives its columns.

        This session can run no other statement until the batches are read or closed.
        """
        from hopcat_core.sources.conform import conformed

        columns = self.describe(query).columns
        with self._sending(query) as sql, closing(self._batches(sql, columns)) as raw:
            source = Contract(namespace="", name=f"'{self.connection.name}'")
            yield from conformed(source, columns, columns, raw).batches

    @abstractmethod
    def _batches(self, query: str, columns: Sequence[Column]) -> Batches:
        """The query's rows, in any Arrow types that convert to those of the columns without loss."""

    def scratch(self, query: str) -> tuple[str, int]:
        """Keep a query's rows until the transaction ends. Returns the table and its row count."""
        name = self._name("work")
        count = self.execute(f"CREATE TEMPORARY TABLE {name} AS\n{query}")
        self._scratch.append(name)
        return name, count

    @abstractmethod
    def stage(self, query: str) -> tuple[str, int]:
        """Like `scratch`, but for every worker and until the engine closes."""

    @abstractmethod
    def ingest(
        self, rows: Rows, columns: Sequence[tuple[str, DataType]], origin: str = ""
    ) -> tuple[str, int]:
        """Stage Arrow batches under these column names and types. `origin` names them in a message."""

    def ingest_through(
        self, rows: Rows, columns: Sequence[tuple[str, DataType]], origin: str, query: Callable[[str], str]
    ) -> tuple[str, int]:
        """As `ingest`, but what is staged is a query, which is given the relation of those rows."""
        ingested, _ = self.ingest(rows, columns, origin)
        staged = self.stage(query(ingested))
        self.release(ingested)
        return staged

    def release(self, staged: str) -> None:
        """Nothing reads this staged table any more."""
        self.quietly(f"DROP TABLE IF EXISTS {staged}")

    def replace(self, table: str, columns: Sequence[str], query: str, where: str = "") -> None:
        """Swap the rows of `table` (as `t`) that meet `where`, by default all, for those of `query`."""
        self.execute(f"DELETE FROM {table} AS t{where and ' WHERE ' + where}")
        self.execute(f"INSERT INTO {table} ({self.quote_all(columns)})\n{query}")

    def update_where(self, table: str, assignments: Mapping[str, str], keys: str, pairs: Pairs) -> int:
        """Set columns on each row of `table` (as `t`) that matches a row of the relation `keys` (as `k`).

        NULL matches nothing, and no two rows of `keys` may match the same row. Returns how many were set.

            update_where(hub, {"load_date": "k.dated"}, staged, {"hk": "hk"})
        """
        changes = ", ".join(f"{column} = {value}" for column, value in assignments.items())
        return self.execute(
            f"MERGE INTO {table} AS t USING {keys} AS k ON {equal(pairs)}\n"
            f"WHEN MATCHED THEN UPDATE SET {changes}"
        )

    def delete_where(self, table: str, keys: str, pairs: Pairs) -> int:
        """Delete each row of `table` that matches any row of the relation `keys`. NULL matches nothing."""
        return self.execute(
            f"DELETE FROM {table} AS t WHERE EXISTS (SELECT 1 FROM {keys} AS k WHERE {equal(pairs)})"
        )

    def _name(self, purpose: str) -> str:
        return f"hopcat_{purpose}_{next(_serial)}"

    # Tables

    def table(self, schema: str, name: str) -> str:
        """A table's SQL name. Unqualified, it could mean a table further down the search path."""
        return self.quote(schema or self.connection.schema, name)

    @abstractmethod
    def stored(self, schema: str, name: str) -> Stored | None:
        """A table or view as it is stored. Some engines omit what this transaction did to its columns."""

    def survey(self) -> dict[str, Stored]:
        """Many tables at once by SQL name, where that is quicker than `stored`. Any may be left out."""
        return {}

    @abstractmethod
    def describe(self, query: str) -> Layout:
        """The columns that a query would return."""

    def version(self) -> str:
        return str(self._ask("SELECT version()")[0][0])

    def source_table(self, connection: Connection, schema: str, name: str) -> tuple[str, Layout] | None:
        """A source's SQL name and live layout, if this engine can read it in place."""
        own = self.connection
        if connection.login != own.login:
            return None
        schema = schema or connection.schema
        found = self.stored(schema, name) if schema or not own.schema else None
        if found is None:
            return None
        # A cast would cut nanoseconds in silence, so a source is copied out, and checked, if one is read.
        exact = [
            column
            for column in found.layout.columns
            if column.type.kind not in ("time", "timestamp") or (column.type.size or 0) <= 6
        ]
        keyed = {column.name for column in exact}.issuperset(found.layout.primary_key)
        columns = exact if keyed else (structs.replace(column, key_position=0) for column in exact)
        return self.table(schema, name), Layout(tuple(columns))

    def changes(self, relation: str, position: str | None) -> "Changes | None":
        """The rows of a source table, read in place, that were written since a position. None if it cannot
        tell."""
        return None

    def iceberg_table(
        self, catalog: Connection, namespace: str, name: str, snapshot: str, branch: str
    ) -> tuple[str, Layout] | None:
        """As `source_table`, for a table in an Iceberg SQL catalog."""
        return None

    def ensure_schema(self, schema: str) -> None:
        known = f"SELECT 1 FROM information_schema.schemata WHERE schema_name = {self.literal(schema)}"
        if schema and not self._ask(known):
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {self._schema_name(schema)}")

    def _schema_name(self, schema: str) -> str:
        return self.quote(schema)

    def widening(self, table: str, column: str, old: DataType, new: DataType) -> list[str]:
        """The statements that change a column's type."""
        change = f"ALTER TABLE {table} ALTER COLUMN {self.quote(column)} SET DATA TYPE {self.sql_type(new)}"
        return [
            f"{change} USING {self.cast(self.quote(column), new)}" if self.can.converts_on_request else change
        ]

    def altering(self, table: str) -> AbstractContextManager[None]:
        """Lets a table's columns change although views read them."""
        return nullcontext()

    def blocker(self, table: str, columns: Sequence[str]) -> str:
        """Why these columns cannot change their type, with the way out; empty if they can."""
        return ""

    def view_query(self, schema: str, name: str) -> str | None:
        """The query of a view as the database has it; None if there is no such view."""
        return None

    def define_view(self, view: str, query: str) -> None:
        self.execute(f"CREATE OR REPLACE VIEW {view} AS\n{query}")

    def define_views(self, queries: Mapping[str, str]) -> None:
        """Define a view, and then views that read it and could not outlive its change of columns."""
        for view, query in queries.items():
            self.define_view(view, query)

    def analyze(self, table: str) -> None:
        """Tell the planner about a table that has just been filled."""

    def drop(self, table: str) -> None:
        """Drop a table if it is there. Unlike a DROP statement, every engine can roll this back."""
        self.execute(f"DROP TABLE IF EXISTS {table}")

    def keep(self, staged: str, name: str, columns: Sequence[str]) -> str:
        """Make a lasting table of that bare name, in place of any other, with at least these staged columns.

        Call it in a transaction. Once that commits, the staged rows are read from the relation returned.
        A server's crash may empty the table, unless it is given to `make_durable`.
        """
        self.drop(table := self.table("", name))
        self.execute(f"CREATE TABLE {table} AS SELECT {', '.join(columns)} FROM {staged} AS s")
        return staged

    def make_durable(self, table: str) -> None:
        """Make a table from `keep` outlive a crash of the server."""

    @abstractmethod
    def purge(self, tables: Sequence[str]) -> None:
        """Let go of what storage still has of these tables' earlier rows, by the time the engine closes.

        Call it outside a transaction.
        """

    # Noticing other writers

    def watch(self, table: str) -> None:
        """Make `token` work for this table."""

    @abstractmethod
    def token(self, table: str) -> str | None:
        """Stays the same only while nothing but hopcat changes the table. None if that cannot be known.

        hopcat's own writes may change it too, so take it last in the transaction that writes the table.
        """


def equal(pairs: Pairs) -> str:
    """The condition that the rows `t` and `k` match."""
    return " AND ".join(f"t.{own} = k.{other}" for own, other in pairs.items())

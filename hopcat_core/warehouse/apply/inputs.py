"""The tables and queries that Business Vault and dimensional tables are made from."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError, ProjectError, SourceError, Unreachable, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.sql import quote
from hopcat_core.models import Query, Table, sqltext
from hopcat_core.models.layout import TargetColumn
from hopcat_core.models.secret_sql import SecretQuery, as_digits, as_names
from hopcat_core.sources import Rows
from hopcat_core.warehouse.deliveries.stage import Stage, ingest
from hopcat_core.warehouse.engines import Concealed, Engine
from hopcat_core.warehouse.plan import ddl
from hopcat_core.warehouse.sql.clauses import aliased
from hopcat_core.warehouse.sql.values import Value, for_sql

Columns = Callable[[Table], Sequence[TargetColumn]]


class Inputs:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.engine, self.project = stage, stage.engine, stage.models.project
        self._queries: dict[Query, tuple[str, Layout]] = {}

    def is_here(self, connection: str) -> bool:
        return self.project.connection(connection).place == self.engine.connection.place

    def lasts(self, table: Table, query: Query) -> bool:
        """Whether the query can be a view's. It must still work after the wave.

        Anyone can read a view's definition, so a query with a secret is a view only where it already is one.
        """
        if isinstance(query, SecretQuery):
            stored = self.engine.stored(table.target.schema, table.physical)
            if not (stored and stored.view):
                return False
        return not query.sources and self.is_here(query.connection or table.target.connection)

    def stored(self, table: Table) -> Layout | None:
        if not self.is_here(table.target.connection):
            return None
        stored = self.engine.stored(table.target.schema, table.physical)
        return stored.layout if stored else None

    def table(self, engine: Engine, columns: Columns, table: Table) -> tuple[str, Layout]:
        """Its SQL name and columns. One on another connection is copied here first."""
        name = ddl.name_of(engine, table)
        if engine.dry:
            return name, Layout(tuple(Column(c.name, engine.storable(c.type)) for c in columns(table)))
        if not self.is_here(table.target.connection):
            whole = f"SELECT * FROM {quote(table.target.schema, table.physical)}"
            sql = self._fetched(engine, self._read(table.target.connection, whole), table.name)
            return engine.stage(sql)[0], engine.describe(sql)
        if (stored := engine.stored(table.target.schema, table.physical)) is None:
            raise LoadError(f"It reads {table.name}, which the warehouse does not have yet. Load that first.")
        return name, stored.layout

    def _fetched(self, engine: Engine, rows: Rows, origin: str) -> str:
        """A query for rows from another connection, which are copied here first."""
        table, staged = ingest(engine, rows, origin)
        relation = f"{table} AS s"
        values = for_sql(engine, relation, staged)
        named = (
            f"{value.sql} AS {quote(column.name)}" for column, value in zip(rows.columns, values, strict=True)
        )
        return f"SELECT {', '.join(named)} FROM {relation}"

    def _read(self, connection: str, sql: str) -> Rows:
        from hopcat_core.sources.database import read_query

        return read_query(self.stage.session, self.project.connection(connection), sql)

    def sql(self, table: Table, query: Query) -> str:
        """The query as this warehouse runs it. One with a secret is there as the engine's mark for it."""
        connection = query.connection or table.target.connection
        dialect = self.project.dialect(connection)
        sql, secret = sqltext.translate(query.sql, query.dialect, dialect), None
        if isinstance(query, SecretQuery):
            try:
                secret = Concealed(
                    sql, sqltext.translate(query.real_sql, query.dialect, dialect), query.secrets
                )
            except ProjectError:  # it quotes the SQL
                raise ProjectError(
                    f"The SQL of {table.name} is not one SELECT with {query.secrets} filled in."
                ) from None
        if self.is_here(connection) or self.engine.dry:
            return self._with_sources(table, query, self.engine.conceal(secret) if secret else sql)
        if secret is None:
            return self._fetched(self.engine, self._read(connection, sql), table.name)
        try:
            columns = _safely_described(sql, secret.real, lambda sql: self._read(connection, sql).columns)
            rows = replace(self._read(connection, secret.real), columns=columns)
            return self._fetched(self.engine, rows, table.name)
        except Unreachable:
            raise
        except SourceError as error:
            raise secret.refusal(connection, type(error).__name__) from None

    def _with_sources(self, table: Table, query: Query, sql: str) -> str:
        staged = []
        for alias, source in query.sources:
            feed = self.stage.feed(table, source)
            assert feed is not None
            values = zip(feed.values, for_sql(self.engine, feed.relation, feed.values.values()), strict=True)
            fields = aliased({quote(name): value.sql for name, value in values})
            staged.append(f"{alias} AS (SELECT {fields} FROM {feed.relation})")
        return f"WITH {', '.join(staged)}\nSELECT * FROM (\n{sql}\n) AS q" if staged else sql

    def describe(self, table: Table, query: Query) -> Layout:
        if query not in self._queries:
            engine, sql = self.engine, self.sql(table, query)
            columns = _safely_described(engine.shown(sql), sql, lambda sql: engine.describe(sql).columns)
            self._queries[query] = sql, Layout(columns)
        return self._queries[query][1]

    def run(self, table: Table, query: Query, names: Iterable[str]) -> tuple[str, dict[str, Value]]:
        """Some columns of a query's rows, under the alias `s`. Of two with one name, the first counts."""
        engine, names = self.engine, list(dict.fromkeys(names))
        if engine.dry:
            engine.log.append(f"-- s is the rows of:\n{engine.shown(self.sql(table, query))}")
            return "s", {name: Value(quote("s", name), types.TEXT) for name in names}
        select, values = self._select(table, query, names)
        return f"{engine.scratch(select)[0]} AS s", values

    def relation(self, table: Table, query: Query, names: Iterable[str]) -> tuple[str, dict[str, Value]]:
        """As `run`, but the query runs only when the relation is read."""
        select, values = self._select(table, query, names)
        return f"({select}) AS s", values

    def _select(self, table: Table, query: Query, names: Iterable[str]) -> tuple[str, dict[str, Value]]:
        engine, layout = self.engine, self.describe(table, query)
        values, taken = {}, {}
        for name in names:
            if (column := layout.column(name)) is None:
                raise LoadError(f"Its query: {unknown('column', name, layout.names)}")
            alias, type_ = f"c{layout.columns.index(column)}", engine.storable(column.type, native=True)
            taken[alias] = engine.cast(alias, type_)
            values[name] = Value(f"s.{alias}", type_, f"The query's {name}")
        positions = ", ".join(f"c{i}" for i in range(len(layout.columns)))
        return f"SELECT {aliased(taken)} FROM (\n{self._queries[query][0]}\n) AS q ({positions})", values


def _safely_described(
    shown: str, real: str, describe: Callable[[str], tuple[Column, ...]]
) -> tuple[Column, ...]:
    """A query's columns. The database's words for one with a secret come from a second try without it.

    Those words are its error, and the name that DuckDB gives a column that has none: the expression.
    """
    if shown == real:
        return describe(real)
    try:
        columns = describe(real)
    except (LoadError, SourceError):
        try:
            describe(as_digits(shown))
        except (LoadError, SourceError) as error:
            raise LoadError(as_names(str(error))) from None
        raise
    if all(column.name.isidentifier() for column in columns):
        return columns
    names = [column.name if column.name in shown else f"column{i}" for i, column in enumerate(columns)]
    with suppress(LoadError, SourceError):
        tried = describe(as_digits(shown))
        names = [as_names(column.name) for column in tried] if len(tried) == len(columns) else names
    return tuple(structs.replace(column, name=name) for column, name in zip(columns, names, strict=True))

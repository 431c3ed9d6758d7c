"""The tables and queries that Business Vault and dimensional tables are made from."""

from collections.abc import Callable, Iterable, Sequence

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.sql import quote
from hopcat_core.models import Query, Table, sqltext
from hopcat_core.models.layout import TargetColumn
from hopcat_core.warehouse import ddl
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.stage import Stage, ingest
from hopcat_core.warehouse.values import Value, for_sql
from hopcat_core.warehouse.working import aliased

Columns = Callable[[Table], Sequence[TargetColumn]]


class Inputs:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.engine, self.project = stage, stage.engine, stage.models.project
        self._queries: dict[Query, tuple[str, Layout]] = {}

    def is_here(self, connection: str) -> bool:
        return self.project.connection(connection).place == self.engine.connection.place

    def lasts(self, table: Table, query: Query) -> bool:
        """Whether the query still works after the wave, as a view's must."""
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
            sql = self._fetched(engine, table.target.connection, whole, table.name)
            return engine.stage(sql)[0], engine.describe(sql)
        if (stored := engine.stored(table.target.schema, table.physical)) is None:
            raise LoadError(f"It reads {table.name}, which the warehouse does not have yet. Load that first.")
        return name, stored.layout

    def _fetched(self, engine: Engine, connection: str, sql: str, origin: str) -> str:
        from hopcat_core.sources.database import read_query

        rows = read_query(self.stage.session, self.project.connection(connection), sql)
        table, staged = ingest(engine, rows, origin)
        relation = f"{table} AS s"
        values = for_sql(engine, relation, staged)
        named = (
            f"{value.sql} AS {quote(column.name)}" for column, value in zip(rows.columns, values, strict=True)
        )
        return f"SELECT {', '.join(named)} FROM {relation}"

    def sql(self, table: Table, query: Query) -> str:
        """The query as this warehouse runs it."""
        connection = query.connection or table.target.connection
        sql = sqltext.translate(query.sql, query.dialect, self.project.dialect(connection))
        if not self.is_here(connection) and not self.engine.dry:
            return self._fetched(self.engine, connection, sql, table.name)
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
            sql = self.sql(table, query)
            self._queries[query] = sql, self.engine.describe(sql)
        return self._queries[query][1]

    def run(self, table: Table, query: Query, names: Iterable[str]) -> tuple[str, dict[str, Value]]:
        """Some columns of a query's rows, under the alias `s`. Of two with one name, the first counts."""
        engine, names = self.engine, list(dict.fromkeys(names))
        if engine.dry:
            engine.log.append(f"-- s is the rows of:\n{self.sql(table, query)}")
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

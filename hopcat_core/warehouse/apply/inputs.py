"""The tables and queries that Business Vault and dimensional tables are made from."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

from msgspec import structs

from hopcat_core.base.errors import LoadError, ProjectError, SourceError, Unreachable, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.models import Query, Table, sqltext
from hopcat_core.models.secret_sql import SecretQuery, as_digits, as_names
from hopcat_core.sources import Rows
from hopcat_core.warehouse.deliveries.reading import ingest
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.engines import Concealed, Engine
from hopcat_core.warehouse.sql.clauses import aliased
from hopcat_core.warehouse.sql.values import Value, for_sql


class Inputs:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.engine, self.project = stage, stage.engine, stage.models.project
        self.session, self.connection = stage.session, cache(self.project.connection)
        self.is_here = cache(self._is_here)
        self._queries: dict[tuple[Query, str], tuple[str, Layout]] = {}
        self._stand_ins: Mapping[str, str] = {}

    def begin_turn(self, stand_ins: Mapping[str, str]) -> None:
        """`stand_ins` has, by table id, the query that SQL is to read in place of a table."""
        self._queries, self._stand_ins = {}, stand_ins

    def _is_here(self, connection: str) -> bool:
        return self.connection(connection).place == self.engine.connection.place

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

    def runs_here(self, table: Table, query: Query) -> bool:
        return self.is_here(query.connection or table.target.connection)

    def copied(self, engine: Engine, table: Table) -> tuple[str, Layout]:
        """The SQL name and columns of a copy of a table on another connection."""
        whole = f"SELECT * FROM {engine.quote(table.target.schema, table.physical)}"
        sql = self._fetched(engine, self._read(table.target.connection, whole), table.name)
        return engine.stage(sql)[0], engine.describe(sql)

    def _fetched(self, engine: Engine, rows: Rows, origin: str) -> str:
        """A query for rows from another connection, which are copied here first."""
        table, staged, _ = ingest(engine, rows, origin)
        relation = f"{table} AS s"
        values = for_sql(engine, relation, staged)
        named = (
            f"{value.sql} AS {engine.quote(column.name)}"
            for column, value in zip(rows.columns, values, strict=True)
        )
        return f"SELECT {', '.join(named)} FROM {relation}"

    def _read(self, connection: str, sql: str) -> Rows:
        from hopcat_core.sources.database import read_query

        return read_query(self.session, self.project.connection(connection), sql)

    def sql(self, table: Table, query: Query) -> str:
        """The query as this warehouse runs it. One with a secret is there as the engine's mark for it."""
        connection = query.connection or table.target.connection
        dialect = self.project.dialect(connection)

        def prepared(text: str) -> str:
            return self._prepared(table, query, sqltext.translate(text, query.dialect, dialect))

        sql, secret = prepared(query.sql), None
        if isinstance(query, SecretQuery):
            try:
                secret = Concealed(sql, prepared(query.real_sql), query.secrets)
            except ProjectError:  # it quotes the SQL
                raise ProjectError(
                    f"The SQL of {table.name} is not one SELECT with {query.secrets} filled in."
                ) from None
        if self.runs_here(table, query):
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

    def _prepared(self, table: Table, query: Query, sql: str) -> str:
        """The text that goes to the database. A stand-in is a CTE with its table's name."""
        ctes: dict[str, str] = {}
        address = self.connection(query.connection or table.target.connection).address
        for other in self.stage.models.upstream(table):
            home = self.connection(other.target.connection)
            if other.id not in self._stand_ins or home.address != address:
                continue
            name = self.engine.quote(other.physical)
            if name.casefold() in map(str.casefold, ctes):  # it is another schema's table of that name
                name = self.engine.quote(f"{other.physical} {len(ctes)}")
            ctes[name] = f"{name} AS ({self._stand_ins[other.id]})"
            pattern = _qualified(other.target.schema or home.schema, other.physical)
            sql = re.sub(pattern, name.replace("\\", r"\\"), sql)
        return f"WITH {', '.join(ctes.values())}\nSELECT * FROM (\n{sql}\n) AS q" if ctes else sql

    def _with_sources(self, table: Table, query: Query, sql: str) -> str:
        staged = [f"{alias} AS ({self._contract_rows(table, source)})" for alias, source in query.sources]
        return f"WITH {', '.join(staged)}\nSELECT * FROM (\n{sql}\n) AS q" if staged else sql

    def _contract_rows(self, table: Table, source: str) -> str:
        """The columns are those that the plan was made with, whatever other tables read."""
        feed, planned = self.stage.feed(table, source), self.stage.outline(table, source).values
        assert feed is not None
        values = (
            feed.values.get(name) or value._replace(sql=self.engine.cast("NULL", value.type))
            for name, value in planned.items()
        )
        typed = zip(planned, for_sql(self.engine, feed.relation, values), strict=True)
        selected = aliased({self.engine.quote(name): value.sql for name, value in typed})
        return f"SELECT {selected} FROM {feed.relation}"

    def describe(self, table: Table, query: Query) -> Layout:
        return self._described(table, query)[1]

    def _described(self, table: Table, query: Query) -> tuple[str, Layout]:
        key = query, table.id if query.sources else ""  # each table reads its own fields of a contract
        if key not in self._queries:
            sql = self.sql(table, query)
            self._queries[key] = sql, self._columns(table, query, sql)
        return self._queries[key]

    def _columns(self, table: Table, query: Query, sql: str) -> Layout:
        engine = self.engine
        return Layout(_safely_described(engine.shown(sql), sql, lambda sql: engine.describe(sql).columns))

    def run(self, table: Table, query: Query, names: Iterable[str]) -> tuple[str, dict[str, Value]]:
        """Some columns of a query's rows, under the alias `s`. Of two with one name, the first counts."""
        select, values = self._select(table, query, dict.fromkeys(names))
        return f"{self.engine.scratch(select)[0]} AS s", values

    def relation(self, table: Table, query: Query, names: Iterable[str]) -> tuple[str, dict[str, Value]]:
        """As `run`, but the query runs only when the relation is read."""
        select, values = self._select(table, query, names)
        return f"({select}) AS s", values

    def _select(self, table: Table, query: Query, names: Iterable[str]) -> tuple[str, dict[str, Value]]:
        engine, (sql, layout) = self.engine, self._described(table, query)
        values, taken = {}, {}
        given = {
            returned.name: Value(f"c{place}", returned.type)
            for place, returned in reversed(list(enumerate(layout.columns)))
        }
        erased = self.stage.erased.in_query(table, given)
        for name in names:
            if (column := layout.column(name)) is None:
                raise LoadError(f"Its query: {unknown('column', name, layout.names)}")
            alias, type_ = f"c{layout.columns.index(column)}", engine.storable(column.type, native=True)
            taken[alias] = engine.cast(alias, type_)
            if column.name in erased:
                taken[alias] = f"CASE WHEN {erased[column.name]} THEN NULL ELSE {taken[alias]} END"
            values[name] = Value(f"s.{alias}", type_, f"The query's {name}")
        positions = ", ".join(f"c{i}" for i in range(len(layout.columns)))
        return f"SELECT {aliased(taken)} FROM (\n{sql}\n) AS q ({positions})", values


def _qualified(schema: str, table: str) -> str:
    """A pattern for a table's name with its schema, and perhaps its database, each quoted or not."""
    schema, table = (re.escape(name.replace('"', '""')) for name in (schema, table))
    return rf'(?i)(?<![\w"])(?:"?\w+"?\.)?"?(?:{schema or "main|public"})"?\s*\.\s*"?{table}"?(?![\w"])'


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

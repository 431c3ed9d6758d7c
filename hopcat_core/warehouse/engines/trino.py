"""Trino, with Iceberg tables whose catalog is a PostgreSQL database."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError, ProjectError
from hopcat_core.base.files import digest
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.sql import literal, quote, quote_all
from hopcat_core.base.types import DataType
from hopcat_core.project import Connection
from hopcat_core.project.connections import parse_url
from hopcat_core.project.sessions import Cause, Result, open_session
from hopcat_core.project.sessions.trino import home_of
from hopcat_core.project.variables import Variables
from hopcat_core.sources import Rows
from hopcat_core.sources.database.session import Batches, Name, fetched
from hopcat_core.sources.database.trino import describe, is_plain, selected
from hopcat_core.warehouse.engines.dialect import Abilities
from hopcat_core.warehouse.engines.engine import Engine, Pairs, Stored, equal
from hopcat_core.warehouse.engines.iceberg_catalog import IcebergCatalog, temporary
from hopcat_core.warehouse.engines.postgresql import PostgreSQL
from hopcat_core.warehouse.engines.trino_sql import TrinoSql


class Trino(TrinoSql):
    can = Abilities(views=False, stages_unwritten=False)

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._catalog_name, self._schema = home_of(connection)
        self._writes = False
        self._names: dict[str, Name] = {}
        """The SQL names that `table` has handed out. In a transaction, each stands for its draft."""
        self._ingested: dict[str, str] = {}
        """The table beneath each relation that `ingest` has given."""
        self._layouts: dict[str, Layout] = {}

    @cached_property
    def ledger(self) -> Engine:
        name, url = self.connection.name, dict(self.connection.options).get("iceberg_catalog", "")
        if not (self._schema and url.startswith("postgres")):
            raise ProjectError(
                f"To be a warehouse, '{name}' needs a schema, and the PostgreSQL database of its Iceberg "
                "catalog: trino://user@host:8080/catalog/schema?iceberg_catalog=${ICEBERG_CATALOG_URI}"
            )
        return PostgreSQL(parse_url(name, url, Variables(Path(), {}), Path()))

    def own_name(self, name: str) -> str:
        """Every schema of the Iceberg catalog has its ledger in that one database."""
        return f"{name}_{digest((self._catalog_name, self._schema))[:12]}"

    @contextmanager
    def open(self, *, write: bool) -> Iterator[None]:
        self.ledger.locks = self.locks
        with ExitStack() as stack:
            stack.enter_context(self.ledger.open(write=write))
            self.session = stack.enter_context(closing(open_session(self.connection)))
            # With it, a join on IS NOT DISTINCT FROM finds nothing where one side's column is all NULL.
            self._look("SET SESSION enable_dynamic_filtering = false")
            self._writes = write
            aside = stack.enter_context(self.ledger.worker()) if write else self.ledger
            self._catalog = IcebergCatalog(self.ledger, aside, self._catalog_name, self._schema)
            if write:
                self.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(self._schema)}")
                self._sweep()
                stack.callback(self._sweep)
            yield

    def _sweep(self) -> None:
        with suppress(LoadError):  # the next wave drops them otherwise
            for name in self._catalog.sweep():
                self._look(f"DROP TABLE IF EXISTS {quote(*name)}")

    def transaction(self, *, snapshot: bool = False) -> Any:
        return self._catalog.transaction() if self._writes and not snapshot else nullcontext()

    def _send(self, sql: str) -> Result:
        return super()._send(self._drafted(sql))

    def _drafted(self, sql: str) -> str:
        """In a transaction, the statement with a draft in place of each table."""
        if self._writes and self._catalog.in_transaction:
            for table in sorted((table for table in self._names if table in sql), key=len, reverse=True):
                assert not sql.startswith("DROP"), "a draft shares its files with the table; call drop()"
                sql = sql.replace(table, quote(*self._catalog.draft(self._names[table])))
        return sql

    def literal(self, value: str | int | float | Decimal | date | None) -> str:
        """Text that holds a table's name is escaped, so that no draft takes its place."""
        if isinstance(value, str) and '"."' in value:
            return "U&" + super().literal(value.replace("\\", "\\\\").replace('"', r"\0022"))
        return super().literal(value)

    def _batches(self, query: str, columns: Sequence[Column]) -> Batches:
        sql = f"SELECT {', '.join(map(selected, columns))} FROM (\n{query}\n)"
        with closing(self.session.driver.cursor()) as cursor:
            yield from fetched(cursor.execute(self._drafted(sql)))

    def drop(self, table: str) -> None:
        if self._writes and self._catalog.in_transaction:
            self.log.append(f"DROP TABLE IF EXISTS {table}")
            self._catalog.drop(self._named(table))
        else:
            super().drop(table)

    def _named(self, table: str) -> Name:
        """The schema and table in a SQL name, also in one that an earlier wave stored."""
        if table not in self._names:
            _, schema, name = (part.replace('""', '"') for part in table[1:-1].split('"."'))
            self.table(schema, name)
        return self._names[table]

    def purge(self, tables: Sequence[str]) -> None:
        """An update leaves the old rows in their files, and old snapshots keep those files."""
        clean_ups = ("expire_snapshots", "remove_orphan_files")
        for procedure in clean_ups:
            self._look(f"SET SESSION {quote(self._catalog_name)}.{procedure}_min_retention = '0s'")
        for table in tables:
            self._look(f"ALTER TABLE {table} EXECUTE optimize")
            for procedure in clean_ups:
                self._look(f"ALTER TABLE {table} EXECUTE {procedure}(retention_threshold => '0s')")

    def token(self, table: str) -> str | None:
        """Iceberg writes new metadata for every change."""
        return self._catalog.location(self._named(table))

    def delete_where(self, table: str, keys: str, pairs: Pairs) -> int:
        distinct = f"(SELECT DISTINCT {', '.join(dict.fromkeys(pairs.values()))} FROM {keys})"
        return self.execute(
            f"MERGE INTO {table} AS t USING {distinct} AS k ON {equal(pairs)} WHEN MATCHED THEN DELETE"
        )

    def widening(self, table: str, column: str, old: DataType, new: DataType) -> list[str]:
        """Iceberg widens only numbers in place, within their kind and scale. Any other column is copied."""
        is_number = old.kind == new.kind and new.kind in ("integer", "float", "decimal")
        if is_number and old.scale == new.scale and types.holds(new, old):
            return super().widening(table, column, old, new)
        return [
            f"ALTER TABLE {table} ADD COLUMN hopcat_wider {self.sql_type(new)}",
            f"UPDATE {table} SET hopcat_wider = {self.cast(quote(column), new)}",
            f"ALTER TABLE {table} DROP COLUMN {quote(column)}",
            f"ALTER TABLE {table} RENAME COLUMN hopcat_wider TO {quote(column)}",
        ]

    def scratch(self, query: str) -> tuple[str, int]:
        """Kept until the wave ends, as a stage is."""
        name = temporary("work")
        return name, self.execute(f"CREATE TABLE {name} AS\n{query}")

    stage = scratch

    def ingest(
        self, rows: Rows, columns: Sequence[tuple[str, DataType]], origin: str = ""
    ) -> tuple[str, int]:
        name = temporary("stage")
        carried = (
            f"{column} {self.sql_type(types.TEXT if type_.kind == 'uuid' else type_)}"
            for column, type_ in columns
        )
        self.execute(f"CREATE TABLE {name} ({', '.join(carried)})")
        with self._errors():
            count = self._catalog.append((self._schema, name), rows, [column for column, _ in columns])
        casts = ", ".join(f"{self.cast(column, type_)} AS {column}" for column, type_ in columns)
        relation = f"(SELECT {casts} FROM {name})"
        self._ingested[relation] = name
        return relation, count

    def release(self, staged: str) -> None:
        super().release(self._ingested.pop(staged, staged))

    def replace(self, table: str, columns: Sequence[str], query: str, where: str = "") -> None:
        listed = quote_all(columns)
        if not where:
            self.execute(f"DELETE FROM {table}")
            self.execute(f"INSERT INTO {table} ({listed})\n{query}")
            return
        # Trino's DELETE takes no alias, so the old rows are found by their values.
        stored = self.stored(*self._names[table])
        assert stored
        kinds = {column.name: column.type for column in stored.layout.columns}
        same = " AND ".join(
            self.match(quote("t", name), quote("n", name), kinds[name.lower()]) for name in columns
        )
        self.execute(
            f"""MERGE INTO {table} AS t
            USING (SELECT DISTINCT {listed}, TRUE AS hopcat_old FROM {table} AS t WHERE {where}
                   UNION ALL SELECT *, FALSE FROM ({query})) AS n
            ON n.hopcat_old AND {same}
            WHEN MATCHED THEN DELETE
            WHEN NOT MATCHED AND NOT n.hopcat_old THEN
              INSERT ({listed}) VALUES ({quote_all(columns, "n")})"""
        )

    def table(self, schema: str, name: str) -> str:
        parts = (schema.lower() or self._schema, name.lower())
        self._names[table := quote(self._catalog_name, *parts)] = parts
        return table

    def stored(self, schema: str, name: str) -> Stored | None:
        table = self.table(schema, name)
        if not self._writes:
            layout = self._layout(table)
            return Stored(layout) if layout else None
        if (location := self.token(table)) is None:
            return None
        if location not in self._layouts:
            self._layouts[location] = self.describe(f"TABLE {table}")
        return Stored(self._layouts[location])

    def describe(self, query: str) -> Layout:
        with self._sending(query) as sql:
            return Layout(tuple(describe(self.session.driver, self._drafted(sql))))

    def _layout(self, relation: str) -> Layout | None:
        try:
            return self.describe(f"SELECT * FROM {relation}")
        except LoadError as error:
            if error.__context__ and self.session.cause(error.__context__) is Cause.GONE:
                return None
            raise

    def ensure_schema(self, schema: str) -> None:
        if schema.lower() not in ("", self._schema):
            super().ensure_schema(schema.lower())

    def source_table(self, connection: Connection, schema: str, name: str) -> tuple[str, Layout] | None:
        own, (catalog, default) = self.connection, home_of(connection)
        if replace(connection, database=own.database).login != own.login:  # it reads any catalog
            return None
        return self._pinned(catalog, schema or default or "default", name)

    def iceberg_table(
        self, catalog: Connection, namespace: str, name: str, snapshot: str, branch: str
    ) -> tuple[str, Layout] | None:
        if catalog.address != self.ledger.connection.address or not f"{namespace}{name}".islower():
            return None
        if snapshot or branch not in ("", "main"):
            version = snapshot if snapshot.isdigit() else literal(snapshot or branch)
            return self._source(f"{quote(self._catalog_name, namespace, name)} FOR VERSION AS OF {version}")
        return self._pinned(self._catalog_name, namespace, name)

    def _pinned(self, catalog: str, schema: str, name: str) -> tuple[str, Layout] | None:
        """A source's table at its current snapshot, if it has one with today's columns."""
        if live := self._source(quote(catalog, schema, name)):
            refs = quote(catalog, schema, f"{name}$refs")
            with suppress(LoadError):  # it is not an Iceberg table
                found = self._ask(f"SELECT snapshot_id FROM {refs} WHERE name = 'main'")
                pinned = self._source(f"{live[0]} FOR VERSION AS OF {found[0][0]}") if found else None
                return pinned if pinned and pinned[1] == live[1] else live
        return live

    def _source(self, relation: str) -> tuple[str, Layout] | None:
        """A relation and its columns, less those that need converting: reading one extracts the source."""
        if (layout := self._layout(relation)) is None:
            return None
        return relation, Layout(tuple(column for column in layout.columns if is_plain(column.type)))

    def storable(self, type_: DataType, *, native: bool = False) -> DataType:
        stored = super().storable(type_, native=native and type_.kind != "json")
        return types.INTEGER if stored == types.SMALLINT else stored

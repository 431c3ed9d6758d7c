"""Transactions for Iceberg tables, from the PostgreSQL database that is their catalog.

There a table is one row, which points at its current metadata. Each table that a transaction names gets a
draft: a second row that starts from the same metadata, and is read and written in its place. One PostgreSQL
transaction, in the session that holds the wave's lock, then points the tables at what their drafts have
become. So a query that outlives its wave changes no table.

    during                                         after
    vault          hub_x                 -> m1     vault  hub_x -> m2
    vault.hopcat   hub_x__hopcat_draft_… -> m2
"""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from hopcat_core.base.errors import ProjectError, Transient
from hopcat_core.base.sql import literal
from hopcat_core.sources import Rows
from hopcat_core.sources.database.session import Name
from hopcat_core.sources.iceberg_settings import own_settings
from hopcat_core.warehouse.engines.engine import Engine

_HIDDEN = ".hopcat"
"""Trino lists no nested namespace, so nobody drops a draft, and with it the files of its table."""
_TEMPORARY = "table_name ~ '(^|__)hopcat_(work|stage|draft)_[0-9a-f]{16}$'"
_COLUMNS = "catalog_name, table_namespace, table_name, metadata_location"
_FILE_BYTES = 32 * 2**20


def temporary(purpose: str) -> str:
    """Never the same twice, so that a dead wave's query cannot find a live wave's table."""
    return f"hopcat_{purpose}_{os.urandom(8).hex()}"


def _beside(table: Name) -> str:
    return f"{table[1][:100]}__{temporary('draft')}"


class Draft(NamedTuple):
    name: Name
    base: str | None
    """The metadata that it started from; None for a new table."""


class IcebergCatalog:
    def __init__(self, ledger: Engine, aside: Engine, name: str, schema: str) -> None:
        """`ledger` holds the lock and commits. What `aside` writes, Trino sees at once."""
        self.ledger, self.aside = ledger, aside
        self._trinos_name, self._schema = name, schema
        self.in_transaction = False
        self._drafts: dict[Name, Draft] = {}
        self._dropped: set[Name] = set()

    @cached_property
    def name(self) -> str:
        """The catalog's name in its database, which need not be the one that it has in Trino."""
        schema = literal(self._schema)
        known = self.aside.rows(
            f"SELECT catalog_name FROM iceberg_namespace_properties WHERE namespace = {schema} "
            f"UNION SELECT catalog_name FROM iceberg_tables WHERE table_namespace = {schema}"
        )
        if (self._trinos_name,) not in known and len(known) != 1:
            raise ProjectError(
                f"The iceberg_catalog of '{self.ledger.connection.name}' lacks the schema "
                f"{self._trinos_name}.{self._schema}. "
                "Point it at the database in Trino's iceberg.jdbc-catalog.connection-url."
            )
        return str(known[0][0]) if len(known) == 1 else self._trinos_name

    @property
    def _own(self) -> str:
        return f"catalog_name = {literal(self.name)}"

    def _row(self, table: Name) -> str:
        return f"{self._own} AND table_namespace = {literal(table[0])} AND table_name = {literal(table[1])}"

    def _location(self, row: Name) -> str | None:
        found = self.aside.first(f"SELECT metadata_location FROM iceberg_tables WHERE {self._row(row)}")
        return found[0] if found else None

    def location(self, table: Name) -> str | None:
        """The table's metadata as this transaction has it. None if there is no such table."""
        return self._location(self.draft(table) if self.in_transaction else table)

    def draft(self, table: Name) -> Name:
        """What this transaction reads and writes in the table's place."""
        if table not in self._drafts:
            base = None if table in self._dropped else self._location(table)
            name = (table[0] + _HIDDEN if base else table[0], _beside(table))
            if base:
                self.aside.quietly(
                    f"INSERT INTO iceberg_tables ({_COLUMNS}) "
                    f"VALUES ({', '.join(map(literal, (self.name, *name, base)))})"
                )
            self._drafts[table] = Draft(name, base)
        return self._drafts[table].name

    def drop(self, table: Name) -> None:
        """At the commit the table gets a temporary name, under which `sweep` finds it."""
        self._drafts.pop(table, None)
        self._dropped.add(table)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.in_transaction = True
        try:
            with self.ledger.transaction():
                yield
                for table in self._dropped:
                    self._rename(table, _beside(table))
                for table, draft in self._drafts.items():
                    self._publish(table, draft)
        finally:
            self.in_transaction = False
            self._drafts.clear()
            self._dropped.clear()

    def _rename(self, row: Name, name: str) -> None:
        """Nothing happens if there is no such row."""
        self.ledger.quietly(f"UPDATE iceberg_tables SET table_name = {literal(name)} WHERE {self._row(row)}")

    def _publish(self, table: Name, draft: Draft) -> None:
        if draft.base is None:
            self._rename(draft.name, table[1])
            return
        location = self._location(draft.name)
        self.ledger.quietly(f"DELETE FROM iceberg_tables WHERE {self._row(draft.name)}")
        if location is None:
            raise Transient(f"Its draft {'.'.join(draft.name)} is gone. Run the wave again.")
        if location != draft.base and not self.ledger.quietly(
            "UPDATE iceberg_tables SET previous_metadata_location = metadata_location, "
            f"metadata_location = {literal(location)} "
            f"WHERE {self._row(table)} AND metadata_location = {literal(draft.base)}"
        ):
            raise Transient(
                f"Something else wrote to {'.'.join(table)} during this wave. Run the wave again."
            )

    def sweep(self) -> list[Name]:
        """Forget the drafts that share a table's files. Returns the other temporary tables, to drop."""
        left = f"FROM iceberg_tables WHERE {self._own} AND {_TEMPORARY}"
        self.ledger.quietly(f"DELETE {left} AND table_namespace LIKE '%{_HIDDEN}'")
        return self.ledger.rows(
            f"SELECT table_namespace, table_name {left} AND table_namespace NOT LIKE '%{_HIDDEN}'"
        )

    def append(self, name: Name, rows: Rows, columns: Sequence[str]) -> int:
        """Write batches to a table's files, holding no more than one file's worth."""
        import pyarrow as pa
        from pyiceberg.catalog.sql import SqlCatalog

        # It would warn that Trino's catalog has no column for views.
        logging.getLogger("pyiceberg.catalog.sql").setLevel(logging.ERROR)
        url = replace(self.ledger.connection, scheme="postgresql+psycopg").sqlalchemy_engine().url
        catalog = SqlCatalog(
            self.name, **own_settings(self.name) | {"uri": url.render_as_string(hide_password=False)}
        )
        table, count, held = catalog.load_table(name), 0, list[pa.RecordBatch]()
        schema = table.schema().as_arrow()
        with closing(catalog), table.transaction() as change:
            for batch in rows.batches:
                held.append(batch.rename_columns(list(columns)).cast(schema))
                count += batch.num_rows
                if sum(piece.nbytes for piece in held) > _FILE_BYTES:
                    change.append(pa.Table.from_batches(held))
                    held.clear()
            if held:
                change.append(pa.Table.from_batches(held))
        return count

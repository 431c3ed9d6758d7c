"""Every table of a warehouse that may hold personal values: the models' own, and hopcat's copies."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from hopcat_core.base import types
from hopcat_core.base.names import spelling
from hopcat_core.catalog import Contract
from hopcat_core.lineage import Ref
from hopcat_core.models import Table
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.vault import VaultRules, VaultTable
from hopcat_core.personal.marks import query_of
from hopcat_core.sources.look import FAULT
from hopcat_core.warehouse.deliveries.erased import Finder
from hopcat_core.warehouse.deliveries.rejects import REJECTED
from hopcat_core.warehouse.journal.recording import stem_of
from hopcat_core.warehouse.kinds.fact_rows import origins_of
from hopcat_core.warehouse.sql.values import Value

JSON_COLUMN = "row_data"
_OWN_TABLES = ("hopcat_source_", "hopcat_rows_", "hopcat_undo_")


@dataclass(frozen=True)
class Place:
    """Rows in one table that have the columns of a contract, a model's table, or a table's query."""

    name: str
    """The SQL name of the table."""
    label: str
    """What it is, for people."""
    node: str
    """The lineage node whose columns it has; empty for a table that no model or contract explains."""
    table: Table | None
    values: dict[str, Value]
    """Under the node's names."""
    personal: dict[str, list[Ref]] = field(default_factory=dict)
    """The columns that can be erased, each with the fields that it is from."""
    rows: str = ""
    """The condition for its rows, if they are members of the JSON in `JSON_COLUMN`."""
    reason: str = ""
    """The column that says why a row was rejected."""


class Places:
    """The places in one warehouse that can hold personal values. `tables` are the models' tables in it."""

    def __init__(self, finder: Finder, tables: list[Table]) -> None:
        self.finder, self.engine, self.ways, self.marks = finder, finder.engine, finder.ways, finder.marks
        self._tables = tables
        self._listed = {
            schema: self._list(schema) for schema in {"", *(table.target.schema for table in tables)}
        }

    def _list(self, schema: str) -> list[str]:
        engine = self.engine
        own = schema or engine.connection.schema
        is_there = (
            f"lower(table_schema) = lower({engine.literal(own)})" if own else "table_schema = current_schema"
        )
        found = engine.rows(
            f"SELECT table_name FROM information_schema.tables WHERE {is_there} AND table_type = 'BASE TABLE'"
        )
        return sorted(name for (name,) in found)

    def all(self) -> list[Place]:
        places = [place for contract in self.marks.contracts.values() for place in self._of_source(contract)]
        places += (place for table in self._tables for place in self._of_table(table))
        places += self._strays({place.name for place in places})
        return [place for place in places if place.personal]

    def _columns(self, schema: str, name: str) -> dict[str, Value]:
        stored = self.engine.stored(schema, name)
        columns = stored.layout.columns if stored and not stored.view else ()
        return {column.name: Value(self.engine.quote(column.name), column.type) for column in columns}

    def _named(self, schema: str, pattern: str) -> list[str]:
        return [name for name in self._listed[schema] if re.fullmatch(pattern, name, re.IGNORECASE)]

    def _with_journal(self, schema: str, name: str, label: str) -> Iterator[tuple[str, str]]:
        """The bare name and label of a table, if it is there, and of those that keep its rows for an undo."""
        yield from ((found, label) for found in self._named(schema, re.escape(name)))
        kept = self._named(
            schema, f"hopcat_undo_{re.escape(stem_of(name.removeprefix('hopcat_')))}_[0-9a-f]{{6}}"
        )
        yield from ((found, "the journal") for found in kept)

    def _place(
        self, name: str, label: str, node: str, table: Table | None, values: dict[str, Value]
    ) -> Place:
        erasable = self.ways.erasable(node, table).items()
        personal = {own: origins for column, origins in erasable if (own := spelling(column, values))}
        return Place(name, label, node, table, values, personal)

    def _in_json(
        self, schema: str, name: str, label: str, node: str, table: Table | None, rows: str
    ) -> Iterator[Place]:
        names = {
            *self.ways.erasable(node, table),
            *(column for way in self.ways.of(node) for column in way.columns),
        }
        values = {own: Value(self.engine.json_member(JSON_COLUMN, own), types.TEXT) for own in sorted(names)}
        for found, what in self._with_journal(schema, name, label):
            if spelling(JSON_COLUMN, self._columns(schema, found)):  # Hop's own quarantine has none
                yield replace(
                    self._place(self.engine.table(schema, found), what, node, table, values), rows=rows
                )

    def _of_source(self, contract: Contract) -> Iterator[Place]:
        """A column that drift has brought may be a personal field under a new name."""
        for copy, values in self.finder.copies(contract):
            place = self._place(copy.name, f"deliveries of {contract.name}", contract.key, None, values)
            fields = [Ref(contract.key, name) for name in self.ways.erasable(contract.key, None)]
            is_drifted = any(
                not copy.column_for(own) for own in contract.layout.columns if own.name in contract.personal
            )
            new = (name for name in values if is_drifted and not contract.layout.column(name))
            personal = dict.fromkeys(new, fields) | place.personal
            yield replace(place, personal=personal, reason=FAULT if FAULT in copy.copy.marks else "")
        rows = f"source = {self.engine.literal(contract.name)}"
        for place in self._in_json("", REJECTED, "rejected rows", contract.key, None, rows):
            yield replace(place, reason="reason")

    def _of_table(self, table: Table) -> Iterator[Place]:
        schema, name = table.target.schema, table.physical
        backups = self._named(schema, rf"{re.escape(name[:40])}_backup_\d{{14}}")
        memories = self._named(schema, f"hopcat_rows_{re.escape(stem_of(name))}_[0-9a-f]{{6}}")
        remembered = [
            pair
            for memory in memories
            for pair in self._with_journal(schema, memory, f"rows kept for {table.name}")
        ]
        own = [*self._with_journal(schema, name, table.name), *((backup, backup) for backup in backups)]
        for found, label in dict.fromkeys((*own, *remembered)):
            values, sql_name = self._columns(schema, found), self.engine.table(schema, found)
            yield self._with_left_over(self._place(sql_name, label, table.id, table, values), table)
            if isinstance(table, Fact) and (found, label) in remembered:
                origins = {
                    field: values[column] for column, field in origins_of(table).items() if column in values
                }
                copied = {column: values[column] for column in table.query_fields if column in values}
                yield self._place(sql_name, label, query_of(table), table, copied | origins)
        quarantine = (table.rules if isinstance(table, VaultTable) else VaultRules).quarantine_table
        rows = f"child_table = {self.engine.literal(table.name)}"
        if table.queries:
            yield from self._in_json(schema, quarantine, quarantine, query_of(table), table, rows)
        for contract in () if table.queries else self.marks.group_of[table.id].contracts.all(table.sources):
            yield from self._in_json(schema, quarantine, quarantine, contract.key, None, rows)

    def _with_left_over(self, place: Place, table: Table) -> Place:
        """The place, with the columns that have left the model, or that untraceable SQL made."""
        modelled = [column.name for column in self.marks.modelled(table)]
        others = [
            name for name in place.values if not spelling(name, modelled) and not name.startswith("hopcat_")
        ]
        left_over = self.marks.left_over(table, others)
        erasable = {
            name: [ref for ref in own if not self.ways.owners.stays(ref)] for name, own in left_over.items()
        }
        return replace(place, personal={name: own for name, own in erasable.items() if own} | place.personal)

    def _strays(self, known: set[str]) -> Iterator[Place]:
        """Tables that were written for a model or contract that has gone. Any text there may be personal."""
        engine, loaded = self.engine, set(self.finder.states.names())
        fields = [field for field in self.ways.owners.fields if not self.ways.owners.stays(field)]
        known |= {engine.table(table.target.schema, table.physical) for table in self.marks.tables.values()}
        for schema, names in self._listed.items():
            for name in names:
                sql_name = engine.table(schema, name)
                if sql_name not in known and (sql_name in loaded or name.startswith(_OWN_TABLES)):
                    values = self._columns(schema, name)
                    suspects = [
                        column
                        for column, value in values.items()
                        if value.type.kind == "text" or column in self.marks.names
                    ]
                    yield Place(sql_name, name, "", None, values, dict.fromkeys(suspects, fields))
                    known.add(sql_name)

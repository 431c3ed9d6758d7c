"""A side table with what a table was told but does not show, so that loading in steps equals loading at once.

A dimension that hears "A from 1 January" and "A from 5 January" shows one version. When "B from 3 January"
comes late, only the memory still knows that A held again from the 5th.

The memory commits with its table and is subordinate to it: a loader heeds a remembered row only while the
table still holds the row that it belongs to.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from hopcat_core.base.layout import Column
from hopcat_core.base.signature import signature
from hopcat_core.models import Table
from hopcat_core.models.layout import TargetColumn
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.journal.writer import SideTable
from hopcat_core.warehouse.plan import ddl
from hopcat_core.warehouse.sql.clauses import aliased


class Memory:
    """`columns` are by working name. The memory starts anew when `about` changes, or a column's kind."""

    def __init__(self, load: Load[Table], columns: Mapping[str, Column], about: Iterable[str]) -> None:
        owner, self._writer, self._columns = load.table, load.writer, columns
        stem = owner.physical.encode()[:40].decode(errors="ignore")
        digest = signature(owner.id, *map(str.casefold, about))[:6]
        table = SideTable(name=f"hopcat_rows_{stem}_{digest}", target=owner.target)
        wanted = [TargetColumn(column.name, column.type) for column in columns.values()]
        stored = load.engine.stored(table.target.schema, table.physical)
        if stored and ddl.other_kinds(load.engine, table, wanted, stored.layout):
            kinds = signature(digest, [column.type.kind for column in wanted])[:6]
            table = replace(table, name=f"hopcat_rows_{stem}_{kinds}")
            stored = load.engine.stored(table.target.schema, table.physical)
        self._site = load.writer.side_table(table, wanted)
        self.name = load.writer.name(table)
        if load.state.memory not in ("", self.name):
            load.writer.retire(load.state.memory)
        load.state.memory = self.name
        self._is_empty = stored is None
        if stored and load.empty:
            self.replace(f"(SELECT * FROM {self.rows} AS m WHERE {load.engine.false})")
            self._is_empty = True

    @property
    def rows(self) -> str:
        """The remembered rows as a relation, under the working names."""
        names = {alias: self._writer.engine.quote(column.name) for alias, column in self._columns.items()}
        return f"(SELECT {aliased(names)} FROM {self.name})"

    def add(self, rows: str) -> None:
        """`rows` is a relation with the working names."""
        self._writer.append(self._site, self._names, self._select(rows), fills=self._is_empty)
        self._is_empty = False

    def replace(self, rows: str, where: str = "") -> None:
        if self._is_empty:
            self.add(rows)
        else:
            self._writer.replace(
                self._site, self._names, self._writer.engine.scratch(self._select(rows))[0], where
            )

    @property
    def _names(self) -> list[str]:
        stored = (self._site.layout.column(column.name) for column in self._columns.values())
        return [column.name for column in stored if column]

    def _select(self, rows: str) -> str:
        named = dict(zip(map(self._writer.engine.quote, self._names), self._columns, strict=True))
        return f"SELECT {aliased(named)} FROM {rows} AS remembered"

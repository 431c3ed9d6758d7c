"""A side table with what a table was told but does not show, so that loading in steps equals loading at once.

A dimension that hears "A from 1 January" and "A from 5 January" shows one version. When "B from 3 January"
comes late, only the memory still knows that A held again from the 5th.

The memory commits with its table and is subordinate to it: a loader heeds a remembered row only while the
table still holds the row that it belongs to.
"""

from collections.abc import Iterable, Mapping

from hopcat_core.base.layout import Column
from hopcat_core.base.sql import quote
from hopcat_core.models import Table
from hopcat_core.models.layout import TargetColumn
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.journal.state import signature
from hopcat_core.warehouse.plan import ddl
from hopcat_core.warehouse.sql.clauses import aliased


class _SideTable(Table):
    kind, layer = "memory", "bv"


class Memory:
    """`columns` are by working name. The memory starts anew when `about`, or a column's kind, changes."""

    def __init__(self, load: Load[Table], columns: Mapping[str, Column], about: Iterable[str]) -> None:
        engine, owner = load.engine, load.table
        self._engine, self._names = engine, {alias: quote(column.name) for alias, column in columns.items()}
        stem = owner.physical.encode()[:40].decode(errors="ignore")
        digest = signature(owner.id, *map(str.casefold, about))[:6]
        table = _SideTable(name=f"hopcat_rows_{stem}_{digest}", target=owner.target)
        self.name = ddl.name_of(engine, table)
        if load.state.memory not in ("", self.name):
            engine.execute(f"DROP TABLE IF EXISTS {load.state.memory}")
        load.state.memory = self.name

        wanted = [TargetColumn(column.name, column.type) for column in columns.values()]
        stored = engine.stored(table.target.schema, table.physical)
        retyped = ddl.other_kinds(engine, table, wanted, stored.layout) if stored else []
        if stored and retyped:
            engine.execute(f"DROP TABLE {self.name}")
            stored = None
        elif stored and load.empty:
            engine.execute(f"DELETE FROM {self.name}")
        for statement in ddl.plan(engine, table, wanted, stored)[0]:
            engine.execute(statement)

    @property
    def rows(self) -> str:
        """A relation, under the working names."""
        return f"(SELECT {aliased(self._names)} FROM {self.name})"

    def add(self, rows: str) -> None:
        """`rows` is a relation with the working names."""
        self._engine.execute(f"INSERT INTO {self.name} ({self._listed})\n{self._select(rows)}")

    def replace(self, rows: str, where: str = "") -> None:
        self._engine.replace(self.name, self._listed, self._select(rows), where)

    @property
    def _listed(self) -> str:
        return ", ".join(self._names.values())

    def _select(self, rows: str) -> str:
        return f"SELECT {', '.join(self._names)} FROM {rows} AS remembered"

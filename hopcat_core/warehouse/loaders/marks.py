"""Lets a table that is derived from insert-only vault tables be rebuilt for new rows alone."""

from collections.abc import Iterable
from datetime import datetime

from hopcat_core.base.sql import literal
from hopcat_core.models import Table
from hopcat_core.models.vault import VaultTable
from hopcat_core.warehouse.load import Load
from hopcat_core.warehouse.state import signature


class Marks:
    """`valid` is False when the table, its definition or an input's old rows changed since it was built."""

    def __init__(self, load: Load[Table], inputs: Iterable[VaultTable]) -> None:
        self.load = load
        self._old, self._new = load.state.marks, dict[str, tuple[datetime | None, int]]()
        self.valid = not load.empty and load.state.built == self._built(load.extent[0])
        self.grown: dict[VaultTable, str] = {}
        """For each input with new rows, those rows, to follow a FROM."""
        for table in inputs:
            name, dated = load.read(table)[0], load.read_column(table, table.rules.load_date).sql
            mark, count = self._old.get(table.id, (None, -1))
            new = f"{dated} > {literal(mark)}" if mark else "TRUE"
            found = load.engine.first(
                f"SELECT max({dated}), count(*), count(CASE WHEN {new} THEN 1 END) FROM {name}"
            )
            latest, total, added = found or (None, 0, 0)
            self._new[table.id] = latest, total
            self.valid &= total - added == count
            if added:
                self.grown[table] = f"{name} WHERE {new}"

    def _built(self, rows: int) -> str:
        return signature(self.load.table, [each[:2] for each in self.load.wanted], rows)

    def save(self) -> None:
        load = self.load
        load.state.marks = self._new
        load.state.built = self._built(load.extent[0] + load.counts.added - load.counts.removed)

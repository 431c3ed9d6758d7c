"""Lets a table that is derived from vault tables be built again for their new rows alone.

For each input it keeps the latest load date, and the count and checksum of the rows up to that date. If those
rows have since been deleted, edited or joined by a late one, the whole table is built again.
"""

from collections.abc import Iterable
from datetime import datetime

from hopcat_core.base.signature import signature
from hopcat_core.base.sql import literal, quote
from hopcat_core.models import Table
from hopcat_core.models.vault import VaultTable
from hopcat_core.warehouse.apply.load import Load


class Marks:
    """`valid` is False when the table, its definition or an input's old rows changed since it was built."""

    def __init__(self, load: Load[Table], inputs: Iterable[VaultTable]) -> None:
        self.load = load
        self._marks: dict[str, tuple[datetime | None, int]] = {}
        self._sums: dict[str, str] = {}
        self.valid = not load.empty and load.state.built == self._built(load.extent[0])
        self.grown: dict[VaultTable, str] = {}
        """For each input with new rows, those rows, to follow a FROM."""
        for table in inputs:
            self._measure(table)

    def _measure(self, table: VaultTable) -> None:
        load, state = self.load, self.load.state
        (name, layout), dated = load.read(table), load.read_column(table, table.rules.load_date).sql
        mark, count = state.marks.get(table.id, (None, -1))
        is_new = f"{dated} > {literal(mark)}" if mark else "TRUE"
        lasting = [c for c in layout.columns if c is not layout.column(table.rules.load_end_date)]
        row_hash = load.engine.row_hash([(quote(column.name), column.type) for column in lasting])
        parts = load.engine.rows(
            f"""SELECT is_new, max(dated), count(*), sum(row_hash)
            FROM (SELECT {is_new} AS is_new, {dated} AS dated, {row_hash} AS row_hash FROM {name}) AS r
            GROUP BY is_new"""
        )
        old = [part for part in parts if not part[0]]
        self.valid &= (count, state.sums.get(table.id)) == _totals(old)
        total, self._sums[table.id] = _totals(parts)
        self._marks[table.id] = max((latest for _, latest, _, _ in parts if latest), default=None), total
        if len(old) < len(parts):
            self.grown[table] = f"{name} WHERE {is_new}"

    def _built(self, rows: int) -> str:
        return signature(self.load.table, [(column.name, column.type) for column in self.load.wanted], rows)

    def save(self) -> None:
        load = self.load
        load.state.marks, load.state.sums = self._marks, self._sums
        load.state.built = self._built(load.extent[0] + load.counts.added - load.counts.removed)


def _totals(parts: list[tuple[bool, datetime | None, int, int]]) -> tuple[int, str]:
    """The count and checksum of some groups of rows."""
    return sum(count for _, _, count, _ in parts), str(sum(int(checksum) for *_, checksum in parts))

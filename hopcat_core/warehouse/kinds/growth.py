"""Lets a table that is derived from vault tables be built again for their new rows alone.

A vault table keeps its `epoch` while it only gets rows with later load dates, and nobody else writes it. For
each input, the derived table keeps that epoch and the latest load date. With another epoch, it is built again
whole.
"""

from collections.abc import Iterable

from hopcat_core.models import Table
from hopcat_core.models.vault import VaultTable
from hopcat_core.warehouse.apply.load import Load


class Growth:
    def __init__(self, load: Load[Table], inputs: Iterable[VaultTable]) -> None:
        own, marks = load.state.facts, {}
        self.is_known = own is not None and not load.empty
        """False when the table, its definition or an input's old rows have changed since it was built."""
        self.grown: dict[VaultTable, str] = {}
        """For each input with new rows, those rows, to follow a FROM."""
        for table in inputs:
            name, dated = load.read(table)[0], load.read_column(table, table.rules.load_date).sql
            if facts := load.facts_of(table):
                load.epochs[table.id], latest, rows = facts.epoch, facts.latest, facts.rows
            else:
                latest, rows = load.engine.first(f"SELECT max({dated}), count(*) FROM {name}") or (None, 0)
            self.is_known &= bool(own and facts and own.epochs.get(table.id) == facts.epoch)
            mark, _ = load.state.marks.get(table.id, (None, 0))
            if latest and latest != mark:
                self.grown[table] = f"{name} WHERE {dated} > {load.engine.literal(mark)}" if mark else name
            marks[table.id] = latest, rows
        load.state.marks = marks

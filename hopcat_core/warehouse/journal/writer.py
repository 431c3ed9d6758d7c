"""Every row that a load writes goes through a `Writer`. `recording.py` has the one that keeps the journal."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from hopcat_core.base.layout import Layout
from hopcat_core.models import Table
from hopcat_core.models.layout import TargetColumn
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.plan import ddl
from hopcat_core.warehouse.plan.steps import Ddl


class SideTable(Table):
    """One that no model defines, such as the quarantine. It is made when a load first needs it."""

    kind, layer = "side", "bv"


class Site(NamedTuple):
    table: Table
    layout: Layout
    """All its columns in the warehouse."""


class Dated(NamedTuple):
    """Says that a load's rows are the table's only ones from `since` on, by that column."""

    column: str
    since: datetime
    end_column: str = ""
    """A column in which the load also ends earlier rows, at `since`."""


class Writer:
    """Serves one table's load, in one transaction."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._side_tables: dict[str, Site] = {}

    def name(self, table: Table) -> str:
        """Where the table's rows are read and written."""
        return ddl.name_of(self.engine, table)

    def append(
        self,
        site: Site,
        columns: Sequence[str],
        query: str,
        *,
        dated: Dated | None = None,
        fills: bool = False,
    ) -> int:
        """`query` returns these columns by name, in order. With `fills`, the table has no rows yet."""
        return self.engine.execute(
            f"INSERT INTO {self.name(site.table)} ({self.engine.quote_all(columns)})\n{query}"
        )

    def grow(self, hub: Site, columns: Sequence[str], query: str, load_date: datetime) -> None:
        """Append to a hub during the load of another table."""
        self.append(hub, columns, query)

    def merge(self, site: Site, statement: str, dated: Dated, added: int) -> None:
        """Run a MERGE that appends rows and ends those that they follow."""
        self.engine.execute(statement)

    def replace(
        self, site: Site, columns: Sequence[str], rows: str, where: str = "", changes: str = ""
    ) -> None:
        """Swap the rows (as `t`) that meet `where`, by default all, for those of the scratch table `rows`.
        `changes` are their signed differences in all columns, if the caller has them."""
        self.engine.replace(
            self.name(site.table), columns, f"SELECT {self.engine.quote_all(columns)} FROM {rows}", where
        )

    def update(self, site: Site, values: Mapping[str, str], keys: str, column: str) -> None:
        """Give these columns constant values, in the rows whose `column` is an `hk` of the scratch table
        `keys`."""
        quoted = {self.engine.quote(name): sql for name, sql in values.items()}
        self.engine.update_where(self.name(site.table), quoted, keys, {self.engine.quote(column): "hk"})

    def define_views(self, views: Sequence[tuple[Table, str]]) -> None:
        """Each view with its query. Any after the first read the first, and must change with it."""
        self.engine.define_views({self.name(view): query for view, query in views})

    def back_up(self, table: Table, bare_name: str) -> str:
        """Copy a table beside itself. Returns the copy's SQL name."""
        name = self.engine.table(table.target.schema, bare_name)
        self.engine.execute(f"CREATE TABLE {name} AS SELECT * FROM {self.name(table)}")
        return name

    def side_table(self, table: SideTable, wanted: Sequence[TargetColumn]) -> Site:
        """The table, made or brought up to these columns."""
        if table.id not in self._side_tables:
            stored = self.engine.stored(table.target.schema, table.physical)
            steps, layout = ddl.changes(self.engine, table, wanted, stored.layout if stored else None)
            self._side_tables[table.id] = site = Site(table, layout)
            self._prepare(site, steps)
        return self._side_tables[table.id]

    def _prepare(self, site: Site, steps: Sequence[Ddl]) -> None:
        for statement in ddl.statements(self.engine, self.name(site.table), steps):
            self.engine.execute(statement)

    def retire(self, name: str) -> None:
        """The side table of that SQL name is no longer needed."""
        self.engine.drop(name)

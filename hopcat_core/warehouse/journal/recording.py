"""The writer of a real load. Beside each write, it notes what would reverse it."""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from hopcat_core.base.layout import Column
from hopcat_core.base.signature import signature
from hopcat_core.models import Table
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.entries import Appended, Changed, Copied, Entry, Filled, Place, Viewed
from hopcat_core.warehouse.journal.state import States
from hopcat_core.warehouse.journal.writer import Dated, Site, Writer
from hopcat_core.warehouse.sql.changes import COUNT, signed_differences, totals
from hopcat_core.warehouse.sql.clauses import aliased


def place_of(table: Table) -> Place:
    return table.target.schema, table.physical


def stem_of(name: str) -> str:
    """What the name of a side table has of its table's."""
    return name.encode()[:40].decode(errors="ignore")


class Keeping(Writer):
    """Writes for good, and keeps a hub's state true when another table's load adds to it."""

    def __init__(self, engine: Engine, states: States) -> None:
        super().__init__(engine)
        self._states = states

    def grow(self, hub: Site, columns: Sequence[str], query: str, load_date: datetime) -> None:
        self._states.grow(
            self.engine, self.name(hub.table), lambda: self.append(hub, columns, query), load_date
        )


class Recording(Keeping):
    def __init__(self, engine: Engine, states: States, entry: Entry) -> None:
        super().__init__(engine, states)
        self._entry = entry

    def append(
        self,
        site: Site,
        columns: Sequence[str],
        query: str,
        *,
        dated: Dated | None = None,
        fills: bool = False,
    ) -> int:
        if dated or fills:
            if added := super().append(site, columns, query):
                self._note_added(site, added, dated)
            return added
        rows, added = self.engine.scratch(query)
        if added:
            changes = f"(SELECT {self._in_all_columns(site, columns)}, 1 AS {COUNT} FROM {rows})"
            self._keep(site, columns, changes, added, 0)
            super().append(site, columns, f"SELECT {self.engine.quote_all(columns)} FROM {rows}")
        return added

    def merge(self, site: Site, statement: str, dated: Dated, added: int) -> None:
        super().merge(site, statement, dated, added)
        self._note_added(site, added, dated)

    def _note_added(self, site: Site, added: int, dated: Dated | None) -> None:
        place = place_of(site.table)
        if dated is None:
            self._entry.writes.append(Filled(place, added))
            return
        until = dated.since  # the changes of one key in one load are a microsecond apart
        if site.table.kind not in ("hub", "link"):
            until += timedelta(microseconds=added, seconds=1)
        self._entry.writes.append(Appended(place, added, dated.column, dated.since, until, dated.end_column))

    def replace(
        self, site: Site, columns: Sequence[str], rows: str, where: str = "", changes: str = ""
    ) -> None:
        engine = self.engine
        if not changes:
            old = f"{self.name(site.table)} AS t WHERE {where or engine.true}"
            new = f"(SELECT {self._in_all_columns(site, columns)} FROM {rows}) AS n"
            changes, _ = engine.scratch(signed_differences(engine, site.layout.names, old, new))
        added, removed = totals(engine, changes)
        if not (added or removed):
            return
        self._keep(site, columns, changes, added, removed)
        if not removed and engine.count(changes) == added:  # the table only grows, by rows that differ
            super().append(site, columns, f"SELECT {engine.quote_all(columns)} FROM {changes}")
        else:
            super().replace(site, columns, rows, where)

    def update(self, site: Site, values: Mapping[str, str], keys: str, column: str) -> None:
        engine, names = self.engine, site.layout.names
        old = f"{self.name(site.table)} AS t WHERE t.{engine.quote(column)} IN (SELECT hk FROM {keys})"
        row = {
            engine.quote(stored.name): engine.cast(
                values.get(stored.name, engine.quote(stored.name)), stored.type
            )
            for stored in site.layout.columns
        }
        changes, _ = engine.scratch(
            signed_differences(engine, names, old, f"(SELECT {aliased(row)} FROM {old}) AS n")
        )
        self._keep(site, names, changes, *totals(engine, changes))
        super().update(site, values, keys, column)

    def _in_all_columns(self, site: Site, given: Sequence[str]) -> str:
        """A select list in the table's types, with NULL for the columns that are not given."""

        def value(column: Column) -> str:
            return self.engine.cast(
                self.engine.quote(column.name) if column.name in given else "NULL", column.type
            )

        return aliased({self.engine.quote(column.name): value(column) for column in site.layout.columns})

    def _keep(self, site: Site, columns: Sequence[str], changes: str, added: int, removed: int) -> None:
        """Each layout that a table has had gets a table of its own, so those never need altering."""
        engine, table, mark = self.engine, site.table, os.urandom(8).hex()
        typed = [
            f"{engine.quote(column.name)} {engine.sql_type(column.type)}" for column in site.layout.columns
        ]
        stem = stem_of(table.physical.removeprefix("hopcat_"))
        kept = table.target.schema, f"hopcat_undo_{stem}_{signature(table.id, typed)[:6]}"
        name, listed = engine.table(*kept), f"{engine.quote_all(site.layout.names)}, {COUNT}"
        engine.quietly(
            f"CREATE TABLE IF NOT EXISTS {name} ({', '.join(typed)}, {COUNT} BIGINT, hopcat_mark VARCHAR)"
        )
        engine.quietly(
            f"INSERT INTO {name} ({listed}, hopcat_mark) "
            f"SELECT {listed}, {engine.literal(mark)} FROM {changes} AS c"
        )
        self._entry.writes.append(Changed(place_of(table), added, removed, kept, mark, list(columns)))

    def define_views(self, views: Sequence[tuple[Table, str]]) -> None:
        (place, before), *readers = (
            (place_of(view), self.engine.view_query(*place_of(view))) for view, _ in views
        )
        super().define_views(views)
        has_secret = any(self.engine.shown(query) != query for _, query in views)  # so may the queries before
        if not has_secret:
            self._entry.writes.append(Viewed(place, before, [(at, query) for at, query in readers if query]))

    def back_up(self, table: Table, bare_name: str) -> str:
        self._entry.writes.append(Copied((table.target.schema, bare_name)))
        return super().back_up(table, bare_name)

    def retire(self, name: str) -> None:
        self._entry.retired.append(name)

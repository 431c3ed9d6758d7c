"""Spares the engine the check of a query that it has checked before.

A table's `Facts` keep the columns of its queries, each under a signature of all that those depend on: the
text, the engine's version, and the columns of every table and contract that the query reads. Only a query
that reads nothing else is kept. A load describes its query again, so this serves plans alone.
"""

from collections.abc import Callable
from functools import cache, cached_property

from hopcat_core.base.layout import Layout
from hopcat_core.base.signature import signature
from hopcat_core.models import Query, Table
from hopcat_core.models.queries import is_repeatable
from hopcat_core.models.secret_sql import SecretQuery
from hopcat_core.warehouse.plan.ddl import name_of
from hopcat_core.warehouse.plan.outline import Outline


class Descriptions:
    """`layout_after` gives a table's columns as they will be once the plan is applied."""

    def __init__(self, outline: Outline, layout_after: Callable[[Table], Layout | None]) -> None:
        self._outline, self._stage, self._engine = outline, outline.stage, outline.engine
        self._layout_after = layout_after
        self._columns_of = cache(self._columns_of_table)
        self._found: dict[Table, dict[Query, tuple[str, Layout]]] = {}

    def of(self, table: Table, query: Query) -> Layout:
        found = self._found.setdefault(table, {})
        if query not in found:
            key, facts = (
                self._signature(table, query),
                self._stage.states.peek(name_of(self._engine, table)).facts,
            )
            known = facts.described.get(key) if facts else None
            found[query] = key, known or self._outline.describe(table, query)
        return found[query][1]

    def to_keep(self, table: Table) -> dict[str, Layout]:
        """The layouts of a loaded table's queries that can be kept in its facts."""
        is_secret = any(isinstance(query, SecretQuery) for query in table.queries)
        if is_secret or not is_repeatable(self._stage.models, table):
            return {}
        above = self._stage.models.upstream(table)
        return dict(self._found.get(table, {}).values()) if all(map(self._layout_after, above)) else {}

    def _signature(self, table: Table, query: Query) -> str:
        contracts = [
            [(name, str(value.type)) for name, value in self._stage.outline(table, source).values.items()]
            for _, source in query.sources
        ]
        tables = [self._columns_of(parent) for parent in self._stage.models.upstream(table)]
        return signature(query.sql, query.dialect, query.connection, self._version, contracts, tables)

    def _columns_of_table(self, table: Table) -> str:
        layout = self._layout_after(table) or Layout(())
        columns = [(column.name, str(column.type)) for column in layout.columns]
        return signature(name_of(self._engine, table), columns)

    @cached_property
    def _version(self) -> str:
        return self._engine.version()

"""A SQL table, or view, equals its query."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from hopcat_core.base.layout import Layout
from hopcat_core.models.layout import Input, Layouts, TargetColumn
from hopcat_core.models.spec import QuerySpec
from hopcat_core.models.table import (
    Query,
    Table,
)

if TYPE_CHECKING:
    from hopcat_core.models.yaml.business import BusinessReader


@dataclass(frozen=True, kw_only=True, eq=False)
class SqlTable(Table):
    kind, layer, rank = "sql", "bv", 2
    counts_cycles = False

    query: Query
    view: bool = False

    @property
    def queries(self) -> tuple[Query, ...]:
        return (self.query,)

    @property
    def mirrors(self) -> bool:
        return True

    @property
    def recipe_of_rows(self) -> tuple[object, ...]:
        return (self.query.written or self.query.sql,)

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        layout = layouts.describe(self, self.query) or Layout(())
        return (
            TargetColumn(c.name, c.type, "attribute", (Input(self.query, c.name),)) for c in layout.columns
        )


class SqlSpec(QuerySpec):
    materialize: Literal["table", "view"] = "table"


def read_sql(reader: "BusinessReader", name: str, spec: SqlSpec) -> SqlTable:
    return SqlTable(
        **reader.common(name, spec), query=reader.query(name, spec), view=spec.materialize == "view"
    )

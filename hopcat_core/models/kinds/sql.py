"""A SQL table, or view, equals its query."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from hopcat_core.base.layout import Layout
from hopcat_core.base.signature import signature
from hopcat_core.models.layout import Input, Layouts, TargetColumn
from hopcat_core.models.only_new import OnlyNew, only_new_faults, only_new_names
from hopcat_core.models.spec import QuerySpec
from hopcat_core.models.table import (
    BuildOf,
    Findings,
    Meaning,
    Query,
    Table,
)

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet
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
        return not self.only_new

    @property
    def keeps_history(self) -> bool:
        return not self.mirrors

    @property
    def recipe_of_rows(self) -> tuple[object, ...]:
        return (self.query.written or self.query.sql,) if self.mirrors else ()

    def faults(self, models: "ModelSet") -> Findings:
        if self.view and self.only_new:
            yield "error", "A view keeps no rows, so it cannot ask for `only_new` ones."
        if self.view and self.indexes:
            yield "error", "A view keeps no rows, so it cannot have `indexes`."
        yield from only_new_faults(models, self)

    def meaning(self, models: "ModelSet", build_of: BuildOf) -> Meaning:
        if self.only_new:
            yield "query", signature(self.query.written or self.query.sql)

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        layout = layouts.describe(self, self.query) or Layout(())
        return (
            TargetColumn(column.name, column.type, "attribute", (Input(self.query, column.name),))
            for column in layout.columns
        )


class SqlSpec(QuerySpec):
    materialize: Literal["table", "view"] = "table"
    only_new: OnlyNew = False


def read_sql(reader: "BusinessReader", name: str, spec: SqlSpec) -> SqlTable:
    query = reader.query(name, spec)
    return SqlTable(
        **reader.common(name, spec),
        query=query,
        view=spec.materialize == "view",
        only_new=only_new_names(spec.only_new, query),
    )

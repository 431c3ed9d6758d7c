"""One table as the planner sees it: its model and what is stored, but no source rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Generic, TypeVar

from hopcat_core.base.errors import LoadError, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Contract
from hopcat_core.models import ModelSet, Query, Table
from hopcat_core.models.layout import TargetColumn
from hopcat_core.models.queries import is_derived
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.state import State
from hopcat_core.warehouse.options import UpdateOptions, adopted_tables, confirmed_sources
from hopcat_core.warehouse.sql.values import Value

T = TypeVar("T", bound=Table, covariant=True)


@dataclass(kw_only=True)
class Review(Generic[T]):
    """A table kind's `check` raises to refuse the load, and notes in `state` what it settles."""

    engine: Engine
    models: ModelSet
    options: UpdateOptions
    table: T
    name: str
    """Its SQL name."""
    load_date: datetime
    wanted: Sequence[TargetColumn]
    layout: Layout
    """Its columns in the warehouse."""
    empty: bool
    state: State
    feed: Callable[[str], Feed | None]
    """A contract's rows; None for one that this wave leaves out. Under review, only their types are known."""
    queries: Callable[[Query], Layout]
    """The columns that one of its queries returns."""
    read: Callable[[Table], tuple[str, Layout]]
    """The SQL name and columns of a table that this one is made from."""

    @property
    def model(self) -> str:
        return getattr(self.models.model_of(self.table), "name", "")

    @cached_property
    def derived(self) -> bool:
        """Whether it is made only from tables of the models."""
        return is_derived(self.models, self.table)

    @property
    def is_adopted(self) -> bool:
        return self.table.id in adopted_tables(self.models, self.options)

    def is_confirmed(self, contract: Contract) -> bool:
        return contract.key in confirmed_sources(self.models, self.options)

    def stored(self, name: str) -> Column:
        if (column := self.layout.column(name)) is None:
            raise LoadError(f"{self.name} has no column {name}. Let hopcat add it, with `--ddl apply`.")
        return column

    def column(self, name: str, alias: str = "") -> str:
        return self.engine.quote(alias, self.stored(name).name)

    def read_column(self, table: Table, name: str) -> Value:
        """A column of a table that this one is made from."""
        layout = self.layout if table is self.table else self.read(table)[1]
        if (column := layout.column(name)) is None:
            raise LoadError(f"{table.name} in the warehouse: {unknown('column', name, layout.names)}")
        return Value(self.engine.quote(column.name), column.type, f"{table.name}.{column.name}")

    @property
    def retired(self) -> list[Column]:
        """The stored columns that the model has dropped."""
        modelled = [self.layout.column(column.name) for column in self.wanted]
        return [column for column in self.layout.columns if column not in modelled]

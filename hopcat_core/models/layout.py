"""A table's columns, with their types and what they are made from. DDL and lineage both read this."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, reduce
from typing import TYPE_CHECKING, Literal, NamedTuple

from hopcat_core.base import types
from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import DataType
from hopcat_core.models.table import Field, Query, Table

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet

ColumnRole = Literal["hash key", "parent key", "key", "attribute", "measure", "technical", "retired"]
"""A `retired` column has left its model. It keeps its values and gets no new ones."""
Transform = Literal["copy", "hash", "derive"]


class Input(NamedTuple):
    owner: str | Table | Query
    """A contract's name, another table, or one of the table's own queries."""
    column: str
    transform: Transform = "copy"


class TargetColumn(NamedTuple):
    name: str
    type: DataType
    role: ColumnRole = "technical"
    inputs: tuple[Input, ...] = ()


class Layouts:
    """`describe` gives the columns of a table's query, or None where they cannot be known.
    `stored` gives a table's columns as the warehouse has them, which then rule the tables made from it.
    """

    def __init__(
        self,
        models: "ModelSet",
        describe: Callable[[Table, Query], Layout | None] = lambda table, query: None,
        stored: Callable[[Table], Layout | None] = lambda table: None,
    ) -> None:
        self.models = models
        self.describe = describe
        self._stored = stored
        self._done: dict[Table, tuple[TargetColumn, ...]] = {}
        self.source_fields = cache(self._source_fields)

    def of(self, table: Table) -> tuple[TargetColumn, ...]:
        if table not in self._done:
            columns = list(table.lay_out(self))
            if table.counts_cycles and table.target.cycle_column:
                place = len(columns) - table.columns_after_cycle
                columns.insert(place, TargetColumn(table.target.cycle_column, types.BIGINT))
            self._done[table] = tuple(columns)
        return self._done[table]

    def _source_fields(self, table: Table) -> dict[str, list[str]]:
        """The fields of each contract that a vault table reads."""
        found: dict[str, dict[str, None]] = {}
        column_inputs = [input_ for column in self.of(table) for input_ in column.inputs]
        for input_ in (*column_inputs, *table.row_inputs):
            if isinstance(input_.owner, str):
                found.setdefault(input_.owner, {})[self.input_column(table, input_).name] = None
        return {source: list(fields) for source, fields in found.items()}

    def input_column(self, table: Table, input_: Input) -> Column:
        """The column that an input names."""
        owner, name, _ = input_
        if isinstance(owner, str) and not table.managed:
            return Column(name, types.TEXT)
        if isinstance(owner, str):
            layout, where = self.models.contracts[owner].layout, f"the contract {owner}"
        elif isinstance(owner, Table):
            stored = self._stored(owner)
            if not stored or not stored.column(name):
                stored = Layout(tuple(Column(laid_out.name, laid_out.type) for laid_out in self.of(owner)))
            layout, where = stored, owner.name
        elif described := self.describe(table, owner):
            layout, where = described, "its query"
        else:
            return Column(name, types.TEXT)
        if (column := layout.column(name)) is None:
            raise ProjectError(f"{table.name} reads {where}: {unknown('field', name, layout.names)}")
        return column

    def made(
        self,
        table: Table,
        name: str,
        role: ColumnRole,
        inputs: Iterable[Input],
        type_: DataType | None = None,
    ) -> TargetColumn:
        """A column whose type, unless given, holds those of its inputs."""
        named: list[Input] = []
        found: list[DataType] = []
        for given in inputs:
            column = self.input_column(table, given)
            spelled = given if given.column == column.name else given._replace(column=column.name)
            if spelled not in named:
                named.append(spelled)
                found.append(column.type)
        return TargetColumn(
            name, type_ or reduce(types.common_type, found or [types.TEXT]), role, tuple(named)
        )

    def copied(
        self, table: Table, owner: str | Table, role: ColumnRole, fields: Iterable[Field]
    ) -> Iterator[TargetColumn]:
        return (
            self.made(table, field.name, role, [Input(owner, field.source)], field.type) for field in fields
        )


def moment_column(name: str) -> TargetColumn:
    return TargetColumn(name, types.TIMESTAMP)

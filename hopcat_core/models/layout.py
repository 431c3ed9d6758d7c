"""Each table's columns, with their types and what they are made from. DDL and lineage both read this."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Literal, NamedTuple

from hopcat_core.base import types
from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import DataType
from hopcat_core.models.business import Pit, Scd2, SqlTable
from hopcat_core.models.dimensional import Calendar, Dimension, Fact, Junk, Ranges, Role
from hopcat_core.models.modelset import ModelSet
from hopcat_core.models.table import Field, Query, Table
from hopcat_core.models.vault import (
    DIGEST_BYTES,
    Hub,
    HubFeed,
    Link,
    LinkFeed,
    Recipe,
    Reference,
    Satellite,
    Status,
    VaultTable,
    key_fields,
)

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


def hash_type(recipe: Recipe) -> DataType:
    size = DIGEST_BYTES[recipe.algorithm]
    if recipe.form == "binary":
        return DataType("binary", size)
    return DataType("text", 2 * size if recipe.form == "hex" else 4 * size - 1)


def primary_key(table: Table) -> tuple[str, ...]:
    """The columns that identify a stored row; empty where nothing promises that."""
    match table:
        case Hub() | Link():
            return (table.hash_key,)
        case Satellite():
            return (*grain(table), table.rules.load_date)
        case Status():
            return (*grain(table.satellite), table.rules.load_date)
        case Reference():
            return tuple(field.name for field in table.key)
        case Scd2():
            return (*grain(table.inputs[0].satellite), table.valid_from)
        case Pit():
            return table.parent.hash_key, table.snapshot
        case Dimension() if table.versioned and table.surrogate_source:
            return table.surrogate, table.rules.valid_from
        case Dimension() | Junk() if table.surrogate:
            return (table.surrogate,)
        case Dimension():
            return (*table.key, *(table.rules.valid_from,) * table.versioned)
        case Fact() if table.fact_kind == "bridge":
            return table.grain
    return ()


def grain(satellite: Satellite) -> tuple[str, ...]:
    """The columns whose values have a history of their own."""
    return (satellite.parent.hash_key, *(field.name for field in satellite.driving_key))


def row_inputs(table: Table) -> list[Input]:
    """What decides a table's rows without being stored in it."""
    match table:
        case Satellite():
            return [Input(table.feed.source, name, "derive") for name in table.order_by]
        case Dimension(rows=Query() as query):
            return [Input(query, name, "derive") for name in table.order_by]
        case Fact(as_of=name) if name:
            return [Input(table.query, name, "derive")]
        case Scd2(status=Status() as status):
            return [Input(each, each.column, "derive") for each in (status, *table.part_statuses)]
    return []


class Layouts:
    """`describe` gives the columns of a table's query, or None where they cannot be known.
    `stored` gives a table's columns as the warehouse has them, which then rule the tables made from it.
    """

    def __init__(
        self,
        models: ModelSet,
        describe: Callable[[Table, Query], Layout | None] = lambda table, query: None,
        stored: Callable[[Table], Layout | None] = lambda table: None,
    ) -> None:
        self.models = models
        self._describe = describe
        self._stored = stored
        self._done: dict[Table, tuple[TargetColumn, ...]] = {}

    def of(self, table: Table) -> tuple[TargetColumn, ...]:
        if table not in self._done:
            cycle = table.target.cycle_column if not isinstance(table, SqlTable | Fact | Ranges) else ""
            columns = list(getattr(self, f"_{table.kind}")(table))
            if cycle:
                at = len(columns) - bool(isinstance(table, Hub) and table.rules.inferred_flag)
                columns.insert(at, TargetColumn(cycle, types.BIGINT))
            self._done[table] = tuple(columns)
        return self._done[table]

    def source_fields(self, table: Table) -> dict[str, list[str]]:
        """The fields of each contract that a vault table reads."""
        found: dict[str, dict[str, None]] = {}
        for each in (*(i for column in self.of(table) for i in column.inputs), *row_inputs(table)):
            if isinstance(each.owner, str):
                found.setdefault(each.owner, {})[self._column(table, each).name] = None
        return {source: list(fields) for source, fields in found.items()}

    def _column(self, table: Table, input_: Input) -> Column:
        """The column that an input names."""
        owner, name, _ = input_
        if isinstance(owner, str) and not table.managed:
            return Column(name, types.TEXT)
        if isinstance(owner, str):
            layout, where = self.models.contracts.layout(owner), f"the contract {owner}"
        elif isinstance(owner, Table):
            stored = self._stored(owner)
            if not stored or not stored.column(name):
                stored = Layout(tuple(Column(each.name, each.type) for each in self.of(owner)))
            layout, where = stored, owner.name
        elif described := self._describe(table, owner):
            layout, where = described, "its query"
        else:
            return Column(name, types.TEXT)
        if (column := layout.column(name)) is None:
            raise ProjectError(f"{table.name} reads {where}: {unknown('field', name, layout.names)}")
        return column

    def _made(
        self,
        table: Table,
        name: str,
        role: ColumnRole,
        inputs: Iterable[Input],
        type_: DataType | None = None,
    ) -> TargetColumn:
        """A column whose type, unless given, holds those of its inputs."""
        inputs = tuple(dict.fromkeys(inputs))
        columns = [self._column(table, each) for each in inputs]
        named = tuple(each._replace(column=column.name) for each, column in zip(inputs, columns, strict=True))
        found = [column.type for column in columns] or [types.TEXT]
        return TargetColumn(name, type_ or reduce(types.common_type, found), role, named)

    def _hash(
        self, table: VaultTable, name: str, role: ColumnRole, parts: Iterable[tuple[str, str]]
    ) -> TargetColumn:
        inputs = (Input(source, field, "hash") for source, field in parts)
        return self._made(table, name, role, inputs, hash_type(table.rules.recipe))

    def _key_hash(
        self, table: VaultTable, name: str, role: ColumnRole, feeds: Sequence[HubFeed | LinkFeed]
    ) -> TargetColumn:
        return self._hash(
            table, name, role, ((feed.source, field) for feed in feeds for field in key_fields(feed))
        )

    def _record_source(self, table: VaultTable) -> TargetColumn:
        records = {name: self.models.contracts.record(name) for name in table.sources if table.managed}
        inputs = [Input(n, f) for n, record in records.items() if (f := record.source.source_indicator_field)]
        rules = table.rules
        return self._made(
            table, rules.record_source, "technical", inputs, DataType("text", rules.record_source_length)
        )

    def _copied(
        self, table: Table, owner: str | Table, role: ColumnRole, fields: Iterable[Field]
    ) -> Iterator[TargetColumn]:
        return (self._made(table, each.name, role, [Input(owner, each.source)], each.type) for each in fields)

    def _hub(self, hub: Hub) -> Iterator[TargetColumn]:
        yield self._key_hash(hub, hub.hash_key, "hash key", hub.feeds)
        for i, field in enumerate(hub.key):
            composite = any(len(feed.key[i]) > 1 for feed in hub.feeds)
            how: Transform = "derive" if composite else "copy"
            inputs = (Input(feed.source, part, how) for feed in hub.feeds for part in feed.key[i])
            yield self._made(
                hub, field.name, "key", inputs, field.type or (types.TEXT if composite else None)
            )
        yield self._record_source(hub)
        yield _moment(hub.rules.load_date)
        if hub.rules.inferred_flag:
            yield TargetColumn(hub.rules.inferred_flag, types.BOOLEAN)

    def _link(self, link: Link) -> Iterator[TargetColumn]:
        yield self._key_hash(link, link.hash_key, "hash key", link.feeds)
        for i, end in enumerate(link.ends):
            yield self._key_hash(
                link, end.column, "parent key", [HubFeed(f.source, f.ends[i]) for f in link.feeds]
            )
        for i, field in enumerate(link.dependents):
            yield self._made(
                link, field.name, "key", (Input(f.source, f.dependents[i]) for f in link.feeds), field.type
            )
        yield self._record_source(link)
        yield _moment(link.rules.load_date)

    def _history(
        self, table: VaultTable, satellite: Satellite, payload: Iterable[TargetColumn]
    ) -> Iterator[TargetColumn]:
        yield self._key_hash(table, satellite.parent.hash_key, "parent key", [satellite.feed])
        yield from self._copied(table, satellite.feed.source, "key", satellite.driving_key)
        yield from payload
        if satellite.store_record_source:
            yield self._record_source(table)
        yield _moment(table.rules.load_date)

    def _satellite(self, table: Satellite) -> Iterator[TargetColumn]:
        yield from self._history(
            table, table, self._copied(table, table.feed.source, "attribute", table.attributes)
        )
        if table.rules.load_end_date:
            yield _moment(table.rules.load_end_date)

    def _status(self, table: Status) -> Iterator[TargetColumn]:
        feed = table.satellite.feed
        inputs = (Input(feed.source, field, "derive") for field in key_fields(feed))
        status = self._made(
            table, table.column, "attribute", inputs, DataType("text", table.rules.record_source_length)
        )
        return self._history(table, table.satellite, [status])

    def _reference(self, table: Reference) -> Iterator[TargetColumn]:
        for i, field in enumerate(table.key + table.attributes):
            inputs = (Input(feed.source, feed.fields[i]) for feed in table.feeds)
            yield self._made(
                table, field.name, "key" if i < len(table.key) else "attribute", inputs, field.type
            )
        yield _moment(table.rules.load_date)
        yield self._record_source(table)

    def _scd2(self, table: Scd2) -> Iterator[TargetColumn]:
        satellites = [each.satellite for each in table.inputs]
        hash_key, *driving = grain(satellites[0])
        yield self._made(table, hash_key, "parent key", (Input(each, hash_key) for each in satellites))
        if table.hub:
            yield from self._copied(
                table, table.hub, "key", (Field(each.name, each.name) for each in table.hub.key)
            )
        for i, name in enumerate(driving):
            yield self._made(
                table, name, "key", (Input(each, each.driving_key[i].name) for each in satellites)
            )
        for each in table.inputs:
            yield from self._copied(table, each.satellite, "attribute", each.columns)
        yield TargetColumn(satellites[0].rules.record_source, types.TEXT)
        times = [Input(each.satellite, each.time, "derive") for each in table.inputs]
        for name in (table.time, table.valid_from, table.valid_to):
            yield self._made(table, name, "technical", times, types.TIMESTAMP)

    def _pit(self, table: Pit) -> Iterator[TargetColumn]:
        yield self._made(
            table, table.parent.hash_key, "parent key", [Input(table.parent, table.parent.hash_key)]
        )
        yield _moment(table.snapshot)
        for each in table.satellites:
            inputs = [Input(each, each.rules.load_date, "derive")]
            yield self._made(
                table, each.physical + table.pointer_suffix, "attribute", inputs, types.TIMESTAMP
            )

    def _sql(self, table: SqlTable) -> Iterator[TargetColumn]:
        layout = self._describe(table, table.query) or Layout(())
        return (
            TargetColumn(c.name, c.type, "attribute", (Input(table.query, c.name),)) for c in layout.columns
        )

    def _dimension(self, table: Dimension) -> Iterator[TargetColumn]:
        rows, rules = table.rows, table.rules

        def taken(name: str, source: str, role: ColumnRole) -> TargetColumn:
            if isinstance(rows, Query):
                return self._made(table, name, role, [Input(rows, source)])
            return TargetColumn(name, _calendar_type(table, rows, source), role)

        if table.surrogate_source:
            yield taken(table.surrogate, table.surrogate_source, "hash key")
        elif table.surrogate:
            inputs = (
                i._replace(transform="derive") for key in table.key for i in taken(key, key, "key").inputs
            )
            yield TargetColumn(table.surrogate, types.BIGINT, "hash key", tuple(inputs))
        yield from (taken(name, name, "key") for name in table.key)
        if table.versioned:
            starts = taken("", table.effective, "technical").inputs if table.effective else ()
            yield TargetColumn(rules.version, types.INTEGER)
            yield TargetColumn(rules.valid_from, types.TIMESTAMP, inputs=starts)
            yield TargetColumn(rules.valid_to, types.TIMESTAMP, inputs=starts)
            yield TargetColumn(rules.current, types.BOOLEAN)
        for each in table.attributes:
            yield from (taken(name, each.source, "attribute") for name in (each.name, each.previous) if name)
        yield _moment(rules.load_date)

    def _junk(self, table: Junk) -> Iterator[TargetColumn]:
        parts = [Input(query, field, "hash") for query in table.rows for field in table.fields]
        digest = hash_type(Recipe(algorithm=table.algorithm, form="string"))
        if table.surrogate_source:
            yield self._made(
                table, table.surrogate, "hash key", (Input(q, table.surrogate_source) for q in table.rows)
            )
        elif table.surrogate != table.hash_column:
            yield self._made(table, table.surrogate, "hash key", parts, types.BIGINT)
        if table.hash_column:
            yield self._made(table, table.hash_column, "hash key", parts, digest)
        for field in table.fields:
            yield self._made(table, field, "key", (Input(query, field) for query in table.rows))
        yield _moment(table.load_date)

    def _range(self, table: Ranges) -> Iterator[TargetColumn]:
        yield from ()

    def _fact(self, table: Fact) -> Iterator[TargetColumn]:
        for each in table.columns:
            if isinstance(each, Role):
                yield self._role(table, each)
            else:
                role: ColumnRole = "measure" if each in table.measures else "attribute"
                yield self._made(table, each, role, [Input(table.query, each)])

    def _role(self, table: Fact, role: Role) -> TargetColumn:
        inputs = [
            Input(table.query, field, "copy" if role.how == "copy" else "derive") for field in role.fields
        ]
        if isinstance(role.dimension, Ranges):
            return self._made(table, role.column, "attribute", inputs, types.TEXT)
        if role.how != "lookup":
            return self._made(
                table, role.column, "parent key", inputs, types.INTEGER if role.how == "date_key" else None
            )
        key = Input(role.dimension, member_key(role.dimension))
        return self._made(table, role.column, "parent key", [key, *inputs], self._column(table, key).type)


def member_key(dimension: Dimension | Junk) -> str:
    """The column whose value a fact stores."""
    return dimension.surrogate or (dimension.key[0] if isinstance(dimension, Dimension) else "")


def _moment(name: str) -> TargetColumn:
    return TargetColumn(name, types.TIMESTAMP)


def _calendar_type(table: Table, calendar: Calendar, name: str) -> DataType:
    layout = Layout(tuple(Column(field.name, field.type) for field in calendar.fields))
    if (column := layout.column(name)) is None:
        raise ProjectError(f"{table.name} reads its calendar: {unknown('field', name, layout.names)}")
    return column.type

"""A feed's fields, and the columns of other feeds that they are made from."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property

from msgspec.structs import replace

from hopcat_core.base import types
from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import Column, Layout, by_name
from hopcat_core.base.names import Names
from hopcat_core.catalog import Catalog, Contract
from hopcat_core.catalog.fields import layout_of, with_layout
from hopcat_core.catalog.record import DvSource, Record, RecordField
from hopcat_core.hop.source_model import JsonFeed, ModelFeed, Origin, QueryFeed, SourceModel, TableFeed
from hopcat_core.models import sqltext

MAX_DEPTH = 20


@dataclass(frozen=True)
class FeedOutput:
    """One field of a feed, with the columns that it is made from."""

    field: RecordField
    """As declared, before any type mapping."""
    inputs: tuple[Origin, ...] = ()
    is_copy: bool = False
    """The field is its one input unchanged, and so has that column's type."""


@dataclass(frozen=True)
class Shape:
    """What a feed gives and what it reads."""

    outputs: tuple[FeedOutput, ...]
    feeds: tuple[ModelFeed, ...] = ()
    """The feeds that it reads directly."""
    needs: tuple[Origin, ...] = ()
    """Columns without which it has no rows: those it joins on, filters by or parses."""


def as_columns(fields: Iterable[RecordField]) -> tuple[Column, ...]:
    return layout_of(Record(namespace="", name="", dv_source=DvSource(fields=list(fields)))).columns


def as_field(column: Column) -> RecordField:
    return with_layout(Record(namespace="", name="", dv_source=DvSource()), Layout((column,))).fields[0]


def mapped_column(feed: ModelFeed, column: Column) -> Column:
    """The column, with the type that the feed's type mappings give it."""
    field = as_field(column)
    before, after = as_columns((field, feed.mapped(field)))
    if before.type == after.type:
        return column
    return replace(column, type=after.type, native=after.native, exact=False)


class Shapes:
    """The shapes of one source model's feeds, each worked out once."""

    def __init__(self, model: SourceModel, catalog: Catalog | None = None) -> None:
        """`catalog` holds the contracts of the model's tables."""
        self.model, self._catalog = model, catalog
        self.renamed = cache(self._renamed)
        self._done: dict[ModelFeed, Shape] = {}
        self._trail: list[ModelFeed] = []

    def of(self, feed: ModelFeed) -> Shape:
        if feed not in self._done:
            if feed in self._trail or len(self._trail) > MAX_DEPTH:
                raise self._error(feed, f"it is made from itself, or from more than {MAX_DEPTH} levels.")
            self._trail.append(feed)
            try:
                shape = self._shape(feed)
                for upstream in shape.feeds:
                    self.of(upstream)
                self._done[feed] = shape
            finally:
                self._trail.pop()
        return self._done[feed]

    def beneath(self, feed: ModelFeed) -> list[ModelFeed]:
        """The feed and every feed upstream of it, each listed after those that it reads."""
        found: dict[ModelFeed, None] = {}

        def visit(current: ModelFeed) -> None:
            if current not in found:
                for inner in self.of(current).feeds:
                    visit(inner)
                found[current] = None

        visit(feed)
        return list(found)

    def _renamed(self, table: TableFeed) -> dict[str, str]:
        """The new name of each declared column whose rename the table's contract has accepted."""
        declared, place = Layout(self.columns(table)), (table.connection.casefold(), table.table.casefold())
        return {
            column.name: column.physical
            for schema, contract in self._with_renames.get(place, ())
            if not (schema and table.schema) or schema.casefold() == table.schema.casefold()
            for column in contract.layout.columns
            if declared.column(column.name) and not declared.column(column.physical)
        }

    @cached_property
    def _with_renames(self) -> dict[tuple[str, str], list[tuple[str, Contract]]]:
        """The contracts with a renamed column, each with its schema.

        They are keyed by connection and table, since a group may have its own name for a table's contract.
        """
        found: dict[tuple[str, str], list[tuple[str, Contract]]] = {}
        for contract in self._catalog.sources() if self._catalog else ():
            at = contract.table
            if at.table and any(column.source_name for column in contract.layout.columns):
                place = at.connection.casefold(), at.table.casefold()
                found.setdefault(place, []).append((at.schema, contract))
        return found

    def _shape(self, feed: ModelFeed) -> Shape:
        if isinstance(feed, QueryFeed):
            return self._free_sql(feed) if feed.sql else self._query(feed)
        return self._json(feed) if isinstance(feed, JsonFeed) else Shape(tuple(map(FeedOutput, feed.fields)))

    def _error(self, feed: ModelFeed, message: str) -> ProjectError:
        return ProjectError(f"{self.model.path}: {feed.name}: {message}")

    def _declared(self, origin: Origin) -> RecordField:
        """The field that an origin names.

        A column that its table no longer lists is still asked for, as text, so that the loss shows as
        drift.
        """
        outputs = self.of(self.model.feed(origin.feed)).outputs
        field = by_name(origin.column, ((output.field.name, output.field) for output in outputs))
        return field or as_field(Column(origin.column, types.TEXT))

    def _query(self, feed: QueryFeed) -> Shape:
        names = [feed.driving, *(join.feed for join in feed.joins)]
        if len(feed.aliases) < len(names):
            raise self._error(feed, "it joins one table twice. Write it as FREE_SQL, with two aliases.")
        if not feed.picks:
            raise self._error(feed, "it has no columns.")
        needs = []
        for join in feed.joins:
            if not join.on:
                raise self._error(feed, f"nothing says how to join {join.feed}. Give the join its columns.")
            needs += [origin for left, right in join.on for origin in (left, Origin(join.feed, right))]
        for origin in (*needs, *(pick.origin for pick in feed.picks)):
            if origin.feed.casefold() not in feed.aliases:
                raise self._error(feed, unknown("joined table", origin.feed, names))
        keyed, outputs = any(pick.key_position for pick in feed.picks), []
        for pick in feed.picks:
            field = self._declared(pick.origin)
            inherits = not keyed and pick.name == field.name and pick.origin.feed == feed.driving
            position = field.primary_key_position if inherits else pick.key_position
            outputs.append(
                FeedOutput(
                    replace(field, name=pick.name, primary_key_position=position), (pick.origin,), True
                )
            )
        return Shape(
            tuple(outputs), tuple(map(self.model.feed, names)), (*needs, *self._filtered(feed, names))
        )

    def _filtered(self, feed: QueryFeed, names: list[str]) -> list[Origin]:
        """The columns that a query's WHERE clause reads."""
        if not feed.where or not (tree := sqltext.parse(f"SELECT 1 WHERE {feed.where}", "")):
            return []
        from sqlglot import exp

        return [
            Origin(name, output.field.name)
            for column in tree.find_all(exp.Column)
            for name in names
            if column.table.lower() in ("", feed.aliases[name.casefold()])
            for output in self.of(self.model.feed(name)).outputs
            if output.field.name.casefold() == column.name.casefold()
        ]

    def _json(self, feed: JsonFeed) -> Shape:
        outputs = []
        for field in feed.fields:
            if field.name in feed.passed:
                origin = Origin(feed.document.feed, feed.passed[field.name])
                own, parents = as_columns((field, self._declared(origin)))
                outputs.append(FeedOutput(field, (origin,), own.type == parents.type))
            else:
                outputs.append(FeedOutput(field, (feed.document,)))
        return Shape(tuple(outputs), (self.model.feed(feed.document.feed),), (feed.document,))

    def _free_sql(self, feed: QueryFeed) -> Shape:
        from sqlglot import errors, exp
        from sqlglot.optimizer import annotate_types, qualify, scope

        if (tree := sqltext.parse(feed.sql, "duckdb")) is None:
            raise self._error(feed, "its SQL cannot be read.")
        feeds = [self.model.feed(name) for _, name in sorted(sqltext.table_names(feed.sql, "duckdb"))]
        schema: dict[str, object] = {
            upstream.name: {
                column.name: _SQL_TYPES.get(column.type.kind, "text") for column in self.columns(upstream)
            }
            for upstream in feeds
        }
        try:
            resolved = qualify.qualify(tree.copy(), dialect="duckdb", schema=schema)
            annotate_types.annotate_types(resolved, schema=schema, dialect="duckdb")
        except errors.SqlglotError as error:
            raise self._error(feed, f"its SQL does not fit its tables: {error}.") from None
        origins = {
            id(column): Origin(source.name, column.name)
            for query_scope in scope.traverse_scope(resolved)
            for column in query_scope.columns
            if isinstance(source := query_scope.sources.get(column.table), exp.Table)
        }
        outputs: list[FeedOutput] = []
        shown, names = set(), Names()
        for select in resolved.selects:
            columns = [id(column) for column in select.find_all(exp.Column) if id(column) in origins]
            is_copy = id(select.unalias()) in origins and isinstance(resolved, exp.Select)
            found = types.parse_type(select.type.sql("duckdb")) if select.type else types.TEXT
            computed = Column("", _COMPUTED_TYPES.get(found.kind, types.TEXT))
            field = self._declared(origins[columns[0]]) if is_copy else as_field(computed)
            name = field.name if field.name.casefold() == select.output_name else select.output_name
            name = names.claim(name)
            inputs = tuple(dict.fromkeys(origins[column_id] for column_id in columns))
            outputs.append(FeedOutput(replace(field, name=name, primary_key_position=0), inputs, is_copy))
            if is_copy:
                shown.update(columns)
        needs = dict.fromkeys(origin for column_id, origin in origins.items() if column_id not in shown)
        return Shape(tuple(outputs), tuple(feeds), tuple(needs))

    def columns(self, feed: ModelFeed) -> tuple[Column, ...]:
        return as_columns(output.field for output in self.of(feed).outputs)


_COMPUTED_TYPES = {
    "boolean": types.BOOLEAN,
    "integer": types.BIGINT,
    "decimal": types.DECIMAL,
    "float": types.DOUBLE,
    "date": types.DATE,
    "timestamp": types.TIMESTAMP,
}
_SQL_TYPES = {kind: str(type_) for kind, type_ in _COMPUTED_TYPES.items()}

"""A fact holds measures, with a key for each of its dimensions. A bridge is a fact too."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from msgspec import structs

from hopcat_core.base import types
from hopcat_core.base.errors import ProjectError
from hopcat_core.base.signature import signature
from hopcat_core.base.yamlfile import Settings
from hopcat_core.models.formulas import formula, written_sql
from hopcat_core.models.kinds.calendar import Calendar
from hopcat_core.models.kinds.dimension import DIMENSION_PREFIXES, Dimension
from hopcat_core.models.kinds.junk import Junk
from hopcat_core.models.kinds.ranges import Ranges
from hopcat_core.models.layout import ColumnRole, Input, Layouts, TargetColumn
from hopcat_core.models.only_new import OnlyNew, only_new_faults, only_new_names
from hopcat_core.models.secret_sql import fingerprint
from hopcat_core.models.spec import QuerySpec, entries, stem
from hopcat_core.models.table import (
    BuildOf,
    Findings,
    Meaning,
    Query,
    Table,
    listed,
    named_once,
)
from hopcat_core.project.config import FactMode

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet
    from hopcat_core.models.yaml.dimensional import DimensionalReader


FactKind = Literal[
    "transaction", "factless", "periodic_snapshot", "accumulating_snapshot", "aggregate", "bridge"
]
GRAIN, SQL = "grain", "sql"
"""The stored names of settings; see `Table.meaning`."""


@dataclass(frozen=True)
class Role:
    """A fact's reference to a dimension."""

    dimension: Dimension | Junk | Ranges
    column: str
    fields: tuple[str, ...]
    """The source columns: one for each natural key column or junk field when looking up, else one."""
    how: Literal["lookup", "copy", "date_key"] = "lookup"

    @property
    def calendar(self) -> Calendar | None:
        """The days that a date key may name, if hopcat generates them."""
        if self.how != "date_key" or not (isinstance(self.dimension, Dimension) and self.dimension.managed):
            return None
        return self.dimension.rows if isinstance(self.dimension.rows, Calendar) else None

    @property
    def made_of(self) -> str:
        """What the model makes its values from: a range's bands, or a junk dimension's fields."""
        if isinstance(ranges := self.dimension, Ranges):
            return ", ".join(
                (*(f"{band.label} {band.lower}..{band.upper}" for band in ranges.bands), ranges.fallback)
            )
        return listed(sorted(self.dimension.fields)) if isinstance(self.dimension, Junk) else ""


@dataclass(frozen=True, kw_only=True, eq=False)
class Fact(Table):
    kind, layer, rank = "fact", "dm", 2
    counts_cycles = False

    query: Query
    fact_kind: FactKind = "transaction"
    columns: tuple[str | Role, ...]
    """In stored order: the names of columns that are copied from the query, and roles."""
    measures: tuple[str, ...] = ()
    """Which of the copied columns are measures."""
    mode: Literal["replace", "merge", "append"] | None = "replace"
    """None adds the rows that the table lacks, and stops if it holds others."""
    grain: tuple[str, ...] = ()
    """Stored columns that identify a row."""
    as_of: str = ""
    """The source column with the moment at which versions are looked up; empty for the current ones."""
    process: tuple[str, ...] = ()
    """Business, then up to three levels below it, for the bus matrix."""
    grain_text: str = ""

    @property
    def roles(self) -> tuple[Role, ...]:
        return tuple(column for column in self.columns if isinstance(column, Role))

    @property
    def queries(self) -> tuple[Query, ...]:
        return (self.query,)

    @property
    def parents(self) -> tuple[Table, ...]:
        dimensions = (role.dimension for role in self.roles if not isinstance(role.dimension, Ranges))
        return (*self.query.refs, *dimensions)

    @property
    def primary_key(self) -> tuple[str, ...]:
        return self.grain if self.fact_kind == "bridge" else ()

    @property
    def mirrors(self) -> bool:
        return self.mode == "replace"

    @property
    def keeps_history(self) -> bool:
        return not self.mirrors

    @property
    def row_inputs(self) -> list[Input]:
        return [Input(self.query, self.as_of, "derive")] if self.as_of else []

    @property
    def query_fields(self) -> list[str]:
        names = (
            name
            for column in self.columns
            for name in (column.fields if isinstance(column, Role) else [column])
        )
        return named_once(*names, self.as_of)

    @property
    def recipe_of_rows(self) -> tuple[object, ...]:
        roles = [(role.column, role.dimension.id, role.fields, role.how) for role in self.roles]
        return (self.query.written or self.query.sql, self.sources, roles, self.as_of) if self.mirrors else ()

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        for column in self.columns:
            if isinstance(column, Role):
                yield self._role_column(layouts, column)
            else:
                role: ColumnRole = "measure" if column in self.measures else "attribute"
                yield layouts.made(self, column, role, [Input(self.query, column)])

    def _role_column(self, layouts: Layouts, role: Role) -> TargetColumn:
        inputs = [
            Input(self.query, field, "copy" if role.how == "copy" else "derive") for field in role.fields
        ]
        if isinstance(role.dimension, Ranges):
            return layouts.made(self, role.column, "attribute", inputs, types.TEXT)
        if role.how != "lookup":
            return layouts.made(
                self, role.column, "parent key", inputs, types.INTEGER if role.how == "date_key" else None
            )
        key = Input(role.dimension, role.dimension.member_key)
        return layouts.made(
            self, role.column, "parent key", [key, *inputs], layouts.input_column(self, key).type
        )

    def faults(self, models: "ModelSet") -> Findings:
        stored = {
            (column if isinstance(column, str) else column.column).casefold() for column in self.columns
        }
        if not stored:
            yield "error", "It needs a dimension or a measure."
        if self.mode == "merge" and not self.grain:
            yield "error", "The mode merge needs a grain: the columns that identify a row."
        if self.only_new and self.mirrors:
            yield "error", "With `only_new` it must keep its rows: give it `mode: append` or `mode: merge`."
        yield from only_new_faults(models, self)
        for name in self.grain:
            if name.casefold() not in stored:
                yield "error", f"Its grain names {name}, which it does not store."
        if self.fact_kind == "factless" and self.measures:
            yield "warning", "It is factless, yet has measures."
        for role in self.roles:
            dimension = role.dimension
            if isinstance(dimension, Ranges) or role.how != "lookup":
                continue
            key = dimension.natural_key
            if len(role.fields) != len(key):
                yield (
                    "error",
                    f"{role.column} gives {len(role.fields)} fields for the {len(key)} of {dimension.name}.",
                )
            elif dimension.surrogate and role.column.casefold() in map(str.casefold, role.fields):
                yield (
                    "warning",
                    f"{role.column} holds the key of {dimension.name}, not the query's {role.column}.",
                )

    def meaning(self, models: "ModelSet", build_of: BuildOf) -> Meaning:
        """One that mirrors its query is built again instead, so it has nothing to hold."""
        if self.mirrors:
            return
        if self.mode == "merge":
            yield GRAIN, listed(sorted(self.grain))
        for role in self.roles:
            if role.how == "lookup" and not isinstance(role.dimension, Ranges):
                how = role.dimension.surrogate_meaning
                if how == "counted":
                    how += f" by {role.dimension.id}, build {build_of(role.dimension) or 0}"
                yield f"members:{role.column}", how
            if role.made_of and (not self.grain or role.column in self.grain):
                yield f"made:{role.column}", role.made_of
        yield SQL, signature(written_sql(models, self))
        if secrets := fingerprint(self.query):
            yield f"secrets:{signature(self.query.sql)}", secrets
        for name in self.query_fields:
            yield f"formula:{name.casefold()}", formula(models, self, self.query, name)


class RoleSpec(Settings):
    dimension: str = ""
    key: list[str] = []
    """The query's columns, if not named like the dimension's key."""
    column: str = ""
    lookup: bool = True
    """Off when the query already holds the dimension's key."""


class FactSpec(QuerySpec):
    dimensions: list[str | dict[str, str | RoleSpec]] | dict[str, str | RoleSpec] = []
    """Dimensions, or `role: dimension`."""
    degenerate: list[str] = []
    measures: list[str] = []
    kind: FactKind = "transaction"
    mode: FactMode = "replace"
    grain: list[str] = []
    as_of: str = ""
    process: list[str] = []
    only_new: OnlyNew = False

    @property
    def dimension_names(self) -> list[str]:
        return [_role(*entry).dimension for entry in entries(self.dimensions)]


def read_fact(reader: "DimensionalReader", name: str, spec: FactSpec) -> Fact:
    roles = [_read_role(reader, entry, _role(entry, given)) for entry, given in entries(spec.dimensions)]
    stored = [*(role.column for role in roles), *spec.degenerate, *spec.measures]
    bridge_grain = [role.column for role in roles] if spec.kind == "bridge" else []
    query = reader.query(name, spec)
    return Fact(
        **reader.common(name, spec),
        query=query,
        only_new=only_new_names(spec.only_new, query),
        fact_kind=spec.kind,
        columns=(
            *(column for column in spec.grain if column not in stored),
            *roles,
            *spec.degenerate,
            *spec.measures,
        ),
        measures=tuple(spec.measures),
        mode=spec.mode,
        grain=tuple(spec.grain or bridge_grain),
        as_of=spec.as_of,
        process=tuple(spec.process),
        grain_text=", ".join(spec.grain),
    )


def _read_role(reader: "DimensionalReader", name: str, spec: RoleSpec) -> Role:
    dimension: Dimension | Junk | Ranges = reader.find(spec.dimension, Dimension, Junk, Ranges)  # type: ignore[assignment]
    role = stem(name, *DIMENSION_PREFIXES)
    if isinstance(dimension, Ranges):
        if len(spec.key) != 1:
            raise ProjectError(f"{name} needs the column to label, as in `{name}: {{key: amount}}`.")
        return Role(dimension, spec.column or role, tuple(spec.key))
    column = spec.column or f"{role}_key"
    if not spec.lookup:
        return Role(dimension, column, tuple(spec.key or [column]), "copy")
    if isinstance(dimension, Dimension) and isinstance(dimension.rows, Calendar):
        return Role(dimension, column, tuple(spec.key or [role]), "date_key")
    return Role(dimension, column, tuple(spec.key) or dimension.natural_key)


def _role(name: str, given: str | RoleSpec | None) -> RoleSpec:
    spec = given if isinstance(given, RoleSpec) else RoleSpec(dimension=given or "")
    return structs.replace(spec, dimension=spec.dimension or name)

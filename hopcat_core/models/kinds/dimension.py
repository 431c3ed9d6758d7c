"""A dimension holds members, and their versions if any attribute is of type 2."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from hopcat_core.base import types
from hopcat_core.base.errors import ProjectError
from hopcat_core.base.yamlfile import Settings
from hopcat_core.models.kinds.calendar import Calendar, CalendarSpec, read_calendar
from hopcat_core.models.layout import ColumnRole, Input, Layouts, TargetColumn, moment_column
from hopcat_core.models.spec import QuerySpec, entries, stem
from hopcat_core.models.table import (
    OPEN_END,
    BuildOf,
    Findings,
    Meaning,
    Query,
    Table,
    listed,
    named_once,
)

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet
    from hopcat_core.models.yaml.dimensional import DimensionalReader


Policy = Literal["type1", "type1_version", "type2", "type3"]
"""On a change: overwrite every version; overwrite the matched version; add a version; overwrite the
matched version and keep the value before in another column."""
EFFECTIVE = "effective"
"""The stored name of a setting; see `Table.meaning`."""
DIMENSION_PREFIXES = ("dim_", "d_")


@dataclass(frozen=True, kw_only=True)
class DimensionRules:
    version: str = "version"
    valid_from: str = "valid_from"
    valid_to: str = "valid_to"
    current: str = "is_current"
    load_date: str = "load_date"
    open_end: datetime = OPEN_END


@dataclass(frozen=True)
class Attribute:
    name: str
    source: str
    policy: Policy = "type1"
    previous: str = ""
    """The column for the value before, under `type3`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Dimension(Table):
    kind, layer = "dimension", "dm"

    rows: Query | Calendar
    key: tuple[str, ...]
    attributes: tuple[Attribute, ...]
    versioned: bool
    """Whether it has version, validity and current columns."""
    surrogate: str = ""
    """The surrogate key column; empty when facts carry the natural key."""
    surrogate_source: str = ""
    """The source column that holds the surrogate key; empty to count up."""
    effective: str = ""
    """The source column with a row's start; empty for the wave's load date."""
    order_by: tuple[str, ...] = ()
    """Of several rows for one key and start, the last in this order counts."""
    rules: DimensionRules = DimensionRules()
    label: str = ""
    """Its name in the bus matrix, if not its own."""

    @property
    def queries(self) -> tuple[Query, ...]:
        return (self.rows,) if isinstance(self.rows, Query) else ()

    @property
    def member_key(self) -> str:
        """The column whose value a fact stores."""
        return self.surrogate or self.key[0]

    @property
    def natural_key(self) -> tuple[str, ...]:
        return self.key

    @property
    def primary_key(self) -> tuple[str, ...]:
        start = (self.rules.valid_from,) if self.versioned else ()
        if not self.surrogate:
            return (*self.key, *start)
        return (self.surrogate, *start) if self.surrogate_source else (self.surrogate,)

    @property
    def keeps_history(self) -> bool:
        return bool(self.queries)

    @property
    def row_inputs(self) -> list[Input]:
        return [Input(query, name, "derive") for query in self.queries for name in self.order_by]

    @property
    def query_fields(self) -> list[str]:
        sources = (attribute.source for attribute in self.attributes)
        return named_once(*self.key, *sources, *self.order_by, self.effective, self.surrogate_source)

    @property
    def lookups(self) -> list[tuple[str, ...]]:
        return [self.key, (self.member_key,)] if self.surrogate else [self.key]

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        rows, rules = self.rows, self.rules

        def taken(name: str, source: str, role: ColumnRole) -> TargetColumn:
            if isinstance(rows, Query):
                return layouts.made(self, name, role, [Input(rows, source)])
            return TargetColumn(name, rows.type_of(self, source), role)

        if self.surrogate_source:
            yield taken(self.surrogate, self.surrogate_source, "hash key")
        elif self.surrogate:
            inputs = (
                input_._replace(transform="derive")
                for key in self.key
                for input_ in taken(key, key, "key").inputs
            )
            yield TargetColumn(self.surrogate, types.BIGINT, "hash key", tuple(inputs))
        yield from (taken(name, name, "key") for name in self.key)
        if self.versioned:
            starts = taken("", self.effective, "technical").inputs if self.effective else ()
            yield TargetColumn(rules.version, types.INTEGER)
            yield TargetColumn(rules.valid_from, types.TIMESTAMP, inputs=starts)
            yield TargetColumn(rules.valid_to, types.TIMESTAMP, inputs=starts)
            yield TargetColumn(rules.current, types.BOOLEAN)
        for attribute in self.attributes:
            yield from (
                taken(name, attribute.source, "attribute")
                for name in (attribute.name, attribute.previous)
                if name
            )
        yield moment_column(rules.load_date)

    def faults(self, models: "ModelSet") -> Findings:
        if not self.key:
            yield "error", "It needs a natural key."
        if isinstance(self.rows, Calendar) and self.rows.start > self.rows.end:
            yield "error", "Its calendar starts after it ends."
        if self.versioned and self.surrogate_source:
            yield (
                "warning",
                f"Versions may share one {self.surrogate}, so a join on it needs the validity too.",
            )

    @property
    def surrogate_meaning(self) -> str:
        if self.surrogate_source:
            return f"taken from {self.surrogate_source.casefold()}"
        return "counted" if self.surrogate else "none"

    def meaning(self, models: "ModelSet", build_of: BuildOf) -> Meaning:
        yield "key", listed(sorted(self.key))
        yield "surrogate", self.surrogate_meaning
        if self.versioned:
            yield EFFECTIVE, self.effective.casefold() or "the load date"


class AttributeSpec(Settings):
    policy: Policy | None = None
    source: str = ""
    previous: str = ""


class DimensionSpec(QuerySpec):
    key: list[str] = []
    attributes: list[str | dict[str, Policy | AttributeSpec]] | dict[str, Policy | AttributeSpec] | None = (
        None
    )
    type: Literal[1, 2, 3] = 1
    """The policy of attributes that name none."""
    calendar: CalendarSpec | None = None
    """Generates a date dimension, in place of a query."""
    surrogate: str | None = None
    """The surrogate key column, by default `<name>_key`; `''` for none."""
    surrogate_source: str = ""
    effective: str = ""
    order_by: list[str] = []
    label: str = ""


def read_dimension(reader: "DimensionalReader", name: str, spec: DimensionSpec) -> Dimension:
    calendar = spec.calendar and read_calendar(spec.calendar)
    default_key = ["date_key"] if calendar else []
    key = tuple(spec.key or default_key)
    if not key:
        raise ProjectError(f"{name} needs a key.")
    usual: Policy = ("type1", "type2", "type3")[spec.type - 1]
    named = spec.attributes
    if named is None:
        named = [field.name for field in (calendar.fields if calendar else ()) if field.name not in key]
    attributes = tuple(_attribute(column, given, usual) for column, given in entries(named))
    default_surrogate = "" if calendar else f"{stem(name, *DIMENSION_PREFIXES)}_key"
    return Dimension(
        **reader.common(name, spec),
        rows=calendar or reader.query(name, spec),
        key=key,
        attributes=attributes,
        versioned=spec.type == 2 or any(attribute.policy == "type2" for attribute in attributes),
        surrogate=default_surrogate if spec.surrogate is None else spec.surrogate,
        surrogate_source=spec.surrogate_source,
        effective=spec.effective,
        order_by=tuple(spec.order_by),
        rules=reader.rules,
        label=spec.label,
    )


def _attribute(name: str, given: Policy | AttributeSpec | None, usual: Policy) -> Attribute:
    spec = given if isinstance(given, AttributeSpec) else AttributeSpec(policy=given)
    policy = spec.policy or usual
    return Attribute(
        name, spec.source or name, policy, (spec.previous or f"{name}_prev") if policy == "type3" else ""
    )

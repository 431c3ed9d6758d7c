"""Dimensions and facts."""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from hopcat_core.base.types import DataType
from hopcat_core.models.table import OPEN_END, Query, Table
from hopcat_core.models.vault import Algorithm

Policy = Literal["type1", "type1_version", "type2", "type3"]
"""On a change: overwrite every version; overwrite the matched version; add a version; overwrite the
matched version and keep the value before in another column."""
FactKind = Literal[
    "transaction", "factless", "periodic_snapshot", "accumulating_snapshot", "aggregate", "bridge"
]


@dataclass(frozen=True, kw_only=True)
class DimensionRules:
    version: str = "version"
    valid_from: str = "valid_from"
    valid_to: str = "valid_to"
    current: str = "is_current"
    load_date: str = "load_date"
    open_end: datetime = OPEN_END


@dataclass(frozen=True)
class CalendarField:
    name: str
    type: DataType
    mask: str
    """A Java date pattern, or a name such as `@day_of_week`."""
    locale: str = ""


@dataclass(frozen=True, kw_only=True)
class Calendar:
    """One generated row a day."""

    fields: tuple[CalendarField, ...]
    start: date = date(2000, 1, 1)
    end: date = date(2030, 12, 31)
    reference: date | None = None
    """What relative fields count from; None for the wave's load date."""
    day_offset: int = 0
    """With `month_offset`, the shift from a day to its fiscal day."""
    month_offset: int = 0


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


@dataclass(frozen=True, kw_only=True, eq=False)
class Junk(Table):
    """One row for each combination of some flags."""

    kind, layer, rank = "junk", "dm", 1

    rows: tuple[Query, ...]
    """Its own query, or those of the facts that fill it."""
    fields: tuple[str, ...]
    surrogate: str
    surrogate_source: str = ""
    hash_column: str = ""
    """Holds the digest of the fields. It may be the surrogate key column itself."""
    algorithm: Algorithm = "md5"
    load_date: str = "load_date"

    @property
    def queries(self) -> tuple[Query, ...]:
        return self.rows


@dataclass(frozen=True)
class Band:
    label: str
    lower: Decimal | None
    upper: Decimal | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Ranges(Table):
    """Labels for bands of a number. It has no table: facts store the label."""

    kind, layer = "range", "dm"

    bands: tuple[Band, ...]
    fallback: str = "unknown"
    managed: bool = False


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


@dataclass(frozen=True, kw_only=True, eq=False)
class Fact(Table):
    kind, layer, rank = "fact", "dm", 2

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

"""A dimensional model in YAML."""

from decimal import Decimal
from typing import Literal

from msgspec import field, structs

from hopcat_core.base import types
from hopcat_core.base.dates import parse_moment
from hopcat_core.base.errors import ProjectError
from hopcat_core.base.yamlfile import Document, Settings
from hopcat_core.models.dimensional import (
    Attribute,
    Band,
    Calendar,
    CalendarField,
    Dimension,
    DimensionRules,
    Fact,
    FactKind,
    Junk,
    Policy,
    Ranges,
    Role,
)
from hopcat_core.models.modelset import Contracts
from hopcat_core.models.scope import Scope
from hopcat_core.models.vault import Algorithm
from hopcat_core.models.yaml.reader import QuerySpec, Reader, SqlModelFile, TableSpec, entries, stem
from hopcat_core.project import Project
from hopcat_core.project.config import FactMode

_DIMENSION_PREFIXES = ("dim_", "d_")
_USUAL_CALENDAR = {
    "date_key": "yyyyMMdd", "full_date": "@date", "year": "yyyy", "quarter": "Q", "month": "M",
    "month_name": "MMMM", "day_of_month": "d", "day_of_week": "@day_of_week", "day_name": "EEEE",
    "iso_week": "@iso_week", "is_weekend": "@is_weekend",
}  # fmt: skip


class AttributeSpec(Settings):
    policy: Policy | None = None
    source: str = ""
    previous: str = ""


class CalendarSpec(Settings):
    start: str = "2000-01-01"
    end: str = "2030-12-31"
    fields: dict[str, str] = {}
    """Columns beside the usual ones, each with a date pattern or a name such as `@fiscal_year`."""
    reference: str = ""
    day_offset: int = 0
    month_offset: int = 0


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


class JunkSpec(QuerySpec, kw_only=True):
    """With no query of its own, it is filled from the facts of this model that use it."""

    fields: list[str]
    surrogate: str = ""
    hash: Algorithm | None = None
    """Makes the key a digest of the fields instead of a number."""


class BandSpec(Settings, rename={"from_": "from"}):
    from_: float | None = None
    to: float | None = None


class RangeSpec(TableSpec, kw_only=True):
    bands: dict[str, BandSpec]
    """Each label holds from `from` up to, but not including, `to`."""
    fallback: str = "unknown"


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


class DimensionColumnNames(Settings):
    version: str = "version"
    valid_from: str = "valid_from"
    valid_to: str = "valid_to"
    current: str = "is_current"
    load_date: str = "load_date"


class DimensionalFile(SqlModelFile):
    columns: DimensionColumnNames = field(default_factory=DimensionColumnNames)
    dimensions: dict[str, DimensionSpec] = {}
    junk_dimensions: dict[str, JunkSpec] = {}
    range_dimensions: dict[str, RangeSpec] = {}
    bridges: dict[str, FactSpec] = {}
    facts: dict[str, FactSpec] = {}


class DimensionalReader(Reader):
    layer = "dm"

    def __init__(
        self, project: Project, document: Document[DimensionalFile], contracts: Contracts, scope: Scope
    ) -> None:
        super().__init__(project, document, contracts, scope)
        file = document.value
        self.rules = DimensionRules(**structs.asdict(file.columns))
        self.offer("dimensions", file.dimensions, self._dimension)
        self.offer("junk_dimensions", file.junk_dimensions, self._junk)
        self.offer("range_dimensions", file.range_dimensions, self._ranges)
        self.offer(
            "bridges", {n: structs.replace(s, kind="bridge") for n, s in file.bridges.items()}, self._fact
        )
        self.offer("facts", file.facts, self._fact)

    def _dimension(self, name: str, spec: DimensionSpec) -> Dimension:
        calendar = spec.calendar and _calendar(spec.calendar)
        key = tuple(spec.key or ["date_key"] * bool(calendar))
        if not key:
            raise ProjectError(f"{name} needs a key.")
        usual: Policy = ("type1", "type2", "type3")[spec.type - 1]
        named = spec.attributes
        if named is None:
            named = [each.name for each in (calendar.fields if calendar else ()) if each.name not in key]
        attributes = tuple(_attribute(each, given, usual) for each, given in entries(named))
        default_surrogate = "" if calendar else f"{stem(name, *_DIMENSION_PREFIXES)}_key"
        return Dimension(
            **self.common(name, spec),
            rows=calendar or self.query(name, spec),
            key=key,
            attributes=attributes,
            versioned=spec.type == 2 or any(each.policy == "type2" for each in attributes),
            surrogate=default_surrogate if spec.surrogate is None else spec.surrogate,
            surrogate_source=spec.surrogate_source,
            effective=spec.effective,
            order_by=tuple(spec.order_by),
            rules=self.rules,
            label=spec.label,
        )

    def _junk(self, name: str, spec: JunkSpec) -> Junk:
        users: dict[str, QuerySpec] = {name: spec}
        if not (spec.sql or spec.file or spec.from_ or spec.source):
            facts = self.file.facts.items()
            users = {
                n: f for n, f in facts if name in [_role(*each).dimension for each in entries(f.dimensions)]
            }
        if not users:
            raise ProjectError(f"{name} needs a query, or a fact in this model that uses it.")
        surrogate = spec.surrogate or f"{stem(name, *_DIMENSION_PREFIXES)}_key"
        return Junk(
            **self.common(name, spec),
            rows=tuple(self.query(each, user) for each, user in users.items()),
            fields=tuple(spec.fields),
            surrogate=surrogate,
            hash_column=surrogate if spec.hash else "",
            algorithm=spec.hash or "md5",
            load_date=self.rules.load_date,
        )

    def _ranges(self, name: str, spec: RangeSpec) -> Ranges:
        bands = tuple(
            Band(label, *(None if bound is None else Decimal(str(bound)) for bound in (band.from_, band.to)))
            for label, band in spec.bands.items()
        )
        return Ranges(name=name, description=spec.description, bands=bands, fallback=spec.fallback)

    def _fact(self, name: str, spec: FactSpec) -> Fact:
        roles = [self._role(each, _role(each, given)) for each, given in entries(spec.dimensions)]
        stored = [*(role.column for role in roles), *spec.degenerate, *spec.measures]
        bridge_grain = [role.column for role in roles] if spec.kind == "bridge" else []
        return Fact(
            **self.common(name, spec),
            query=self.query(name, spec),
            fact_kind=spec.kind,
            columns=(
                *(each for each in spec.grain if each not in stored),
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

    def _role(self, name: str, spec: RoleSpec) -> Role:
        dimension: Dimension | Junk | Ranges = self.find(spec.dimension, Dimension, Junk, Ranges)  # type: ignore[assignment]
        role = stem(name, *_DIMENSION_PREFIXES)
        if isinstance(dimension, Ranges):
            if len(spec.key) != 1:
                raise ProjectError(f"{name} needs the column to label, as in `{name}: {{key: amount}}`.")
            return Role(dimension, spec.column or role, tuple(spec.key))
        column = spec.column or f"{role}_key"
        if not spec.lookup:
            return Role(dimension, column, tuple(spec.key or [column]), "copy")
        if isinstance(dimension, Dimension) and isinstance(dimension.rows, Calendar):
            return Role(dimension, column, tuple(spec.key or [role]), "date_key")
        own = dimension.key if isinstance(dimension, Dimension) else dimension.fields
        return Role(dimension, column, tuple(spec.key) or own)


def _role(name: str, given: str | RoleSpec | None) -> RoleSpec:
    spec = given if isinstance(given, RoleSpec) else RoleSpec(dimension=given or "")
    return structs.replace(spec, dimension=spec.dimension or name)


def _attribute(name: str, given: Policy | AttributeSpec | None, usual: Policy) -> Attribute:
    spec = given if isinstance(given, AttributeSpec) else AttributeSpec(policy=given)
    policy = spec.policy or usual
    return Attribute(
        name, spec.source or name, policy, (spec.previous or f"{name}_prev") if policy == "type3" else ""
    )


def _calendar(spec: CalendarSpec) -> Calendar:
    masks = _USUAL_CALENDAR | spec.fields
    return Calendar(
        fields=tuple(CalendarField(name, _mask_type(mask), mask) for name, mask in masks.items()),
        start=parse_moment(spec.start).date(),
        end=parse_moment(spec.end).date(),
        reference=parse_moment(spec.reference).date() if spec.reference else None,
        day_offset=spec.day_offset,
        month_offset=spec.month_offset,
    )


def _mask_type(mask: str) -> types.DataType:
    if mask in ("@is_weekend", "@ytd", "@ytg", "@rolling12"):
        return types.BOOLEAN
    if mask == "@date":
        return types.DATE
    if mask.startswith("@"):
        return types.TEXT if mask.startswith("@rel_label") else types.INTEGER
    return (
        types.INTEGER
        if set(mask) <= set("yuYMdDwQ") and "MMM" not in mask and "QQQ" not in mask
        else types.TEXT
    )

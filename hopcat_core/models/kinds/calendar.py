"""The generated rows of a date dimension."""

from dataclasses import dataclass
from datetime import date

from hopcat_core.base import types
from hopcat_core.base.dates import parse_moment
from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import DataType
from hopcat_core.base.yamlfile import Settings
from hopcat_core.models.table import (
    Table,
)

_USUAL_CALENDAR = {
    "date_key": "yyyyMMdd", "full_date": "@date", "year": "yyyy", "quarter": "Q", "month": "M",
    "month_name": "MMMM", "day_of_month": "d", "day_of_week": "@day_of_week", "day_name": "EEEE",
    "iso_week": "@iso_week", "is_weekend": "@is_weekend",
}  # fmt: skip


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

    def type_of(self, table: Table, name: str) -> DataType:
        """`table` is the dimension that asks."""
        layout = Layout(tuple(Column(field.name, field.type) for field in self.fields))
        if (column := layout.column(name)) is None:
            raise ProjectError(f"{table.name} reads its calendar: {unknown('field', name, layout.names)}")
        return column.type


class CalendarSpec(Settings):
    start: str = "2000-01-01"
    end: str = "2030-12-31"
    fields: dict[str, str] = {}
    """Columns beside the usual ones, each with a date pattern or a name such as `@fiscal_year`."""
    reference: str = ""
    day_offset: int = 0
    month_offset: int = 0


def read_calendar(spec: CalendarSpec) -> Calendar:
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

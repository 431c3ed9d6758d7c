"""Fields that were given another type than their source has. Such a declared conversion is no drift."""

import msgspec
from msgspec.structs import replace

from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import DataType, parse_type
from hopcat_core.catalog.fields import json_property, layout_of, with_json_property
from hopcat_core.catalog.record import Record

SOURCE_TYPES = "hopcat.sourceTypes"
"""The custom property that holds the source's own type for each converted field."""
_read = msgspec.json.Decoder(dict[str, str]).decode


def with_conversion(record: Record, field: str, old: DataType, new: DataType) -> Record:
    """The record, noting that a field which had the type `old` is read as `new` from now on."""
    known = json_property(record, SOURCE_TYPES, _read, "{}")
    if parse_type(known.setdefault(field, str(old))) == new:
        del known[field]
    return with_json_property(record, SOURCE_TYPES, known)


def converted_layout(record: Record, live: Layout) -> Layout:
    """The live layout, with the contract's type for each column that still has the type it is converted from.

    Between two kinds the source's size is of no account, since every value is checked as it is read.
    """
    if not record.custom(SOURCE_TYPES):
        return live
    known = json_property(record, SOURCE_TYPES, _read, "{}")
    fields = {own.physical.casefold(): own for own in layout_of(record).columns if own.name in known}

    def as_read(column: Column) -> Column:
        if own := fields.get(column.name.casefold()):
            was = parse_type(known[own.name])
            if column.type == was or column.type.kind == was.kind != own.type.kind:
                return replace(column, type=own.type, native=own.native)
        return column

    return replace(live, columns=tuple(map(as_read, live.columns)))

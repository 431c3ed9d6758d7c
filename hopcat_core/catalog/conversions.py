"""Fields that were given another type than their source has. Such a declared conversion is no drift."""

from msgspec.structs import replace

from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import DataType
from hopcat_core.catalog.contract import Contract


def with_conversion(contract: Contract, field: str, old: DataType, new: DataType) -> Contract:
    """The contract, noting that a field which had the type `old` is read as `new` from now on."""
    known = dict(contract.source_types)
    if known.setdefault(field, old) == new:
        del known[field]
    return replace(contract, source_types=known)


def converted_layout(contract: Contract, live: Layout) -> Layout:
    """The live layout, with the contract's type for each column that still has the type it is converted from.

    Between two kinds the source's size is of no account, since every value is checked as it is read.
    """
    if not (known := contract.source_types):
        return live
    fields = {own.physical.casefold(): own for own in contract.layout.columns if own.name in known}

    def as_read(column: Column) -> Column:
        if own := fields.get(column.name.casefold()):
            was = known[own.name]
            if column.type == was or column.type.kind == was.kind != own.type.kind:
                return replace(column, type=own.type, native=own.native)
        return column

    return replace(live, columns=tuple(map(as_read, live.columns)))

"""Whether a field that only Hop described can be a given live column.

Hop has several lengths to write one size, and none for some differences. `harvest.diff` catches those by
comparing the column with how it was first seen.
"""

from hopcat_core.base.layout import Column
from hopcat_core.base.types import DataType, parse_type
from hopcat_core.catalog.hop_types import HOP_TYPES, HopSpelling, to_hop

_ANY_TEXT = {"text", "uuid", "json", "other"}
_TEMPORAL = {"date", "time", "timestamp"}
_INTEGER_BANDS = (range(1, 6), range(6, 11), range(11, 20))
_LARGE_TEXT = 65535


def same_family(field: HopSpelling, described: DataType, live: DataType) -> bool:
    """Whether Hop gives both one type. `described` is the type worked out from the field."""
    kinds = {described.kind, live.kind}
    if kinds == {"decimal", "float"}:  # both are Number, unless the field has the source's name for it
        return _native(field).kind not in kinds
    if kinds == {"integer", "decimal"}:
        whole = HOP_TYPES[to_hop(live)[0]] == "Integer" if live.kind == "decimal" else live.unsigned
        return whole and _native(field).kind != "integer"
    if kinds == {"text", "time"}:  # Iceberg's time
        return described.kind == "text" and _native(field).kind != "text"
    return len(kinds) == 1 or kinds <= _ANY_TEXT or kinds <= _TEMPORAL


def same_size(field: HopSpelling, described: DataType, live: Column) -> bool:
    """Whether Hop could have written this field for that database column of the same family."""
    length, scale, type_ = field.length, field.precision or 0, live.type
    if type_.kind in _TEMPORAL:
        named = _native(field)
        spellings = {(spelled.kind, spelled.zoned) for spelled in (type_, parse_type(live.native))}
        return named.kind not in _TEMPORAL or (named.kind, named.zoned) in spellings
    if type_.kind == "text" and described.kind == "text":
        large = length is None or length >= _LARGE_TEXT
        if type_.size is None or type_.size >= _LARGE_TEXT:
            return large or length == 255 or "text" in field.native.lower()
        return length in (type_.size, 3 * type_.size, 4 * type_.size, 255)
    if not length:
        return True
    if type_.kind == "integer":
        named = parse_type(live.native)
        lengths = {
            int(to_hop(type_)[1]),
            type_.whole_digits,
            named.whole_digits if named.kind == "integer" else 0,
        }
        if type_.size == 64 and type_.unsigned:
            lengths.add(16)
        return length in lengths or any(length in band and lengths & set(band) for band in _INTEGER_BANDS)
    if type_.kind == "decimal":
        if type_.size is None:
            return length > 1000
        return scale == type_.scale and length in (type_.size, type_.size - scale, type_.size + scale)
    return True


def _native(field: HopSpelling) -> DataType:
    """The type that the field names, where that is the source's name and not Hop's own."""
    name = field.native
    return parse_type("" if name in HOP_TYPES else name)

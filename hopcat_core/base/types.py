"""Column types, the same for every source and engine, and the rules for widening them."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

Kind = Literal[
    "boolean", "integer", "decimal", "float", "text", "binary",
    "date", "time", "timestamp", "uuid", "json", "other",
]  # fmt: skip
Direction = Literal["same", "widens", "narrows", "changes kind"]

_INTEGER_NAMES = {8: "tinyint", 16: "smallint", 24: "mediumint", 32: "integer", 64: "bigint"}


@dataclass(frozen=True, slots=True)
class DataType:
    """A column's type. `parse_type(str(type_)) == type_` for every type."""

    kind: Kind
    size: int | None = None
    """Bits of an integer or float, digits of a decimal or of a second's fraction, length of text or
    binary. None is unbounded."""
    scale: int = 0
    unsigned: bool = False
    zoned: bool = False
    fixed: bool = False
    """Text or binary that is padded to its length."""
    name: str = ""
    """What the source calls a type of kind `other`. Its values travel as text."""

    def __str__(self) -> str:
        size = "" if self.size is None else f"({self.size})"
        unsigned = " unsigned" if self.unsigned else ""
        match self.kind:
            case "integer":
                return _INTEGER_NAMES[self.size or 64] + unsigned
            case "decimal":
                return (f"decimal({self.size},{self.scale})" if size else "decimal") + unsigned
            case "float":
                return ("real" if self.size == 32 else "double") + unsigned
            case "text":
                return ("char" if self.fixed else "varchar") + size if size else "text"
            case "binary":
                return ("binary" if self.fixed else "varbinary") + size if size else "blob"
            case "time" | "timestamp":
                name = f"{self.kind}tz" if self.zoned else self.kind
                return name if self.size == 6 else name + size
            case _:
                return self.name or self.kind

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest value of an integer type."""
        bits = self.size or 64
        return (0, 2**bits - 1) if self.unsigned else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

    @property
    def whole_digits(self) -> int | None:
        """Digits before the decimal point, for an integer or decimal type."""
        if self.kind == "integer":
            return len(str(self.bounds[1]))
        return None if self.size is None else self.size - self.scale


BOOLEAN = DataType("boolean")
SMALLINT = DataType("integer", 16)
INTEGER = DataType("integer", 32)
BIGINT = DataType("integer", 64)
DECIMAL = DataType("decimal")
DOUBLE = DataType("float", 64)
TEXT = DataType("text")
BLOB = DataType("binary")
DATE = DataType("date")
TIMESTAMP = DataType("timestamp", 6)

_SPELLINGS = {
    BOOLEAN: "boolean, bool",
    DataType("integer", 8): "tinyint, int1",
    SMALLINT: "smallint, int2, smallserial",
    DataType("integer", 24): "mediumint",
    INTEGER: "integer, int, int4, serial",
    BIGINT: "bigint, int8, bigserial",
    DataType("integer", 8, unsigned=True): "utinyint",
    DataType("integer", 16, unsigned=True): "usmallint",
    DataType("integer", 32, unsigned=True): "uinteger",
    DataType("integer", 64, unsigned=True): "ubigint",
    DataType("decimal", 39): "hugeint",
    DECIMAL: "decimal, numeric, dec, number",
    DataType("float", 32): "real, float4, float",
    DOUBLE: "double, double precision, float8",
    TEXT: "text, varchar, character varying, nvarchar, varchar2, nvarchar2, string, clob, longtext, ntext",
    DataType("text", 255): "tinytext",
    DataType("text", 16777215): "mediumtext",
    DataType("text", fixed=True): "char, character, bpchar, nchar",
    BLOB: "blob, bytea, varbinary, longblob",
    DataType("binary", 255): "tinyblob",
    DataType("binary", 16777215): "mediumblob",
    DataType("binary", fixed=True): "binary",
    DATE: "date",
    DataType("time", 6): "time, time without time zone",
    DataType("time", 6, zoned=True): "timetz, time with time zone",
    TIMESTAMP: "timestamp, datetime, datetime2, timestamp without time zone",
    DataType("timestamp", 0): "timestamp_s",
    DataType("timestamp", 3): "timestamp_ms",
    DataType("timestamp", 9): "timestamp_ns",
    DataType("timestamp", 6, zoned=True): "timestamptz, timestamp with time zone, datetimeoffset",
    DataType("uuid"): "uuid, uniqueidentifier",
    DataType("json"): "json, jsonb",
}
_BY_NAME = {name: type_ for type_, names in _SPELLINGS.items() for name in names.split(", ")}
_SIZE = re.compile(r"\(\s*(\d+)\s*(?:,\s*(-?\d+)\s*)?\)")


@cache
def parse_type(text: str) -> DataType:
    """Read a SQL type name in any common spelling. A name that hopcat does not know is kind `other`."""
    words = _SIZE.sub(" ", text.lower(), count=1).split()
    known = _BY_NAME.get(" ".join(word for word in words if word not in ("unsigned", "zerofill")))
    if known is None:
        return DataType("other", name=text.strip())
    if "unsigned" in words:
        known = replace(known, unsigned=True)
    size = _SIZE.search(text)
    if size and known.kind in ("decimal", "text", "binary", "time", "timestamp"):
        return replace(known, size=int(size[1]), scale=int(size[2] or 0))
    return replace(known, fixed=False)


def _within(size: int | None, limit: int | None) -> bool:
    return limit is None or (size is not None and size <= limit)


def holds(wide: DataType, narrow: DataType) -> bool:
    """Whether every value of `narrow` is, unchanged, a value of `wide`."""
    if wide.unsigned and not narrow.unsigned:
        return False
    match wide.kind, narrow.kind:
        case "integer", "integer":
            return wide.bounds[1] >= narrow.bounds[1]
        case "integer", "decimal":
            return narrow.scale == 0 and _within(narrow.whole_digits, (wide.whole_digits or 0) - 1)
        case "decimal", "integer" | "decimal":
            whole_fits = _within(narrow.whole_digits, wide.whole_digits)
            return wide.size is None or (whole_fits and narrow.scale <= wide.scale)
        case "timestamp", "date":
            return not wide.zoned
        case "text" | "binary", _ if wide.fixed and not narrow.fixed:
            return False
        case _:
            same = (wide.kind, wide.zoned, wide.name) == (narrow.kind, narrow.zoned, narrow.name)
            return same and _within(narrow.size, wide.size)


def direction(old: DataType, new: DataType) -> Direction:
    """How a column changes when its type goes from `old` to `new`."""
    if old == new:
        return "same"
    if holds(new, old):
        return "widens"
    related = {old.kind, new.kind} in ({old.kind}, {"integer", "decimal"}, {"date", "timestamp"})
    return "narrows" if related and (old.zoned, old.name) == (new.zoned, new.name) else "changes kind"


def loses_precision(old: DataType, new: DataType) -> bool:
    """Whether the change rounds values (fewer decimals, less of a second), not merely bounds them."""
    if direction(old, new) != "narrows":
        return False
    if old.kind == "decimal":
        return old.size is None or new.scale < old.scale
    return old.kind in ("float", "time", "timestamp")


def common_type(first: DataType, second: DataType) -> DataType:
    """The narrowest type that holds the values of both; text when they are of different kinds."""
    if holds(first, second):
        return first
    if holds(second, first):
        return second
    kinds = {first.kind, second.kind}
    if kinds == {"integer"} and holds(BIGINT, first) and holds(BIGINT, second):
        return BIGINT
    if kinds <= {"integer", "decimal"}:
        if first.whole_digits is None or second.whole_digits is None:
            return DECIMAL
        scale = max(first.scale, second.scale)
        return DataType("decimal", max(first.whole_digits, second.whole_digits) + scale, scale)
    if kinds in ({"text"}, {"binary"}) and first.size and second.size:
        return DataType(first.kind, max(first.size, second.size))
    return DOUBLE if kinds == {"float"} else TEXT

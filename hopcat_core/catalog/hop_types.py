"""Hop's types, lengths and precisions, to and from exact types."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

from hopcat_core.base import types
from hopcat_core.base.types import DataType, parse_type

HOP_TYPES = (
    "None", "Number", "String", "Date", "Boolean", "Integer", "BigNumber",
    "Serializable", "Binary", "Timestamp", "Internet Address", "JSON",
)  # fmt: skip
_IDS = {name.casefold(): number for number, name in enumerate(HOP_TYPES)}
_PLAIN = {
    "Date": types.DATE,
    "Boolean": types.BOOLEAN,
    "Binary": types.BLOB,
    "Timestamp": types.TIMESTAMP,
    "JSON": DataType("json"),
}
_NAMES = {"boolean": "Boolean", "binary": "Binary", "date": "Date", "time": "Date", "timestamp": "Timestamp"}
_INTEGER_LENGTHS = {8: 2, 16: 4, 24: 8, 32: 9, 64: 18}
_LARGE_TEXT = 9_999_999


class HopSpelling(NamedTuple):
    """A field's type as Hop describes it."""

    type: str
    """One of `HOP_TYPES`."""
    length: int | None
    precision: int | None
    native: str
    """The source's name for the type, or else Hop's."""

    @classmethod
    def of(cls, type_id: int, length: str | None, precision: str | None, native: str | None) -> "HopSpelling":
        name = HOP_TYPES[type_id if 0 <= type_id < len(HOP_TYPES) else 0]
        return cls(name, hop_size(length), hop_size(precision), native or "")

    @property
    def padded_to(self) -> int | None:
        """The length to which Hop pads the values of PostgreSQL's char(n); None for any other type."""
        return self.length if self.native.startswith(("bpchar", "character(")) else None


def hop_type_id(name: str) -> int | None:
    """The id of a Hop type, given its name or its id as text."""
    name = name.strip().casefold()
    return int(name) if name.isdecimal() and int(name) < len(HOP_TYPES) else _IDS.get(name)


def hop_size(text: str | int | None) -> int | None:
    """A length or precision. Hop writes "unset" as null, an empty text or -1."""
    digits = str(text).strip()
    return int(digits) if digits.isdecimal() else None


@cache
def to_hop(type_: DataType) -> tuple[int, str, str]:
    """The type id, length and precision with which Hop would create a column for this type."""
    size = "" if type_.size is None else str(type_.size)
    match type_.kind:
        case "integer" if not types.holds(types.BIGINT, type_):
            name, size, scale = "BigNumber", "20", "0"
        case "integer":
            name, size, scale = (
                "Integer",
                str(min(18, _INTEGER_LENGTHS[type_.size or 64] + type_.unsigned)),
                "0",
            )
        case "decimal" if type_.size is None:
            name, scale = "BigNumber", ""
        case "decimal":
            small, limit = ("Number", 15) if type_.scale else ("Integer", 18)
            name, scale = small if int(size) <= limit else "BigNumber", str(type_.scale)
        case "float":
            name, size, scale = "Number", "", ""
        case _:
            name, size, scale = _NAMES.get(type_.kind, "String"), size if type_.kind == "text" else "", ""
    return _IDS[name.casefold()], size, scale


@cache
def from_hop(hop_type: int, length: int | None, precision: int | None, native: str = "") -> DataType:
    """The type for a field that only Hop described: wide enough for any reading of its sizes."""
    name = HOP_TYPES[hop_type] if 0 <= hop_type < len(HOP_TYPES) else "String"
    native = native.rpartition(".")[2].strip()
    if native in HOP_TYPES:
        name, native = native if name in ("None", "String") else name, ""
    named = parse_type(native)
    if named.kind not in ("other", "text", "decimal"):
        too_long = named.kind == "integer" and (length or 0) > (named.whole_digits or 0) + 1
        return types.BIGINT if too_long else named
    if named.kind == "decimal" and named.size is not None:
        return named
    if name in _PLAIN:
        return _PLAIN[name]
    if name == "Integer" and not precision and named.kind != "decimal":
        return types.BIGINT if not length or length > 9 else types.INTEGER if length > 4 else types.SMALLINT
    if name in ("Integer", "Number", "BigNumber") or named.kind == "decimal":
        if length and length <= 1000 and (precision is not None or name != "Number"):
            return DataType("decimal", length + (precision or 0), precision or 0)
        return types.DOUBLE if name == "Number" and named.kind != "decimal" else types.DECIMAL
    if not length or length >= _LARGE_TEXT:
        return types.TEXT
    return replace(parse_type(f"{native}({length})") if named.kind == "text" else types.TEXT, size=length)

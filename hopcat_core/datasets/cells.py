"""A data set's fields, and its values as the text of cells."""

import re

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from hopcat_core.base import types
from hopcat_core.base.layout import Column
from hopcat_core.base.types import DataType
from hopcat_core.catalog import TextFormat
from hopcat_core.catalog.hop_types import from_hop, hop_size, to_hop
from hopcat_core.sources.arrow import text_scalar
from hopcat_core.sources.convert import carrier, convert
from hopcat_core.sources.csv.formats import rewriter

_NOTE = re.compile(r"\[type: (.+)\]$")
_HOP_DATE_MASK = "yyyyMMdd-HHmmss.SSS"
_MASKS = {
    "integer": "0", "decimal": "0." + "#" * 38, "float": "0." + "#" * 38, "date": "yyyy-MM-dd",
    "time": "HH:mm:ss.SSSSSS", "timestamp": "yyyy-MM-dd HH:mm:ss.SSSSSS",
}  # fmt: skip


class DataSetField(msgspec.Struct, rename=lambda name: f"field_{name}", frozen=True):
    """A field in a data set's metadata.

    Hop has no key for an exact type. Where its keys say too little, the comment ends in `[type: ...]`.
    """

    name: str
    type: int = 2
    length: int = -1
    precision: int = -1
    comment: str | None = None
    format: str | None = None

    @classmethod
    def of(cls, column: Column, comment: str | None = None) -> "DataSetField":
        type_ = carrier(column.type)
        hop_type, length, precision = to_hop(type_)
        mask = _MASKS.get(type_.kind, "")
        if type_.zoned:
            mask += "X"
        comment = _NOTE.sub("", comment or "").strip()
        field = cls(column.name, hop_type, int(length or -1), int(precision or -1), comment, mask)
        noted = f"{comment} [type: {type_}]".strip()
        return field if field.column.type == type_ else msgspec.structs.replace(field, comment=noted)

    @property
    def column(self) -> Column:
        if note := _NOTE.search(self.comment or ""):
            return Column(self.name, types.parse_type(note[1]))
        type_ = from_hop(self.type, hop_size(self.length), hop_size(self.precision))
        if type_ == types.DATE and "mm" in (self.format or _HOP_DATE_MASK):
            type_ = types.TIMESTAMP
        return Column(self.name, carrier(type_))

    def values(self, where: str, text: pa.Array) -> pa.Array:
        column = self.column
        if column.type.kind == "binary":
            return convert(where, column, text, _from_hex)
        options = TextFormat(format=self.format or _HOP_DATE_MASK)
        return convert(where, column, text, rewriter(column.type, options))


def family(type_: DataType) -> str:
    """What must agree for two types to match: Hop's types have no sizes."""
    kind = "text" if type_.kind in ("uuid", "json", "other") else type_.kind
    return f"{kind} with time zone" if type_.zoned else kind


def _from_hex(text: pa.Array) -> pa.Array:
    return pa.array(
        [None if value is None else bytes.fromhex(value) for value in text.to_pylist()], pa.binary()
    )


def cell_texts(values: pa.Array) -> pa.Array:
    """Null is an empty cell and empty text is `""`. Other values get quotes only where they need them."""
    if pa.types.is_binary(values.type):
        values = pa.array(
            [None if value is None else value.hex() for value in values.to_pylist()], pa.string()
        )
    elif pa.types.is_boolean(values.type):
        values = pc.if_else(values, text_scalar("Y"), text_scalar("N"))
    elif pa.types.is_floating(values.type):
        values = pc.replace_substring_regex(values.cast(pa.string()), r"e\+?", "E")
    text = pc.replace_substring(values.cast(pa.string()), '"', '""')
    quoted = pc.binary_join_element_wise(text_scalar('"'), text, text_scalar('"'), text_scalar(""))
    text = pc.if_else(pc.match_substring_regex(text, r'^$|[",\r\n]'), quoted, text)
    return pc.coalesce(text, text_scalar(""))

"""hopcat's types as Arrow's and back, and Python's rows as Arrow."""

import math
import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import pyarrow as pa

from hopcat_core.base import types
from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Column
from hopcat_core.base.types import DataType

BATCH_ROWS = 65_536
MAX_DIGITS = 38
_FRACTION_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_PLAIN = {"boolean": pa.bool_(), "binary": pa.binary(), "date": pa.date32()}
_EXTENSIONS = {"arrow.uuid": DataType("uuid"), "arrow.json": DataType("json")}
_DECIMAL_MARK = {b"hopcat.kind": b"decimal"}

_PLAIN_DOUBLES = 10**10
"""From here on, Arrow writes a whole double with an exponent."""
_SIMPLE = {bool, int, float, str, bytes, Decimal, date, datetime, time}


def arrow_type(type_: DataType) -> pa.DataType:
    """The Arrow type that carries a type's values.

    What Arrow cannot hold exactly, such as an unbounded decimal, travels as a string.
    """
    match type_.kind:
        case "integer":
            bits = 32 if type_.size == 24 else type_.size or 64
            return pa.type_for_alias(f"uint{bits}" if type_.unsigned else f"int{bits}")
        case "decimal" if type_.size and 0 <= type_.scale <= type_.size <= MAX_DIGITS:
            return pa.decimal128(type_.size, type_.scale)
        case "float":
            return pa.float32() if type_.size == 32 else pa.float64()
        case "timestamp":
            return pa.timestamp("us", "UTC" if type_.zoned else None)
        case "time" if not type_.zoned:
            return pa.time64("us")
        case _:
            return _PLAIN.get(type_.kind, pa.string())


def schema_of(columns: Iterable[Column]) -> pa.Schema:
    """The Arrow schema that carries these columns.

    A decimal that travels as a string is marked, so that `columns_of` does not take it for text.
    """

    def field(column: Column) -> pa.Field:
        type_ = arrow_type(column.type)
        marked = column.type.kind == "decimal" and type_ == pa.string()
        return pa.field(column.name, type_, metadata=_DECIMAL_MARK if marked else None)

    return pa.schema(map(field, columns))


def type_of(arrow: pa.DataType) -> DataType:
    """hopcat's type for an Arrow type, however that is stored (large, view, dictionary)."""
    is_ = pa.types
    if isinstance(arrow, pa.BaseExtensionType):
        return _EXTENSIONS.get(arrow.extension_name) or type_of(arrow.storage_type)
    if is_.is_dictionary(arrow):
        return type_of(arrow.value_type)
    if is_.is_integer(arrow):
        return DataType("integer", arrow.bit_width, unsigned=is_.is_unsigned_integer(arrow))
    if is_.is_floating(arrow):
        return DataType("float", max(32, arrow.bit_width))
    if is_.is_decimal(arrow):
        return DataType("decimal", arrow.precision, arrow.scale)
    if is_.is_timestamp(arrow):
        return DataType("timestamp", _FRACTION_DIGITS[arrow.unit], zoned=arrow.tz is not None)
    if is_.is_time(arrow):
        return DataType("time", _FRACTION_DIGITS[arrow.unit])
    if is_.is_fixed_size_binary(arrow):
        return DataType("binary", arrow.byte_width, fixed=True)
    if is_.is_struct(arrow):
        members = ", ".join(f"{member.name} {type_of(member.type)}" for member in arrow)
        return DataType("other", name=f"struct<{members}>")
    if is_.is_map(arrow):
        return DataType("other", name=f"map<{type_of(arrow.key_type)}, {type_of(arrow.item_type)}>")
    if hasattr(arrow, "value_type"):
        return DataType("other", name=f"list<{type_of(arrow.value_type)}>")
    name = str(arrow).removeprefix("large_").removesuffix("_view")
    return types.DATE if is_.is_date(arrow) else types.parse_type("text" if name == "null" else name)


def columns_of(schema: pa.Schema) -> tuple[Column, ...]:
    return tuple(
        Column(
            field.name,
            types.DECIMAL if field.metadata == _DECIMAL_MARK else type_of(field.type),
            field.nullable,
        )
        for field in schema
    )


def flattened(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch with the members of each struct as columns named `a.b`."""
    table = pa.Table.from_batches([batch])
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return pa.RecordBatch.from_arrays([column.chunk(0) for column in table.columns], table.column_names)


def plain_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """Rows to show. JSON has no NaN or infinity, so those are text."""
    rows: list[dict[str, Any]] = batch.to_pylist()
    for name in (field.name for field in batch.schema if pa.types.is_floating(field.type)):
        for row in rows:
            if row[name] is not None and not math.isfinite(row[name]):
                row[name] = str(row[name])
    return rows


def bytes_array(data: bytes) -> pa.Array:
    """An array of this one value. `pa.array([data])` would import pandas."""
    buffers = [None, pa.py_buffer(struct.pack("=ii", 0, len(data))), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), 1, buffers)


def buffer_to_parse(data: bytes) -> pa.Buffer:
    """A copy in Arrow's own memory, for its readers.

    They work in threads, and a thread that lets go of a Python object as the program ends aborts it.
    """
    copy = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(copy).write(data)
    return copy


def text_scalar(text: str) -> pa.Scalar:
    return bytes_array(text.encode()).view(pa.string())[0]


def repeated(value: str | int | None, count: int) -> pa.Array:
    """An array of `count` times the value; None gives NULL texts. `pa.repeat` alone would import pandas."""
    if value is None:
        return pa.nulls(count, pa.string())
    if isinstance(value, str):
        return pa.repeat(text_scalar(value), count)
    return pa.repeat(
        pa.Array.from_buffers(pa.int64(), 1, [None, pa.py_buffer(struct.pack("=q", value))])[0], count
    )


def array_of(values: Sequence[Any], *, bulk: bool = False, verbatim: bool = False) -> pa.Array:
    """Python values as an array. Where no one Arrow type holds them all, they become text.

    With `verbatim` they also do where a shared type would spell one of them otherwise than it is spelled
    alone, as 2.5 would turn 4000123412341234 into 4.000123412341234e+15, and 2.25 would turn 1.5 into 1.50.

    `pa.array` is the faster for `bulk` work, but it first imports pandas, which takes half a second.
    """
    kinds: set[type] = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values))
    if kinds & {bytearray, memoryview}:
        values = [bytes(value) if isinstance(value, bytearray | memoryview) else value for value in values]
        return array_of(values, bulk=bulk, verbatim=verbatim)
    if verbatim and not _spelled_alike(values, kinds):
        return _spelled_apart(values, bulk)
    if not bulk and (array := _through_json(values, kinds)) is not None:
        return array
    if kinds <= _SIMPLE and (len(kinds) < 2 or kinds in ({int, float}, {int, Decimal}, {str, bytes})):
        tzinfos = set(map(attrgetter("tzinfo"), filter(None, values))) if kinds & {datetime, time} else ()
        zones = {tzinfo is None for tzinfo in tzinfos}
        if zones != {True, False} and not (time in kinds and False in zones):
            with suppress(pa.ArrowException, OverflowError, TypeError):
                return pa.array(values, pa.timestamp("us", "UTC") if zones == {False} else None)
    if len(set(map(_kind, values)) - {type(None)}) > 1:
        return _spelled_apart(values, bulk)
    texts = [None if value is None else _text(value) for value in values]
    return pa.array(texts, pa.string()) if bulk or kinds == {str} else array_of(texts)


def _kind(value: object) -> object:
    """A key that is equal for values that can share an array and keep their spelling."""
    if isinstance(value, Decimal):
        return Decimal, value.as_tuple().exponent
    if isinstance(value, datetime | time):
        return type(value), value.tzinfo is None
    return type(value)


def _spelled_alike(values: Sequence[Any], kinds: set[type]) -> bool:
    if kinds == {int, float}:
        return all(abs(value) < _PLAIN_DOUBLES for value in values if type(value) is int)
    if kinds == {Decimal}:
        first = next(value for value in values if value is not None)
        return all(first.same_quantum(value) for value in values if value is not None)
    return len(kinds) == 1


def _spelled_apart(values: Sequence[Any], bulk: bool) -> pa.Array:
    """Each value as the text that it would be alone; as bytes, if some of them are."""
    places: dict[object, list[int]] = defaultdict(list)
    for place, value in enumerate(values):
        places[_kind(value)].append(place)
    parts, order = [], [0] * len(values)
    for kind, own in places.items():
        part = array_of([values[place] for place in own], bulk=bulk)
        part = part if kind is bytes else part.cast(pa.string())
        parts.append(part.cast(pa.binary()) if bytes in places else part)
    for position, place in enumerate(chain.from_iterable(places.values())):
        order[place] = position
    return pa.concat_arrays(parts).take(array_of(order, bulk=bulk))


def _through_json(values: Sequence[Any], kinds: set[type]) -> pa.Array | None:
    """Texts or numbers as an array, made by writing them as JSON and letting Arrow read that.

    The round trip is there because pyarrow's own conversion of a Python list, `pa.array`, imports pandas,
    which costs half a second of start-up time.

    Returns None for other values, and where JSON would change one: it has no NaN or infinity, and a double
    has 53 bits.
    """
    from pyarrow import json

    mixed = kinds == {int, float} and all(abs(value) < 2**53 for value in filter(None, values))
    if not (mixed or kinds in ({str}, {int}, {float})):
        return None
    type_ = pa.string() if str in kinds else pa.float64() if float in kinds else pa.int64()
    schema = pa.schema({"values": pa.list_(type_)})
    try:
        text = msgspec.json.encode({"values": values})
        options = json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        table = json.read_json(buffer_to_parse(text), options, json.ParseOptions(explicit_schema=schema))
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None
    array = table[0].chunk(0).values
    return array if array.null_count == values.count(None) else None


def _text(value: object) -> str:
    if isinstance(value, dict | list | tuple):
        return msgspec.json.encode(value, enc_hook=str).decode()
    if type(value).__str__ is object.__str__ and not isinstance(value, int | float):
        raise SourceError(
            f"A value is a {type(value).__name__}, which has no spelling as text. "
            "Convert that column in a view or a query, or leave its field out of the models."
        )
    return str(value)


def to_arrow(rows: Any, names: Sequence[str] = (), texts: Collection[str] = ()) -> pa.Table:
    """A table from pandas, anything that offers an Arrow stream, dicts, or tuples with `names`.

    The columns named in `texts` are going to be text, so each of their values keeps its own spelling.
    """

    def is_text(name: object) -> bool:
        return str(name).casefold() in map(str.casefold, texts)

    if type(rows).__module__.partition(".")[0] == "pandas":
        return _from_pandas(rows, is_text)
    if hasattr(rows, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(rows).read_all()
    if isinstance(rows, Mapping | str | bytes) or not isinstance(rows, Iterable):
        raise SourceError(f"Expected rows (Arrow, pandas, dicts or tuples), not {type(rows).__name__}.")
    rows = list(rows)
    if rows and isinstance(rows[0], pa.RecordBatch):
        return pa.Table.from_batches(rows)
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(key for row in rows for key in row))
        rows = [[row.get(name) for name in names] for row in rows]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list | tuple) or len(row) != len(names):
            raise SourceError(f"Row {number} must be a dict, or have one value for each of {list(names)}.")
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    arrays = [array_of(values, verbatim=is_text(name)) for name, values in zip(names, columns, strict=True)]
    return pa.Table.from_arrays(arrays, [str(name) for name in names])


def _from_pandas(frame: Any, is_text: Callable[[object], bool]) -> pa.Table:
    def array(name: object, series: Any) -> pa.Array:
        is_float = series.dtype == "float64"
        if not (series.dtype == object or (is_float and is_text(name))):
            return pa.array(series)
        if is_float:  # one missing value makes pandas keep a column of integers as floats
            values = [
                int(value) if value and value.is_integer() and abs(value) <= 2**53 else value
                for value in pa.array(series).to_pylist()
            ]
        else:
            values = series.where(series.notna(), None).tolist()
        return array_of(values, verbatim=is_text(name))

    if any(frame.index.names):
        frame = frame.reset_index()
    arrays = [array(name, series) for name, series in frame.items()]
    return pa.Table.from_arrays(arrays, [str(name) for name in frame.columns])

"""A block of JSON records as columns. A path such as ("address", "city") names a column.

Arrow parses a block whose values all have their fields' types. Any other block goes through Python and
becomes text, with each number as it is written, so that the usual rules convert or refuse each value.
With `explode=("lines",)`, `{"id": 1, "lines": [{"n": 1}, {"n": 2}]}` gives the rows (1, 1) and (1, 2).
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, repeat
from typing import Any, NamedTuple, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from hopcat_core.base.types import DataType
from hopcat_core.catalog import TextFormat
from hopcat_core.sources.arrow import array_of, arrow_type, buffer_to_parse, bytes_array, text_scalar
from hopcat_core.sources.json.keys import KeyPath
from hopcat_core.sources.json.records import Block

_SAFE_DIGITS = 18
"""Arrow's parser can overflow on decimals with more digits."""
_THREAD_BYTES = 2**19
_NOTHING: dict[str, Any] = {}
_encoder = msgspec.json.Encoder()
_Item = TypeVar("_Item")


class Wanted(NamedTuple):
    type: DataType
    format: TextFormat


def arrays(
    blocks: Iterable[Block], fields: Mapping[KeyPath, Wanted], explode: KeyPath
) -> Iterator[list[pa.Array]]:
    """For each block, the values of each field, in its type or as text.

    Arrow needs no GIL, so it parses the next block while Python and the caller work on this one.
    """
    scalars = {path: _expected(wanted) for path, wanted in fields.items() if wanted.type.kind != "json"}

    def through_python(block: Block, paths: list[KeyPath]) -> dict[KeyPath, pa.Array]:
        if not paths:
            return {}
        rows = exploded(block.records(frozenset(path[0] for path in (*paths, explode) if path)), explode)
        return {path: as_text(values_at(rows, path), fields[path]) for path in paths}

    with ThreadPoolExecutor(1) as thread:
        started = ((block, thread.submit(_parsed_by_arrow, block, scalars, explode)) for block in blocks)
        for block, parsing in _one_ahead(started):
            found = through_python(block, [path for path in fields if path not in scalars]) | parsing.result()
            found |= through_python(block, [path for path in fields if path not in found])
            yield [found[path] for path in fields]


def _one_ahead(items: Iterator[_Item]) -> Iterator[_Item]:
    """The same items. Each is given only after the next one has been made."""
    waiting = list(islice(items, 1))
    for item in items:
        waiting.append(item)
        yield waiting.pop(0)
    yield from waiting


def exploded(records: list[dict[str, Any]], path: KeyPath) -> list[dict[str, Any]]:
    """A record for each element of the array at `path`, with the element in the array's place."""

    def spread(value: Any, path: KeyPath) -> Iterator[Any]:
        if isinstance(value, list):
            for element in value:
                yield from spread(element, path)
        elif not path:
            yield from () if value is None else (value,)
        elif isinstance(value, dict):
            yield from ({**value, path[0]: element} for element in spread(value.get(path[0]), path[1:]))

    return list(spread(records, path)) if path else records


def values_at(rows: Sequence[dict[str, Any]], path: KeyPath) -> list[Any]:
    values = list(map(dict.get, rows, repeat(path[0])))
    for key in path[1:]:
        values = [(value if type(value) is dict else _NOTHING).get(key) for value in values]
    return values


def as_text(values: list[Any], wanted: Wanted | None = None) -> pa.Array:
    """Values as texts. Anything but a string is its JSON, and in a json field so is a string."""
    if wanted and wanted.type.kind == "json":
        lines = bytes_array(_encoder.encode_lines(values)).view(pa.string())
        text = pc.split_pattern(lines, "\n").values[:-1]
        return pc.if_else(pc.equal(text, text_scalar("null")), pa.nulls(1, pa.string())[0], text)
    if wanted and (point := wanted.format.decimal_symbol) not in ("", "."):  # it is meant for the strings
        values = [
            bytes(value).decode().replace(".", point) if type(value) is msgspec.Raw else value
            for value in values
        ]
    texts = [
        value if value is None or type(value) is str else _encoder.encode(value).decode() for value in values
    ]
    return array_of(texts).cast(pa.string())


def _parsed_by_arrow(
    block: Block, fields: Mapping[KeyPath, pa.DataType], explode: KeyPath
) -> dict[KeyPath, pa.Array]:
    """A block's fields as Arrow parses them. Empty if a value has another type than expected."""
    types = dict(fields)
    if explode and not any(path[: len(explode)] == explode for path in types):
        types[(*explode, "")] = pa.string()  # only to count the elements
    if not fields or any(path[:length] in types for path in types for length in range(1, len(path))):
        return {}
    try:
        table = _table(block, pa.schema(_nested(types, (), explode)))
        table.validate(full=True)  # the parser checks neither a decimal's digits nor, in every version, UTF-8
    except pa.ArrowInvalid:
        return {}
    records = table.to_struct_array().combine_chunks()
    if not explode:
        return {path: _member(records, path) for path in fields}
    lists = _member(records, explode)
    elements = pc.list_flatten(lists)
    parents = pc.list_parent_indices(lists).filter(elements.is_valid())
    elements = elements.drop_null()
    return {
        path: _member(elements, path[len(explode) :])
        if path[: len(explode)] == explode
        else _member(records, path).take(parents)
        for path in fields
    }


def _table(block: Block, schema: pa.Schema) -> pa.Table:
    """A block as Arrow reads it."""
    is_lines = block.offset is not None
    return arrow_json.read_json(
        buffer_to_parse(block.text),
        arrow_json.ReadOptions(is_lines, _THREAD_BYTES if is_lines else len(block.text) + 1),
        arrow_json.ParseOptions(schema, not is_lines, "ignore"),
    )


def _expected(wanted: Wanted) -> pa.DataType:
    type_ = wanted.type
    if wanted.format.decimal_symbol not in ("", "."):
        return pa.string()
    is_safe_decimal = type_.kind == "decimal" and (type_.size or 99) <= _SAFE_DIGITS
    if is_safe_decimal or type_.kind in ("integer", "boolean"):
        return arrow_type(type_)
    return pa.float64() if type_.kind == "float" else pa.string()


def _nested(types: Mapping[KeyPath, pa.DataType], at: KeyPath, explode: KeyPath) -> pa.DataType:
    keys = dict.fromkeys(path[len(at)] for path in types if path[: len(at)] == at and path != at)
    type_ = pa.struct({key: _nested(types, (*at, key), explode) for key in keys}) if keys else types[at]
    return pa.list_(type_) if explode and at == explode else type_


def _member(array: pa.Array, path: KeyPath) -> pa.Array:
    for key in path:
        array = pc.struct_field(array, [array.type.get_field_index(key)])
    return array

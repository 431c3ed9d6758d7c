"""What a function gives, as Arrow tables. The members of a dict or struct are columns named `a.b`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Layout
from hopcat_core.base.types import TEXT, DataType
from hopcat_core.sources.arrow import MAX_DIGITS, array_of, to_arrow, type_of

_BULK_ROWS = 200_000
_MOMENTS = (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"))


class Tabulator:
    def __init__(self, source: str, layout: Layout) -> None:
        self._source, self._rows = source, 0
        self._names = [column.physical for column in layout.columns]
        self._whole = set(map(str.casefold, self._names))
        """A nested value stays whole where the contract has a field for it."""
        self._texts = {column.physical.casefold() for column in layout.columns if column.type.kind == "text"}

    def table(self, piece: Any) -> pa.Table:
        if isinstance(piece, pa.RecordBatch):
            return self._table(dict(self._unnested(pa.Table.from_batches([piece]))), len(piece))
        if isinstance(piece, list) and all(issubclass(kind, Mapping) for kind in set(map(type, piece))):
            self._rows += len(piece)
            return self._table(dict(self._members(piece, "")), len(piece))
        try:
            return to_arrow(piece, self._names, self._texts)
        except SourceError as error:
            raise SourceError(f"{self._source}: {error}") from None

    def _table(self, columns: dict[str, Any], rows: int) -> pa.Table:
        """The last column gives it its rows even if every dict is empty."""
        table = pa.Table.from_arrays([*columns.values(), pa.nulls(rows)], [*columns, ""])
        return table.remove_column(len(columns))

    def _unnested(self, table: pa.Table) -> Iterator[tuple[str, Any]]:
        for place, field in enumerate(table.schema):
            if pa.types.is_struct(field.type) and field.name.casefold() not in self._whole:
                yield from self._unnested(table.select([place]).flatten())
            else:
                yield field.name, table[place]

    def _members(self, rows: list[Mapping[Any, Any]], prefix: str) -> Iterator[tuple[str, pa.Array]]:
        keys = dict.fromkeys(rows[0])
        if len(set().union(*rows)) > len(keys):  # the quicker test, since most rows have the same keys
            keys = dict.fromkeys(chain.from_iterable(rows))
        for key in keys:
            name, values = f"{prefix}{key}", [row.get(key) for row in rows]
            folded = name.casefold()
            kinds = set() if folded in self._whole else set(map(type, values)) - {type(None)}
            below = [own for own in self._names if own.casefold().startswith(f"{folded}.")]
            is_nested = all(issubclass(kind, Mapping) for kind in kinds) and (kinds or below)
            if folded in self._whole or not (is_nested or below):
                yield name, array_of(values, bulk=self._rows > _BULK_ROWS, verbatim=folded in self._texts)
            elif not is_nested:
                raise SourceError(
                    f"{self._source}: {name} is not a dict in every row, and {below[0]} is in it."
                )
            elif any(values):
                yield from self._members([value or {} for value in values], f"{name}.")
            else:  # an empty parent says nothing against its members
                yield from ((own, pa.nulls(len(rows))) for own in below)


def guessed_type(values: pa.ChunkedArray) -> DataType | None:
    """A type with room for more such Python values. None if there is no value."""
    if values.null_count == len(values):
        return None
    type_ = type_of(values.type)
    if type_.kind == "decimal":
        return DataType("decimal", MAX_DIGITS, type_.scale)
    if type_ == TEXT and pc.all(pc.match_substring_regex(values, r"^\d{4}-\d\d-\d\d")).as_py():
        for moment in _MOMENTS:
            with suppress(pa.ArrowException):
                return type_of(values.cast(moment).type)
    return type_

"""Batches as a source gives them, into the types of its contract. Every kind of source goes through here.

Text is read by its field's format. A value that its type cannot hold raises `BadValue`, unless the contract
sets such rows aside. Then a last column, `FAULT`, says why, and the value is NULL:

    id  amount          id  amount  hopcat_fault
    1   "2.50"    ->    1   2.50    NULL
    2   "n/a"           2   NULL    amount holds 'n/a', which is no decimal(18,2) (in sales.csv)
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from hopcat_core.base.errors import BadValue
from hopcat_core.base.layout import Column
from hopcat_core.base.types import Kind
from hopcat_core.catalog import Contract
from hopcat_core.catalog.locations import TEXT_KINDS
from hopcat_core.sources.arrow import schema_of
from hopcat_core.sources.convert import Rewrite, carried, convert, shown
from hopcat_core.sources.csv.formats import rewriter
from hopcat_core.sources.kinds import Rows
from hopcat_core.sources.rejects import set_aside, with_fault


class Reread(NamedTuple):
    batches: Callable[[], Iterable[pa.RecordBatch]]
    """Gives the same batches again."""
    kinds: Collection[Kind]
    """A field of these kinds, if it has no format, is read in the one way that fits all of its values."""


def conformed(
    contract: Contract, columns: Sequence[Column], live: Sequence[Column], batches: Iterable[pa.RecordBatch]
) -> Rows:
    """The rows of `batches`, whose columns are `live`, as the fields `columns`. All three go by position."""
    wanted = carried(columns, live)
    return Rows(with_fault(contract, wanted), converted(contract, wanted, live, batches))


def converted(
    contract: Contract,
    columns: Sequence[Column],
    live: Sequence[Column],
    batches: Iterable[pa.RecordBatch],
    file: str = "",
    reread: Reread | None = None,
) -> Iterator[pa.RecordBatch]:
    """The batches converted into exactly the types of `columns`; otherwise like `conformed`.

    The rows before a bad value are given, so that a reader who wants only those meets no error. Further
    columns of a batch that have the names of key fields serve to name its row.
    """
    schema, done = schema_of(with_fault(contract, columns)), 0
    rewrites = _rewrites(contract, columns, live, reread)

    def parts(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        row = f"row {done + 1:,}{_key_of(contract, columns, batch)}" if len(batch) == 1 else ""
        try:
            arrays = [
                convert(contract.name, column, batch[place], rewrites.get(column.name), row, file)
                for place, column in enumerate(columns)
            ]
        except BadValue:
            for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]) if len(batch) > 1 else ():
                yield from parts(half)
            raise
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)

    for batch in batches:
        if contract.deliveries.rejects:
            arrays = set_aside(contract, columns, batch, rewrites, file)
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)
            continue
        for part in parts(batch):
            yield part
            done += len(part)


def _rewrites(
    contract: Contract, columns: Sequence[Column], live: Sequence[Column], reread: Reread | None
) -> Mapping[str, Rewrite]:
    """How to rewrite the text of each field that is not taken as it stands, by field name."""

    def whole_column(again: Reread, place: int) -> Iterator[pa.Array]:
        return (batch[place] for batch in again.batches())

    nulls = contract.files.nulls
    return {
        own.name: rewriter(
            own.type,
            contract.format_of(own.name),
            nulls,
            padded=not (own.exact and contract.kind in TEXT_KINDS),
            column=partial(whole_column, reread, place) if reread and own.type.kind in reread.kinds else None,
        )
        for place, (own, found) in enumerate(zip(columns, live, strict=True))
        if found.type.kind == "text" and (nulls or own.type.kind != "text")
    }


def _key_of(contract: Contract, columns: Sequence[Column], row: pa.RecordBatch) -> str:
    """A row's key for a message, such as " (key id = '7')"; empty unless the whole key is at hand."""
    names = [*(column.name for column in columns), *row.schema.names[len(columns) :]]
    key = contract.layout.primary_key
    if not key or not set(key) <= set(names):
        return ""
    return f" (key {', '.join(f'{name} = {shown(row[names.index(name)], name)}' for name in key)})"

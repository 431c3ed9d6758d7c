"""Parquet files. The members of a struct are columns named `a.b`."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Column
from hopcat_core.catalog import Contract
from hopcat_core.sources.arrow import BATCH_ROWS, flattened, repeated, type_of
from hopcat_core.sources.files.content import Content
from hopcat_core.sources.files.file import File


def prepared(contract: Contract, file: File) -> Contract:
    return contract


def content(contract: Contract, file: File, *, every_column: bool) -> Content:
    with file.open_as_stored() as stream:
        fields = [leaf for field in _open(stream).schema_arrow for leaf in _leaves(field)]
    columns = {
        field.name: Column(field.name, type_of(field.type), field.nullable, 0, str(type_of(field.type)))
        for field in fields
    }
    if len(columns) < len(fields):
        raise SourceError(f"{file.label} has two columns of one name.")
    valueless = frozenset(field.name for field in fields if pa.types.is_null(field.type))
    return Content(tuple(columns.values()), valueless, partial(_batches, file))


def _batches(file: File, fields: Mapping[str, Column]) -> Iterator[pa.RecordBatch]:
    with file.open_for_arrow() as stream:
        parquet = _open(stream)
        int96 = [
            column.path
            for column in parquet.schema
            if column.physical_type == "INT96" and column.path in fields
        ]
        batches = _read(parquet, fields)
        yield from _with_nanoseconds(batches, _read(_open(stream, "ns"), int96), int96) if int96 else batches


def _read(parquet: pq.ParquetFile, names: Collection[str]) -> Iterator[pa.RecordBatch]:
    tops = [
        top for top in parquet.schema_arrow.names if any(f"{name}.".startswith(f"{top}.") for name in names)
    ]
    return map(flattened, parquet.iter_batches(BATCH_ROWS, columns=tops))


def _open(stream: IO[bytes], int96_unit: str = "us") -> pq.ParquetFile:
    return pq.ParquetFile(stream, coerce_int96_timestamp_unit=int96_unit, pre_buffer=False, buffer_size=2**20)


def _with_nanoseconds(
    batches: Iterator[pa.RecordBatch], finer: Iterator[pa.RecordBatch], names: list[str]
) -> Iterator[pa.RecordBatch]:
    """An INT96 column with a digit past the microsecond becomes text, which keeps that digit.

    Arrow reads INT96 either in microseconds, and cuts the rest, or in nanoseconds, where the year 9999 wraps
    around. Arithmetic wraps alike, so the difference between the two readings is what was cut.
    """
    import pyarrow.compute as pc

    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        while not waiting or sum(map(len, waiting)) < len(batch):
            waiting.append(next(finer))
        table = pa.Table.from_batches(waiting)
        waiting = table[len(batch) :].to_batches()
        for name in names:
            nanoseconds = table[name][: len(batch)].combine_chunks().cast(pa.int64())
            cut = pc.subtract(
                nanoseconds, pc.multiply(batch[name].cast(pa.int64()), repeated(1000, len(batch)))
            )
            if cut.cast(pa.bool_()).true_count:
                digits = pc.replace_substring_regex(pc.utf8_lpad(cut.cast(pa.string()), 3, "0"), "000", "")
                text = pc.binary_join_element_wise(
                    batch[name].cast(pa.string()), digits, repeated("", len(cut))
                )
                batch = batch.set_column(batch.schema.get_field_index(name), name, text)
        yield batch


def _leaves(field: pa.Field) -> list[pa.Field]:
    return (
        [leaf for member in field.flatten() for leaf in _leaves(member)]
        if pa.types.is_struct(field.type)
        else [field]
    )

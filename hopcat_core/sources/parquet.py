"""Parquet files. The members of a struct are columns named `a.b`."""

from collections.abc import Iterator, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Contract
from hopcat_core.project import Project
from hopcat_core.sources.arrow import BATCH_ROWS, flattened, type_of
from hopcat_core.sources.files import (
    File,
    bind_file,
    discover_files,
    explained,
    picked,
    read_files,
    settled_files,
)
from hopcat_core.sources.kinds import Discovery, Rows, Session, match_columns


def discover(project: Project, contracts: Sequence[Contract]) -> dict[str, Discovery]:
    return discover_files(project, contracts, _layout)


def read(session: Session, contract: Contract, columns: Sequence[Column]) -> Rows:
    from hopcat_core.sources.convert import carried, converted

    files = settled_files(session.project, contract)
    wanted, bound = tuple(columns), {}
    for file in files:
        with explained(file.label):
            bound[file.name] = live = bind_file(contract, file, columns, _layout(contract, file).columns)
        wanted = carried(wanted, (found or own for own, found in zip(wanted, live, strict=True)))

    def batches(file: File) -> Iterator[pa.RecordBatch]:
        with file.open_for_arrow() as stream:
            parquet, live = _open(stream), bound[file.name]
            names = [f"{column.name}." for column in live if column]
            tops = [top for top in parquet.schema_arrow.names if any(n.startswith(f"{top}.") for n in names)]
            raw = (picked(flattened(batch), live) for batch in parquet.iter_batches(BATCH_ROWS, columns=tops))
            yield from converted(contract.name, raw, wanted, file=file.name)

    return read_files(session.project, contract, files, wanted, batches)


def _open(stream: IO[bytes]) -> pq.ParquetFile:
    # In nanoseconds, an INT96 of the year 9999 would wrap around.
    return pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=2**20)


def _layout(contract: Contract, file: File) -> Layout:
    with file.open() as stream:
        fields = [leaf for field in _open(stream).schema_arrow for leaf in _leaves(field)]
    columns = {f.name: Column(f.name, type_of(f.type), f.nullable, 0, str(type_of(f.type))) for f in fields}
    if len(columns) < len(fields):
        raise SourceError(f"{file.label} has two columns of one name.")
    # A column without any value has no type of its own, so it agrees with the contract.
    empty = [columns[field.name] for field in fields if pa.types.is_null(field.type)]
    for name, column in match_columns(contract.layout.columns, empty).items():
        columns[column.name] = replace(
            contract.layout.column(name) or column, name=column.name, source_name=""
        )
    return Layout(tuple(columns.values()))


def _leaves(field: pa.Field) -> list[pa.Field]:
    return (
        [leaf for f in field.flatten() for leaf in _leaves(f)] if pa.types.is_struct(field.type) else [field]
    )

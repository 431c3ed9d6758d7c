"""CSV files. Columns bind by header name, and the contract's types rule, not the day's values."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import TEXT
from hopcat_core.catalog import Record, layout_of
from hopcat_core.catalog.record import CsvFormat
from hopcat_core.project import Project
from hopcat_core.sources.csv.text import Header, cells, find_header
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

if TYPE_CHECKING:
    import pyarrow as pa

NULLS = "hopcat.nulls"
"""The custom property that lists, with commas between them, the cells that mean null."""


def null_marks(record: Record) -> list[str]:
    return [mark.strip() for mark in (record.custom(NULLS) or "").split(",") if mark.strip()]


def discover(project: Project, records: Sequence[Record]) -> dict[str, Discovery]:
    """Only headers are read. A column that the contract lacks is text."""
    return discover_files(project, records, _layout)


def read(session: Session, record: Record, columns: Sequence[Column]) -> Rows:
    from hopcat_core.sources.convert import carrier, converted
    from hopcat_core.sources.csv.formats import rewriter

    files, contract = settled_files(session.project, record), layout_of(record)
    wanted = tuple(replace(column, type=carrier(column.type)) for column in columns)
    options = {field.name: field.csv_options for field in record.fields}
    rewrites = {
        c.name: rewriter(c.type, options[c.name], null_marks(record), padded=not c.exact) for c in wanted
    }
    bound = {}
    for file in files:
        with explained(file.label):
            header = _header(record, contract, file)
        live = [Column(name, TEXT) for name in header.names]
        bound[file.name] = header, bind_file(record, contract, file, columns, live)

    def batches(file: File) -> "Iterator[pa.RecordBatch]":
        header, live = bound[file.name]
        raw = (picked(batch, live) for batch in cells(file, header))
        return converted(record.name, raw, wanted, rewrites, file.name)

    return read_files(session.project, record, files, wanted, batches)


def _header(record: Record, contract: Layout, file: File) -> Header:
    return find_header(file, record.source.csv_format or CsvFormat(), [c.physical for c in contract.columns])


def _layout(record: Record, contract: Layout, file: File) -> Layout:
    columns = {name: Column(name, TEXT) for name in _header(record, contract, file).names}
    matched = match_columns(contract.columns, list(columns.values()))
    for own in contract.columns:
        if own.name in matched:
            columns[matched[own.name].name] = replace(own, name=own.physical, source_name="")
    return Layout(tuple(columns.values()))

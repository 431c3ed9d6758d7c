"""CSV files. Columns bind by header name, and the contract's types rule, not the day's values."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import TEXT
from hopcat_core.catalog import Contract, CsvDialect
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


def discover(project: Project, contracts: Sequence[Contract]) -> dict[str, Discovery]:
    """Only headers are read. A column that the contract lacks is text."""
    return discover_files(project, contracts, _layout)


def read(session: Session, contract: Contract, columns: Sequence[Column]) -> Rows:
    from hopcat_core.sources.convert import carrier, converted
    from hopcat_core.sources.csv.formats import rewriter

    files = settled_files(session.project, contract)
    wanted = tuple(replace(column, type=carrier(column.type)) for column in columns)
    rewrites = {
        c.name: rewriter(c.type, contract.format_of(c.name), contract.files.nulls, padded=not c.exact)
        for c in wanted
    }
    bound = {}
    for file in files:
        with explained(file.label):
            header = _header(contract, file)
        live = [Column(name, TEXT) for name in header.names]
        bound[file.name] = header, bind_file(contract, file, columns, live)

    def batches(file: File) -> "Iterator[pa.RecordBatch]":
        header, live = bound[file.name]
        raw = (picked(batch, live) for batch in cells(file, header))
        return converted(contract.name, raw, wanted, rewrites, file.name)

    return read_files(session.project, contract, files, wanted, batches)


def _header(contract: Contract, file: File) -> Header:
    return find_header(
        file, contract.files.csv or CsvDialect(), [c.physical for c in contract.layout.columns]
    )


def _layout(contract: Contract, file: File) -> Layout:
    columns = {name: Column(name, TEXT) for name in _header(contract, file).names}
    matched = match_columns(contract.layout.columns, list(columns.values()))
    for own in contract.layout.columns:
        if own.name in matched:
            columns[matched[own.name].name] = replace(own, name=own.physical, source_name="")
    return Layout(tuple(columns.values()))

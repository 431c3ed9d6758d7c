"""CSV files. Columns bind by header name, and the contract's types rule, not the day's values."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hopcat_core.base.layout import Column
from hopcat_core.catalog import Contract, CsvDialect
from hopcat_core.sources.csv.text import find_header, quotes_every_cell
from hopcat_core.sources.files.content import MOMENTS, NUMBERS, Content, Sample, text_columns
from hopcat_core.sources.files.file import File
from hopcat_core.sources.tables import refuse_headless

if TYPE_CHECKING:
    import pyarrow as pa


def prepared(contract: Contract, file: File) -> Contract:
    """The contract with the file's delimiter and the line of its header filled in."""
    header = find_header(file, contract.files.csv or CsvDialect(delimiter=""))
    return replace(contract, location=replace(contract.files, csv=header.format))


def content(contract: Contract, file: File, *, every_column: bool) -> Content:
    """The file's columns, and ways to read its rows. Only the header is read now."""
    not_stored = {contract.deliveries.file_field, *file.partitions}
    known = [column.physical for column in contract.layout.columns if column.name not in not_stored]
    header = find_header(file, contract.files.csv or CsvDialect(), known)
    if known and set(map(str.casefold, known)).isdisjoint(map(str.casefold, header.names)):
        refuse_headless(contract, file.label)

    def batches(fields: Mapping[str, Column]) -> "Iterator[pa.RecordBatch]":
        from hopcat_core.sources.csv.cells import cells, empty_as_null, has_bare_null

        may_be_null = [name for name, own in fields.items() if not own.key_position]
        if may_be_null and quotes_every_cell(file, header) and not has_bare_null(file, header):
            return (empty_as_null(batch, may_be_null) for batch in cells(file, header))
        return cells(file, header)

    def samples() -> Iterator[Sample]:
        return (Sample(name, batch[name]) for batch in batches({}) for name in header.names)

    return Content(*text_columns(header.names), batches, samples, (*MOMENTS, *NUMBERS))

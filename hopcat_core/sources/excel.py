"""Excel workbooks (.xlsx, .xlsm). A sheet is read row by row, and the contract's types rule, as for CSV.

A number or a date is read as its value, whatever its cell shows. A formula is read as the value that was
saved with it. An error such as #N/A is text, and so a bad value in any other field.
"""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice
from types import NoneType
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from hopcat_core.base import personal
from hopcat_core.base.errors import HopcatError, SourceError, SourceGone, unknown
from hopcat_core.base.layout import Column, by_name
from hopcat_core.base.text import one_line
from hopcat_core.catalog import Contract, TextFormat
from hopcat_core.sources.files.content import MOMENTS, NUMBERS, Content, Sample, text_columns
from hopcat_core.sources.files.file import CHUNK_BYTES, File
from hopcat_core.sources.tables import (
    TOP_ROWS,
    TopRow,
    column_names,
    is_prose,
    known_names,
    likely_header,
    refuse_headless,
    top_rows,
    without_footer,
    without_totals,
)

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ROWS = 16_384
_OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"
_UNSAVED_FORMULA = re.compile(
    rb"<(?:\w+:)?c( [^>]*)><(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</[\w:]+>)(?:<v ?/>|<v></v>)?</"
)
_SERIALS = range(10_000, 100_000)
"""A date whose cell lost its format is a count of days. These are the years 1927 to 2173."""
Row = Sequence[Any]


class _Table(NamedTuple):
    sheet: Any
    header: TopRow
    left: int
    """How many empty columns come before it."""
    known: int
    """How many of the contract's names its header has."""

    @property
    def names(self) -> list[str]:
        return column_names(self.header.cells[self.left :])


def prepared(contract: Contract, file: File) -> Contract:
    """The contract with the sheet's name filled in, where the workbook has several."""
    with _explained(file):
        book = _open(file)
        sheet = _table(contract, file, book).sheet.title if len(_visible(book)) > 1 else ""
    return replace(contract, location=replace(contract.files, sheet=contract.files.sheet or sheet))


def content(contract: Contract, file: File, *, every_column: bool) -> Content:
    with _explained(file):
        table = _table(contract, file, _open(file))
    names = table.names

    def batches(fields: Mapping[str, Column]) -> "Iterator[pa.RecordBatch]":
        import pyarrow as pa

        for cells in _columns(file, table):
            arrays = [
                _as_text(_for_field(cells[name], own, contract.format_of(own.name), table.sheet.parent.epoch))
                for name, own in fields.items()
            ]
            yield pa.RecordBatch.from_arrays(arrays, list(fields))

    def samples() -> Iterator[Sample]:
        for cells in _columns(file, table):
            for name, values in cells.items():
                yield Sample(name, _as_text(values), frozenset(set(map(type, values)) - {NoneType}))

    return Content(*text_columns(names), batches, samples, (*MOMENTS, *NUMBERS))


@contextmanager
def _explained(file: File) -> Iterator[None]:
    try:
        yield
    except (HopcatError, OSError):
        raise
    except Exception as error:  # a damaged workbook fails anywhere in zipfile, the XML parser or openpyxl
        cause = personal.said(error, one_line(error))
        raise SourceError(f"Cannot read the workbook {file.label}: {cause}.") from None


def _open(file: File) -> Any:
    import openpyxl

    warnings.filterwarnings("ignore", module=r"openpyxl\.")  # about styles and extensions that it passes over
    with file.open() as stream:
        packed = stream.read()
    if packed.startswith(_OLD_OR_LOCKED):
        raise SourceError(f"{file.label} has a password or the old format .xls. Save it as a plain .xlsx.")
    return openpyxl.load_workbook(io.BytesIO(packed), read_only=True, data_only=True, keep_links=False)


def _visible(book: Any) -> list[Any]:
    return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _table(contract: Contract, file: File, book: Any) -> _Table:
    """The workbook's table for a contract.

    It is on the sheet that the contract names; else on the one with most of its columns; else on the first
    that has a table.
    """
    sheets = _visible(book)
    if name := contract.files.sheet:
        titled = {sheet.title: sheet for sheet in book.worksheets}
        if (named := by_name(name, titled.items())) is None:
            raise SourceGone(f"{file.label}: {unknown('sheet', name, titled)}")
        sheets = [named]
    known = [column.physical for column in contract.layout.columns]
    tables = [table for sheet in sheets if (table := _table_on(sheet, known))]
    if not tables:
        raise SourceError(f"{file.label} is empty; it has not even a header.")
    best = max(tables, key=lambda table: (table.known, table.header.could_be_header))
    if known and not best.known:
        refuse_headless(contract, file.label)
    if best.known and len(rivals := [table.sheet.title for table in tables if table.known == best.known]) > 1:
        raise SourceError(
            f"{file.label} has the columns of {contract.name} on several sheets: {', '.join(rivals)}. "
            f"Say which counts with `hopcat catalog set {contract.name} --sheet NAME`."
        )
    return best


def _table_on(sheet: Any, known: Sequence[str]) -> _Table | None:
    sheet.reset_dimensions()  # some writers state them wrongly
    lines = enumerate(([_text(cell) or "" for cell in row] for row in sheet.iter_rows(values_only=True)), 1)
    if not (rows := list(islice(top_rows(lines), TOP_ROWS))):
        return None
    header = max(rows, key=lambda row: known_names(row, known))
    if not (score := known_names(header, known)):
        header = likely_header([row._replace(cells=row.cells[: row.extent]) for row in rows], ragged=True)
    starts = (
        next(place for place, cell in enumerate(row.cells) if cell.strip())
        for row in rows
        if row.line >= header.line
    )
    return _Table(sheet, header, min(starts), score)


def _columns(file: File, table: _Table) -> Iterator[dict[str, Row]]:
    """The cells under each name, for a batch of rows at a time. Cells beside the table are passed over."""
    names = table.names

    def is_blank(row: Row) -> bool:
        return all(cell is None or (type(cell) is str and not cell.strip()) for cell in row)

    def is_note(row: Row) -> bool:
        return len(row) > 1 and is_prose(row[0]) and is_blank(row[1:])

    def of_the_table() -> Iterator[Row]:
        rows = table.sheet.iter_rows(
            table.header.line + 1, None, table.left + 1, table.left + len(names), values_only=True
        )
        return without_footer(rows, is_blank, is_note)

    with _explained(file):
        _refuse_unsaved_formulas(file, table)
        rows = without_totals(of_the_table, lambda row: row)
        while batch := list(islice(rows, BATCH_ROWS)):
            yield dict(zip(names, zip(*batch, strict=True), strict=True))


def _refuse_unsaved_formulas(file: File, table: _Table) -> None:
    """A program that writes formulas may leave their values out. openpyxl would give empty cells."""
    from openpyxl.utils.cell import coordinate_to_tuple

    with table.sheet._get_source() as xml:
        text = b""
        while chunk := xml.read(CHUNK_BYTES):
            text = text[-(2**14) :] + chunk
            for formula in _UNSAVED_FORMULA.finditer(text) if re.search(rb"f[ >/]", text) else ():
                place = re.search(rb'\br="(\w+)"', formula[1])
                if not place or b't="str"' in formula[1]:  # its value is the empty text
                    continue
                row, column = coordinate_to_tuple(place[1].decode())
                if row > table.header.line and 0 < column - table.left <= len(table.names):
                    raise SourceError(
                        f"{file.label}: the formula in {table.sheet.title}!{place[1].decode()} was saved "
                        "without its value. Open the workbook in a spreadsheet program and save it again."
                    )


def _for_field(cells: Row, field: Column, format_: TextFormat, epoch: datetime) -> Row:
    """The cells with each real number as it is meant in this field. A format is only for cells of text."""
    from openpyxl.utils.datetime import from_excel

    def number(cell: float) -> str:
        text = repr(cell) if field.type.kind == "float" else _number(cell)
        if text[-4:-3] == "." and "e" not in text:
            text += "0"  # so that 1.234 cannot be taken for a thousand
        return text.replace(".", format_.decimal_symbol or ".")

    if field.type.kind in NUMBERS:
        return [number(cell) if type(cell) is float else cell for cell in cells]
    if field.type.kind in MOMENTS and not format_.format:
        return [
            from_excel(cell, epoch) if type(cell) in (int, float) and int(cell) in _SERIALS else cell
            for cell in cells
        ]
    return cells


def _as_text(cells: Row) -> "pa.Array":
    import pyarrow as pa

    from hopcat_core.sources.arrow import array_of

    return array_of(list(map(_text, cells))).cast(pa.string())


def _text(cell: Any) -> str | None:
    if cell is None or type(cell) is str:
        return _unescaped(cell) if cell and "_x00" in cell else cell or None
    if type(cell) is float:
        return _number(cell)
    if type(cell) is datetime:
        return cell.date().isoformat() if cell.time() == time() else cell.isoformat(" ")
    return cell.isoformat() if isinstance(cell, date | time) else str(cell).lower()


def _number(cell: float) -> str:
    """A number as text, with the 15 digits that Excel keeps, so that 0.1 + 0.2 is 0.3.

    A larger number keeps its exponent.
    """
    text = f"{cell:.15g}"
    return format(Decimal(text), "f") if "e-0" in text else text


def _unescaped(text: str) -> str:
    """The text without Excel's escapes, such as _x000D_ for a carriage return."""
    return re.sub("_x(00[01][0-9A-F])_", lambda code: chr(int(code[1], 16)), text)

"""A data dictionary: a CSV or Excel file with one row for each field."""

import csv
import re
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hopcat_core.base.errors import ProjectError, SourceError
from hopcat_core.base.files import replacing
from hopcat_core.base.text import csv_cell, from_csv_cell
from hopcat_core.catalog import Contract, CsvDialect
from hopcat_core.catalog.rows import rows_of
from hopcat_core.definitions.output import COLUMNS, GROUPING, OutputOptions, write_definitions
from hopcat_core.project import Project
from hopcat_core.sources.csv.text import DELIMITERS, records
from hopcat_core.sources.files.file import File, explained

EXCEL_SUFFIXES = (".xlsx", ".xlsm")
MAX_BYTES = 512 * 2**20
MAX_CELL = 32_767
_TOP_ROWS = 30
_ALIASES = {
    "name": "record_name record",
    "description": "record_description",
    "connection": "database_connection db_connection database_meta_name connection_name database",
    "schema": "schema_name physical_schema",
    "table": "table_name physical_table",
    "path": "file_path file",
    "field_name": "column_name field column",
    "field_type": "data_type column_type type",
    "field_length": "length",
    "field_precision": "precision scale",
    "field_nullable": "nullable",
    "field_description": "column_description",
    "pk_position": "primary_key_position field_pk_position pk",
    "format": "field_format format_mask",
    "decimal_symbol": "field_decimal_symbol field_decimal decimal",
    "grouping_symbol": "field_grouping_symbol field_grouping grouping",
}
_MEANINGS = {
    alias.replace("_", ""): key for key in COLUMNS for alias in (key, *_ALIASES.get(key, "").split())
}

_Line = tuple[int, list[Any]]


def import_dictionary(
    project: Project, path: Path, options: OutputOptions, *, sheet: str = "", encoding: str = ""
) -> list[dict[str, Any]]:
    """Write a dictionary's contracts, and return status rows as `write_definitions` does.

    Columns that `options` does not map are recognised by their names. A file without a field name column
    lists sources to discover, one a row.
    """
    is_excel = path.suffix.lower() in EXCEL_SUFFIXES
    try:
        with explained(str(path)):
            lines = _excel(path, sheet, options) if is_excel else _csv(path, encoding, options)
    except SourceError as error:
        raise ProjectError(str(error)) from None
    start = max(
        range(min(len(lines), _TOP_ROWS)), key=lambda index: _score(lines[index][1], options), default=0
    )
    if not lines or not _score(lines[start][1], options):
        raise ProjectError(
            f"{path} has no header with the columns record_name, field_name and field_type. "
            "Name them so, or map its own (--map field_name=COLUMN)."
        )
    header = [str(cell or "").strip() for cell in lines[start][1]]
    columns = _columns(f"{path}:{lines[start][0]}", header, options)
    rows, places = [], []
    for number, cells in lines[start + 1 :]:
        if not is_excel and len(cells) != len(header) and any(cells[len(header) :]):
            raise ProjectError(f"{path}:{number}: this row has more cells than the header.")
        rows.append(dict(zip(header, cells, strict=False)))
        places.append(f"{path}:{number}")
    if GROUPING not in columns and "name" in columns:
        columns[GROUPING] = ""
        for row in rows:
            row[""] = "/".join(
                str(row.get(columns.get(key, "\0")) or "").strip() for key in ("namespace", "name")
            )
    rows[:1] = [dict.fromkeys(header) | row for row in rows[:1]]
    results = write_definitions(project, replace(options, columns=columns), rows, places=places)
    return [{name: value for name, value in row.items() if name} for row in results]


def meaning(cell: object) -> str | None:
    """The setting that a column of this name gives."""
    return _MEANINGS.get(re.sub(r"[\W_]", "", str(cell)).lower())


def _score(cells: Sequence[Any], options: OutputOptions) -> int:
    """How many of a row's cells look like headers. The header is the top row with the highest score."""
    mapped = {name.casefold() for name in options.columns.values()}
    return sum(bool(meaning(cell)) or str(cell).strip().casefold() in mapped for cell in cells)


def _columns(place: str, header: Sequence[str], options: OutputOptions) -> dict[str, str]:
    spelled = {name.casefold(): name for name in header}
    given = {key: spelled.get(name.casefold(), name) for key, name in options.columns.items()}
    found: dict[str, str] = {}
    for name in header:
        if (key := meaning(name)) and key not in given and name not in given.values():
            if key in found:
                raise ProjectError(
                    f"{place}: both {found[key]} and {name} give {key}. Choose with --map {key}=…."
                )
            found[key] = name
    found |= given
    if "field_name" not in found and "field_type" in found:
        raise ProjectError(
            f"{place}: no column holds the field name. Say which does: --map field_name=COLUMN."
        )
    if "name" not in found and "table" in found and not options.fixed.name:
        found["name"] = found["table"]
    return found


def _csv(path: Path, encoding: str, options: OutputOptions) -> list[_Line]:
    file = File(path.name, str(path))

    def fit(delimiter: str) -> int:
        with records(file, CsvDialect(delimiter=delimiter, encoding=encoding), strict=False) as reader:
            return max(
                (_score(row, options) for _, row in zip(range(_TOP_ROWS), reader, strict=False)), default=0
            )

    if path.stat().st_size > MAX_BYTES:
        raise ProjectError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB.")
    with records(file, CsvDialect(delimiter=max(DELIMITERS, key=fit), encoding=encoding)) as reader:
        return [
            (reader.line_num, list(map(from_csv_cell, row))) for row in reader if any(map(str.strip, row))
        ]


def _excel(path: Path, sheet: str, options: OutputOptions) -> list[_Line]:
    import openpyxl

    def lines(page: Any, last: int | None = None) -> list[_Line]:
        page.reset_dimensions()  # some writers state them wrongly
        rows = enumerate(page.iter_rows(max_row=last, values_only=True), 1)
        return [
            (number, list(row))
            for number, row in rows
            if any(str(cell).strip() for cell in row if cell is not None)
        ]

    def has_header(page: Any) -> bool:
        return any(_score(row, options) > 1 for _, row in lines(page, _TOP_ROWS))

    with path.open("rb") as file:
        try:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
                raise ProjectError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB, unpacked.")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            pages = [book[sheet]] if sheet else list(filter(has_header, book.worksheets))
            if len(pages) > 1:
                raise ProjectError(
                    f"{path} has several dictionaries. Choose with --sheet: {[page.title for page in pages]}."
                )
            return lines(pages[0]) if pages else []
        except ProjectError:
            raise
        except Exception as error:  # a damaged workbook fails anywhere in zipfile, the XML parser or openpyxl
            raise ProjectError(f"Cannot read the workbook {path}: {error}") from None


def export_dictionary(project: Project, records: Iterable[Contract], path: Path) -> None:
    """Write a CSV or Excel file that `import_dictionary` turns into the same records."""
    rows = [row for contract in records for row in rows_of(project, contract)]
    used = {"name", "field_name", "field_type"}.union(*rows)
    header = sorted((key for key in COLUMNS if key in used), key=_place)
    lines = [header, *([row.get(key, "") for key in header] for row in rows)]
    with replacing(path) as draft:
        if path.suffix.lower() in EXCEL_SUFFIXES:
            _write_excel(lines, draft)
            return
        with draft.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows(map(csv_cell, line) for line in lines)


def _place(key: str) -> int:
    """A column's rank: the record's name, then the field, then other settings, then what is not for
    editing."""
    if key in ("namespace", "name"):
        return 0
    if "extra" in key:
        return 3
    return 1 if key.startswith(("field_", "pk_")) else 2


def _write_excel(lines: list[list[str]], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if odd := [
        text for line in lines for text in line if len(text) > MAX_CELL or ILLEGAL_CHARACTERS_RE.search(text)
    ]:
        raise ProjectError(f"An Excel cell cannot hold {odd[0][:60]!r}. Export to a .csv file.")
    book = Workbook(write_only=True)
    page = book.create_sheet("fields")
    for line in lines:
        cells = [WriteOnlyCell(page, text) if text else None for text in line]
        for cell in filter(None, cells):
            cell.data_type = "s"  # never a formula
        page.append(cells)
    book.save(path)

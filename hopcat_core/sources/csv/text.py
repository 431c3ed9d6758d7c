"""The lines of a CSV file, and where its header is."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, SourceError
from hopcat_core.catalog import CsvDialect
from hopcat_core.sources.files.file import CHUNK_BYTES, File
from hopcat_core.sources.tables import TOP_ROWS, TopRow, column_names, known_names, likely_header, top_rows

DELIMITERS = (",", ";", "\t", "|")
MAX_ROW_BYTES = 4 * 2**20
_TOP_BYTES = 2**16
csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


@dataclass(frozen=True)
class Header:
    format: CsvDialect
    """With the delimiter of this file, and as `header_lines` the number of lines before its first row."""
    names: list[str]
    width: int
    """Cells in the header. Spreadsheets add empty ones after the last name."""
    row_width: int
    """Cells that a row is expected to have."""
    spaced: bool = False
    """Typed as `a, b`, so that a space is part of each delimiter."""


def encoding_of(format_: CsvDialect) -> str:
    name = format_.encoding or "utf-8"
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ProjectError(
            f"'{name}' is not an encoding. Use a name such as utf-8 or windows-1252."
        ) from None
    return name


def escape_of(format_: CsvDialect) -> str | None:
    return format_.escape_character or None if format_.escape_character != format_.enclosure else None


@contextmanager
def records(
    file: File, format_: CsvDialect, *, strict: bool = True, skip: int = 0, seen: list[str] | None = None
) -> Iterator[Any]:
    """A `csv.reader` over the file, after `skip` lines. It adds each line that it takes to `seen`.

    Unless `strict`, it reads past stray quotes and bytes, and is meant for the first rows only.
    """
    marks = (format_.delimiter or ",", format_.enclosure, escape_of(format_))
    if any(mark and (len(mark) > 1 or not mark.isascii() or mark in "\r\n") for mark in marks):
        raise ProjectError(f"A CSV delimiter, enclosure or escape is one ASCII character; found {marks}.")
    encoding = re.sub(r"(?i)^utf-?8$", "utf-8-sig", encoding_of(format_))
    stream = file.open(CHUNK_BYTES if strict else _TOP_BYTES)
    with io.TextIOWrapper(stream, encoding, "strict" if strict else "replace", newline="") as text:
        lines = islice(text, skip, None)
        reader = csv.reader(
            lines if seen is None else _noted(lines, seen),
            delimiter=format_.delimiter or ",",
            quotechar=format_.enclosure or None,
            escapechar=escape_of(format_),
            quoting=csv.QUOTE_MINIMAL if format_.enclosure else csv.QUOTE_NONE,
            strict=strict,
        )
        try:
            yield reader
        except UnicodeError:
            raise _not_text(file, format_) from None
        except csv.Error as error:
            raise SourceError(
                f"{file.label}:{skip + reader.line_num}: a quote is not closed, or text follows it ({error})."
            ) from None


def _noted(lines: Iterable[str], seen: list[str]) -> Iterator[str]:
    for line in lines:
        seen.append(line)
        yield line


def _not_text(file: File, format_: CsvDialect) -> SourceError:
    return SourceError(
        f"{file.label} is not {encoding_of(format_)} text. Save it so, or state its encoding "
        "(--encoding, such as windows-1252 or utf-16)."
    )


def find_header(file: File, format_: CsvDialect, known: Collection[str] = ()) -> Header:
    """The row that holds most of the `known` names, so a title above it or another delimiter is no change.

    Without any of them it is where the format says, and where that says nothing it is worked out.
    """
    if file.name.lower().endswith((".zip", ".xz", ".7z", ".xls")):
        raise SourceError(f"{file.label} is no CSV file. Unpack it, or save it as .csv, .csv.gz or .xlsx.")
    best: tuple[int, str, TopRow] | None = None
    tops = {}
    for delimiter in dict.fromkeys(filter(None, (format_.delimiter, *DELIMITERS))):
        tops[delimiter] = _top(file, replace(format_, delimiter=delimiter))
        for row in tops[delimiter] if format_.header_present and known else ():
            if (score := known_names(row, known)) > (best[0] if best else 0):
                best = score, delimiter, row
            if score == len(known):
                break
        if (best and best[0] == len(known)) or (format_.delimiter and not (known and format_.header_present)):
            break
    if best:
        _, delimiter, header = best
    else:
        delimiter = format_.delimiter or max(tops, key=lambda mark: _regularity(tops[mark]))
        rows = [row for row in tops[delimiter] if row.line >= format_.header_lines * format_.header_present]
        if not rows and format_.header_present:
            raise SourceError(f"{file.label} is empty; it has not even a header.")
        if not format_.header_present:
            width = len(rows[0].cells) if rows else len(known)
            names = [*known, *(f"column_{number}" for number in range(len(known) + 1, width + 1))][:width]
            return Header(replace(format_, delimiter=delimiter, header_lines=0), names, width, width)
        is_stated = format_.delimiter and (known or format_.header_lines > 1)
        header = rows[0] if is_stated else likely_header(rows)
    cells, names = header.cells, _names(file, format_, header.cells)
    spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    first = next((row for row in tops[delimiter] if row.line > header.line), header)
    row_width = len(first.cells) if len(first.cells) >= len(names) else len(cells)
    format_ = replace(format_, delimiter=delimiter, header_lines=header.line)
    return Header(format_, names, len(cells), row_width, spaced)


def quotes_every_cell(file: File, header: Header) -> bool:
    """Whether the header and the first row have no value outside quotes. Such a writer gives a missing value
    as `""`."""
    format_, lines = header.format, list[str]()
    if not (format_.enclosure and format_.header_lines):
        return False
    with records(file, format_, strict=False, skip=format_.header_lines - 1, seen=lines) as reader:
        list(islice(reader, 2))
    quote = re.escape(format_.enclosure)
    return not re.sub(f"{quote}[^{quote}]*{quote}", "", "".join(lines)).strip(f"{format_.delimiter}\r\n")


def _top(file: File, format_: CsvDialect) -> list[TopRow]:
    """The first rows, as far as they can be read. A fault below the header is left to the read."""
    top: list[TopRow] = []
    with records(file, format_, strict=False) as reader:
        try:
            top.extend(
                islice(top_rows((reader.line_num, row) for row in reader), TOP_ROWS + format_.header_lines)
            )
        except csv.Error:
            if not top:
                raise
    return top


def _regularity(rows: Sequence[TopRow]) -> tuple[int, int]:
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return count, width


def _names(file: File, format_: CsvDialect, cells: list[str]) -> list[str]:
    if any("\N{REPLACEMENT CHARACTER}" in cell for cell in cells):
        raise _not_text(file, format_)
    names = column_names(cells)
    if any("\0" in name for name in names):
        raise SourceError(f"{file.label} is not plain text. If it is UTF-16, state that as its encoding.")
    if names[0].startswith("ï»¿"):  # a byte order mark, read in a one-byte encoding
        raise SourceError(f"{file.label} is UTF-8 now. State that as its encoding (--encoding utf-8).")
    return names
